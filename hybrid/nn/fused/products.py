"""The two matrix products of a dense layer, with samples along the last axis.

A BLAS library copies its operands into tiles at every call. For a layer ten units wide, the copy
costs as much as the product. These kernels read the operands where they lie, so one trial alone
runs about as fast as BLAS runs a pack that shares its data.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hybrid.nn.fused import simd
from hybrid.nn.fused.jit import helper
from hybrid.nn.fused.simd import INT32, LANES

PANEL = 2 * LANES  # columns in a tile
TILE_ROWS = 6  # 12 sums and their operands fill the 16 registers of AVX2
# Columns of a gradient tile, whose errors stay in the first-level cache. Data that is no wider than
# ONE_SPAN is near the core already. Wider data is cut, and fetched a tile ahead.
ONE_SPAN, SPAN = 1152, 512


def _prefetch(builder: Any, address: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    pointer = builder.bitcast(address, cgutils.voidptr_t)
    builder.call(function, [pointer, INT32(0), INT32(3), INT32(1)])


class _Tile:
    """Emits a grid of running sums, `height` × 2 vectors, that LLVM keeps in registers."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any, height: int):
        self.context, self.builder = context, builder
        self.matrices = list(zip(signature.args[:3], values[:3], strict=True))
        self.kind = simd.vector_type(signature.args[0].dtype)
        zero = simd.constant(self.kind, 0.0)
        self.sums = [
            [cgutils.alloca_once_value(builder, zero) for _ in range(2)] for _ in range(height)
        ]

    def plus(self, index: Any, offset: int) -> Any:
        return self.builder.add(index, index.type(offset))

    def at(self, matrix: int, row: Any, column: Any) -> Any:
        return simd.emit_address(self.context, self.builder, *self.matrices[matrix], row, column)

    def load(self, matrix: int, row: Any, column: Any) -> Any:
        return simd.emit_load(self.builder, self.at(matrix, row, column), self.kind)

    def accumulate(self, row: int, left: Any, rights: list[Any]) -> None:
        for total, right in zip(self.sums[row], rights, strict=True):
            added = simd.emit_fma(self.builder, left, right, self.builder.load(total))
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
    typing: Any, out: Any, weight: Any, inputs: Any, height: Any, top: Any, left: Any, depth: Any
) -> Any:
    def emit(tile: _Tile, builder: Any, top: Any, left: Any, depth: Any) -> None:
        columns = [left, tile.plus(left, LANES)]
        with cgutils.for_range(builder, depth) as loop:
            _prefetch(builder, tile.at(2, loop.index, tile.plus(left, PANEL)))
            panel = [tile.load(2, loop.index, column) for column in columns]
            for row in range(len(tile.sums)):
                factor = builder.load(tile.at(1, tile.plus(top, row), loop.index))
                tile.accumulate(row, simd.emit_splat(builder, factor), panel)
        for row, sums in enumerate(tile.sums):
            for column, total in zip(columns, sums, strict=True):
                address = tile.at(0, tile.plus(top, row), column)
                simd.emit_store(builder, address, builder.load(total))

    return types.none(out, weight, inputs, *[types.intp] * 4), _for_each_height(emit)


@intrinsic
def _gradient_tile(
    typing: Any,
    out: Any,
    errors: Any,
    inputs: Any,
    height: Any,
    top: Any,
    one: Any,
    other: Any,
    start: Any,
    stop: Any,
    ahead: Any,
) -> Any:
    def emit(
        tile: _Tile, builder: Any, top: Any, one: Any, other: Any, start: Any, stop: Any, ahead: Any
    ) -> None:
        with cgutils.for_range_slice(builder, start, stop, start.type(LANES)) as (column, _):
            for row in (one, other):
                _prefetch(builder, tile.at(2, builder.add(row, ahead), column))
            pair = [tile.load(2, row, column) for row in (one, other)]
            for row in range(len(tile.sums)):
                tile.accumulate(row, tile.load(1, tile.plus(top, row), column), pair)
        for row, sums in enumerate(tile.sums):
            # Reading both before writing either lets `one` and `other` be the same column.
            cells = [tile.at(0, tile.plus(top, row), column) for column in (one, other)]
            added = [simd.emit_fold(builder, builder.load(total), builder.fadd) for total in sums]
            totals = [builder.fadd(builder.load(c), a) for c, a in zip(cells, added, strict=True)]
            for cell, total in zip(cells, totals, strict=True):
                builder.store(total, cell)

    return types.none(out, errors, inputs, *[types.intp] * 7), _for_each_height(emit)


@helper
def _tile_height(rows_left: int) -> int:
    """Even heights: ten rows make two tiles of five, as a tile of four would idle."""
    tiles = (rows_left + TILE_ROWS - 1) // TILE_ROWS
    return (rows_left + tiles - 1) // tiles


@helper
def product(out: Any, weight: Any, inputs: Any, columns: int) -> None:
    """out[r, i] = Σ_k weight[r, k] · inputs[k, i], over the rows of `out` and of `inputs`."""
    for left in range(0, columns, PANEL):
        top = 0
        while top < len(out):
            height = _tile_height(len(out) - top)
            _product_tile(out, weight, inputs, height, top, left, len(inputs))
            top += height


@helper
def add_gradient(out: Any, errors: Any, inputs: Any, columns: int) -> None:
    """out[r, k] += Σ_i errors[r, i] · inputs[k, i]. Padding columns must be zero in one of them."""
    last = len(inputs) - 1
    span, ahead = (ONE_SPAN, 0) if columns <= ONE_SPAN else (SPAN, 2)
    for start in range(0, columns, span):
        stop = min(start + span, columns)
        top = 0
        while top < len(errors):
            height = _tile_height(len(errors) - top)
            for row in range(0, last + 1, 2):
                _gradient_tile(
                    out, errors, inputs, height, top, row, min(row + 1, last), start, stop, ahead
                )
            top += height
