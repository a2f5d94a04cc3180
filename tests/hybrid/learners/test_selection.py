"""Nested selection, calibration and the classic models."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.svm import SVC

from hybrid import BagClassifier
from hybrid.learners import nested
from hybrid.learners.calibration import Validated, calibrated_blend
from hybrid.learners.classic import trees
from hybrid.learners.classic.references import References, thin
from hybrid.learners.classic.svm import fit_svm
from hybrid.samples.numbers import Dense
from hybrid.samples.scaling import Scaler
from hybrid.samples.spans import size_cap
from hybrid.tasks import Classification
from hybrid.tasks.metrics import best_threshold
from tests.catalogue import awkward_bags, job_of, witness_bags


def test_halving_spends_more_splits_on_fewer_candidates():
    assert nested.rungs(27, 9, 3) == [(27, 1), (9, 3), (3, 9)]
    assert nested.rungs(27, 3, 3) == [(27, 1), (9, 3)]
    assert nested.rungs(2, 6, 3) == nested.rungs(2, 6, 1) == [(2, 6)]


@pytest.mark.parametrize(("halving", "fits"), [(1, 4 * 4 + 1), (2, 4 * 2 + 2 * 2 + 1)])
def test_nested_selection_picks_the_setting_that_learns(halving, fits, monkeypatch):
    jobs, fit = [], nested.fit_samples
    monkeypatch.setattr(
        nested, "fit_samples", lambda pack, compute: jobs.extend(pack) or fit(pack, compute)
    )
    candidates = [{"steps": steps} for steps in (1, 2, 600, 3)]
    model = BagClassifier("nested", candidates=candidates, inner_folds=4, halving=halving).fit(
        *witness_bags()
    )
    assert json.loads(model.model_.diagnostics["chosen"])["steps"] == 600
    assert len(jobs) == fits and len(jobs[-1].rows) == 60 and len(jobs[0].rows) == 45


def test_the_threshold_has_the_best_balanced_accuracy():
    scores = np.array([-9.0, -8, -7, -6, -4, -3, -2])
    assert best_threshold(scores, np.array([0, 0, 0, 0, 1, 0, 1]) == 1) == -5


def test_a_blend_recovers_the_true_slope_and_ignores_noise():
    random = np.random.default_rng(0)
    signal, noise = random.normal(size=(2, 20_000))
    labels = (random.random(20_000) < expit(2 * signal - 1)).astype(int)
    parts = [Validated(None, np.c_[0 * score, score]) for score in (10 * signal, noise)]
    blend = calibrated_blend(parts, job_of(labels, labels))
    assert_allclose([*blend.shares, np.diff(blend.bias)[0]], [0.2, 0, -1], atol=0.04)


def test_exported_trees_vote_like_scikit_learn_s():
    x = np.random.default_rng(0).normal(size=(80, 5)).astype(np.float32)
    fitted = ExtraTreesClassifier(20, random_state=0).fit(x[:50], 2 * (x[:50, 0] > 0))
    votes = np.exp(trees.to_forest([fitted], None, Classification(3)).outputs(Dense(x[50:]))) - 0.02
    assert_allclose(votes[:, [0, 2]], fitted.predict_proba(x[50:]), atol=1e-6)


def test_the_exported_svm_decides_like_scikit_learn_s():
    x = np.random.default_rng(0).normal(3, 2, size=(80, 5))
    labels = (x[:50, 0] > 3).astype(int)
    svm = fit_svm(x[:50], np.arange(50), job_of(labels, labels), 10, np.float32)
    standard = (x - x[:50].mean(0)) / x[:50].std(0)
    expected = SVC(C=10, gamma=1 / 5).fit(standard[:50], labels).decision_function(standard[50:])
    assert_allclose(svm.scores(x[50:])[:, 1], expected, atol=5e-3)


def test_distances_agree_with_loops_over_pairs_of_bags():
    bags, _ = awkward_bags()
    references = References(Scaler.fit("none", bags, np.arange(3)), bags, 300, 12.0, 300)
    views = references.match(bags, {"miles", "mind", "set_kernel"})
    norms = references.norms
    computed = [12 * views["mind"] ** 2, views["set_kernel"] * np.outer(norms, norms)]
    nearest = 12 * np.log(views["miles"]) ** 2
    for a in np.flatnonzero(bags.sizes):
        assert_allclose(nearest[a], cdist(bags[a], bags.instances, "sqeuclidean").min(0), atol=1e-4)
        for b in np.flatnonzero(bags.sizes):
            squares = cdist(bags[a], bags[b], "sqeuclidean")
            assert_allclose(
                [view[a, b] for view in computed],
                [squares.min(1).mean(), np.exp(-squares / 3).sum()],
                1e-4,
                1e-4,
            )


def test_thinning_caps_the_largest_bags_only():
    bags, _ = awkward_bags()
    cap = size_cap(bags.sizes, 100)
    assert np.minimum(bags.sizes, cap).sum() <= 100 < np.minimum(bags.sizes, cap + 1).sum()
    for kept, bag in zip(thin(bags, cap), bags, strict=True):
        assert len(kept) == min(len(bag), cap) and set(map(bytes, kept)) <= set(map(bytes, bag))
