"""The variance, the two claims and the winner's score, against plain implementations."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.size_and_power import biases, contests
from hybrid.tasks import Regression
from hybrid.tasks.regression import MAE
from sweeps.report import uneven
from sweeps.statistics import intervals
from sweeps.statistics.design import Design
from sweeps.statistics.evidence import Evidence

BAGS, FOLDS = 60, 4
PAIR = np.array([[0, 1]])


def evidence_of(losses, tests, **design):
    """From absolute errors [setting, split, place] of the bags `tests` [split, place]."""
    settings, splits, size = losses.shape
    trial = np.repeat(np.arange(settings * splits), size)
    tested = Regression().tested(trial, np.zeros(losses.size), losses.reshape(-1, 1))
    setting, split = np.divmod(np.arange(settings * splits), splits)
    units = np.tile(np.ravel(tests), settings)
    return Evidence(Design.of(tested, units, settings, setting, split, **design), MAE.shares)


def cross_validated(gains):
    """The first setting's loss is higher by `gains` [repeat, bag]."""
    orders = np.array([np.random.default_rng(n).permutation(BAGS) for n in range(len(gains))])
    differences = np.take_along_axis(gains, orders, axis=1).reshape(-1, BAGS // FOLDS)
    losses = 50 + np.stack([differences, 0 * differences])
    return evidence_of(losses, orders.reshape(differences.shape)).differences(PAIR)


@pytest.mark.parametrize("unsteadiness", [0, 0.2, 2])
def test_the_variance_of_repeated_folds_is_the_documented_one(unsteadiness):
    random, repeats = np.random.default_rng(0), 5
    gains = random.normal(size=BAGS) + unsteadiness * random.normal(size=(repeats, BAGS))
    shares = (gains - gains.mean()) / BAGS
    plain = np.square(shares.mean(axis=0)).sum()
    unsteady = shares.var(axis=0, ddof=1).sum()
    lasting = plain - unsteady / repeats
    expected = plain + 2 * min(lasting, (FOLDS - 1) * unsteady)
    assert cross_validated(gains).bag_variance == pytest.approx(expected * BAGS / (BAGS - 1))


def test_one_run_of_folds_gets_the_whole_allowance_and_shows_nothing_that_lasts():
    gains = np.random.default_rng(0).normal(size=(1, BAGS))
    estimates = cross_validated(gains)
    assert estimates.bag_variance == pytest.approx(3 * stats.sem(gains[0]) ** 2)
    assert np.isnan(estimates.lasting) and not estimates.is_of_models


def test_an_interval_is_never_narrower_than_student_s_over_the_splits():
    differences = np.random.default_rng(0).normal(size=(3, 500)) + np.c_[[0.5, 0.1, 0.3]]
    losses = 50 + np.stack([differences, 0 * differences])
    estimates = evidence_of(losses, np.arange(1500).reshape(3, 500)).differences(PAIR)
    test = stats.ttest_1samp(differences.mean(axis=1), 0)
    assert intervals.intervals(estimates, 0.05).high == pytest.approx(
        test.confidence_interval().high
    )
    assert intervals.p_values(estimates, 1)[0] == pytest.approx(test.pvalue)


def test_a_fixed_test_set_gives_a_claim_on_the_models_and_a_wider_one_on_the_methods():
    random = np.random.default_rng(0)
    differences = random.normal(size=BAGS) + random.normal(size=(FOLDS, 1))
    losses, tests = 50 + np.stack([differences, 0 * differences]), [range(BAGS)] * FOLDS
    of_models = evidence_of(losses, tests, trained_ratio=FOLDS - 1).differences(PAIR)
    by_bags, by_model = stats.sem(differences.mean(axis=0)) ** 2, differences.mean(axis=1)
    jackknife = (FOLDS - 1) / FOLDS * np.square(by_model - by_model.mean()).sum()
    assert of_models.is_of_models and of_models.variance == pytest.approx(by_bags)
    assert of_models.of_methods().variance == pytest.approx(by_bags + jackknife)
    unknown_training = evidence_of(losses, tests)
    one_model = evidence_of(losses[:, :1], tests[:1], trained_ratio=FOLDS - 1)
    for evidence in (unknown_training, one_model):
        estimates = evidence.differences(PAIR)
        assert np.isfinite(intervals.intervals(estimates, 0.05).low)
        assert np.isnan(intervals.intervals(estimates.of_methods(), 0.05).low)


@pytest.mark.parametrize("metric", [MAE, Regression.main_metric], ids=lambda metric: metric.key)
def test_uneven_splits_are_compared_over_all_bags_of_those_that_both_settings_ran(metric):
    site = np.repeat(np.arange(4), [30, 20, 6, 4])
    errors = np.random.default_rng(0).exponential(size=(3, BAGS)) * (1 + site)
    setting, bag = np.nonzero(np.arange(3)[:, None] * (site == 0) < 2)  # the third lacks a site
    trial, cells = pd.factorize(4 * setting + site[bag])
    tested = Regression().tested(trial, np.zeros(len(bag)), errors[setting, bag][:, None])
    evidence = uneven.evidence_of(Design.of(tested, bag, 3, *np.divmod(cells, 4)), metric)
    whole, shared = (
        [Regression().score(metric, e[rows, None], 0 * e[rows]) for e in errors]
        for rows in (site >= 0, site > 0)
    )
    assert evidence.differences(np.array([[0, 1], [0, 2]])).value == pytest.approx(
        [whole[0] - whole[1], shared[0] - shared[2]]
    )


def test_the_winner_s_score_is_that_of_a_plain_bootstrap():
    random = np.random.default_rng(0)
    losses = 50 + random.normal(size=(6, BAGS))
    evidence, scores = evidence_of(losses[:, None], [range(BAGS)]), []
    for drawn in random.integers(BAGS, size=(5000, BAGS)):
        picked = losses[:, drawn].mean(axis=1).argmin()
        scores.append(np.delete(losses[picked], drawn).mean())
    winner, means = evidence.winner(np.arange(6), sign=-1), losses.mean(axis=1)
    assert (winner.setting, winner.score) == (means.argmin(), pytest.approx(means.min()))
    assert winner.corrected - winner.score == pytest.approx(np.mean(scores) - means.min(), rel=0.15)
    assert evidence.winner([3], sign=-1) == (3, pytest.approx(means[3]), pytest.approx(means[3]))


def test_the_correction_removes_most_of_the_winner_s_bias():
    plain, corrected = biases(next(c for c in contests() if "shift 0.3" in c.name), worlds=100)
    assert plain > 0.06 and abs(corrected) < 0.03
