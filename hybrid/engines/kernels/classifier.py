"""The listed architectures, from pieces. They are the twins of their modules in torch."""

from typing import Any

import numpy as np

from hybrid.engines.kernels.activations import ACTIVATIONS, activated
from hybrid.engines.kernels.elementwise import copy
from hybrid.engines.kernels.graph import Graph, Node
from hybrid.engines.kernels.inputs import Block, first_layer
from hybrid.engines.kernels.jit import compiled
from hybrid.engines.kernels.layers import dense, drop_out, transpose_into
from hybrid.engines.kernels.layout import Columns, Parameters, filled_matrix, join_bias, split_bias
from hybrid.engines.kernels.poolings import CONTENT_AND_GATE, POOLINGS
from hybrid.engines.member import ScaledBags
from hybrid.networks import vae
from hybrid.networks.layers import Weights
from hybrid.types import Array

_FIRST = ("instance", "instance.0")  # the first layer's name, in either network
_GATE_LAYERS = ("pooling.attention", "pooling.gate")
_WITHOUT_BIAS = ("pooling.score", "pooling.prototypes")


def pack_weights(weights: Weights, columns: Columns, dtype: str) -> Parameters:
    matrices = {"empty": weights["empty"][None]}
    for key in weights:
        name, _, part = key.rpartition(".")
        if part == "weight" and not name.startswith(vae.PREFIX):
            joined = join_bias(weights, name)
            matrices[name] = columns.arrange(joined) if name in _FIRST else joined
    if _GATE_LAYERS[0] in matrices:
        matrices[CONTENT_AND_GATE] = np.vstack([matrices.pop(name) for name in _GATE_LAYERS])
    return Parameters(matrices, dtype)


def unpack_weights(parameters: Parameters, columns: Columns) -> Weights:
    matrices = parameters.matrices()
    weights = {"empty": matrices.pop("empty")[0]}
    if CONTENT_AND_GATE in matrices:
        matrices |= zip(_GATE_LAYERS, np.split(matrices.pop(CONTENT_AND_GATE), 2), strict=True)
    for name, joined in matrices.items():
        if name in _WITHOUT_BIAS:
            weights[f"{name}.weight"] = joined.T.copy()
        else:
            weights |= split_bias(name, columns.restore(joined) if name in _FIRST else joined)
    return weights


def logits(graph: Graph, batch: ScaledBags, blocks: list[Block]) -> Node:
    """Record the classifier's pass, and return its outputs [output, bag]."""
    record = {"thesis": _thesis, "abmil": _abmil}[graph.settings["network"]]
    return record(graph, batch, blocks)


def _abmil(graph: Graph, batch: ScaledBags, blocks: list[Block]) -> Node:
    sizes = batch.bags.sizes
    pooled = _pooled(graph, blocks, sizes, ["instance"], "relu", "attention", further_rows=0)
    return dense(graph, "output", pooled)


def _thesis(graph: Graph, batch: ScaledBags, blocks: list[Block]) -> Node:
    settings, sizes = graph.settings, batch.bags.sizes
    layers, activation = [f"instance.{n}" for n in range(settings["depth"])], settings["activation"]
    summary = _pooled(graph, blocks, sizes, layers, activation, settings["pooling"], further_rows=1)
    log_sizes = filled_matrix(np.log1p(batch.whole_sizes)[None], graph.dtype)
    graph.forward(copy, summary.value[-1:], log_sizes, 1.0)
    hidden = activated(graph, dense(graph, "bag", summary), ACTIVATIONS[activation])
    return dense(graph, "output", hidden)


def _pooled(
    graph: Graph,
    blocks: list[Block],
    sizes: Array,
    layers: list[str],
    activation: str,
    pooling: str,
    further_rows: int,
) -> Node:
    width, bags, function = graph.settings["xi"], len(sizes), ACTIVATIONS[activation]
    parts = [
        Node(graph.kept.rows(bags, width), graph.kept.rows(bags, width))
        for _ in range(2 if pooling == "mean_max" else 1)
    ]
    for block in blocks:
        graph.passing.rewind()
        h = activated(graph, first_layer(graph, layers[0], block), function)
        for name in layers[1:]:
            h = activated(graph, dense(graph, name, h), function)
        of_block = [
            part.part(block.first_bag, block.first_bag + len(block.offsets) - 1) for part in parts
        ]
        POOLINGS[pooling](graph, h, block.offsets, *of_block)
    graph.passing.rewind()
    summary = graph.node(len(parts) * width + further_rows, bags)
    for number, part in enumerate(parts):
        transpose_into(graph, summary.part(number * width, (number + 1) * width), part)
    pooled, empty = summary.part(0, len(parts) * width), graph.layers["empty"]
    if len(empty_bags := np.flatnonzero(sizes == 0)):
        graph.forward(_fill_empty, pooled.value, empty.weight, empty_bags)
        graph.backward(_fill_empty_backward, empty.gradient, pooled.gradient, empty_bags)
    if graph.settings["dropout"]:
        drop_out(graph, pooled, bags)
    return summary


@compiled
def _fill_empty(pooled: Any, empty: Any, bags: Any) -> None:
    for row in range(len(pooled)):
        for bag in bags:
            pooled[row, bag] = empty[0, row]


@compiled
def _fill_empty_backward(d_empty: Any, d_pooled: Any, bags: Any) -> None:
    for row in range(len(d_pooled)):
        for bag in bags:
            d_empty[0, row] += d_pooled[row, bag]
