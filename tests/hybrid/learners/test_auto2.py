"""auto2's choices, and the members that it alone has."""

import itertools
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from hybrid import BagClassifier, BagRegressor, Bags, progress
from hybrid.learners.auto2 import members, weighing
from hybrid.learners.calibration import Validated
from hybrid.learners.classic import linear
from hybrid.learners.classic.matching import validated_machines, weighted_sum
from hybrid.learners.classic.references import VIEWS
from hybrid.learners.classic.trees import validated_forest
from hybrid.notices import Notice
from hybrid.samples.arrays import bags_of
from hybrid.samples.scaling import Scaler
from hybrid.training.blend import Constant
from hybrid.training.job import Compute
from hybrid.training.parallel import run_all
from sweeps.cli import main
from tests.catalogue import job_of, long_frame, witness_bags


def small_job(count=30, **settings):
    arrays, labels = witness_bags(count)
    return job_of(bags_of(arrays), labels, method="auto2", **settings)


def test_a_member_at_chance_is_dropped_and_each_keeps_its_better_scaling():
    job, random = small_job(200), np.random.default_rng(0)

    def member(name, shift):
        odds = shift * job.labels + random.normal(size=200)
        model = Constant(outputs=np.zeros(2))
        return members.Member(name, Validated(model, np.c_[0 * odds, odds]), False)

    tried = [member("a", 1), member("chance", 0), member("b", 2), member("a", 3), member("c", -3)]
    kept, prior = weighing.chosen(tried, job)
    assert kept == [tried[3], tried[2]] and prior[0] == 1 > prior[1]


def test_mostly_zero_features_are_also_scaled_alike_which_keeps_their_zeros():
    job = small_job()
    rare = Bags.of(job.bags.instances * (job.bags.instances > 1.5), job.bags.sizes)
    for case, networks in ((job, 1), (replace(job, bags=rare), 2)):
        plans = members._plans(case, case, Compute(), as_one_pack=False)
        assert [plan.name for plan in plans].count("network") == networks
    scaled = Scaler.fit("uniform", rare, job.rows).transform(rare).instances
    assert_allclose(scaled, rare.instances / np.sqrt(np.mean(rare.instances**2)), rtol=1e-5)


def test_the_linear_member_is_scikit_learn_s_logistic_regression(monkeypatch):
    monkeypatch.setattr(linear, "PENALTIES", (10.0,))
    job = small_job(60)
    means = StandardScaler().fit_transform([bag.mean(axis=0) for bag in job.bags])
    # Two outputs share the penalty, which halves it for their difference.
    expected = (
        LogisticRegression(C=2 / 10, tol=1e-8).fit(means, job.labels).decision_function(means)
    )
    assert_allclose(
        np.diff(linear.validated_linear(job).model.logits(job.bags))[:, 0], expected, atol=2e-3
    )


def test_the_chamfer_distance_and_the_sum_of_machines_are_the_plain_ones():
    job = small_job()
    models = [validated.model for validated in validated_machines(job, "none").values()]
    references, new = models[0].references, bags_of(witness_bags(5, seed=1)[0])
    apart = [[cdist(bag, other) for other in job.bags] for bag in new]
    plain = [[(d.min(axis=0).mean() + d.min(axis=1).mean()) / 2 for d in row] for row in apart]
    chamfer = references.match(new, {"chamfer"})["chamfer"]
    assert_allclose(chamfer * np.sqrt(references.spread), plain, rtol=1e-4)
    shares = np.arange(1.0, len(VIEWS) + 1)
    for read in ("logits", "instance_logits"):
        each = np.stack([getattr(model, read)(new) for model in models], axis=-1)
        assert_allclose(getattr(weighted_sum(models, shares), read)(new), each @ shares, atol=1e-3)


def test_with_few_positives_it_finds_them_and_its_probabilities_add_up():
    def rare(count, seed):
        random, labels = np.random.default_rng(seed), np.arange(count) % 12 == 0
        return [random.normal([0.9 * y, 0, 0, 0], size=(3, 4)) for y in labels], labels

    model, (bags, labels) = BagClassifier("auto2").fit(*rare(240, 0)), rare(1200, 1)
    chances, called = model.predict_proba(bags)[:, 1], model.predict(bags)
    assert recall_score(labels, chances > 0.5) < 0.5
    assert min(recall_score(labels, called, average=None)) > 0.6
    assert chances.mean() == pytest.approx(1 / 12, abs=0.025)


def test_shuffled_labels_score_at_chance():
    (bags, labels), random = witness_bags(660), np.random.default_rng(0)
    labels = random.permutation(labels)
    model = BagClassifier("auto2").fit(bags[:60], labels[:60])
    assert roc_auc_score(labels[60:], model.decision_function(bags[60:])) == pytest.approx(
        0.5, abs=0.06
    )
    assert abs(model.predict_proba(bags[60:]) - 0.5).mean() < 0.15


