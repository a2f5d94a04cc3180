"""What a clinic asks of a classifier: how its decisions turn out, and its Brier score."""

from functools import partial

import numpy as np

from hybrid.tasks.metrics import Metric
from hybrid.tasks.shares import Shares, Tested, of_mean
from hybrid.types import Array


def decided(tested: Tested) -> Array:
    if tested.scores.shape[1] == 2:
        return np.asarray(tested.scores[:, 1] > tested.thresholds, dtype=np.int64)
    return np.asarray(tested.scores.argmax(axis=1))


def brier_shares(tested: Tested) -> Shares:
    """Of more than two classes, it is the mean over each class against the rest."""
    chances = np.exp(-np.logaddexp(0, -tested.scores[:, tested.scored_classes]))
    errors = chances - (tested.targets[:, None] == tested.scored_classes)
    return of_mean(tested, (errors**2).mean(axis=1))


BRIER = Metric(
    "brier", "Brier score", brier_shares, higher_is_better=False, in_percent=False, decimals=3
)


def _share_right(label: int, by_truth: bool, of_label: bool, tested: Tested) -> Shares:
    """Among the bags that are, or are called, of that class or not, the share called rightly."""
    is_true, is_called = tested.targets == label, decided(tested) == label
    counts = (is_true if by_truth else is_called) == of_label
    weight = counts / np.maximum(tested.total(counts), 1)[tested.trial]
    return Shares(weight * (is_true == is_called), weight)


def of_decisions(label: int) -> list[Metric]:
    """Give the metrics of one class against the rest."""
    return [
        Metric(key, title, partial(_share_right, label, by_truth, of_label), may_be_undefined=True)
        for key, title, by_truth, of_label in (
            ("sensitivity", "Sensitivity", True, True),
            ("specificity", "Specificity", True, False),
            ("ppv", "Positive predictive value", False, True),
            ("npv", "Negative predictive value", False, False),
        )
    ]
