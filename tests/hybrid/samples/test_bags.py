import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import StandardScaler

from hybrid import Bags, InputError
from hybrid.samples.arrays import bags_of
from hybrid.samples.scaling import Scaler
from tests.catalogue import awkward_bags


def test_take_chunks_and_reduce_match_a_list_of_arrays():
    bags, _ = awkward_bags()
    arrays, chosen = list(bags), np.array([10, 5, 0, 1, 5])
    for taken, number in zip(bags.take(chosen), chosen, strict=True):
        assert_array_equal(taken, arrays[number])
    for piece, array in zip(
        [bag for chunk in bags.chunks(10) for bag in chunk], arrays, strict=True
    ):
        assert_array_equal(piece, array)
    assert_allclose(bags.reduce(np.add, bags.instances), [a.sum(0) for a in arrays], atol=1e-4)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ([np.ones((2, 3)), np.ones((1, 4))], "bag 1 has 4 features"),
        ([np.ones(3)], "2-D array"),
        ([[[1.0, np.inf]]], "bag 0, instance 0, feature 1 is infinite"),
        ([[["a"]]], "not an array of numbers"),
        ([], "no instances"),
    ],
)
def test_bad_bags_are_named(arrays, message):
    with pytest.raises(InputError, match=message):
        bags_of(arrays)


def scaled(kind, train, test):
    train, test = (np.array(values, dtype=np.float32) for values in (train, test))
    return (
        Scaler.fit(kind, bags_of([train]), np.arange(1))
        .transform(Bags.of(test, np.array([len(test)])))
        .instances
    )


def test_standard_scaling_agrees_with_scikit_learn():
    x = awkward_bags()[0].instances * 40 + 1000
    assert_allclose(
        scaled("standard", x[:200], x[200:]),
        StandardScaler().fit(x[:200]).transform(x[200:]),
        atol=1e-4,
    )


def test_missing_values_get_the_training_mean():
    assert scaled(
        "none", [[1, np.nan], [np.nan, np.nan], [5, np.nan]], [[np.nan, np.nan], [100, 2]]
    ).tolist() == [[3, 0], [100, 2]]


def test_clipped_and_rank_scaling_tame_outliers():
    assert scaled("clipped", [[-1], [1]], [[3], [1e9], [-9]]).ravel().tolist() == [3, 5, -5]
    ranks = scaled("rank", np.arange(101.0)[:, None] ** 3, [[50**3], [75**3], [1e30]]).ravel()
    assert_allclose(ranks, np.sqrt(3) * np.array([0, 0.5, 1]), atol=1e-5)


@pytest.mark.parametrize("kind", ["none", "standard", "rank"])
def test_inverse_undoes_the_scaling(kind):
    bags, _ = awkward_bags()
    scaler = Scaler.fit(kind, bags, np.arange(len(bags)))
    assert_allclose(scaler.inverse(scaler.transform(bags).instances), bags.instances, atol=1e-4)
