"""Copying numbers from one precision into another."""

import numpy as np

from hybrid.types import Array


def copy_converted(values: Array, out: Array) -> None:
    """Copy into an array of another type. A number that is too large for it becomes infinite."""
    if values.dtype == np.float16 != out.dtype and values.size >= 2**18:
        import torch  # which converts them several times as fast as NumPy

        torch.from_numpy(out).copy_(torch.from_numpy(values))
        return
    with np.errstate(over="ignore"):
        out[:] = values
