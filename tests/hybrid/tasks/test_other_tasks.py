"""The losses, metrics and shares of regression, survival and several labels, against references."""

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import spearmanr
from sklearn import metrics as reference
from sksurv.linear_model.coxph import CoxPHOptimizer
from sksurv.metrics import concordance_index_censored
from sksurv.nonparametric import kaplan_meier_estimator, nelson_aalen_estimator
from torch.nn import functional

from hybrid import Splits
from hybrid.tasks import Multilabel, Regression, Survival
from hybrid.tasks.curves import kaplan_meier
from hybrid.tasks.presentation import Shown
from hybrid.tasks.risk_groups import patients_of
from hybrid.tasks.survival import C_INDEX, cox_loss

LABELS = Multilabel(("a", "b", "c"))
SEEDS = st.integers(0, 9999)


def drawn(task, seed, count=30):
    """Outputs and targets, both with many ties."""
    random = np.random.default_rng(seed)
    outputs = random.integers(-3, 4, (count, task.outputs)) / 2
    if task == LABELS:
        targets = random.choice([0, 1, np.nan], (count, 3), p=[0.5, 0.3, 0.2])
        targets[:, 0] = np.nan_to_num(targets[:, 0])
        return outputs, targets
    values = random.integers(0, 6, count) * 1.1
    return outputs, values if task == Regression() else np.c_[values, random.random(count) < 0.6]


@given(SEEDS, st.sampled_from([4, 30]))
def test_the_c_index_is_scikit_survival_s(seed, count):
    risks, targets = drawn(Survival(), seed, count)
    c_index = Survival().score(C_INDEX, risks, targets)
    assume(c_index is not None)
    expected = concordance_index_censored(targets[:, 1] == 1, targets[:, 0], risks[:, 0])[0]
    assert c_index == pytest.approx(expected)


def reference_cox(risks, targets, ties):
    """With each bag a feature of its own, the coefficients are the risks."""
    solver = CoxPHOptimizer(np.eye(len(risks)), targets[:, 1] == 1, targets[:, 0], 0 * risks, ties)
    solver.update(risks)
    return solver.nlog_likelihood(risks), solver.gradient


@given(SEEDS)
def test_the_cox_loss_and_its_gradient_are_scikit_survival_s_with_ties(seed):
    risks, targets = drawn(Survival(), seed)
    encoded = torch.tensor(Survival().encoded(targets, np.arange(30)))
    outputs = torch.tensor(risks, requires_grad=True)
    loss = Survival().loss(outputs, encoded, torch.ones(30), "cox") / 30
    loss.backward()
    value, gradient = reference_cox(risks[:, 0], targets, "efron")
    assert loss.item() == pytest.approx(value)
    assert_allclose(outputs.grad[:, 0], gradient, atol=1e-9)
    breslow = reference_cox(risks[:, 0], targets, "breslow")[0]
    assert Survival().validation_loss(risks, targets) == pytest.approx(breslow)


@given(SEEDS)
def test_the_cox_loss_ignores_the_order_of_bags_and_those_of_no_weight(seed):
    risks, targets = drawn(Survival(), seed)
    weights = np.random.default_rng(seed).choice([0, 0.5, 2], 30)
    columns = torch.tensor(np.c_[risks, targets, weights])
    kept = columns[weights > 0].flip(0)
    assert cox_loss(*columns.T).item() == pytest.approx(cox_loss(*kept.T).item())


@pytest.mark.parametrize("name", Survival.losses)
def test_a_survival_loss_has_a_finite_gradient_at_extreme_risks(name):
    risks = torch.tensor([[200.0], [-200.0], [0.0]], requires_grad=True)
    targets = Survival().encoded(np.array([[1.0, 1], [3, 1], [2, 0]]), np.arange(3))
    Survival().loss(risks, torch.tensor(targets).float(), torch.ones(3), name).backward()
    assert risks.grad.isfinite().all()


@given(SEEDS)
def test_the_poisson_loss_has_the_martingale_residuals_as_its_slope_at_zero(seed):
    _, targets = drawn(Survival(), seed)
    times, hazards = nelson_aalen_estimator(targets[:, 1] == 1, targets[:, 0])
    outputs = torch.zeros(30, 1, dtype=float, requires_grad=True)
    encoded = torch.tensor(Survival().encoded(targets, np.arange(30)))
    Survival().loss(outputs, encoded, torch.ones(30), "poisson").backward()
    expected = hazards[np.searchsorted(times, targets[:, 0])] - targets[:, 1]
    assert_allclose(outputs.grad[:, 0], expected, atol=1e-12)


@given(SEEDS)
def test_a_kaplan_meier_curve_is_scikit_survival_s(seed):
    _, targets = drawn(Survival(), seed)
    expected = kaplan_meier_estimator(targets[:, 1] == 1, targets[:, 0])
    assert_allclose(np.array(kaplan_meier(targets))[:, 1:], expected)


