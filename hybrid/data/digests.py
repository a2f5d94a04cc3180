"""Numbers that stand for instances' content. Saved models hold them, so they never change."""

from functools import lru_cache

import numpy as np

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
        values = instances[start : start + count] + np.float32(0)  # −0 becomes 0
        bits = values.astype("<f4", copy=False).view("<u4")
        digests[start : start + count] = (bits ^ bits >> 19).astype(np.uint64) @ factors
    digests += np.uint64(1)
    # Scrambled, so that moving a value between two instances changes their sum.
    digests = (digests ^ digests >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
    return digests ^ digests >> np.uint64(29)