def test_the_forest_keeps_to_its_budget_and_compacting_it_changes_no_score(monkeypatch):
    job = small_job(400)
    job = replace(job, labels=np.random.default_rng(0).permutation(job.labels))  # for deep trees
    whole = validated_forest(job, 20).model
    assert_array_equal(whole.compact().logits(job.bags), whole.logits(job.bags))
    monkeypatch.setattr(members, "_FOREST_BYTES", 1e5)
    small = members._small_forest(job).model
    assert (
        5e4 < sum(a.nbytes for a in (small.children, small.feature, small.cut, small.votes)) < 1e5
    )


def test_a_model_holds_instances_only_on_request(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (frame := long_frame()).to_csv("bags.csv", index=False)
    values = frame[["f1", "f2", "f3", "f4"]]
    instance = ((values - values.mean()) / values.std(ddof=0)).to_numpy()[0]
    for flags, holds in (([], False), (["--set", "keep_instances=true"], True)):
        assert main(["fit", "bags.csv", "--out", "model", *flags]) == 0
        assert ("holds training instances" in capsys.readouterr().err) == holds
        assert BagClassifier.load("model").method == "auto2"
        rows = [a for a in load_file("model").values() if a.ndim == 2 and a.shape[1] == 4]
        assert any((abs(a - instance).max(axis=1) < 1e-4).any() for a in rows) == holds


def test_threads_change_no_number_and_progress_reaches_its_end(monkeypatch):
    (bags, labels), scores, shares = witness_bags(30), [], []

    def watch(stage):
        if stage.title == "Blending":
            shares.append(stage.done / stage.total)

    for threads in (1, 3):
        monkeypatch.setattr(members, "allowed_threads", lambda threads=threads: threads)
        with progress.watched(watch), threadpool_limits(1):
            scores.append(BagClassifier("auto2").fit(bags, labels).decision_function(bags))
        assert shares == sorted(shares) and shares[-1] == 1 and len(set(shares)) > 10
        shares.clear()
    # NumPy 2.1 rounds the machines' Fourier features otherwise in another thread.
    assert_allclose(*scores, rtol=0, atol=1e-6 if np.__version__.startswith("2.1.") else 0)


def test_a_fit_that_raises_ends_those_beside_it():
    both = threading.Barrier(2, timeout=60)

    def endless():
        both.wait()
        for _ in progress.tracked("Training", itertools.count(), 10**9):
            pass

    def broken():
        both.wait()
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        run_all("Blending", [endless, broken], 2)


@pytest.mark.parametrize("method", ["auto2", "bag_linear", "bag_trees", "mind"])
def test_a_class_in_one_group_does_not_flatten_the_model(method):
    def shifted(seed):
        labels = np.arange(36) % 3
        return list(
            np.random.default_rng(seed).normal(4 * np.eye(3)[labels, None], size=(36, 3, 3))
        ), labels

    (bags, labels), new = shifted(0), shifted(1)
    confined = np.where(labels == 2, -1, np.arange(36))
    assert BagClassifier(method).fit(bags, labels, groups=confined).score(*new) > 0.9
    with pytest.warns(Notice, match="held-out groups, and probabilities are not calibrated"):
        assert BagClassifier(method).fit(bags, labels, groups=labels).score(*new) > 0.9


def test_an_empty_bag_is_average_to_the_linear_model_and_so_is_a_wild_one():
    random = np.random.default_rng(0)
    bags = [random.normal(1000, size=(3, 2)) for _ in range(40)]
    targets, empty = np.array([bag[:, 0].mean() - 1000 for bag in bags]), np.empty((0, 2))
    with torch.no_grad():
        model = BagRegressor("bag_linear").fit([*bags, empty], [*targets, 0])
    assert model.score(bags, targets) > 0.95
    assert model.predict([empty]) == pytest.approx(targets.mean(), abs=0.05)
    with pytest.warns(Notice, match="1 bag is withheld: 'number 2', .* the training bags' average"):
        assert model.predict([bags[0], bags[1] * 10])[1] == pytest.approx(np.mean([*targets, 0]))


def test_equal_weights_move_no_decision():
    (bags, labels), rows = witness_bags(24), [*range(0, 24, 2), 1, 3, 5]
    few = [bags[row] for row in rows], labels[rows]
    cuts = [
        BagClassifier("auto2").fit(*few, sample_weight=w).model_.threshold for w in (None, [2] * 15)
    ]
    assert cuts[0] < -0.5 and cuts[1] == pytest.approx(cuts[0], abs=0.05)
