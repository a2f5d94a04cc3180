"""Whether a fitted plug-in estimator has kept training instances, as they are or scaled."""

from itertools import product
from typing import Any

import numpy as np

from hybrid.samples.bags import Bags
from hybrid.samples.digests import instance_digests
from hybrid.types import Array

_MOST_ROWS, _MOST_VECTORS = 16, 8
_STEP = 1e-3  # of a feature's standard deviation, within which two values are the same


def holds_instances(estimator: Any, bags: Bags) -> bool:
    from hybrid.learners.plugins.estimator_state import arrays_in  # slow to import

    arrays = [own for own in arrays_in(estimator) if own.shape[-1:] == (bags.features,)]
    matrices = [own.reshape(-1, bags.features) for own in arrays if own.ndim > 1]
    if not matrices:
        return False
    rows = np.concatenate(matrices)
    if bags.sizes.sum() in (len(rows), *map(len, matrices)):
        return True
    rows = rows[rows.any(axis=1)]
    spread = bags.moments(np.arange(len(bags))).spread
    steps = _STEP * np.where(spread > 0, spread, 1)
    # An estimator that has scaled its instances must keep that scaling, to predict with it.
    vectors = [own for own in arrays if own.ndim == 1][:_MOST_VECTORS]
    some = rows[:: len(rows) // _MOST_ROWS + 1]
    unscaled = [some * scale + centre for scale, centre in product([1, *vectors], [0, *vectors])]
    kept = np.concatenate([_rounded_digests(own, steps) for own in (rows, *unscaled)])
    return any(
        np.isin(_rounded_digests(p.values, steps), kept).any() for p in bags.numbers.dense_pieces()
    )


def _rounded_digests(instances: Array, steps: Array) -> Array:
    with np.errstate(all="ignore"):
        return instance_digests(np.round(instances / steps).astype(np.float32))
