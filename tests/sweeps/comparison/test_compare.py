"""`sweeps.compare` against closed forms, and on tables as other tools write them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import sweeps
from hybrid import InputError


def frames(bags=40, gain=1.0, seed=0):
    random, labels = np.random.default_rng(seed), np.arange(bags) % 2
    common = pd.DataFrame({"split": 0, "bag": range(bags), "label": labels})
    return [common.assign(score=random.normal(s * labels) - s / 2) for s in (1 + gain, 1)]


def test_two_fixed_models_get_delong_s_interval():
    a, b = frames()
    wins = [f["score"][1::2].to_numpy()[:, None] > f["score"][::2].to_numpy() for f in (a, b)]
    gain = wins[0].astype(float) - wins[1]
    error = np.sqrt(gain.mean(0).var(ddof=1) / 20 + gain.mean(1).var(ddof=1) / 20)
    fixed = sweeps.compare(a, b)
    assert (fixed.difference, fixed.score_a) == pytest.approx((gain.mean(), wins[0].mean()))
    assert fixed.high - fixed.difference == pytest.approx(stats.t.ppf(0.975, 19) * error)
    assert fixed.claim == "trained models" and np.isnan(fixed.methods.low)
    assert "Whether these methods differ can't be judged" in str(fixed)


def test_a_loss_is_compared_bag_by_bag_and_lower_is_better():
    a, b = frames(400)
    a_loss, b_loss = (np.logaddexp(0, (1 - 2 * f["label"]) * f["score"]) for f in (a, b))
    compared = sweeps.compare(a, b, "ce", fixed_models=True)
    expected = stats.ttest_rel(a_loss, b_loss).confidence_interval()
    assert (compared.low, compared.high) == pytest.approx(expected, rel=5e-3)
    assert compared.high < 0 and compared.verdict == "better"
    as_probabilities = a.drop(columns="score").assign(probability=expit(a["score"]))
    assert sweeps.compare(as_probabilities, b, "ce").difference == pytest.approx(
        compared.difference
    )


def test_neither_repeated_splits_nor_copies_within_a_group_narrow_an_interval():
    a, b = frames()
    once = sweeps.compare(a, b)
    splits = [pd.concat(f.assign(split=s) for s in range(9)) for f in (a, b)]
    copies = [
        pd.concat(f.assign(group=f["bag"], bag=f["bag"] + 99 * s) for s in range(9)) for f in (a, b)
    ]
    for compared in (
        sweeps.compare(*splits),
        sweeps.compare(copies[0], copies[1].drop(columns="group")),
    ):
        assert (compared.low, compared.high) == pytest.approx((once.low, once.high))
    ungrouped = sweeps.compare(*(f.drop(columns="group") for f in copies))
    assert ungrouped.high - ungrouped.low < (once.high - once.low) / 2.9


@pytest.mark.parametrize("column", ["split", "init"])
def test_training_noise_counts_even_with_endless_bags(column):
    gains = [0.6, -0.2, 0.5]
    a, b = (
        pd.concat(frames(20_000, g, n)[side].assign(**{column: n}) for n, g in enumerate(gains))
        for side in (0, 1)
    )
    a, b = (frame.assign(bag=frame["bag"] + 20_000 * frame["split"]) for frame in (a, b))
    each = [sweeps.compare(*frames(20_000, g, n)).difference for n, g in enumerate(gains)]
    compared = sweeps.compare(a, b)
    if column == "init":  # on one split, which says nothing of the methods
        assert (compared.claim, compared.methods.verdict) == ("trained models", "can't tell")
        return
    assert (compared.claim, compared.verdict) == ("methods", "can't tell")
    assert compared.high == pytest.approx(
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
    comparisons = [sweeps.compare(f, f.assign(score=2 * f["score"])) for f in (few, many)]
    assert [(c.high, c.verdict) for c in comparisons] == [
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
        compared = sweeps.compare(a, other, "ce", classes=["active", "inactive"])
        assert compared.difference == pytest.approx(0, abs=1e-9)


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
