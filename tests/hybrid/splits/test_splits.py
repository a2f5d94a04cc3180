import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hybrid import InputError, Splits
from hybrid.splits import trial_seed

seeds = st.integers(0, 10**6)


@given(seeds, st.integers(10, 99), st.booleans())
def test_holdout_takes_the_floor_of_the_fraction(seed, bags, stratify):
    labels = (np.arange(bags) % 3 == 0).astype(int)
    split = Splits(stratify=stratify).split(labels, seed)
    assert len(split.test) == bags // 5
    assert sorted([*split.train, *split.test]) == list(range(bags))
    if stratify:
        assert abs(labels[split.test].sum() - labels.mean() * len(split.test)) < 1


@given(seeds, st.integers(2, 6))
def test_folds_test_each_labelled_bag_once_and_balance_the_classes(seed, folds):
    labels = np.repeat([0, 1, 2, -1], [23, 7, 11, 5])
    splits = [Splits(kind="kfold", folds=folds).split(labels, seed, fold) for fold in range(folds)]
    assert sorted(np.concatenate([s.test for s in splits])) == list(range(41))
    assert np.ptp([np.bincount(labels[s.test], minlength=3) for s in splits], axis=0).max() <= 1
    assert all(set(range(41, 46)) <= set(s.train) for s in splits)


@given(seeds, st.sampled_from(["holdout", "kfold"]), st.booleans())
def test_no_split_cuts_a_group(seed, kind, stratify):
    random = np.random.default_rng(seed)
    labels, groups = random.integers(-1, 2, 90), random.integers(0, 25, 90)
    splits = Splits(kind=kind, folds=4, stratify=stratify)
    tested = []
    for fold in range(splits.folds_per_repeat):
        split = splits.split(labels, seed, fold, groups)
        assert len(split.test) and not set(groups[split.train]) & set(groups[split.test])
        tested += list(split.test)
    labelled = list(np.flatnonzero(labels >= 0))
    assert (
        sorted(tested) == labelled if kind == "kfold" else 0.1 < len(tested) / len(labelled) < 0.35
    )


def test_a_seed_gives_the_same_split_in_every_release():
    labels = np.arange(20) % 2
    assert Splits().split(labels, 0).test.tolist() == [5, 10, 12, 17]
    assert Splits(kind="kfold", folds=5).split(labels, 3, 1).test.tolist() == [0, 5, 10, 19]
    assert trial_seed(3, 1) == 3681399


@pytest.mark.parametrize(
    ("splits", "labels", "message"),
    [
        (Splits(kind="kfold"), [0, 1] * 6, "too few labelled bags for 10 folds.*Set folds to 6"),
        (Splits(), [0, 1] * 2, "leaves none to test on"),
        (Splits(), [0] * 9 + [1], "class 'yes' has only 1"),
    ],
)
def test_too_little_data_is_refused(splits, labels, message):
    with pytest.raises(InputError, match=message):
        splits.check(np.array(labels), None, ["no", "yes"])


def test_strata_that_are_no_classes_may_be_rare():
    strata, splits = np.array([0, 0, 0, 1, -1]), Splits(kind="kfold", folds=4)
    splits.check(strata, None, ())
    with pytest.raises(InputError, match="too few groups for these splits: there is 1"):
        splits.check(strata, np.array([7, 7, 7, 7, 8]), ())


def test_the_docstring_names_every_parameter_with_its_default():
    for name, default in Splits.defaults().items():
        line = f"{name} : .*, default {default!r}$".replace("'", '"')
        assert re.search(line, Splits.__doc__, re.MULTILINE), name
