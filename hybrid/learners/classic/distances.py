"""Describe bags by their instances' distances to reference bags."""

from collections.abc import Iterator

import numpy as np

from hybrid.samples.bags import Bags
from hybrid.types import Array


def thin(bags: Bags, most: int) -> Bags:
    """At most `most` instances of each bag, spread evenly, whatever their order."""
    if bags.sizes.max(initial=0) <= most:
        return bags
    order = np.lexsort((bags.instances.sum(axis=1, dtype=np.float64), bags.owners))
    sizes = np.minimum(bags.sizes, most)
    rows = [
        start + ((np.arange(kept) + 0.5) * size / max(kept, 1)).astype(int)
        for start, size, kept in zip(bags.offsets, bags.sizes, sizes, strict=False)
    ]
    return Bags.of(bags.instances[order[np.concatenate(rows)]], sizes)


def lone_instances(bags: Bags, count: int) -> Iterator[tuple[Bags, Array]]:
    """Each instance as a bag of its own, `count` at a time, with the bag that each came from."""
    owners = bags.owners
    return (
        zip(
            bags.singletons().chunks(count),
            np.split(owners, range(count, len(owners), count)),
            strict=True,
        )
        if len(owners)
        else iter(())
    )


def squared_distances(x: Array, y: Array) -> Array:
    """[len(x), len(y)]."""
    result = x @ (-2 * y.T)
    result += np.einsum("ij,ij->i", x, x)[:, None]
    result += np.einsum("ij,ij->i", y, y)
    return np.asarray(np.maximum(result, 0, out=result))


def within(bags: Bags, operation: np.ufunc, values: Array, if_empty: float) -> Array:
    """As `Bags.reduce`, whose `reduceat` is slow on long rows."""
    if (bags.sizes == 1).all():
        return values
    result = np.full((len(bags), values.shape[1]), if_empty, values.dtype)
    for bag in np.flatnonzero(bags.sizes):
        operation.reduce(values[bags.offsets[bag] : bags.offsets[bag + 1]], 0, out=result[bag])
    return result


def spread_of(bags: Bags) -> float:
    """The mean squared distance between two of their instances, or 1 if all are the same."""
    return 2 * float(bags.instances.var(axis=0, dtype=np.float64).sum()) or 1.0


def set_norms(bags: Bags, width: float) -> Array:
    """The root of each bag's set kernel with itself; 1 for an empty bag."""
    if (bags.sizes <= 1).all():
        return np.ones(len(bags))
    own = [similarity(squared_distances(bag, bag), width).sum(dtype=np.float64) for bag in bags]
    return np.asarray(np.sqrt(np.maximum(own, 1)))


def similarity(distances: Array, width: float) -> Array:
    distances *= np.float32(-1 / width)
    # The floor keeps the exponential out of the denormals, which are slow.
    return np.asarray(np.exp(np.maximum(distances, -60, out=distances), out=distances))
