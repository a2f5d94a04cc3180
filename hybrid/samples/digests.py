"""Numbers that stand for instances' content. Files of marks hold them, so they never change."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array

from hybrid.samples.spans import reduce_within
from hybrid.seeds import stream
from hybrid.types import Array


@lru_cache(maxsize=4)
def _factors(features: int) -> Array:
    return stream("digests").randint(2**63, size=features, dtype=np.uint64) | np.uint64(1)


def instance_digests(instances: Array) -> Array:
    """[instance]. A bag's digest is their sum, so it doesn't depend on their order."""
    factors, digests = _factors(instances.shape[1]), np.empty(len(instances), np.uint64)
    count = 2**16 // len(factors) + 1
    for start in range(0, len(instances), count):
        digests[start : start + count] = _bits(instances[start : start + count]) @ factors
    return _scrambled(digests)


def sparse_instance_digests(matrix: csr_array) -> Array:
    """The same numbers as for the dense matrix, as a zero adds nothing."""
    terms = _bits(matrix.data) * _factors(matrix.shape[1])[matrix.indices]
    running = np.append(np.uint64(0), np.cumsum(terms))
    return _scrambled(np.diff(running[matrix.indptr]))


def span_digests(digests: Array, sizes: Array) -> Array:
    """[span, 2]: the sum of its rows' `digests`, and their sum with each one's place as a factor.

    Only the second follows the rows' order.
    """
    places = np.arange(len(digests)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return reduce_within(sizes, np.add, np.stack([digests, digests * places.astype(np.uint64)], 1))


def joined_digests(spans: Iterable[tuple[Array, int]]) -> Array:
    """[2] for spans that follow each other, from each one's `span_digests` and its size."""
    joined, before = np.zeros(2, np.uint64), 0
    for digests, size in spans:
        joined += digests + digests[0] * np.array([0, before], np.uint64)
        before += size
    return joined


def _bits(values: Array) -> Array:
    bits = (values + np.float32(0)).astype("<f4", copy=False).view("<u4")  # −0 becomes 0
    return np.asarray(bits ^ bits >> 19, dtype=np.uint64)


def _scrambled(digests: Array) -> Array:
    """So that moving a value between two instances changes their sum."""
    digests += np.uint64(1)
    digests = (digests ^ digests >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
    return digests ^ digests >> np.uint64(29)
