import numpy as np
import pytest
from scipy import stats

from benchmarks.false_alarms import DESIGNS, SIGNALS, false_alarm_rates
from sweeps.statistics import inference


def test_the_corrected_interval_by_hand():
    result = inference.corrected_t(np.array([[1, 2, np.nan, 3, 6.0]]), 0.25, 0.05, margin=10)
    error = np.sqrt((1 / 4 + 0.25) * 14 / 3)
    assert (result.n[0], result.mean[0]) == (4, 3)
    assert result.high[0] == pytest.approx(3 + 3.182446 * error)
    assert result.p_equivalent[0] == pytest.approx(stats.t.sf(7 / error, 3))


def test_with_no_overlap_it_is_the_paired_t_test():
    differences = np.random.default_rng(0).normal(0.3, size=(4, 12))
    expected = stats.ttest_1samp(differences, 0, axis=1).pvalue
    assert inference.corrected_t(differences, 0.0, 0.05, 1).p_different == pytest.approx(expected)


def test_holm_by_hand():
    adjusted = inference.holm(np.array([0.04, np.nan, 0.01, 0.03, 0.9]))
    assert adjusted == pytest.approx([0.09, np.nan, 0.04, 0.09, 0.9], nan_ok=True)


def test_each_verdict_and_too_few_splits():
    noise, none = np.tile([-0.1, 0.1], 10), [np.nan] * 18
    differences = np.array(
        [5 + noise, noise - 5, noise, 0 * noise, 80 * noise, [5, 5, *none], [5, np.nan, *none]]
    )
    found = inference.corrected_t(differences, 0.25, 0.05, margin=2)
    verdicts = inference.verdicts(found.mean, found.p_different, found.p_equivalent, 0.05)
    assert verdicts.tolist() == ["better", "worse", "equivalent", "equivalent"] + ["can't tell"] * 3


def test_variance_components_recover_the_truth():
    random = np.random.default_rng(0)
    scores = random.normal(0, 2, (5000, 1)) + random.normal(0, 3, (5000, 3))
    assert inference.variance_components(scores) == pytest.approx((4, 9), rel=0.08)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("signal", SIGNALS)
def test_equal_methods_are_called_different_no_more_often_than_the_level(design, signal):
    naive, _, lone, among_several = false_alarm_rates(DESIGNS[design], signal, worlds=1000)
    assert max(lone, among_several) <= 0.05 and naive > 0.2
