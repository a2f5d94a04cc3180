"""The estimator against closed forms, and its level and power in simulation."""

from dataclasses import fields, replace

import numpy as np
import pytest
from scipy import stats

from benchmarks.simulation import Case, Simulation
from benchmarks.size_and_power import cases, rates
from hybrid import Splits
from sweeps.statistics import intervals
from sweeps.statistics.estimates import Estimates, mean_over_data_sets, variance_components
from sweeps.statistics.intervals import kept_weights
from sweeps.statistics.planning import outlook

CASES = {case.name: case for case in cases()}


def estimates_of(influence, value=0.0, freedom=1e6):
    count = len(influence)
    zeros = np.zeros(count)
    rest = dict.fromkeys((field.name for field in fields(Estimates)), zeros)
    given = {"value": zeros + value, "unit_freedom": zeros + freedom, "splits": zeros + 9}
    return Estimates(**rest | given | {"influence": influence})


def test_the_verdict_is_read_off_the_interval():
    low, high = np.array([[0.1, -3, -1, -1, np.nan], [9, -0.1, 2, 2.1, np.nan]])
    differences = intervals.Intervals(low, low, high)
    unclear = ["can't tell"] * 2
    assert intervals.verdicts(differences, 2, sign=1).tolist() == [
        "better",
        "worse",
        "equivalent",
        *unclear,
    ]
    assert intervals.verdicts(differences, 2, sign=-1).tolist() == [
        "worse",
        "better",
        "equivalent",
        *unclear,
    ]


def test_copies_of_a_question_cost_nothing_and_independent_ones_cost_sidak_s_price():
    copies, independent = estimates_of(np.ones((20, 30))), estimates_of(np.eye(20))
    assert intervals.simultaneous_level(copies, 0.05) == pytest.approx(0.05, rel=0.06)
    assert intervals.simultaneous_level(independent, 0.05) == pytest.approx(1 - 0.95**0.05, rel=0.1)


def test_another_processor_s_rounding_does_not_move_the_level_of_dependent_questions():
    random = np.random.default_rng(0)
    influence = random.normal(size=(4, 60))[[0, 0, 1, 2, 2, 3]]
    rounded = [influence * (1 + 1e-15 * random.normal(size=influence.shape)) for _ in range(3)]
    levels = [intervals.simultaneous_level(estimates_of(copy), 0.05) for copy in rounded]
    assert levels == pytest.approx([levels[0]] * 3, rel=1e-5)
    assert levels[0] == pytest.approx(1 - 0.95**0.25, rel=0.1)


def test_the_mean_over_data_sets_by_hand():
    parts = [estimates_of(np.array([[3.0]]), 1, 10), estimates_of(np.array([[0, 4.0]]), 3, 5)]
    copies = mean_over_data_sets([parts[1]] * 3, [np.arange(2)] * 3)
    assert (copies.value, copies.variance, copies.freedom) == pytest.approx((3, 16, 5))
    mean = mean_over_data_sets(parts, [np.array([0]), np.array([1, 2])])
    assert (mean.value, mean.variance, mean.freedom) == pytest.approx(
        (2, 25 / 4, 625 / (81 / 10 + 256 / 5))
    )


def test_a_score_s_own_interval_is_wilson_s():
    interval = intervals.share_intervals(
        estimates_of(np.array([[(0.9 * 0.1 / 50) ** 0.5]]), 0.9), 0.05
    )
    expected = stats.binomtest(45, 50).proportion_ci(method="wilson")
    assert (interval.low[0], interval.high[0]) == pytest.approx(expected, rel=1e-4)


def test_holm_by_hand():
    adjusted = intervals.holm(np.array([0.04, np.nan, 0.01, 0.03, 0.9]))
    assert adjusted == pytest.approx([0.09, np.nan, 0.04, 0.09, 0.9], nan_ok=True)


def test_variance_components_recover_the_truth():
    random = np.random.default_rng(0)
    scores = random.normal(0, 2, (5000, 1)) + random.normal(0, 3, (5000, 3))
    assert variance_components(scores) == pytest.approx((4, 9), rel=0.08)


@pytest.mark.parametrize(
    ("gains", "worse", "kept"),
    [
        ([0, -1, -3], [], [1, 1, 1]),
        ([0, -1, -9], [], [1, 1, 0]),
        ([0, -1, -0.5], [1], [1, 0, 0]),
        ([-9, -9, -9], [], [1, 1, 1]),
        ([-9, -9, -9], [0], [1, 0, 0]),
    ],
)
def test_harmless_and_ruinous_weights_are_not_averaged(gains, worse, kept):
    assert kept_weights(np.array(gains), np.isin(range(3), worse), margin=2).tolist() == kept


def test_the_outlook_foretells_what_more_repeats_do():
    case = CASES["Siblings, shift 0.5"]

    def worlds(repeats):
        simulation = Simulation(
            replace(case, splits=Splits(kind="kfold", folds=5, repeats=repeats))
        )
        return [simulation.world(np.random.default_rng(seed)) for seed in range(40)]

    few, many = worlds(4), worlds(100)
    floor = np.mean([outlook(e, e.variance**0.5, 4, 0.02).smallest_ever ** 2 for e in few])
    now, later = (np.mean([e.variance for e in drawn]) for drawn in (few, many))
    assert later < now / 2 and floor + (now - floor) * 4 / 100 == pytest.approx(later, rel=0.25)
    single = replace(estimates_of(np.array([[2.0]]), value=3), lasting=np.array([13 / 9]))
    assert outlook(single, np.array([4.0]), 10, margin=0).repeats_needed == [32]
    hopeless = outlook(single, np.array([6.0]), 10, margin=0)
    assert (hopeless.repeats_needed, hopeless.times_the_bags) == ([np.inf], [4])


def test_an_interval_at_its_floor_asks_for_more_bags_even_after_one_run():
    one_run = replace(estimates_of(np.array([[0.1]])), lasting=np.array([np.nan]))
    above = outlook(one_run, np.array([6.0]), 1, margin=2)
    assert np.isnan(above.repeats_needed) and above.times_the_bags == [9]
    at_floor = outlook(replace(one_run, least_reach=np.array([6.0])), np.array([6.0]), 1, margin=2)
    assert (at_floor.repeats_needed, at_floor.times_the_bags) == ([np.inf], [3])
    assert at_floor.smallest_ever == [6] and np.isnan(at_floor.smallest_with_two)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("Own, no signal")])
def test_equal_methods_are_seldom_called_different(name):
    """With no signal, where false verdicts are likeliest. The bound allows for 200 worlds."""
    assert rates(CASES[name], worlds=200 if "any of" not in name else 60).different <= 0.085


def test_a_real_gain_between_siblings_is_found_and_seldom_called_equivalent():
    measured = rates(Case("", (1.3, 0.5), shared=0.5), worlds=400)
    assert measured.gain == pytest.approx(0.075, abs=0.005)
    assert measured.better > 0.42 and measured.equivalent < 0.05
