"""Kernels from a bag's instances to one vector: a forward and a backward function for each.

Here values are [instance or bag, unit], so a vector runs along the units and any size of bag is the
same loop. `d_` marks a gradient. What an empty bag gives is replaced later.
"""

from typing import Any

import numpy as np

from hybrid.engines.kernels.functions import exp, log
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
def mean(out: Any, h: Any, offsets: Any) -> None:
    for k in range(0, h.shape[1], LANES):
        for bag in range(len(out)):
            start, stop, total = offsets[bag], offsets[bag + 1], filled(h, 0)
            for i in range(start, stop):
                total = total + load(h, i, k)
            store(out, bag, k, total * (1 / max(stop - start, 1)))


@compiled
def mean_backward(d_h: Any, d_out: Any, out: Any, h: Any, offsets: Any) -> None:
    for k in range(0, h.shape[1], LANES):
        for bag in range(len(out)):
            start, stop = offsets[bag], offsets[bag + 1]
            share = load(d_out, bag, k) * (1 / max(stop - start, 1))
            for i in range(start, stop):
                store(d_h, i, k, share)


@compiled
def _largest(h: Any, start: int, stop: int, k: int) -> Any:
    top = filled(h, -np.inf if start < stop else 0)
    for i in range(start, stop):
        top = maximum(top, load(h, i, k))
    return top


@compiled
def largest(out: Any, h: Any, offsets: Any) -> None:
    for k in range(0, h.shape[1], LANES):
        for bag in range(len(out)):
            store(out, bag, k, _largest(h, offsets[bag], offsets[bag + 1], k))


@compiled
def largest_backward(d_h: Any, d_out: Any, out: Any, h: Any, offsets: Any) -> None:
    """Tied maxima share their gradient equally, as in torch."""
    for k in range(0, h.shape[1], LANES):
        for bag in range(len(out)):
            start, stop, top, ties = offsets[bag], offsets[bag + 1], load(out, bag, k), filled(h, 0)
            for i in range(start, stop):
                ties = ties + where_equal(load(h, i, k), top, 1)
            share = load(d_out, bag, k) / ties
            for i in range(start, stop):
                store(d_h, i, k, where_equal(load(h, i, k), top, share))


@compiled
def log_mean_exp(out: Any, h: Any, offsets: Any, power: float) -> None:
    """Leaves each instance's share of the gradient in `h`."""
    for k in range(0, h.shape[1], LANES):
        for bag in range(len(out)):
            start, stop = offsets[bag], offsets[bag + 1]
            top, total = _largest(h, start, stop, k), filled(h, start == stop)
            for i in range(start, stop):
                term = exp(power * (load(h, i, k) - top))
                store(h, i, k, term)
                total = total + term
            store(out, bag, k, top + log(total / max(stop - start, 1)) / power)
            inverse = 1 / total
            for i in range(start, stop):
                store(h, i, k, load(h, i, k) * inverse)


@compiled
def log_mean_exp_backward(
    d_h: Any, d_out: Any, out: Any, h: Any, offsets: Any, power: float
) -> None:
    for k in range(0, h.shape[1], LANES):
        for bag in range(len(out)):
            for i in range(offsets[bag], offsets[bag + 1]):
                store(d_h, i, k, load(d_out, bag, k) * load(h, i, k))


@compiled
def softmax(shares: Any, scores: Any, offsets: Any) -> None:
    """Within each bag. Both are [head, instance]."""
    for head in range(len(shares)):
        for bag in range(len(offsets) - 1):
            start, stop = offsets[bag], offsets[bag + 1]
            tops, total = filled(scores, -np.inf), filled(scores, 0)
            for i in range(start, stop, LANES):
                tops = maximum(tops, first(stop - i, load(scores, head, i), -np.inf))
            top = lane_max(tops)
            for i in range(start, stop, LANES):
                term = first(stop - i, exp(load(scores, head, i) - top), 0)
                store(shares, head, i, term)  # spills into the next bag, which then overwrites it
                total = total + term
            inverse = 1 / lane_sum(total)
            for i in range(start, stop):
                shares[head, i] *= inverse


@compiled
def attend(out: Any, h: Any, offsets: Any, shares: Any) -> None:
    for k in range(0, h.shape[1], LANES):
        for bag in range(len(out)):
            total = filled(h, 0)
            for i in range(offsets[bag], offsets[bag + 1]):
                total = fma(shares[0, i], load(h, i, k), total)
            store(out, bag, k, total)


@compiled
def attend_backward(
    d_h: Any, d_out: Any, out: Any, h: Any, offsets: Any, d_scores: Any, shares: Any
) -> None:
    d_scores[0, len(h) :] = 0
    for bag in range(len(out)):
        for i in range(offsets[bag], offsets[bag + 1]):
            along = filled(h, 0)
            for k in range(0, h.shape[1], LANES):
                error = shares[0, i] * load(d_out, bag, k)
                along = fma(error, load(h, i, k) - load(out, bag, k), along)
                store(d_h, i, k, error)
            d_scores[0, i] = lane_sum(along)
