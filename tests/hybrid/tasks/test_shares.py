"""A bag's share of a metric is its influence on it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from hybrid.tasks import Classification, shares
from hybrid.tasks.classification import AUC, PR_AUC


@given(st.integers(0, 999), st.integers(2, 4), st.sampled_from(Classification.metrics))
def test_shares_add_up_to_each_trial_s_score(seed, classes, metric):
    random, task = np.random.default_rng(seed), Classification(classes)
    trial = np.repeat(np.arange(6), [1, 2, 3, 9, 9, 30])
    labels, logits = random.integers(classes, size=54), random.integers(3, size=(54, classes)) * 1.0
    logits += np.arange(classes) / 10  # bags tie, but a bag's classes don't
    tested = task.tested(trial, labels, logits, 0.5)
    value, weight = map(tested.total, task.shares(metric, tested)[:2])
    for number in range(6):
        expected = task.score(metric, logits[trial == number], labels[trial == number], 0.5)
        assert (value[number] / weight[number] if weight[number] else None) == pytest.approx(
            expected
        )


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("metric", "area"),
    [(AUC, reference.roc_auc_score), (PR_AUC, reference.average_precision_score)],
)
def test_an_area_s_shares_are_its_derivative_by_each_bag_s_weight(metric, area, classes):
    random = np.random.default_rng(0)
    labels, scores = np.arange(15) % classes, random.integers(5, size=(15, classes)) * 1.0

    def weighted(weights):
        scored = [1] if classes == 2 else range(classes)
        return np.mean([area(labels == c, scores[:, c], sample_weight=weights) for c in scored])

    kinds = Classification(classes).kinds(labels)
    value, weight, _ = metric.shares(shares.Tested(np.zeros(15, int), labels, scores, kinds))
    slopes = [(weighted(1 + 1e-6 * bag) - weighted(1 - 1e-6 * bag)) / 2e-6 for bag in np.eye(15)]
    error = (value - weight * weighted(np.ones(15)) - slopes)[np.argsort(labels, kind="stable")]
    # Of more classes, all are centred on the mean area, which shifts each class's bags alike.
    by_class = np.split(error, np.cumsum(np.bincount(labels))[:-1])
    assert (error if classes == 2 else list(map(np.ptp, by_class))) == pytest.approx(
        [0] * (15 if classes == 2 else 3), abs=1e-7
    )
