"""The bag classifier's forward and backward pass, with mean and max pooling."""

from typing import Any, NamedTuple

import numpy as np

from hybrid.nn.fused.inputs import add_input_gradient
from hybrid.nn.fused.jit import helper, kernel
from hybrid.nn.fused.layout import (
    Columns,
    Layer,
    Parameters,
    filled_matrix,
    join_bias,
    matrix,
    split_bias,
)
from hybrid.nn.fused.products import add_gradient, product
from hybrid.nn.fused.simd import (
    LANES,
    first,
    fma,
    lane_max,
    lane_sum,
    load,
    maximum,
    store,
    tanh,
    where_equal,
)
from hybrid.nn.layers import Weights
from hybrid.nn.member import ScaledBags
from hybrid.training.settings import Settings
from hybrid.types import Array


class Net(NamedTuple):
    instance: Layer
    bag: Layer
    output: Layer
    empty: Layer
    relu: bool


class Work(NamedTuple):
    """One batch, and the buffers that every step reuses. `d_` marks a gradient."""

    x: Array
    x_rows: Array
    offsets: Array
    h: Array
    d_h: Array
    pooled: Array
    keep: Array  # the dropout mask
    summary: Array  # pooled · keep, log(1 + size), 1
    d_pooled: Array
    hidden: Array
    d_hidden: Array
    logits: Array
    d_logits: Array
    targets: Array  # [class, bag]: the bag's weight at its label


def pack_weights(weights: Weights, columns: Columns, dtype: str) -> Parameters:
    instance = columns.arrange(join_bias(weights, "instance.0"))
    heads = [join_bias(weights, "bag"), join_bias(weights, "output")]
    return Parameters([instance, *heads, weights["empty"][None]], dtype)


def unpack_weights(parameters: Parameters, columns: Columns) -> Weights:
    instance, bag, output, empty = parameters.matrices()
    return {
        **split_bias("instance.0", columns.restore(instance)),
        **split_bias("bag", bag),
        **split_bias("output", output),
        "empty": empty[0],
    }


def new_work(
    batch: ScaledBags, columns: Columns, settings: Settings, classes: int, dtype: str
) -> Work:
    width, bags, values = settings["xi"], len(batch.dense), batch.dense.instances
    if len(columns.unused):
        values = values[:, columns.used]
    x = filled_matrix(values.T, dtype, ones=True)
    saturates = settings["scaling"] == "none"
    summary = matrix(2 * width + 1, bags, dtype, ones=True)
    summary[-2, :bags] = np.log1p(batch.dense.sizes)
    at_label = batch.labels == np.arange(classes)[:, None]
    return Work(
        x=x,
        x_rows=filled_matrix(x[:, : len(values) if saturates else 0].T, dtype),
        offsets=batch.dense.offsets,
        h=matrix(width, len(values), dtype),
        d_h=matrix(width, len(values), dtype),
        pooled=matrix(2 * width, bags, dtype),
        keep=filled_matrix(np.ones((2 * width, bags)), dtype),
        summary=summary,
        d_pooled=matrix(2 * width, bags, dtype),
        hidden=matrix(width, bags, dtype, ones=True),
        d_hidden=matrix(width, bags, dtype),
        logits=matrix(classes, bags, dtype),
        d_logits=matrix(classes, bags, dtype),
        targets=filled_matrix(at_label * batch.label_weights, dtype),
    )


@helper
def activate(values: Any, columns: int, relu: bool) -> None:
    for row in range(len(values)):
        for k in range(0, columns, LANES):
            value = load(values, row, k)
            store(values, row, k, maximum(0, value) if relu else tanh(value))


@helper
def through_activation(error: Any, output: Any, relu: bool) -> Any:
    """The gradient before an activation, from the gradient and the value after it."""
    return error - where_equal(output, 0, error) if relu else error * fma(0 - output, output, 1)


@helper
def _multiply(out: Any, a: Any, b: Any, columns: int) -> None:
    for row in range(len(b)):
        for k in range(0, columns, LANES):
            store(out, row, k, load(a, row, k) * load(b, row, k))


