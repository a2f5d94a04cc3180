"""Targets that aren't what they seem."""

import numpy as np
import pandas as pd

from hybrid.checks.trust import stop_unless_trusted
from hybrid.errors import InputError, listing
from hybrid.reading.dataset import Dataset
from hybrid.reading.options import ReadOptions
from hybrid.tasks import Regression
from hybrid.types import Array

_MOST_CODES, _MOST_FRACTIONS = 10, 2  # numbers that are taken for classes without a question
_SKEWED = 100  # times the median


def check_numbers_are_classes(data: Dataset, sketches: Array, options: ReadOptions) -> None:
    if options.task or options.classes:
        return
    numbers = pd.to_numeric(np.array(data.classes, dtype=object), errors="coerce")
    numbers = numbers[~np.isnan(numbers)]
    are_whole = not (numbers % 1).any()
    if len(numbers) <= (_MOST_CODES if are_whole else _MOST_FRACTIONS):
        return
    if not (are_whole and _are_unordered(data.labels, sketches)):
        raise InputError(
            f"the labels are {len(numbers):,} different numbers ({listing(data.classes, 3)}), "
            "which may be amounts or the codes of classes. Set `task` to regression or to "
            "classification."
        )


def _are_unordered(labels: Array, sketches: Array) -> bool:
    """Whether the classes clearly differ, and neighbouring numbers as much as any two."""
    by_class = pd.DataFrame(sketches[labels >= 0]).groupby(labels[labels >= 0])
    means, counts = by_class.mean().to_numpy(), by_class.size().to_numpy()
    if not (freedom := counts.sum() - len(counts)):
        return False
    variance = (by_class.var().sum(axis=1).to_numpy() @ (counts - 1)) / freedom
    noise = 2 * variance * np.mean(1 / counts)
    between = 2 * means.var(axis=0, ddof=1).sum() - noise
    neighbours = np.square(np.diff(means, axis=0)).sum(axis=1).mean() - noise
    return bool(between > 1.5 * noise and neighbours > 0.6 * between)


def check_errors_can_be_averaged(data: Dataset, trusted: list[str]) -> None:
    """For commands that give intervals. A few huge targets make those far too narrow."""
    targets = data.known_targets
    if not isinstance(data.task, Regression) or not targets.any() or targets.min() < 0:
        return
    if (times := targets.max() / np.median(targets[targets > 0])) > _SKEWED:
        stop_unless_trusted(
            data.roles.get("label_name", data.roles.get("label")) or "label",
            f"has a largest value {times:,.0f} times its median, so a few bags decide the RMSE "
            "and its intervals fail",
            "Predict its logarithm, such as pKi in place of Ki",
            ReadOptions(trust_columns=trusted),
        )
