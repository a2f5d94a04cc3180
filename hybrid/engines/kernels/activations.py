"""An activation is one compiled function: a vector in, its values and its slopes out."""

import math
from typing import Any

from hybrid.engines.kernels.elementwise import multiply
from hybrid.engines.kernels.functions import exp, expm1, scaled_tail, tanh
from hybrid.engines.kernels.graph import Graph, Node
from hybrid.engines.kernels.instructions import LANES
from hybrid.engines.kernels.jit import compiled
from hybrid.engines.kernels.prediction import SELU_ALPHA, SELU_SCALE
from hybrid.engines.kernels.simd import fma, if_above, load, maximum, minimum, store


@compiled
def _tanh(x: Any) -> Any:
    value = tanh(x)
    return value, fma(0 - value, value, 1)


@compiled
def _relu(x: Any) -> Any:
    return maximum(0, x), if_above(x, 0, 1, 0)


@compiled
def _gelu(x: Any) -> Any:
    """x·Φ(x), and not its approximation by tanh."""
    # Cut off where it no longer counts, or its products would be slow denormals.
    bell = if_above(x * x, 100, 0, exp(-0.5 * x * x))
    tail = bell * scaled_tail(x)
    share = if_above(x, 0, 1 - tail, tail)
    return x * share, fma(x * bell, 1 / math.sqrt(2 * math.pi), share)


@compiled
def _selu(x: Any) -> Any:
    limit = SELU_SCALE * SELU_ALPHA
    below = limit * expm1(maximum(-80, minimum(0, x)))
    return if_above(x, 0, SELU_SCALE * x, below), if_above(x, 0, SELU_SCALE, below + limit)


ACTIVATIONS = {"tanh": _tanh, "relu": _relu, "gelu": _gelu, "selu": _selu}


@compiled
def _apply(values: Any, slopes: Any, function: Any) -> None:
    for row in range(len(values)):
        for k in range(0, values.shape[1], LANES):
            value, slope = function(load(values, row, k))
            store(values, row, k, value)
            store(slopes, row, k, slope)


def activated(graph: Graph, node: Node, function: Any) -> Node:
    """In place."""
    slopes = graph.kept.rows(*node.value.shape)
    graph.forward(_apply, node.value, slopes, function)
    graph.backward(multiply, node.gradient, node.gradient, slopes)
    return node
