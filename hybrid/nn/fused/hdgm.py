"""The HDGM loss's gradient, and whole training steps for it."""

from typing import Any

import numpy as np

from hybrid.nn.fused.adam import adam_step
from hybrid.nn.fused.classifier import backward, forward
from hybrid.nn.fused.jit import helper, kernel
from hybrid.nn.fused.simd import LANES, exp, filled, first, lane_max, lane_sum, load, maximum, store


@helper
def _over_classes(d_logits: Any, logits: Any, targets: Any, bags: int, factor: float) -> None:
    """d_logits = factor · (the bag's weight · softmax over classes − targets)."""
    for k in range(0, bags, LANES):
        top, total, weight = load(logits, 0, k), filled(logits, 0), filled(logits, 0)
        for c in range(1, len(logits)):
            top = maximum(top, load(logits, c, k))
        for c in range(len(logits)):
            term = exp(load(logits, c, k) - top)
            store(d_logits, c, k, term)
            total, weight = total + term, weight + load(targets, c, k)
        for c in range(len(logits)):
            share = load(d_logits, c, k) / total
            store(d_logits, c, k, factor * (weight * share - load(targets, c, k)))


@helper
def _add_over_bags(d_logits: Any, logits: Any, targets: Any, bags: int, factor: float) -> None:
    """d_logits += factor · (the class's weight · softmax over bags − targets). Spoils `logits`."""
    for c in range(len(logits)):
        tops, total, weight = filled(logits, -np.inf), filled(logits, 0), filled(logits, 0)
        for k in range(0, bags, LANES):
            tops = maximum(tops, first(bags - k, load(logits, c, k), -np.inf))
        top = lane_max(tops)
        for k in range(0, bags, LANES):
            term = first(bags - k, exp(load(logits, c, k) - top), 0)
            store(logits, c, k, term)
            total, weight = total + term, weight + load(targets, c, k)
        scale = lane_sum(weight) / lane_sum(total)
        for k in range(0, bags, LANES):
            error = scale * load(logits, c, k) - load(targets, c, k)
            store(d_logits, c, k, load(d_logits, c, k) + factor * error)


@kernel
def train_hdgm(
    net: Any, work: Any, block: Any, alpha: float, rate: float, decay: float, done: int, steps: int
) -> None:
    bags = len(work.offsets) - 1
    for step in range(done + 1, done + steps + 1):
        forward(net, work)
        _over_classes(work.d_logits, work.logits, work.targets, bags, alpha)
        if alpha < 1:
            _add_over_bags(work.d_logits, work.logits, work.targets, bags, 1 - alpha)
        backward(net, work)
        adam_step(block, step, rate, decay)
