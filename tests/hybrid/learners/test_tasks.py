"""Every method learns each further task, or says why it doesn't."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sksurv.util import Surv

from hybrid import BagClassifier, BagRegressor, BagSurvival, InputError, load_dataset
from hybrid.engines.member import Member
from hybrid.engines.torch.run import TorchRun
from hybrid.engines.torch.stack import _of_one_member
from hybrid.learners.registry import resolve
from hybrid.notices import Notice
from hybrid.samples.bags import Bags
from hybrid.tasks import Multilabel
from hybrid.training.job import Compute, Job
from hybrid.training.learner import fit_pack
from tests.catalogue import METHODS, OTHER_TASKS, quick_settings, target_bags, target_frame
from tests.plugins import module

ESTIMATORS = {"regression": BagRegressor, "survival": BagSurvival, "multilabel": BagClassifier}
GENERATIVE = [name for name, learner in METHODS.items() if learner.twin()]
CLASSIC = ["bag_trees", "miles", "mind", "set_kernel"]
REFUSED = {
    "regression": GENERATIVE,
    "survival": [*GENERATIVE, *CLASSIC],
    "multilabel": [],
}


def skill(task, model):
    """On new bags: R², or the C-index or the AUC stretched so that chance is 0."""
    frame, options = target_frame(task, 200, seed=1)
    data = load_dataset(frame, **options)
    scores = data.task.evaluate(model.outputs(data.bags), data.labels)
    return scores["r2"] if task == "regression" else 2 * scores[data.task.main_metric.key] - 1


def job_on(task, rows=None, **settings):
    frame, options = target_frame(task)
    data = load_dataset(frame, **options)
    rows = np.arange(80) if rows is None else rows
    return Job(resolve(settings), data.bags, data.labels, rows, data.task)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("task", OTHER_TASKS)
def test_a_method_learns_the_task_and_is_saved_or_says_why_not(task, method, tmp_path):
    model = ESTIMATORS[task](**quick_settings(method))
    bags, y = target_bags(task)
    if method in REFUSED[task]:
        with pytest.raises(InputError, match=rf"{method} .*{task}.* method to .*auto2"):
            model.fit(bags, y)
        return
    assert skill(task, model.fit(bags, y)) > 0.3
    model.set_params(keep_instances=method in CLASSIC[1:]).save(tmp_path / "model")
    assert_array_equal(type(model).load(tmp_path / "model").outputs(bags), model.outputs(bags))


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("regression", {"method": "discriminative", "steps": 10, "validation_fraction": 0.2}),
        ("regression", {"method": "mind"}),
        ("survival", {"method": "abmil", "epochs": 1}),
        ("survival", {"method": "discriminative", "steps": 10, "labelled_fraction": 0.5}),
        ("multilabel", {"method": "hdgm", "steps": 10, "class_weight": "balanced"}),
        ("multilabel", {"method": "bag_trees", "trees": 5}),
    ],
)
def test_no_test_bag_reaches_the_model_or_its_cut(task, settings):
    job = job_on(task, np.arange(60), **settings)
    labels, instances = job.labels.copy(), job.bags.instances.copy()
    labels[60:], instances[job.bags.offsets[60] :] = labels[:20], 99
    other = replace(job, labels=labels, bags=Bags.of(instances, job.bags.sizes))
    (first,), (second,) = fit_pack([job]), fit_pack([other])
    assert_array_equal(first.logits(job.bags), second.logits(job.bags))
    assert first.threshold == second.threshold


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("regression", {"method": "discriminative", "loss": "huber"}),
        ("survival", {"method": "discriminative"}),
        ("multilabel", {"method": "hdgm", "contrast_bags": 2}),
        ("multilabel", {"method": "hybrid_vae", "nu": 10.0}),
    ],
)
def test_a_stack_of_unequal_jobs_gives_each_its_own_model(task, settings):
    jobs = [job_on(task, np.arange(count), steps=10, **settings) for count in (50, 63, 80)]
    exact = Compute(dtype="float64")
    for job, stacked in zip(jobs, fit_pack(jobs, exact), strict=True):
        (alone,) = fit_pack([job], exact)
        assert_allclose(stacked.logits(job.bags), alone.logits(job.bags), atol=1e-7)


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "discriminative", "class_weight": "balanced"},
        {"method": "hdgm", "alpha": 0.3},
        {"method": "hybrid_vae", "nu": 7.0},
        {"method": "hybrid_vae", "nu": 7.0, "weighting": "script"},
        {"method": "semi_supervised", "nu": 7.0},
    ],
    ids=str,
)
def test_an_objective_on_several_labels_is_the_mean_of_the_two_class_objectives(settings):
    """Each label lacks eight bags, so that the labels weigh the same."""
    job = job_on("multilabel", **settings)
    labels = np.nan_to_num(job.labels)
    for label in range(3):
        labels[10 * label :][:8, label] = np.nan
    job, random = replace(job, labels=labels), torch.Generator().manual_seed(0)
    logits = torch.randn(80, 3, generator=random, dtype=float)
    terms = torch.rand(2, len(job.bags.instances), 6, generator=random, dtype=float)

    def loss(job, logits, terms):
        objective = job.settings.learner.objective(job.settings, job.task)
        (batch,) = TorchRun([Member(job, objective, 0, Compute(dtype="float64"))]).batches
        batch = _of_one_member(batch)
        trained = terms[:, job.bags.spans(job.rows).rows()]
        return objective.loss(logits[job.rows], batch, {"noise": 0}, lambda *_: trained).item()

    each = [
        loss(
            replace(label_job, rows=job.rows)
            if job.settings.learner.uses_unlabelled
            else label_job,
            logits[:, [n]] * torch.tensor([-0.5, 0.5]),
            terms[..., 2 * n : 2 * n + 2],
        )
        for n, label_job in enumerate(job.of_each_label())
    ]
    assert loss(job, logits, terms) == pytest.approx(np.mean(each))


def test_a_vae_of_several_labels_draws_bags_that_have_the_label():
    bags, y = target_bags("multilabel")
    bags = [
        bag + 6 * np.array([0, 0, 0, dog == 1]) for bag, dog in zip(bags, y["dog"], strict=True)
    ]
    model = BagClassifier("separate_vae", steps=300, learning_rate=0.02, beta=100).fit(bags, y)
    dogs, cats = (model.sample_instances(name, 200, 0)[:, 3].mean() for name in ("dog", "cat"))
    assert dogs > 5 and cats < 3 and model.task_ == Multilabel(("cat", "dog", "owl"))
    usual, odd = model.anomaly_scores([bags[0], bags[0] + 30])
    assert odd > 10 * usual


@pytest.mark.parametrize("method", ["discriminative", "bag_trees", "mind"])
def test_a_regressor_follows_the_target_s_unit(method):
    bags, y = target_bags("regression")
    model = BagRegressor(**quick_settings(method) | {"steps": 20})
    expected = clone(model).fit(bags, y).predict(bags)
    assert_allclose((model.fit(bags, y / 2**20).predict(bags)) * 2**20, expected, rtol=1e-4)


def test_huber_s_loss_resists_outliers():
    bags, y = target_bags("regression")
    y[::10] += 100
    settings = {"steps": 100, "learning_rate": 0.02, "xi": 2}
    squared, huber = (
        BagRegressor(loss=loss, **settings).fit(bags, y) for loss in ("squared", "huber")
    )
    assert skill("regression", huber) > skill("regression", squared) + 0.2


def test_survival_trains_on_one_bag_a_step_unless_cox_s_loss_is_demanded():
    bags, y = target_bags("survival")
    model = BagSurvival("abmil", batch_bags=1, epochs=4, xi=16, learning_rate=0.01)
    assert skill("survival", model.fit(bags, y)) > 0.5
    assert model.median_risk_ == pytest.approx(np.median(model.predict(bags)))
    with pytest.raises(InputError, match='loss = "poisson"'):
        model.set_params(loss="cox").fit(bags, y)


def test_validation_bags_with_no_event_don_t_end_training():
    job = job_on("survival", method="discriminative", steps=30, validation_fraction=0.2, patience=1)
    censored = np.flatnonzero(job.labels[:, 1] == 0)[:5]
    (model,) = fit_pack([replace(job, rows=np.setdiff1d(job.rows, censored), validation=censored)])
    assert model.diagnostics["steps_trained"] == 30


def test_survival_s_y_says_what_1_means_and_works_in_cross_validation():
    bags, y = target_bags("survival")
    model = BagSurvival(steps=30, learning_rate=0.02)
    scores = cross_val_score(model, bags, y, cv=2)
    assert scores.min() > 0.7
    with pytest.warns(
        Notice, match=f"'Status' is read as an event, which gives {y['event'].sum()}"
    ):
        model.fit(bags, Surv.from_arrays(y["event"], y["time"], "Status", "Days"))
    for same in (
        Surv.from_arrays(y["event"], y["time"]),
        y[["time"]].assign(censored=1 - y["event"]),
    ):
        assert_array_equal(cross_val_score(model, bags, same, cv=2), scores)
    for wrong, message in (
        (y.to_numpy(), "tools disagree"),
        (Surv.from_arrays(y["event"], y["time"], "alive", "days"), "tools disagree"),
        (y.assign(time=y["time"] - 5), "can't be negative"),
        (y.assign(event=0), "no event"),
    ):
        with pytest.raises(InputError, match=message):
            model.fit(bags, wrong)


def test_a_score_skips_missing_targets_and_finds_labels_by_name():
    bags, y = target_bags("multilabel")
    model = BagClassifier("mind").fit(bags, y)
    right = (y.isna() | (y == model.predict(bags))).all(axis=1)[y.notna().any(axis=1)]
    assert model.score(bags, y[["owl", "cat", "dog"]]) == pytest.approx(right.mean())
    with pytest.raises(InputError, match="columns of 1 and 0"):
        model.fit(bags, [{"cat"}, {"cat", "dog"}] * 40)
    bags, y = target_bags("regression")
    model = BagRegressor("mind").fit(bags, y)
    assert model.score(bags, [None, *y["pki"][1:]]) == pytest.approx(model.score(bags[1:], y[1:]))


def test_an_estimator_of_the_wrong_kind_points_to_the_right_one(tmp_path):
    bags, y = target_bags("regression", 120)
    for potencies in (y["pki"], (10 * y["pki"]).round()):
        with pytest.raises(InputError, match=r"measurements.*BagRegressor"):
            BagClassifier().fit(bags, potencies)
    BagRegressor(steps=1).fit(bags, y).save(tmp_path / "model")
    with pytest.raises(InputError, match=r"for regression.*Use BagRegressor"):
        BagClassifier.load(tmp_path / "model")
    for settings, message in (
        ({"loss": "cox"}, "squared or huber"),
        ({"class_weight": "balanced"}, "no classes"),
    ):
        with pytest.raises(InputError, match=message):
            BagRegressor(**settings).fit(bags, y)


ESTIMATOR = """
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sksurv.linear_model import CoxPHSurvivalAnalysis

