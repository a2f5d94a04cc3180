"""The built-in poolings, from pieces. Each is the twin of a module in `hybrid.networks.poolings`.

One takes a block's instances, [unit, instance], with the offsets of its bags. It fills one node
[bag, unit] for each time that its result is as wide as its input.
"""

from collections.abc import Callable
from typing import Any

from hybrid.engines.kernels import long_bags, reductions
from hybrid.engines.kernels.activations import activated
from hybrid.engines.kernels.elementwise import copy
from hybrid.engines.kernels.functions import exp, expm1, log
from hybrid.engines.kernels.graph import Graph, Node
from hybrid.engines.kernels.instructions import LANES
from hybrid.engines.kernels.jit import compiled
from hybrid.engines.kernels.layers import dense, fork, transpose_into
from hybrid.engines.kernels.prediction import SMALLEST_SIZE
from hybrid.engines.kernels.simd import (
    filled,
    fma,
    if_above,
    lane_sum,
    load,
    maximum,
    minimum,
    store,
)
from hybrid.types import Array

CONTENT_AND_GATE = "pooling.both"  # attention's two layers, which read the same, as one
_GATE_LIMIT = 40  # of both exponents, whose product must fit in float32
_MEAN = reductions.mean, reductions.mean_backward
_LARGEST = reductions.largest, reductions.largest_backward
_LOG_MEAN_EXP = reductions.log_mean_exp, reductions.log_mean_exp_backward


def _are_long(h: Node, offsets: Array) -> bool:
    return bool(offsets[-1] > (len(offsets) - 1) * len(h.value))


def _by_instance(graph: Graph, h: Node, offsets: Array) -> Node:
    shape = int(offsets[-1]), len(h.value)
    rows = Node(graph.kept.rows(*shape), graph.passing.rows(*shape))
    transpose_into(graph, rows, h)
    return rows


def _reduce(graph: Graph, kernels: tuple[Any, Any], out: Node, rows: Node, *rest: Any) -> None:
    graph.forward(kernels[0], out.value, rows.value, *rest)
    graph.backward(kernels[1], rows.gradient, out.gradient, out.value, rows.value, *rest)


def mean(graph: Graph, h: Node, offsets: Array, out: Node) -> None:
    _reduce(graph, _MEAN, out, _by_instance(graph, h, offsets), offsets)


def largest(graph: Graph, h: Node, offsets: Array, out: Node) -> None:
    _reduce(graph, _LARGEST, out, _by_instance(graph, h, offsets), offsets)


def mean_max(graph: Graph, h: Node, offsets: Array, means: Node, tops: Node) -> None:
    if _are_long(h, offsets):
        graph.forward(long_bags.mean_max, means.value, tops.value, h.value, offsets)
        gradients = h.gradient, means.gradient, tops.gradient
        graph.backward(long_bags.mean_max_backward, *gradients, tops.value, h.value, offsets)
        return
    rows = _by_instance(graph, h, offsets)
    _reduce(graph, _MEAN, means, fork(graph, rows), offsets)
    _reduce(graph, _LARGEST, tops, rows, offsets)


def logsumexp(graph: Graph, h: Node, offsets: Array, out: Node) -> None:
    power = float(graph.settings["pool_power"])
    _reduce(graph, _LOG_MEAN_EXP, out, _by_instance(graph, h, offsets), offsets, power)


@compiled
def _log_size(x: Any) -> Any:
    size = maximum(0 - x, x)
    return log(maximum(SMALLEST_SIZE, size)), if_above(SMALLEST_SIZE, size, 0, 1 / x)


@compiled
def _exp(x: Any) -> Any:
    value = exp(x)
    return value, value


def pnorm(graph: Graph, h: Node, offsets: Array, out: Node) -> None:
    logsumexp(graph, activated(graph, h, _log_size), offsets, out)
    activated(graph, out, _exp)


