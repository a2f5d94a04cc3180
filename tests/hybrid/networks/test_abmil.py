"""ABMIL learns on every seed, also from few bags or rare instances."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from hybrid import BagClassifier
from hybrid.engines.batching import pace
from hybrid.learners.registry import resolve
from tests.cohorts import noise_bags


def cohort(count, size, telling, seed):
    bags, labels = noise_bags(count, size, 12, seed).astype(np.float32), np.arange(count) % 2
    bags += 0.3 * noise_bags(count, 1, 12, seed + 1).astype(np.float32)
    bags[labels == 1, :telling, :5] += 3
    return bags, labels


@pytest.mark.parametrize(
    ("count", "size", "telling"), [(24, 30, 2), pytest.param(100, 1500, 5, marks=pytest.mark.slow)]
)
def test_every_seed_learns(count, size, telling):
    bags, labels = cohort(60, size, telling, seed=10)
    for seed in range(3):
        model = BagClassifier("abmil", random_state=seed).fit(
            *cohort(count, size, telling, 2 * seed)
        )
        assert roc_auc_score(labels, model.decision_function(bags)) > 0.9


def test_passes_are_added_for_few_bags_unless_the_user_counts_them():
    def steps(bags, **values):
        return pace(resolve({"method": "abmil", **values}), bags, bags).steps

    assert [steps(32), steps(112), steps(800)] == [300, 301, 1000]
    assert [steps(32, epochs=5), steps(32, epochs=5, min_steps=100)] == [10, 100]
