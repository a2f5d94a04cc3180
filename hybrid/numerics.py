"""Operations on arrays that the checks and the methods both need."""

import numpy as np

from hybrid.types import Array


def blocks(values: Array, size: int) -> list[Array]:
    """Cut an array into blocks of `size` rows. An empty array gives one empty block."""
    return np.split(values, range(size, len(values), size))


def squared_distances(x: Array, y: Array) -> Array:
    """Return the squared distance from each row of `x` to each of `y`, in their precision."""
    result = x @ (-2 * y.T)
    result += np.einsum("ij,ij->i", x, x)[:, None]
    result += np.einsum("ij,ij->i", y, y)
    return np.asarray(np.maximum(result, 0, out=result))


def first_of_each(strata: Array, most: int) -> Array:
    """Return the places of the first `most` members of each stratum, stratum by stratum."""
    order = np.argsort(strata, kind="stable")
    ranks = np.arange(len(strata)) - np.searchsorted(strata[order], strata[order])
    return np.asarray(order[ranks < most])
