"""How well instance scores find the instances' true labels: over all of them, and within bags."""

from functools import partial

import numpy as np

from hybrid.tasks.metrics import Metric
from hybrid.tasks.shares import Ranking, Shares, Tested, mean_area, of_roc_auc
from hybrid.tasks.task import UNLABELLED
from hybrid.types import Array


def shares_by_bag(scores: Array, labels: Array, owners: Array, bags: int) -> Array:
    """Give each bag's value and weight in the pooled AUC, and then in the AUC within bags.

    `scores` are [instance, class], or [instance, 1] for a number. The result is [bag, 4].
    """
    is_known = (labels != UNLABELLED) & np.isfinite(scores).all(axis=1)
    scores, labels, owners = scores[is_known], labels[is_known], owners[is_known]
    if not len(labels):
        return np.zeros((bags, 4))
    columns = {1: scores[:, -1]} if scores.shape[1] <= 2 else dict(enumerate(scores.T))
    parts = []
    for together in (np.zeros(len(labels), int), np.unique(owners, return_inverse=True)[1]):
        tested = Tested(together, labels, scores, np.empty(0))
        rankings = [Ranking(tested, column, labels == kind) for kind, column in columns.items()]
        parts += [np.bincount(owners, part, bags) for part in mean_area(rankings, of_roc_auc)[:2]]
    return np.stack(parts, axis=1)


def _shares(first: int, tested: Tested) -> Shares:
    """For test bags whose `scores` are those of `shares_by_bag`."""
    value, weight = tested.scores[:, first : first + 2].T
    total = np.maximum(tested.total(weight), 1e-300)[tested.trial]
    # The pooled AUC compares pairs, so its weights sum to 2. The other is a plain mean of bags.
    scale = (1 if first else 2) / total
    return Shares(scale * value, scale * weight)


OF_INSTANCES = tuple(
    Metric(key, title, partial(_shares, first), may_be_undefined=True)
    for key, title, first in (
        ("instance_auc", "instance AUC", 0),
        ("within_bag_auc", "instance AUC within bags", 2),
    )
)


def scores_of(shares: Array) -> dict[str, float | None]:
    """Give each of the two metrics by its column, from `shares_by_bag`."""
    totals = shares.sum(axis=0).reshape(2, 2)
    return {
        metric.column: float(value / weight) if weight else None
        for metric, (value, weight) in zip(OF_INSTANCES, totals, strict=True)
    }
