"""Every method on covariates, several inputs and nested samples."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

from hybrid import BagClassifier, BagRegressor, BagSurvival, InputError, Notice, load_dataset
from hybrid.estimators import BagEstimator
from hybrid.learners.fusion import fit_samples
from hybrid.learners.registry import resolve
from hybrid.training.job import Job
from hybrid.training.model import logits_of
from tests.catalogue import METHODS, quick_settings
from tests.patients import as_dictionaries, inner_lists, patient_table, patients, unlabelled


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_from_a_covariate_beside_bags_of_noise(method, tmp_path):
    settings = quick_settings(method) | {"keep_instances": True}
    model = BagClassifier(**settings).fit(*as_dictionaries(count=60, age_shift=2))
    new, labels = as_dictionaries(seed=1, age_shift=2)
    scores = model.decision_function(new)
    assert roc_auc_score(labels, scores) > roc_auc_score(labels, [x["age"] for x in new]) - 0.08
    model.save(tmp_path / "model")
    assert_allclose(
        BagClassifier.load(tmp_path / "model").decision_function(new), scores, atol=1e-6
    )


@pytest.mark.parametrize("method", ["bag_linear", "discriminative"])
@pytest.mark.parametrize("task", ["regression", "survival", "multilabel"])
def test_every_task_gains_from_both_inputs(task, method):
    def cohort(seed):
        X, _ = as_dictionaries(count=200, seed=seed)
        risk = np.array([(x["age"] - 66) / 10 + 2 * x["bags"][:, 0].mean() for x in X])
        targets = {
            "regression": risk,
            "survival": pd.DataFrame({"time": np.exp(-risk), "event": np.arange(200) % 4 > 0}),
            "multilabel": np.c_[risk > 0, risk > 1].astype(int),
        }
        return X, targets[task], risk

    kind = {"regression": BagRegressor, "survival": BagSurvival}.get(task, BagClassifier)
    (X, y, _), (new, _, risk), closeness = cohort(0), cohort(1), {}
    for use in ("bags", "covariates", "all"):
        model = kind(method, use=use, steps=60, learning_rate=0.01).fit(X, y)
        closeness[use] = np.corrcoef(model.outputs(new)[:, 0], risk)[0, 1]
    assert closeness["all"] > max(closeness["bags"], closeness["covariates"]) + 0.05


def test_no_test_bag_shapes_a_stack():
    def outputs(frame):
        data = load_dataset(frame, covariates=["age", "stage"])
        job = Job(
            resolve({"method": "bag_linear"}),
            data.bags,
            data.labels,
            np.arange(80),
            data.task,
            samples=data.samples,
        )
        return logits_of(fit_samples([job]), data.samples, np.arange(80))[0]

    frame = patient_table()
    other, tested = frame.copy(), frame.index >= 400
    other.loc[tested, ["age", "stage", "label"]] = np.nan, "0", 1
    other.loc[tested, "f0"] += 1
    assert_array_equal(outputs(frame), outputs(other))


def test_an_unseen_level_is_counted_and_treated_as_a_missing_one():
    X, y = as_dictionaries()
    model = BagClassifier("bag_linear").fit(X, y)
    with pytest.warns(Notice, match=r"2 values of 'stage' had a level .*'IV'"):
        unseen = model.outputs([x | {"stage": "IV"} for x in X[:2]])
    assert_array_equal(unseen, model.outputs([x | {"stage": None} for x in X[:2]]))
    assert np.isfinite(model.outputs([X[0] | {"age": None}])).all()
    with pytest.raises(InputError, match="the input covariates: these bags are unlike"):
        model.outputs([x | {"age": 365 * x["age"]} for x in X])
    with pytest.raises(InputError, match="needs the input 'covariates'"):
        model.outputs([x["bags"] for x in X])


def test_data_frames_may_hold_categories_and_scikit_learn_can_split_dictionaries():
    bags, about = patients(40)
    frames = [
        pd.DataFrame(bag).assign(kind=["a", "a", "b", "b", "c" if label else "a"])
        for bag, label in zip(bags, about["label"], strict=True)
    ]
    for X in (frames, [{"cells": frame, "age": 50} for frame in frames]):
        aucs = cross_val_score(
            BagClassifier("bag_linear"), X, about["label"], cv=2, scoring="roc_auc"
        )
        assert aucs.min() > 0.9


@pytest.mark.parametrize(
    "settings", [{"method": "hmil"}, {"method": "hdgm", "network": "hmil"}], ids=str
)
def test_hmil_learns_which_words_share_a_list_where_flat_instances_can_not(settings, tmp_path):
    trained, (new, labels) = unlabelled(inner_lists(300)), unlabelled(inner_lists(200, seed=1))
    BagClassifier(**settings).fit(*trained).save(tmp_path / "model")
    assert (
        roc_auc_score(labels, BagEstimator.load(tmp_path / "model").decision_function(new)) > 0.95
    )
    flat = BagClassifier("discriminative", steps=200).fit(*trained)
    assert abs(roc_auc_score(labels, flat.decision_function(new)) - 0.5) < 0.12


def test_hmil_is_the_plain_recursion_over_a_sample_s_tree():
    samples = [
        {
            "size": n / 3,
            "p": [{"q": [k + 0.25 for k in range(n % 4)], "v": v / 2} for v in range(n % 4)],
            "r": [0.5] * (n % 5),
        }
        for n in range(24)
    ]
    model = BagClassifier("hmil", steps=5, scaling="none", xi=4, ensemble=1).fit(
        samples, [0, 1] * 12
    )
    weights = model.model_.model.weights

    def dense(name, values):
        return values @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def embedded(level, fields, *lists):
        pooled = [
            np.r_[
                np.mean(items or [np.zeros(4)], 0),
                np.max(items or [np.zeros(4)], 0),
                np.log1p(len(items)),
            ]
            for items in reversed(lists)
        ]
        return dense(
            f"second.{level}", dense(f"first.{level}", np.r_[fields, *pooled]).clip(0)
        ).clip(0)

    for sample, outputs in zip(samples, model.outputs(samples), strict=True):
        p = [
            embedded(1, [item["v"]], [embedded(2, [q]) for q in item["q"]]) for item in sample["p"]
        ]
        root = embedded(0, [sample["size"]], p, [embedded(3, [r]) for r in sample["r"]])
        assert_allclose(outputs, dense("output", root), atol=1e-5)