def tops(bags):
    return np.array([bag.max(0) for bag in bags])

@hybrid.register_estimator("linear")
def linear(kind: str):
    last = {"regression": Ridge, "survival": CoxPHSurvivalAnalysis}.get(kind, LogisticRegression)
    return make_pipeline(FunctionTransformer(tops), last())
"""


@pytest.mark.parametrize("task", OTHER_TASKS)
def test_plug_ins_serve_each_task(task, plugins, tmp_path):
    network = "self.layer(x.masked_fill(~mask[..., None], -9).amax(1)).squeeze(1)"
    plugins(ESTIMATOR, module("network", network))
    own_network = {
        "method": "discriminative",
        "network": "mine",
        "steps": 100,
        "learning_rate": 0.05,
    }
    for settings in (own_network, {"method": "linear", "kind": task}):
        model = ESTIMATORS[task](**settings).fit(*target_bags(task))
        assert skill(task, model) > 0.5
    if task != "survival":  # scikit-survival's classes are none that a model file may hold
        model.save(tmp_path / "model")
        assert skill(task, type(model).load(tmp_path / "model")) == skill(task, model)


def test_a_plug_in_made_for_classes_is_refused_for_another_task(plugins):
    plugins(ESTIMATOR, module("network", "self.layer(mean(x, mask))[:, 0]"))
    bags, y = target_bags("multilabel")
    with pytest.raises(InputError, match="one number for a bag, but there are 2 labels"):
        BagClassifier(network="mine").fit(bags, y[["cat", "dog"]])
    with pytest.raises(InputError, match="a classifier"):
        BagRegressor("linear", kind="multilabel").fit(bags, np.arange(80))
