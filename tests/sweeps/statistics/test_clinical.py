"""The statistics of risk groups and subgroups, against scikit-survival and on noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from sksurv.compare import compare_survival
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import cumulative_dynamic_auc
from sksurv.util import Surv

from benchmarks import false_alarms
from hybrid.tasks import Classification
from hybrid.tasks.classification import AUC
from sweeps.statistics import risk_groups
from sweeps.statistics.subgroups import score_of_parts_alone, score_within

RANDOM = np.random.default_rng(0)
RISKS, AGES = RANDOM.normal(size=(2, 150)).round(1)  # with ties, as the times have too
TARGETS = np.c_[np.ceil(20 * RANDOM.exponential(np.exp(-RISKS - AGES))), RANDOM.random(150) < 0.7]
TARGETS[:, 0] += (
    1 - TARGETS[:, 1]
) / 2  # scikit-survival weighs an event tied with censoring wrongly
Y = Surv.from_arrays(TARGETS[:, 1] == 1, TARGETS[:, 0])


def test_the_log_rank_test_is_scikit_survival_s():
    statistic = risk_groups.log_rank(TARGETS, RISKS > 0)
    plain = risk_groups.p_of_log_rank(statistic, 1, 1)
    assert statistic > 0 and (statistic**2, plain) == pytest.approx(compare_survival(Y, RISKS > 0))


@pytest.mark.parametrize("covariates", [None, AGES[:, None]])
def test_the_hazard_ratio_is_scikit_survival_s(covariates):
    design = np.c_[RISKS > 0, np.empty((150, 0)) if covariates is None else covariates]
    expected = CoxPHSurvivalAnalysis(ties="efron").fit(design, Y).coef_[0]
    ratio = risk_groups.hazard_ratio(TARGETS, RISKS > 0, covariates)
    assert ratio.logarithm == pytest.approx(expected, rel=1e-5)
    assert ratio.error == pytest.approx(2 / np.sqrt(TARGETS[:, 1].sum()), rel=0.2)


def test_the_auc_over_time_is_scikit_survival_s():
    times = np.array([3.0, 10, 30])
    value, low, high = risk_groups.areas_over_time(TARGETS, RISKS, times, 0.05)
    assert_allclose(value, cumulative_dynamic_auc(Y, Y, RISKS, times)[0])
    assert (low < value - 0.03).all() and (high < value + 0.15).all()


def test_noise_seldom_parts_risk_groups_but_a_signal_does():
    assert np.mean([false_alarms.log_rank(seed, 50, 0)[0] < 0.05 for seed in range(500)]) <= 0.06
    assert np.mean([false_alarms.log_rank(seed, 5, 0.5)[0] < 0.05 for seed in range(40)]) > 0.7


def test_noise_seldom_parts_subgroups_but_a_difference_does():
    shares = [0.1, 0.2, 0.3, 0.4]
    assert np.mean([false_alarms.subgroups(n, shares, [0] * 4) < 0.05 for n in range(500)]) <= 0.06
    assert np.mean([false_alarms.subgroups(n, [0.5] * 2, [2, 0.5]) < 0.05 for n in range(40)]) > 0.7


def test_a_score_that_only_knows_the_site_is_chance_within_sites():
    random, units = np.random.default_rng(1), np.arange(2000)
    sites = units % 2
    labels = (random.random(2000) < 0.2 + 0.6 * sites).astype(int)
    scores = sites + 0.1 * random.normal(size=2000)
    tested = Classification(2).tested(0 * units, labels, np.c_[0 * scores, scores])
    (value,), (low,), (high,) = score_within(AUC, tested, sites, units, 0.05)
    each = [roc_auc_score(labels[sites == site], scores[sites == site]) for site in (0, 1)]
    assert value == pytest.approx(np.mean(each), abs=0.003) and 0.4 < low < 0.5 < high < 0.6
    signal = np.eye(2)[labels]
    alone = score_of_parts_alone(AUC, tested, signal, sites, units, 0.05)
    assert alone.value[0] == pytest.approx(0.8, abs=0.03) and alone.low[0] > 0.75
    # No bag tells itself, and sites that say nothing are not below chance.
    assert score_of_parts_alone(AUC, tested, signal, units, units, 0.05).value[0] == pytest.approx(
        0.5
    )
    idle = [
        score_of_parts_alone(AUC, tested, signal, random.integers(4, size=2000), units, 0.05)
        for _ in range(20)
    ]
    assert np.mean([score.value for score in idle]) == pytest.approx(0.5, abs=0.01)
