"""A batch's instances, in blocks of whole bags, and the first layer, whose inputs they are."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hybrid.engines.kernels.graph import Graph, Node
from hybrid.engines.kernels.instructions import LANES
from hybrid.engines.kernels.jit import compiled
from hybrid.engines.kernels.layout import Columns, aligned, round_up
from hybrid.engines.kernels.products import PANEL, add_gradient, product
from hybrid.engines.kernels.simd import (
    filled,
    fma,
    lane_sum,
    load,
    lowest_bit,
    nonzero_lanes,
    store,
    where_equal,
)
from hybrid.samples.bags import Bags
from hybrid.types import Array

BLOCK = 600  # instances whose activations and gradients stay in the cache, about
_SPARSE_SHARE = 0.1


class Block(NamedTuple):
    first_bag: int
    first_instance: int
    offsets: Array  # of its bags, within the block
    x: Array | None  # in panels, with a last row of ones; None where BLAS does the products
    x_rows: Array  # [instance, feature]; beside panels, with ones and padding, or with no rows

    @property
    def instances(self) -> int:
        return int(self.offsets[-1])


def in_blocks(
    bags: Bags, columns: Columns, dtype: str, for_blas: bool, saturates: bool
) -> list[Block]:
    count, blocks = max(1, -(-len(bags.instances) // BLOCK)), []
    cuts = np.searchsorted(bags.offsets, np.arange(count) * len(bags.instances) // count)
    for first, last in pairwise(np.unique([*cuts, len(bags)]).tolist()):
        start, stop = int(bags.offsets[first]), int(bags.offsets[last])
        values, offsets = bags.instances[start:stop], bags.offsets[first : last + 1] - start
        if for_blas:
            blocks.append(Block(first, start, offsets, None, values.astype(dtype, copy=False)))
        else:
            x, x_rows = _laid_out(values[:, columns.used] if len(columns.unused) else values, dtype)
            x_rows = x_rows if saturates else x_rows[:0].copy()
            blocks.append(Block(first, start, offsets, x, x_rows))
    return blocks


def _laid_out(values: Array, dtype: str) -> tuple[Array, Array]:
    count, depth = round_up(len(values), PANEL), values.shape[1] + 1
    width = round_up(depth, LANES)
    rows = aligned(count * width, dtype).reshape(count, width)
    rows[: len(values), : depth - 1], rows[: len(values), depth - 1] = values, 1
    x = aligned(count * depth, dtype).reshape(count // PANEL, depth, PANEL)
    x[:] = rows.reshape(len(x), PANEL, width)[:, :, :depth].transpose(0, 2, 1)
    return x, rows


def first_layer(graph: Graph, name: str, block: Block) -> Node:
    layer = graph.layers[name]
    out = graph.node(len(layer.weight), block.instances)
    if block.x is None:
        graph.forward(_blas_layer, out.value, layer.weight, block.x_rows)
        graph.backward(_add_blas_gradient, layer.gradient, out.gradient, block.x_rows)
    else:
        graph.forward(product, out.value, layer.weight, block.x)
        graph.backward(*input_gradient(layer.gradient, out.gradient, block.x, block.x_rows))
    return out


def _blas_layer(out: Array, weight: Array, x: Array) -> None:
    instances, features = x.shape
    np.matmul(weight[:, :features], x.T, out=out[:, :instances])
    out[:, instances:] = 0
    out += weight[:, features, None]


def _add_blas_gradient(out: Array, errors: Array, x: Array) -> None:
    instances, features = x.shape
    out[:, :features] += errors[:, :instances] @ x
    out[:, features] += errors.sum(axis=1)


def input_gradient(out: Array, errors: Array, x: Array, x_rows: Array) -> tuple[Any, ...]:
    """The call for out += errors · xᵀ."""
    if not len(x_rows):
        return add_gradient, out, errors, x
    return _add_gradient_of_few, out, errors, x, x_rows


@compiled
def _count_zeros(errors: Any) -> float:
    count = 0.0
    for row in range(len(errors)):
        zeros = filled(errors, 0)
        for column in range(0, errors.shape[1], LANES):
            zeros = zeros + where_equal(load(errors, row, column), 0, 1)
        count += lane_sum(zeros)
    return count


@compiled
def _add_gradient_of_few(out: Any, errors: Any, x: Any, x_rows: Any) -> None:
    """Unscaled features drive tanh to exactly ±1, where its gradient is exactly zero.

    When nearly all errors are, adding up the others beats the full product.
    """
    if errors.size - _count_zeros(errors) > _SPARSE_SHARE * errors.size:
        add_gradient(out, errors, x)
        return
    for unit in range(len(errors)):
        for start in range(0, errors.shape[1], LANES):
            left = nonzero_lanes(load(errors, unit, start))
            while left:
                instance, left = start + lowest_bit(left), left & left - 1
                error = errors[unit, instance]
                for k in range(0, x_rows.shape[1], LANES):
                    store(out, unit, k, fma(error, load(x_rows, instance, k), load(out, unit, k)))
