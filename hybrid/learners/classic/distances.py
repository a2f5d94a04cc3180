"""Describe bags by their instances' distances to reference bags."""

from collections.abc import Iterator

import numpy as np

from hybrid.data.bags import Bags
from hybrid.types import Array

_ROWS = 512  # instances whose distances are held at once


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
    return Bags(bags.instances[order[np.concatenate(rows)]], sizes)


def squared_distances(x: Array, y: Array) -> Array:
    """[len(x), len(y)]."""
    result = x @ (-2 * y.T)
    result += np.einsum("ij,ij->i", x, x)[:, None]
    result += np.einsum("ij,ij->i", y, y)
    return np.asarray(np.maximum(result, 0, out=result))


def _blocks(bags: Bags, reference: Bags) -> Iterator[tuple[Array, Bags]]:
    """Distances to every reference instance, as bags of rows, with those bags' numbers."""
    owners = bags.owners
    for start in range(0, len(owners), _ROWS):
        numbers, sizes = np.unique(owners[start : start + _ROWS], return_counts=True)
        distances = squared_distances(bags.instances[start : start + _ROWS], reference.instances)
        yield numbers, Bags(distances, sizes)


def nearest_to_instances(bags: Bags, reference: Bags) -> Array:
    """[bag, reference instance]: squared distance to the bag's nearest instance, or infinity."""
    result = np.full((len(bags), len(reference.instances)), np.inf, dtype=np.float32)
    for numbers, block in _blocks(bags, reference):
        for number, distances in zip(numbers, block, strict=True):
            np.minimum(result[number], distances.min(axis=0), out=result[number])
    return result


def mean_nearest_to_bags(bags: Bags, reference: Bags) -> Array:
    """[bag, reference bag]: the mean squared distance to that bag's nearest instance."""
    result, filled = np.zeros((len(bags), len(reference))), np.flatnonzero(reference.sizes)
    for numbers, block in _blocks(bags, reference):
        nearest = np.minimum.reduceat(block.instances, reference.offsets[filled], axis=1)
        result[np.ix_(numbers, filled)] += block.reduce(np.add, nearest)
    return result / np.maximum(bags.sizes, 1)[:, None]


def set_kernel(bags: Bags, reference: Bags, width: float) -> Array:
    """[bag, reference bag]: Σ exp(−‖x − y‖² / width) over all pairs of their instances."""
    result = np.zeros((len(bags), len(reference)))
    for numbers, block in _blocks(bags, reference):
        similar = Bags(similarity(block.instances, width), block.sizes)
        result[numbers] += reference.reduce(np.add, np.array([s.sum(axis=0) for s in similar]).T).T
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