@compiled
def _gate(out: Any, both: Any) -> None:
    """tanh(a)·σ(b), with a in the first half of the rows of `both`. It leaves the slopes there."""
    units = len(out)
    for row in range(units):
        for k in range(0, out.shape[1], LANES):
            a, b = load(both, row, k), load(both, units + row, k)
            # With t = e^(2a) − 1 and u = 1 + e^(−b), tanh(a) = t / (t + 2) and σ(b) = 1 / u.
            t = expm1(minimum(_GATE_LIMIT, maximum(-_GATE_LIMIT, a + a)))
            u = 1 + exp(minimum(_GATE_LIMIT, 0 - b))
            inverse = 1 / ((t + 2) * u)  # one division serves both
            content, gate, gated = t * u * inverse, (t + 2) * inverse, t * inverse
            store(out, row, k, gated)
            store(both, row, k, fma(0 - gated, content, gate))
            store(both, units + row, k, fma(0 - gated, gate, gated))


@compiled
def _gate_backward(d_both: Any, d_out: Any, slopes: Any) -> None:
    units = len(d_out)
    for row in range(units):
        for k in range(0, d_out.shape[1], LANES):
            error = load(d_out, row, k)
            store(d_both, row, k, error * load(slopes, row, k))
            store(d_both, units + row, k, error * load(slopes, units + row, k))


def attention(graph: Graph, h: Node, offsets: Array, out: Node) -> None:
    both = dense(graph, CONTENT_AND_GATE, fork(graph, h))
    gated = graph.node(len(both.value) // 2, both.value.shape[1])
    graph.forward(_gate, gated.value, both.value)
    graph.backward(_gate_backward, both.gradient, gated.gradient, both.value)
    scores = dense(graph, "pooling.score", gated, bias=False)
    shares = graph.kept.columns(len(scores.value), int(offsets[-1]))
    graph.forward(reductions.softmax, shares, scores.value, offsets)
    if len(shares) > 1 or _are_long(h, offsets):  # a head's units needn't fill a vector
        forward, backward = long_bags.attend, long_bags.attend_backward
    else:
        forward, backward = reductions.attend, reductions.attend_backward
        h = _by_instance(graph, h, offsets)
    values = out.value, h.value, offsets
    graph.forward(forward, *values, shares)
    graph.backward(backward, h.gradient, out.gradient, *values, scores.gradient, shares)


@compiled
def _closeness(out: Any, h: Any, centres: Any) -> None:
    """−‖h − v‖² / ξ for each prototype v."""
    for centre in range(len(out)):
        for k in range(0, out.shape[1], LANES):
            total = filled(h, 0)
            for unit in range(len(h)):
                gap = load(h, unit, k) - centres[centre, unit]
                total = fma(gap, gap, total)
            store(out, centre, k, total * (-1 / len(h)))


@compiled
def _closeness_backward(d_h: Any, d_centres: Any, d_out: Any, h: Any, centres: Any) -> None:
    for unit in range(len(h)):
        for k in range(0, h.shape[1], LANES):
            store(d_h, unit, k, filled(h, 0))
        for centre in range(len(d_out)):
            place, total = centres[centre, unit], filled(h, 0)
            for k in range(0, h.shape[1], LANES):
                pull = load(d_out, centre, k) * (load(h, unit, k) - place) * (2 / len(h))
                store(d_h, unit, k, load(d_h, unit, k) - pull)
                total = total + pull
            d_centres[centre, unit] += lane_sum(total)


def prototypes(graph: Graph, h: Node, offsets: Array, out: Node) -> None:
    centres, near = graph.layers["pooling.prototypes"], graph.node(*h.value.shape)
    graph.forward(_closeness, near.value, h.value, centres.weight)
    graph.backward(
        _closeness_backward, h.gradient, centres.gradient, near.gradient, h.value, centres.weight
    )
    tops = Node(graph.kept.rows(*out.value.shape), graph.passing.rows(*out.value.shape))
    largest(graph, near, offsets, tops)
    graph.forward(copy, out.value, tops.value, -1.0)
    graph.backward(copy, tops.gradient, out.gradient, -1.0)


POOLINGS: dict[str, Callable[..., None]] = {
    "mean": mean,
    "max": largest,
    "mean_max": mean_max,
    "logsumexp": logsumexp,
    "pnorm": pnorm,
    "attention": attention,
    "prototypes": prototypes,
}
