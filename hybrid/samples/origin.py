"""Features such as timestamps vary too little beside their size for float32 to hold them.

Such a feature is held as its distance from an origin, which is a round number near its values.
"""

import numpy as np

from hybrid.types import Array

_SAMPLED_ROWS = 2000
_LOST = 1e-3  # of a feature's standard deviation, at most
_NOISE = 1e-12  # a feature that varies less than this beside its size is constant


def origin_of(values: Array, of_constants: bool = False) -> Array | None:
    """[feature], from [instance, feature] before it is rounded. None if no feature needs one.

    New bags for a model need it `of_constants` too, as they may all have one value.
    """
    if values.dtype.itemsize <= 4 and values.dtype.kind == "f":
        return None
    some = values[:: len(values) // _SAMPLED_ROWS + 1].astype(np.float64)
    exact = np.ma.masked_invalid(some, copy=False)
    with np.errstate(all="ignore"):
        lost = np.ma.masked_invalid(abs(exact - exact.astype(np.float32))).max(axis=0).filled(0)
        mean, spread = exact.mean(axis=0).filled(0), exact.std(axis=0).filled(0)
        varies = spread > _NOISE * abs(mean)
        step = 10 ** np.ceil(np.log10(10 * spread))
        origin = np.where(varies, np.round(mean / step) * step, mean * of_constants)
    origin[lost <= _LOST * spread] = 0
    return origin if origin.any() else None


def as_float32(values: Array, origin: Array | None) -> Array:
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(values if origin is None else values - origin, np.float32)
