"""The two matrix products of a dense layer, with samples along the last axis.

A BLAS library copies its operands into tiles at every call. For a layer ten units wide, the copy
costs as much as the product. These kernels read the operands where they lie, so one trial alone
runs about as fast as BLAS runs a pack that shares its data.

A layer's inputs come as panels, [panel, unit, sample in the panel]: see `layout.panels`. A panel of
the data is contiguous, so that data too large for the cache arrives as one stream.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hybrid.engines.kernels import instructions
from hybrid.engines.kernels.instructions import LANES, LINE
from hybrid.engines.kernels.jit import compiled

PANEL = 2 * LANES  # columns in a tile
# Two sums for each row, and their operands, fill the 32 registers of AVX-512 or the 16 of AVX2.
TILE_ROWS = 12 if LANES == 16 else 6
# Panels in a gradient tile, whose errors stay in the first-level cache. A few more aren't cut.
SPAN, LONGEST_SPAN = 512 // PANEL, 1152 // PANEL


class _Tile:
    """Emits a grid of running sums, `height` × 2 vectors, that LLVM keeps in registers."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any, height: int):
        self.context, self.builder = context, builder
        self.matrices = list(zip(signature.args[:3], values[:3], strict=True))
        self.kind = instructions.vector_type(signature.args[0].dtype)
        zero = instructions.constant(self.kind, 0.0)
        self.sums = [
            [cgutils.alloca_once_value(builder, zero) for _ in range(2)] for _ in range(height)
        ]

    def plus(self, index: Any, offset: int) -> Any:
        return self.builder.add(index, index.type(offset))

    def at(self, matrix: int, *place: Any) -> Any:
        return instructions.emit_row_address(
            self.context, self.builder, *self.matrices[matrix], *place
        )

    def scalar(self, matrix: int, *place: Any) -> Any:
        """Of a matrix that may be a transposed view."""
        arguments = self.context, self.builder, *self.matrices[matrix]
        return self.builder.load(instructions.emit_address(*arguments, *place))

    def load(self, matrix: int, *place: Any) -> Any:
        return instructions.emit_load(self.builder, self.at(matrix, *place), self.kind)

    def accumulate(self, row: int, left: Any, rights: list[Any]) -> None:
        for total, right in zip(self.sums[row], rights, strict=True):
            added = instructions.emit_fma(self.builder, left, right, self.builder.load(total))
            self.builder.store(added, total)


def _for_each_height(emit: Any) -> Any:
    """Emit one unrolled tile for every height, and a jump to the one asked for."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        height = values[3]
        for rows in range(1, TILE_ROWS + 1):
            with builder.if_then(builder.icmp_signed("==", height, height.type(rows))):
                emit(_Tile(context, builder, signature, values, rows), builder, *values[4:])

    return generate


@intrinsic
def _product_tile(
    typing: Any,
    out: Any,
    weight: Any,
    inputs: Any,
    height: Any,
    top: Any,
    panel: Any,
    depth: Any,
    ahead: Any,
    pace: Any,
) -> Any:
    def emit(
        tile: _Tile, builder: Any, top: Any, panel: Any, depth: Any, ahead: Any, pace: Any
    ) -> None:
        halves = [panel.type(0), panel.type(LANES)]
        with cgutils.for_range(builder, depth) as loop:
            instructions.emit_prefetch(builder, builder.add(ahead, builder.mul(pace, loop.index)))
            pair = [tile.load(2, panel, loop.index, half) for half in halves]
            for row in range(len(tile.sums)):
                factor = tile.scalar(1, tile.plus(top, row), loop.index)
                tile.accumulate(row, instructions.emit_splat(builder, factor), pair)
        left = builder.mul(panel, panel.type(PANEL))
        for row, sums in enumerate(tile.sums):
            for half, total in zip(halves, sums, strict=True):
                address = tile.at(0, tile.plus(top, row), builder.add(left, half))
                instructions.emit_store(builder, address, builder.load(total))

    return types.none(out, weight, inputs, *[types.intp] * 6), _for_each_height(emit)


@intrinsic
def _gradient_tile(
    typing: Any,
    out: Any,
    errors: Any,
    inputs: Any,
    height: Any,
    top: Any,
    first: Any,
    second: Any,
    start: Any,
    stop: Any,
) -> Any:
    def emit(
        tile: _Tile, builder: Any, top: Any, first: Any, second: Any, start: Any, stop: Any
    ) -> None:
        with cgutils.for_range_slice(builder, start, stop, start.type(1)) as (panel, _):
            left = builder.mul(panel, panel.type(PANEL))
            for half in (panel.type(0), panel.type(LANES)):
                pair = [tile.load(2, panel, row, half) for row in (first, second)]
                for row in range(len(tile.sums)):
                    error = tile.load(1, tile.plus(top, row), builder.add(left, half))
                    tile.accumulate(row, error, pair)
        added = instructions.emit_sums(
            builder, [builder.load(s) for pair in tile.sums for s in pair]
        )
        for row in range(len(tile.sums)):
            # Reading both before writing either lets `first` and `second` be the same column.
            cells = [tile.at(0, tile.plus(top, row), column) for column in (first, second)]
            totals = [builder.fadd(builder.load(cell), added.pop(0)) for cell in cells]
            for cell, total in zip(cells, totals, strict=True):
                builder.store(total, cell)

    return types.none(out, errors, inputs, *[types.intp] * 6), _for_each_height(emit)


@compiled
def product(out: Any, weight: Any, inputs: Any) -> None:
    """out[r, i] = Σ_k weight[r, k] · inputs[k, i], over the rows of `out` and of `inputs`."""
    tiles, depth = (len(out) + TILE_ROWS - 1) // TILE_ROWS, inputs.shape[1]
    # The next panel is fetched evenly, over all the tiles of this one.
    pace = min(LINE, inputs.strides[0] // (tiles * depth + 1) + 1)
    for panel in range(len(inputs)):
        ahead, top = inputs.ctypes.data + (panel + 1) * inputs.strides[0], 0
        for tile in range(tiles):
            height = _tile_height(len(out) - top, tiles - tile)
            _product_tile(out, weight, inputs, height, top, panel, depth, ahead, pace)
            ahead, top = ahead + pace * depth, top + height


@compiled
def add_gradient(out: Any, errors: Any, inputs: Any) -> None:
    """out[r, k] += Σ_i errors[r, i] · inputs[k, i]. Padding columns must be zero in one of them."""
    tiles, last = (len(errors) + TILE_ROWS - 1) // TILE_ROWS, inputs.shape[1] - 1
    span = LONGEST_SPAN if len(inputs) <= LONGEST_SPAN else SPAN
    for start in range(0, len(inputs), span):
        stop, top = min(start + span, len(inputs)), 0
        for tile in range(tiles):
            height = _tile_height(len(errors) - top, tiles - tile)
            for row in range(0, last + 1, 2):
                other = min(row + 1, last)
                _gradient_tile(out, errors, inputs, height, top, row, other, start, stop)
            top += height


@compiled
def _tile_height(rows: int, tiles: int) -> int:
    """Even heights: a short last tile would idle."""
    return int(np.uint32(rows) // np.uint32(tiles))  # the fastest division
