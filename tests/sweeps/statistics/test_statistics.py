"""The estimator against closed forms, and its level and power in simulation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import sweeps
from benchmarks.simulation import Case, Simulation
from benchmarks.size_and_power import cases, rates
from hybrid import InputError, Splits
from sweeps.statistics import intervals
from sweeps.statistics.estimates import Estimates, mean_over_data_sets, variance_components
from sweeps.statistics.intervals import kept_weights
from sweeps.statistics.planning import outlook

CASES = {case.name: case for case in cases()}


def frames(bags=40, gain=1.0, seed=0):
    random, labels = np.random.default_rng(seed), np.arange(bags) % 2
    common = pd.DataFrame({"split": 0, "bag": range(bags), "label": labels})
    return [common.assign(score=random.normal(s * labels) - s / 2) for s in (1 + gain, 1)]


def estimates_of(influence, value=0.0, freedom=1e6):
    count = len(influence)
    zeros = np.zeros(count)
    return Estimates(zeros + value, influence, zeros, zeros, zeros + freedom, zeros + 9, zeros)


def test_two_fixed_models_get_delong_s_interval():
    a, b = frames()
    wins = [f["score"][1::2].to_numpy()[:, None] > f["score"][::2].to_numpy() for f in (a, b)]
    gain = wins[0].astype(float) - wins[1]
    error = np.sqrt(gain.mean(0).var(ddof=1) / 20 + gain.mean(1).var(ddof=1) / 20)
    found, methods = sweeps.compare(a, b, fixed_models=True), sweeps.compare(a, b)
    assert (found.difference, found.score_a) == pytest.approx((gain.mean(), wins[0].mean()))
    assert found.high - found.difference == pytest.approx(stats.t.ppf(0.975, 19) * error)
    assert (methods.high - methods.low) / (found.high - found.low) == pytest.approx(2.5**0.5)


def test_a_loss_is_compared_bag_by_bag_and_lower_is_better():
    a, b = frames(400)
    a_loss, b_loss = (np.logaddexp(0, (1 - 2 * f["label"]) * f["score"]) for f in (a, b))
    found = sweeps.compare(a, b, "ce", fixed_models=True)
    expected = stats.ttest_rel(a_loss, b_loss).confidence_interval()
    assert (found.low, found.high) == pytest.approx(expected, rel=5e-3)
    assert found.high < 0 and found.verdict == "better"
    as_probabilities = a.drop(columns="score").assign(probability=expit(a["score"]))
    assert sweeps.compare(as_probabilities, b, "ce").difference == pytest.approx(found.difference)


def test_neither_repeated_splits_nor_copies_within_a_group_narrow_an_interval():
    a, b = frames()
    once = sweeps.compare(a, b)
    splits = [pd.concat(f.assign(split=s) for s in range(9)) for f in (a, b)]
    copies = [
        pd.concat(f.assign(group=f["bag"], bag=f["bag"] + 99 * s) for s in range(9)) for f in (a, b)
    ]
    for found in (
        sweeps.compare(*splits),
        sweeps.compare(copies[0], copies[1].drop(columns="group")),
    ):
        assert (found.low, found.high) == pytest.approx((once.low, once.high))
    ungrouped = sweeps.compare(*(f.drop(columns="group") for f in copies))
    assert ungrouped.high - ungrouped.low < (once.high - once.low) / 2.9


@pytest.mark.parametrize("column", ["split", "init"])
def test_training_noise_counts_even_with_endless_bags(column):
    gains = [0.6, -0.2, 0.5]
    a, b = (
        pd.concat(frames(20_000, g, n)[side].assign(**{column: n}) for n, g in enumerate(gains))
        for side in (0, 1)
    )
    each = [sweeps.compare(*frames(20_000, g, n)).difference for n, g in enumerate(gains)]
    found = sweeps.compare(a, b)
    assert found.verdict == "can't tell"
    assert found.high == pytest.approx(
        stats.ttest_1samp(each, 0).confidence_interval().high, rel=0.05
    )


def test_other_tools_spellings_give_the_same_answer():
    a, b = frames()
    words = [f.assign(label=np.array(["rare", "common"])[f["label"]]) for f in (a, b)]
    other = b.assign(bag=b["bag"].astype(str), label=b["label"] == 1, score=expit(b["score"]))
    assert sweeps.compare(a, other.sample(frac=1, random_state=0)).low == pytest.approx(
        sweeps.compare(a, b).low
    )
    assert sweeps.compare(*words, positive_class="common") == sweeps.compare(a, b)
    assert sweeps.compare(a, a).verdict == "equivalent"


def test_two_perfect_scores_on_few_bags_show_nothing():
    few, many = (frames(n)[0].assign(score=lambda f: f["label"]) for n in (20, 2000))
    found = [sweeps.compare(f, f.assign(score=2 * f["score"])) for f in (few, many)]
    assert [(one.high, one.verdict) for one in found] == [
        (0.15, "can't tell"),
        (0.0015, "equivalent"),
    ]


def test_scikit_learn_s_arrays_are_read_in_the_order_of_its_classes():
    a = frames()[0].assign(label=lambda f: np.array(["inactive", "active"])[f["label"]])
    active = expit(a["score"])
    b = a.drop(columns="score").assign(probability=list(np.c_[active, 1 - active]))
    with pytest.raises(InputError, match="`classes`"):
        sweeps.compare(a, b)
    logits = a.assign(score=list(np.c_[a["score"] + a["bag"], a["bag"]]))
    for other in (b, logits):
        found = sweeps.compare(a, other, "ce", classes=["active", "inactive"])
        assert found.difference == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda b: b.assign(split=1), "splits disagree: only a tests bag '0' in split 0"),
        (lambda b: b[1:], "splits disagree"),
        (lambda b: b.assign(label=1 - b["label"]), "labels disagree: bag '0'"),
        (lambda b: b.assign(group=b["bag"] // 4), "groups disagree"),
        (lambda b: pd.concat([b, b[:1]]), "b: bag '0' comes twice"),
        (lambda b: b.assign(score=np.nan), "must hold a number in every row"),
        (lambda b: b.drop(columns="label"), "'label' are missing"),
        (lambda b: b.assign(score=expit(b["score"])), "look like probabilities"),
    ],
)
def test_frames_that_disagree_are_refused(change, message):
    a, b = frames()
    with pytest.raises(InputError, match=message):
        sweeps.compare(a.assign(group=a["bag"] // 2), change(b), "ce")


def test_the_verdict_is_read_off_the_interval():
    low, high = np.array([[0.1, -3, -1, -1, np.nan], [9, -0.1, 2, 2.1, np.nan]])
    found = intervals.Intervals(low, low, high)
    unclear = ["can't tell"] * 2
    assert intervals.verdicts(found, 2, sign=1).tolist() == [
        "better",
        "worse",
        "equivalent",
        *unclear,
    ]
    assert intervals.verdicts(found, 2, sign=-1).tolist() == [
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
    levels = [intervals.simultaneous_level(estimates_of(one), 0.05) for one in rounded]
    assert levels == pytest.approx([levels[0]] * 3, rel=1e-5)
    assert levels[0] == pytest.approx(1 - 0.95**0.25, rel=0.1)


def test_the_mean_over_data_sets_by_hand():
    mean = mean_over_data_sets(
        [estimates_of(np.array([[3.0]]), 1, 10), estimates_of(np.array([[0, 4.0]]), 3, 5)]
    )
    assert (mean.value, mean.variance, mean.freedom) == pytest.approx(
        (2, 25 / 4, 625 / (81 / 10 + 256 / 5))
    )


def test_a_score_s_own_interval_is_wilson_s():
    found = intervals.share_intervals(
        estimates_of(np.array([[(0.9 * 0.1 / 50) ** 0.5]]), 0.9), 0.05
    )
    expected = stats.binomtest(45, 50).proportion_ci(method="wilson")
    assert (found.low[0], found.high[0]) == pytest.approx(expected, rel=1e-4)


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
    now, later = (np.mean([e.variance for e in own]) for own in (few, many))
    assert later < now / 2 and floor + (now - floor) * 4 / 100 == pytest.approx(later, rel=0.25)
    one = replace(estimates_of(np.array([[2.0]]), value=3), unrepeated=np.array([2.7]))
    assert outlook(one, np.array([4.0]), 10, margin=0).repeats_needed == [32]
    assert outlook(one, np.array([6.0]), 10, margin=0)[3:] == ([np.inf], [4])


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("Own, no signal")])
def test_equal_methods_are_seldom_called_different(name):
    """With no signal, where false verdicts are likeliest. The bound allows for 200 worlds."""
    assert rates(CASES[name], worlds=200 if "any of" not in name else 60).different <= 0.085


def test_a_real_gain_between_siblings_is_found_and_seldom_called_equivalent():
    found = rates(Case("", (1.3, 0.5), shared=0.5), worlds=400)
    assert found.gain == pytest.approx(0.075, abs=0.005)
    assert found.better > 0.42 and found.equivalent < 0.05
