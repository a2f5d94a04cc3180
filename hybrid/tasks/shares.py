"""Each test bag's part in a metric, for many test sets at once. Intervals are built from these.

If a test set scores θ, then `value − weight·θ` is a bag's first-order influence on θ. So over a
test set, the values sum to θ times the weights' sum.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hybrid.types import Array


@dataclass(frozen=True, eq=False)
class Tested:
    """The test bags of many trials, end to end."""

    trial: Array  # [row]: numbered from 0, with none skipped
    targets: Array  # [row, ...]
    scores: Array  # [row, output]; for classes, the log-odds of each against the rest
    kinds: Array  # [row, label, kind]: see `Task.kinds`
    thresholds: Array | float = 0.0  # [row]: where each row's model cuts its score

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.trial)

    def total(self, values: Array) -> Array:
        """The sum of values [row] over each trial, [trial]."""
        return np.bincount(self.trial, values, len(self.sizes))

    def rows_by_trial(self) -> list[Array]:
        return np.split(np.argsort(self.trial, kind="stable"), np.cumsum(self.sizes)[:-1])

    @property
    def scored_classes(self) -> list[int]:
        """The classes that are scored against the rest. Of two, that is the second alone."""
        classes = self.scores.shape[1]
        return [1] if classes == 2 else list(range(classes))

    @cached_property
    def rankings(self) -> list["Ranking"]:
        """One ranking for each of the scored classes."""
        return [Ranking(self, self.scores[:, c], self.targets == c) for c in self.scored_classes]


class Shares(NamedTuple):
    value: Array  # [row]
    weight: Array  # [row]; all zero in a trial whose bags don't define the metric
    unit: float = 1.0  # what a large value of the metric is


class Ranking:
    """The rows of each trial in the order of their scores, with ties as one level."""

    def __init__(
        self, tested: Tested, scores: Array, positive: Array, negative: Array | None = None
    ) -> None:
        """A row that is neither positive nor negative doesn't count."""
        order = np.lexsort((scores, tested.trial))
        trial, ordered = tested.trial[order], scores[order]
        starts = np.append(True, (trial[1:] != trial[:-1]) | (ordered[1:] != ordered[:-1]))
        self._level = np.empty(len(order), dtype=np.int64)
        self._level[order] = np.cumsum(starts) - 1
        self._trial_of_level, self._tested = trial[starts], tested
        self.positive, self.negative = positive, ~positive if negative is None else negative
        self.positives = tested.total(positive)[tested.trial]  # in each row's trial
        self.negatives = tested.total(self.negative)[tested.trial]
        self.defined = (self.positives > 0) & (self.negatives > 0)

    def below_and_tied(self, values: Array) -> tuple[Array, Array]:
        """For each row, the sums of `values` over the lower and the equal rows of its trial."""
        tied, totals = np.bincount(self._level, values), self._tested.total(values)
        below = np.cumsum(tied) - tied - (np.cumsum(totals) - totals)[self._trial_of_level]
        return below[self._level], tied[self._level]


def of_mean(tested: Tested, values: Array) -> Shares:
    weight = 1 / tested.sizes[tested.trial]
    return Shares(weight * values, weight)


def of_class_means(tested: Tested, values: Array) -> Shares:
    classes = tested.scores.shape[1]
    cell = tested.trial * classes + tested.targets
    counts = np.bincount(cell, minlength=len(tested.sizes) * classes)
    present = (counts.reshape(-1, classes) > 0).sum(axis=1)
    weight = 1 / (present[tested.trial] * counts[cell])
    return Shares(weight * values, weight)


def of_roc_auc(ranking: Ranking) -> Shares:
    """DeLong's placement: the share of the other class that a bag is ranked correctly against."""
    positive = ranking.positive
    low_negatives, tied_negatives = ranking.below_and_tied(ranking.negative)
    low_positives, tied_positives = ranking.below_and_tied(positive)
    correct = np.where(
        positive,
        low_negatives + tied_negatives / 2,
        ranking.positives - low_positives - tied_positives / 2,
    )
    pairs = np.maximum(ranking.positives * ranking.negatives, 1)
    class_size = np.where(positive, ranking.positives, ranking.negatives)
    counts = ranking.defined & (positive | ranking.negative)
    return Shares(counts * correct / pairs, counts / np.maximum(class_size, 1))


def of_average_precision(ranking: Ranking) -> Shares:
    """A positive bag brings its own precision. Every bag also moves that of positives below it."""
    positive = ranking.positive
    true = ranking.positives - ranking.below_and_tied(positive)[0]
    false = ranking.negatives - ranking.below_and_tied(ranking.negative)[0]
    above = np.maximum(true + false, 1)
    raised = sum(ranking.below_and_tied(positive * false / above**2))
    lowered = sum(ranking.below_and_tied(positive * true / above**2))
    each = ranking.defined / np.maximum(ranking.positives, 1)
    value = np.where(positive, true / above + raised, -lowered * ranking.negative)
    return Shares(each * value, each * positive)


def mean_area(rankings: Collection[Ranking], of_area: Callable[[Ranking], Shares]) -> Shares:
    """The mean over those classes, or labels, that a trial's bags define it for."""
    count = np.maximum(sum(ranking.defined.astype(int) for ranking in rankings), 1)
    value, weight = np.zeros((2, len(np.asarray(count))))
    for shares in map(of_area, rankings):
        value, weight = value + shares.value, weight + shares.weight
    return Shares(value / count, weight / count)
