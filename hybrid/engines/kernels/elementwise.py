"""Small kernels that many pieces share."""

from typing import Any

from hybrid.engines.kernels.instructions import LANES
from hybrid.engines.kernels.jit import compiled
from hybrid.engines.kernels.simd import filled, load, store, transpose_tile


@compiled
def fill(out: Any, value: float) -> None:
    for row in range(len(out)):
        for k in range(0, out.shape[1], LANES):
            store(out, row, k, filled(out, value))


@compiled
def copy(out: Any, source: Any, factor: float) -> None:
    for row in range(len(out)):
        for k in range(0, out.shape[1], LANES):
            store(out, row, k, factor * load(source, row, k))


@compiled
def multiply(out: Any, a: Any, b: Any) -> None:
    for row in range(len(out)):
        for k in range(0, out.shape[1], LANES):
            store(out, row, k, load(a, row, k) * load(b, row, k))


@compiled
def add(out: Any, terms: Any, factor: float) -> None:
    for row in range(len(out)):
        for k in range(0, out.shape[1], LANES):
            store(out, row, k, load(out, row, k) + factor * load(terms, row, k))


@compiled
def transpose(out: Any, source: Any) -> None:
    """The padding of `out` becomes zero."""
    for top in range(0, out.shape[1], LANES):
        for left in range(0, len(out), LANES):
            transpose_tile(out, source, top, left)