@given(SEEDS)
def test_regression_s_metrics_and_losses_are_the_usual_ones(seed):
    task, (outputs, y) = Regression(), drawn(Regression(), seed)
    assert task.evaluate(outputs, y) == pytest.approx(
        {
            "rmse": reference.root_mean_squared_error(y, outputs),
            "mae": reference.mean_absolute_error(y, outputs),
            "r2": reference.r2_score(y, outputs),
            "spearman": spearmanr(y, outputs[:, 0])[0],
        }
    )
    z, scaled = torch.tensor(outputs), torch.tensor((y - y[:20].mean()) / y[:20].std())
    encoded, ones = torch.tensor(task.encoded(y, np.arange(20))), torch.ones(30) / 30
    squared, huber = (task.loss(z, encoded, ones, name).item() for name in task.losses)
    assert squared == pytest.approx(functional.mse_loss(z[:, 0], scaled).item() / 2)
    assert huber == pytest.approx(functional.huber_loss(z[:, 0], scaled, delta=0.5).item())


def test_equal_targets_have_no_r2_and_equal_predictions_no_correlation():
    assert Regression().evaluate(np.c_[[1.0, 2, 3]], np.full(3, 0.1))["r2"] is None
    assert Regression().evaluate(np.ones((3, 1)), np.arange(3.0))["spearman"] == 0


@given(SEEDS)
def test_a_missing_label_is_skipped_in_every_metric_and_in_the_loss(seed):
    outputs, targets = drawn(LABELS, seed)
    known = ~np.isnan(targets)
    columns = [(targets[k, n], outputs[k, n]) for n, k in enumerate(known.T)]
    areas, scores = (
        [reference.roc_auc_score(*c) for c in columns],
        LABELS.evaluate(outputs, targets),
    )
    entropy = reference.log_loss(targets[known], 1 / (1 + np.exp(-outputs[known])))
    assert scores.pop("auc_by_label") == pytest.approx(areas)
    precision = np.mean([reference.average_precision_score(*c) for c in columns])
    assert scores == pytest.approx({"auc": np.mean(areas), "pr_auc": precision, "ce": entropy})
    given = (outputs, LABELS.encoded(targets, np.arange(30)), known / known.sum())
    assert LABELS.loss(*map(torch.tensor, given), "auto").item() == pytest.approx(entropy)


EVERY_METRIC = [(t, m) for t in (Regression(), Survival(), LABELS) for m in t.metrics]


@pytest.mark.parametrize(
    ("task", "metric"), EVERY_METRIC, ids=lambda argument: getattr(argument, "key", "")
)
def test_shares_add_up_to_each_trial_s_score_and_are_each_bag_s_influence(task, metric):
    outputs, targets = drawn(task, 0, 45)
    trial = np.random.default_rng(0).permutation(np.repeat(np.arange(4), [1, 2, 12, 30]))
    tested = task.tested(trial, targets, outputs)
    value, weight, _ = task.shares(metric, tested)
    for number in range(4):
        in_trial = trial == number
        summed = value[in_trial].sum() / weight[in_trial].sum() if weight[in_trial].any() else None
        assert summed == pytest.approx(task.score(metric, outputs[in_trial], targets[in_trial]))
    # One more copy of a bag, among 100 of each, raises its weight by a hundredth.
    rows = np.flatnonzero(trial == 3)
    many, score = np.tile(rows, 100), task.score(metric, outputs[rows], targets[rows])
    more = (np.append(many, row) for row in rows)
    slopes = [100 * (task.score(metric, outputs[m], targets[m]) - score) for m in more]
    influence = value[rows] - weight[rows] * score
    if task == LABELS and metric.key != "ce":  # each label is centred on the labels' mean
        assert np.corrcoef(influence, slopes)[0, 1] > 0.85
    else:
        assert_allclose(influence, slopes, atol=0.01 * np.abs(slopes).max())


@pytest.mark.parametrize("task", [Regression(), Survival(), LABELS], ids=lambda task: task.name)
def test_strata_put_the_rare_bags_into_every_fold(task):
    rare = np.arange(100) % 10 == 3
    targets = {
        "regression": np.arange(100.0) + 1000 * (np.arange(100) % 5 == 3),
        "survival": np.c_[np.arange(100.0), rare],
        "multilabel": np.c_[np.arange(100) % 2, rare, np.arange(100) % 3 == 0] * 1.0,
    }[task.name]
    marked = targets > 1000 if task == Regression() else rare
    tests = [Splits(kind="kfold", folds=5).split(task.strata(targets), 0, n).test for n in range(5)]
    assert [marked[test].sum() for test in tests] == [marked.sum() // 5] * 5


def test_a_bag_s_risk_group_follows_each_trial_s_own_cut():
    risks, targets = np.c_[[1.0, 3, 11, 13, 21, 19]], np.c_[[5.0, 6, 5, 6, 5, 6], np.ones(6)]
    tested = Survival().tested(np.arange(6) // 2, targets, risks, np.repeat([2, 12, 20], 2))
    patients = patients_of(Shown("", tested, *[np.arange(6) % 2] * 3))
    assert patients.targets[:, 0].tolist() == [5, 6] and patients.is_high.tolist() == [False, True]


def test_a_ward_s_patients_stay_apart_even_if_two_end_alike():
    targets, bags = np.c_[[5.0, 5, 7, 9, 9], np.ones(5)], np.arange(5)
    tested, wards = Survival().tested(0 * bags, targets, np.c_[bags * 1.0]), bags // 3
    assert patients_of(Shown("", tested, bags, wards, wards)).targets[:, 0].tolist() == [9, 5, 5, 7]
