"""Targets that aren't what they seem."""

import numpy as np
import pandas as pd

from hybrid.checks.trust import stop_unless_trusted
from hybrid.errors import InputError, listing
from hybrid.reading.dataset import Dataset
from hybrid.types import Array

_MOST_CODES, _MOST_FRACTIONS = 10, 2  # numbers that are taken for classes without a question


def check_numbers_are_classes(data: Dataset, sketches: Array) -> None:
    if data.recipe.task or data.recipe.classes:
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
    """Say whether the classes clearly differ, and neighbouring numbers as much as any two."""
    by_class = pd.DataFrame(sketches[labels >= 0]).groupby(labels[labels >= 0])
    means, counts = by_class.mean().to_numpy(), by_class.size().to_numpy()
    if not (freedom := counts.sum() - len(counts)):
        return False
    variance = (by_class.var().sum(axis=1).to_numpy() @ (counts - 1)) / freedom
    noise = 2 * variance * np.mean(1 / counts)
    between = 2 * means.var(axis=0, ddof=1).sum() - noise
    neighbours = np.square(np.diff(means, axis=0)).sum(axis=1).mean() - noise
    return bool(between > 1.5 * noise and neighbours > 0.6 * between)


def check_errors_can_be_averaged(data: Dataset) -> None:
    """Stop a command that gives intervals if a few huge targets would make them far too narrow."""
    for doubt in data.task.doubts_about_intervals(data.known_targets, data.recipe.label or "label"):
        stop_unless_trusted(*doubt, data.recipe)
