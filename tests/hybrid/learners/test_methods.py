"""The contract of every registered method."""

import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

from hybrid import BagClassifier, InputError, load_dataset
from hybrid.samples.arrays import bags_of
from hybrid.storage import model_file
from hybrid.training.learner import fit_pack
from tests.catalogue import METHODS, awkward_bags, job_of, quick_settings, witness_bags

every_method = pytest.mark.parametrize("method", METHODS)


@cache
def fitted(method, classes=2):
    return BagClassifier(**quick_settings(method)).fit(*witness_bags(90, classes))


def saved(model, path):
    model_file.write(path, {"model": model})
    return path.read_bytes()


@every_method
@pytest.mark.parametrize("classes", [2, 3])
def test_it_finds_the_witness(method, classes):
    bags, labels = witness_bags(90, classes, seed=1)
    assert fitted(method, classes).score(bags, labels) > 0.8


@every_method
def test_test_bags_and_their_labels_change_no_trained_number(method, tmp_path):
    arrays, labels = witness_bags(40)
    arrays[3][0, 0] = np.nan
    rows = np.flatnonzero(np.arange(40) % 5)
    settings = quick_settings(method) | {"validation_fraction": 0.2, "labelled_fraction": 0.8}
    before = job_of(bags_of(arrays), labels.copy(), rows, **settings)
    for bag in range(0, 40, 5):
        arrays[bag], labels[bag] = np.full((bag + 1, 4), 1e6 * bag or np.nan), 1
    after = replace(before, bags=bags_of(arrays), labels=labels)
    first, second = fit_pack([before, after])
    assert saved(first, tmp_path / "first") == saved(second, tmp_path / "second")


@every_method
def test_a_bag_s_score_depends_on_neither_its_order_nor_other_bags(method):
    bags = [*witness_bags(6, seed=2)[0], np.empty((0, 4))]
    order = 1 if method == "transmil" else -1  # whose convolutions see the instances' places
    alone = [fitted(method).decision_function([bag[::order]])[0] for bag in bags]
    assert np.isfinite(alone).all()
    assert_allclose(fitted(method).decision_function(bags), alone, atol=2e-3)


@pytest.mark.slow
@every_method
def test_it_trains_on_awkward_bags(method):
    bags, labels = awkward_bags()
    (model,) = fit_pack([job_of(bags, labels, **quick_settings(method))])
    assert np.isfinite(model.logits(bags)).all()
    assert model.logits(bags).std(axis=0).max() > 0


@every_method
def test_a_saved_model_gives_the_same_numbers(method, tmp_path):
    bags, _ = witness_bags(9, 3, seed=3)
    model = copy.copy(fitted(method, 3))
    if method in ("miles", "mind", "set_kernel"):
        with pytest.raises(InputError, match="Set keep_instances to true"):
            model.save(tmp_path / "model")
        model.set_params(keep_instances=True)
    model.save(tmp_path / "model")
    loaded = BagClassifier.load(tmp_path / "model")
    assert_allclose(loaded.predict_proba(bags), fitted(method, 3).predict_proba(bags), atol=1e-6)
    assert loaded.get_params()["method"] == method


@every_method
def test_instance_scores_point_at_the_witness(method):
    bags, labels = witness_bags(40, seed=4)
    scores = fitted(method).instance_scores(bags)
    assert (
        np.mean([s.argmax() == 0 for s, label in zip(scores, labels, strict=True) if label]) >= 0.9
    )


@pytest.mark.slow
@pytest.mark.parametrize("method", [name for name in METHODS if name != "nested"])
def test_hiding_labels_is_deleting_those_bags_unless_the_method_uses_them(method):
    arrays, labels = witness_bags(40)
    job = job_of(bags_of(arrays), labels, labelled_fraction=0.5, **quick_settings(method))
    kept = (
        replace(job, settings=job_of(job.bags, labels, labelled_fraction=0.5).settings)
        .visible()
        .rows
    )
    assert_array_equal(job.visible().labelled_rows, kept)
    assert np.bincount(labels[kept]).tolist() == [10, 10]
    (hidden,), (deleted,) = map(
        fit_pack, ([job], [job_of(job.bags, labels, kept, **quick_settings(method))])
    )
    same = np.array_equal(hidden.logits(job.bags), deleted.logits(job.bags))
    assert same != METHODS[method].uses_unlabelled


def test_a_larger_fraction_only_adds_labels():
    arrays, labels = witness_bags(40)
    jobs = [job_of(bags_of(arrays), labels, labelled_fraction=f) for f in (0.01, 0.3, 0.7)]
    least, few, many = (set(job.visible().rows) for job in jobs)
    assert len(least) == 2 and least < few < many


@pytest.mark.parametrize("nu", [1, 1e6, 1e12])
@pytest.mark.parametrize("weighting", ["equations", "script"])
def test_the_hybrid_vae_stays_finite_on_raw_musk(nu, weighting, data_dir):
    data = load_dataset("musk1", data_dir)
    settings = {
        "method": "hybrid_vae",
        "nu": nu,
        "beta": 1000,
        "scaling": "none",
        "weighting": weighting,
    }
    (model,) = fit_pack([job_of(data.bags, data.labels, **settings)])
    assert all(np.isfinite(weight).all() for weight in model.weights.values())
    assert 0 < model.diagnostics["reconstruction"] < 0.5 * (data.bags.instances**2).sum(1).mean()


def test_instance_scores_find_the_digit():
    data = load_dataset("digits", instance_label_column="truth")
    model = BagClassifier("discriminative").fit(data.bags.take(np.arange(150)), data.labels[:150])
    scores = np.concatenate(model.instance_scores(data.bags.take(np.arange(150, 200))))
    assert roc_auc_score(data.instance_labels[-len(scores) :], scores) > 0.85
