"""Whether a fitted plug-in estimator has kept training instances, as they are or scaled."""

from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from hybrid.learners.plugins.estimator_state import parts_of
from hybrid.samples.bags import Bags
from hybrid.samples.digests import instance_digests
from hybrid.types import Array

_MOST_ROWS, _MOST_VECTORS = 16, 8
_STEP = 1e-3  # of a feature's standard deviation, within which two values are the same


def holds_instances(estimator: Any, bags: Bags) -> bool:
    """Return whether the estimator's arrays have a row for each instance, or hold any instance."""
    arrays = _arrays_of_width(estimator, bags.features)
    matrices = [array.reshape(-1, bags.features) for array in arrays if array.ndim > 1]
    if not matrices:
        return False
    rows = np.concatenate(matrices)
    if bags.sizes.sum() in (len(rows), *map(len, matrices)):
        return True
    rows = rows[rows.any(axis=1)]
    spread = bags.moments(np.arange(len(bags))).spread
    steps = _STEP * np.where(spread > 0, spread, 1)
    # An estimator that has scaled its instances must keep that scaling, to predict with it.
    vectors = [array for array in arrays if array.ndim == 1][:_MOST_VECTORS]
    some = rows[:: len(rows) // _MOST_ROWS + 1]
    unscaled = [some * scale + centre for scale, centre in product([1, *vectors], [0, *vectors])]
    kept = np.concatenate([_rounded_digests(matrix, steps) for matrix in (rows, *unscaled)])
    pieces = bags.numbers.dense_pieces()
    return any(np.isin(_rounded_digests(piece.values, steps), kept).any() for piece in pieces)


def _arrays_of_width(estimator: Any, width: int) -> list[Array]:
    parts = {id(part): part for _, part in parts_of(estimator)}
    arrays = [_as_array(part) for part in parts.values()]
    return [a for a in arrays if a.dtype.kind in "biuf" and a.shape[-1:] == (width,)]


def _as_array(part: Any) -> Array:
    """Return the rows that `part` holds in any form, or an empty array."""
    if sparse.issparse(part):
        return np.asarray(sparse.csr_array(part)[:_MOST_ROWS].toarray())
    if isinstance(part, list | tuple | set) and len(part) > 1:
        is_row = (isinstance(row, list | tuple | np.ndarray) for row in part)
        with suppress(ValueError):  # they differ in length
            return np.array(list(part)) if all(is_row) else np.empty(0)
    return part if isinstance(part, np.ndarray) else np.empty(0)


def _rounded_digests(instances: Array, steps: Array) -> Array:
    with np.errstate(all="ignore"):
        return instance_digests(np.round(instances / steps).astype(np.float32))
