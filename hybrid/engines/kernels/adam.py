"""Adam with torch's defaults, in one pass over a block of `layout.Parameters`."""

import math
from typing import Any

from hybrid.engines.kernels.instructions import LANES
from hybrid.engines.kernels.jit import compiled
from hybrid.engines.kernels.simd import filled, fma, load, sqrt, store

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8


@compiled
def adam_step(block: Any, clock: Any, decay: float) -> None:
    """Take a step with an L2 penalty, and clear the gradients.

    `clock` holds the number of steps so far, which this one adds to, and the learning rate.
    """
    clock[0] += 1
    step, rate = clock[0], clock[1]
    size = filled(block, rate / (1 - _BETA1**step))
    correction = filled(block, 1 / math.sqrt(1 - _BETA2**step))
    for k in range(0, block.shape[1], LANES):
        weight = load(block, 0, k)
        gradient = fma(decay, weight, load(block, 1, k))
        mean = fma(_BETA1, load(block, 2, k), (1 - _BETA1) * gradient)
        square = fma(_BETA2, load(block, 3, k), (1 - _BETA2) * gradient * gradient)
        store(block, 0, k, weight - size * mean / fma(sqrt(square), correction, _EPSILON))
        store(block, 1, k, filled(block, 0))
        store(block, 2, k, mean)
        store(block, 3, k, square)