@helper
def _pool(pooled: Any, h: Any, offsets: Any, empty: Any) -> None:
    width = len(h)
    means, tops = pooled[:width], pooled[width:]
    for bag in range(len(offsets) - 1):
        start, stop = offsets[bag], offsets[bag + 1]
        if start == stop:
            for row in range(2 * width):
                pooled[row, bag] = empty[0, row]
            continue
        tail, share = stop - 1 - (stop - start - 1) % LANES, h.dtype.type(1 / (stop - start))
        for unit in range(width):
            value = load(h, unit, tail)
            total, top = first(stop - tail, value, 0), first(stop - tail, value, -np.inf)
            for k in range(start, tail, LANES):
                value = load(h, unit, k)
                total, top = total + value, maximum(top, value)
            means[unit, bag] = lane_sum(total) * share
            tops[unit, bag] = lane_max(top)


@helper
def _unpool(
    d_h: Any, d_pooled: Any, pooled: Any, h: Any, offsets: Any, d_empty: Any, relu: bool
) -> None:
    """Tied maxima share their gradient equally, as in torch."""
    width = len(h)
    tops, d_means, d_tops = pooled[width:], d_pooled[:width], d_pooled[width:]
    for bag in range(len(offsets) - 1):
        start, stop = offsets[bag], offsets[bag + 1]
        if start == stop:
            for row in range(2 * width):
                d_empty[0, row] += d_pooled[row, bag]
            continue
        tail, share = stop - 1 - (stop - start - 1) % LANES, h.dtype.type(1 / (stop - start))
        for unit in range(width):
            top = tops[unit, bag]
            ties = first(stop - tail, where_equal(load(h, unit, tail), top, 1), 0)
            for k in range(start, tail, LANES):
                ties = ties + where_equal(load(h, unit, k), top, 1)
            d_mean = d_means[unit, bag] * share
            d_top = d_tops[unit, bag] / lane_sum(ties)
            # The last vector spills zeros into the next bag, which then overwrites them.
            for k in range(start, stop, LANES):
                value = load(h, unit, k)
                error = through_activation(d_mean + where_equal(value, top, d_top), value, relu)
                store(d_h, unit, k, first(stop - k, error, 0))


@kernel
def forward(net: Any, work: Any) -> None:
    """Fill `work.logits`."""
    instances, bags = work.offsets[-1], len(work.offsets) - 1
    product(work.h, net.instance.weight, work.x, instances)
    activate(work.h, instances, net.relu)
    _pool(work.pooled, work.h, work.offsets, net.empty.weight)
    _multiply(work.summary, work.pooled, work.keep, bags)
    product(work.hidden[:-1], net.bag.weight, work.summary, bags)
    activate(work.hidden[:-1], bags, net.relu)
    product(work.logits, net.output.weight, work.hidden, bags)


@kernel
def backward(net: Any, work: Any) -> None:
    """Add the weights' gradients, given `work.d_logits`."""
    instances, bags = work.offsets[-1], len(work.offsets) - 1
    add_gradient(net.output.gradient, work.d_logits, work.hidden, bags)
    product(work.d_hidden, net.output.weight.T, work.d_logits, bags)
    for row in range(len(work.d_hidden)):
        for k in range(0, bags, LANES):
            error, output = load(work.d_hidden, row, k), load(work.hidden, row, k)
            store(work.d_hidden, row, k, through_activation(error, output, net.relu))
    add_gradient(net.bag.gradient, work.d_hidden, work.summary, bags)
    product(work.d_pooled, net.bag.weight.T, work.d_hidden, bags)
    _multiply(work.d_pooled, work.d_pooled, work.keep, bags)
    _unpool(
        work.d_h, work.d_pooled, work.pooled, work.h, work.offsets, net.empty.gradient, net.relu
    )
    add_input_gradient(net.instance.gradient, work.d_h, work.x, work.x_rows, instances)
