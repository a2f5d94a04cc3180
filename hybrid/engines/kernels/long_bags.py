"""Twins of the most used `reductions`, which take the instances as [unit, instance].

A bag that is longer than its layer is wide fills more of a vector than the units do, and these
save its transposition. A bag's last vector spills into the next bag, which then overwrites it.
"""

from typing import Any

import numpy as np

from hybrid.engines.kernels.instructions import LANES
from hybrid.engines.kernels.jit import compiled
from hybrid.engines.kernels.simd import (
    filled,
    first,
    fma,
    lane_max,
    lane_sum,
    load,
    maximum,
    store,
    where_equal,
)


@compiled
def _clear_padding(gradient: Any, instances: int) -> None:
    for row in range(len(gradient)):
        for i in range(instances, gradient.shape[1], LANES):
            store(gradient, row, i, filled(gradient, 0))


@compiled
def mean_max(means: Any, tops: Any, h: Any, offsets: Any) -> None:
    for bag in range(len(means)):
        start, stop = offsets[bag], offsets[bag + 1]
        tail = start + max(stop - start - 1, 0) // LANES * LANES
        share, lowest = h.dtype.type(1 / max(stop - start, 1)), -np.inf if start < stop else 0
        for unit in range(len(h)):
            value = load(h, unit, tail)
            total, top = first(stop - tail, value, 0), first(stop - tail, value, lowest)
            for i in range(start, tail, LANES):
                value = load(h, unit, i)
                total, top = total + value, maximum(top, value)
            means[bag, unit], tops[bag, unit] = lane_sum(total) * share, lane_max(top)


@compiled
def mean_max_backward(d_h: Any, d_means: Any, d_tops: Any, tops: Any, h: Any, offsets: Any) -> None:
    for bag in range(len(tops)):
        start, stop = offsets[bag], offsets[bag + 1]
        tail = start + max(stop - start - 1, 0) // LANES * LANES
        share = h.dtype.type(1 / max(stop - start, 1))
        for unit in range(len(h)):
            top = tops[bag, unit]
            ties = first(stop - tail, where_equal(load(h, unit, tail), top, 1), 0)
            for i in range(start, tail, LANES):
                ties = ties + where_equal(load(h, unit, i), top, 1)
            d_mean, d_top = d_means[bag, unit] * share, d_tops[bag, unit] / lane_sum(ties)
            for i in range(start, stop, LANES):
                store(d_h, unit, i, d_mean + where_equal(load(h, unit, i), top, d_top))
    _clear_padding(d_h, offsets[-1])


@compiled
def attend(out: Any, h: Any, offsets: Any, shares: Any) -> None:
    """`shares` are [head, instance], and each head pools the units of `head_units`."""
    width, heads = len(h), len(shares)
    for bag in range(len(out)):
        start, stop = offsets[bag], offsets[bag + 1]
        for head in range(heads):
            for unit in range(head * width // heads, (head + 1) * width // heads):
                total = filled(h, 0)
                for i in range(start, stop, LANES):
                    total = total + first(stop - i, load(shares, head, i) * load(h, unit, i), 0)
                out[bag, unit] = lane_sum(total)


@compiled
def attend_backward(
    d_h: Any, d_out: Any, out: Any, h: Any, offsets: Any, d_scores: Any, shares: Any
) -> None:
    width, heads = len(h), len(shares)
    for head in range(heads):
        first_unit, last_unit = head * width // heads, (head + 1) * width // heads
        for bag in range(len(out)):
            for i in range(offsets[bag], offsets[bag + 1], LANES):
                share, along = load(shares, head, i), filled(h, 0)
                for unit in range(first_unit, last_unit):
                    error = share * d_out[bag, unit]
                    along = fma(error, load(h, unit, i) - out[bag, unit], along)
                    store(d_h, unit, i, error)
                store(d_scores, head, i, along)
    _clear_padding(d_h, offsets[-1])
    _clear_padding(d_scores, offsets[-1])
