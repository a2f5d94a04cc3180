"""A feature's unit and offset change no result, and a wild value is named."""

import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sweeps
from hybrid import BagClassifier, InputError, load_dataset
from tests.cohorts import folder, noise_bags, table

LABELS = np.arange(60) % 2
BAGS, NEW = (noise_bags(60, seed=seed) + np.eye(6)[0] * LABELS[:, None, None] for seed in (0, 1))
OFFSET = 1.7e9 * np.eye(6)[0]


@pytest.mark.parametrize("method", ["bag_trees", "bag_linear", "discriminative", "mind"])
@pytest.mark.parametrize(("unit", "offset"), [(2.0**-40, 0), (2.0**40, 0), (1, OFFSET)], ids=str)
def test_a_model_is_the_same_in_any_unit_and_at_any_offset(method, unit, offset):
    def chances(unit, offset):
        model = BagClassifier(method, steps=50, trees=30).fit(unit * BAGS + offset, LABELS)
        return model.predict_proba(unit * NEW + offset)

    assert_allclose(chances(unit, offset), chances(1, 0), atol=2e-3)


@pytest.mark.parametrize("kind", ["table", "matlab", "svm", "folder", "on disk"])
def test_every_reader_keeps_the_digits_beside_an_offset(kind, tmp_path, request):
    def saved(name, bags):
        labels = LABELS[: len(bags)]
        if kind == "table":
            return table(bags, label=labels), {}
        if kind == "svm":
            lines = (
                f"0:{n}:{labels[n]} " + " ".join(f"{c + 1}:{v}" for c, v in enumerate(row))
                for n, bag in enumerate(bags)
                for row in bag
            )
            (path := tmp_path / f"{name}.svm").write_text("\n".join(lines))
            return path, {}
        if kind == "matlab":
            ids = np.repeat(np.arange(len(bags)), 5)
            content = {"features": np.vstack(bags), "bag_ids": ids, "labels": labels[ids]}
            scipy.io.savemat(path := tmp_path / f"{name}.mat", content)
            return path, {}
        return tmp_path / name, folder(tmp_path / name, bags, label=labels)

    if kind == "on disk":
        request.getfixturevalue("on_disk")
    source, options = saved("ours", BAGS + OFFSET)
    data = load_dataset(source, **options)
    assert_allclose(data.bags[0], BAGS[0] + OFFSET, rtol=0, atol=1e-5)
    assert_allclose(data.bags.take(np.arange(2))[0], data.bags[0], rtol=0, atol=1e-5)
    sweeps.fit(source, tmp_path / "model", {"method": "bag_linear"}, **options)
    new = NEW[:1] * [0, 1, 1, 1, 1, 1] + 0.4  # one bag, with one timestamp
    order = [int(name.removeprefix("s")) for name in data.bag_ids]
    plain = BagClassifier("bag_linear").fit(BAGS[order], LABELS[order]).predict_proba(new)
    predicted = sweeps.predict(tmp_path / "model", saved("new", new + OFFSET)[0])
    assert_allclose(predicted["p_1"], plain[:, 1], atol=1e-3)


@pytest.mark.parametrize(("value", "bags"), [(-9999, [7]), (-99, range(7, 60)), (4321.5, [7, 9])])
def test_a_wild_value_is_named(value, bags):
    spoiled = BAGS.copy()
    spoiled[list(bags), 2, 3] = value
    with pytest.raises(
        InputError, match=f"'f3' has a wild value.* {value} in bag 's7', instance 3"
    ):
        load_dataset(table(spoiled, label=LABELS))
    assert load_dataset(table(spoiled, label=LABELS), trust_columns=["f3"]).cautions


@given(seed=st.integers(0, 10**6))
def test_heavy_tails_and_rare_counts_are_not_wild(seed):
    random, shape = np.random.default_rng(seed), (60, 10, 10)
    counts = np.ceil(random.lognormal(0, 2, shape)) * (random.random(shape) < 0.1)
    bags = np.concatenate([counts, random.standard_t(2, shape), random.lognormal(size=shape)], 2)
    assert not load_dataset(table(bags, label=LABELS)).notices


def test_zero_is_not_wild_where_large_bags_all_peak_alike():
    random = np.random.default_rng(0)
    bags = random.random((60, 2000, 40)) * (random.random((60, 2000, 40)) < 0.05)
    bags[..., :20] *= random.random((60, 2000, 20)) < 0.3
    assert not load_dataset(table(bags, label=LABELS)).notices
