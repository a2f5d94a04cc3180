"""Sparse bags give what their dense copy gives, and are never dense as a whole."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from hybrid import BagClassifier, BagRegressor, InputError, load_dataset
from hybrid.samples.arrays import bags_of
from hybrid.samples.scaling import Scaler
from hybrid.samples.views import summaries


@pytest.fixture(autouse=True)
def however_small(monkeypatch):
    """Networks would otherwise make these bags dense."""
    monkeypatch.setattr("hybrid.engines.batching._DENSE_SHARE", 0)


def thin_arrays(count=40, features=30):
    """With an empty bag, negative values, a missing one, a full feature and a dead one."""
    random = np.random.default_rng(0)
    shapes = [(size, features) for size in (0, 1, *random.integers(2, 7, count - 2))]
    arrays = [random.normal(size=s).round(2) * (random.random(s) < 0.05) for s in shapes]
    for array in arrays:
        array[:, 0], array[:, 1] = random.random(len(array)).round(2) + 1, 0
    arrays[3][0, 5] = np.nan
    return arrays, np.array([np.nansum(array[:, :6]) for array in arrays])


def test_the_source_answers_as_the_dense_one_does(monkeypatch):
    monkeypatch.setattr("hybrid.samples.limits.DENSE_VALUES", 500)
    arrays, rows = thin_arrays()[0], np.array([5, 0, 3, 30])
    dense, thin = bags_of(arrays), bags_of(map(sparse.coo_matrix, arrays))
    assert_array_equal(thin.digests(), dense.digests())
    assert_allclose(thin.moments(rows), dense.moments(rows), atol=1e-12)
    assert_array_equal(thin.thinned(rows, 2).instances, dense.thinned(rows, 2).instances)
    for cut in ([part.numbers for part in thin.parts()], list(thin.numbers.dense_pieces())):
        assert len(cut) > 5
        assert_array_equal(np.concatenate([leaf.dense() for leaf in cut]), dense.instances)
    fill, columns = Scaler.fit("none", dense, rows).mean, np.arange(30)
    assert_allclose(summaries(thin, fill).dense(), summaries(dense, fill).dense(), 1e-6)
    assert_allclose(thin.ranges(rows, columns), dense.ranges(rows, columns), 1e-6)


@pytest.mark.parametrize(
    "settings",
    [
        *({"steps": 20, "scaling": s} for s in ("none", "standard", "clipped", "rank")),
        {"method": "abmil", "epochs": 2, "max_instances": 3},
        {"method": "bag_trees", "trees": 10},
        {"method": "mind", "max_instances": 3},
        {"method": "miles"},
    ],
    ids=str,
)
def test_a_method_learns_from_sparse_bags_what_it_does_from_dense_ones(settings):
    arrays, y = thin_arrays()
    thin = list(map(sparse.csr_array, arrays))
    dense_model, model = (BagRegressor(**settings).fit(bags, y) for bags in (arrays, thin))
    assert_allclose(model.predict(thin), dense_model.predict(arrays), atol=5e-3)
    assert_allclose(
        model.instance_scores(thin)[4], dense_model.instance_scores(arrays)[4], atol=5e-3
    )


@pytest.mark.parametrize(
    "estimator",
    [
        BagRegressor(steps=30, xi=4, scaling="none", learning_rate=0.05),
        BagRegressor("bag_trees", trees=3),
        BagClassifier("hybrid_vae", steps=3, xi=2, hidden=2, latent=2),
    ],
    ids=lambda estimator: estimator.method,
)
def test_wide_bags_take_a_small_part_of_their_dense_size(estimator, monkeypatch):
    monkeypatch.setattr("hybrid.samples.limits.DENSE_VALUES", 500_000)
    random, y = np.random.default_rng(0), np.arange(400) % 2
    words = random.integers(1, 15_000, (400, 10, 3))
    words[y == 1, :, 0] = 0
    rows = np.repeat(np.arange(10), 3)
    bags = [sparse.csr_array((np.ones(30), (rows, own.ravel())), (10, 15_000)) for own in words]
    estimator.fit([bag[:, :5] for bag in bags[:4]], y[:4])  # imports don't count
    tracemalloc.start()
    found = estimator.fit(bags, y).predict(bags)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 4000 * 15_000 / 8
    assert estimator.method == "hybrid_vae" or (found.round() == y).mean() > 0.9


def test_a_mostly_zero_table_stays_sparse():
    arrays, y = thin_arrays()
    owners = np.repeat(np.arange(40), list(map(len, arrays)))
    frame = pd.DataFrame(np.nan_to_num(np.concatenate(arrays))).add_prefix("bit").assign(bag=owners)
    numbers, classes = (frame.assign(label=own[owners]) for own in (y, y > 5))
    data = load_dataset(numbers, task="regression")
    assert_array_equal(
        data.bags.numbers.matrix.toarray(), frame.filter(like="bit").astype(np.float32)
    )
    assert load_dataset(numbers, task="regression", in_memory=True).summary()["nonzeros"] is None
    assert load_dataset(classes).summary()["nonzeros"] == np.count_nonzero(data.bags.instances)


def test_an_infinite_value_is_named():
    bags = [sparse.eye_array(2, 3), sparse.csr_array([[0, 0, 1], [0, np.inf, 0]])]
    with pytest.raises(InputError, match="bag 1, instance 1, feature 1 is infinite"):
        BagRegressor().fit(bags, [1, 2])
