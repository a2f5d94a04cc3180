"""The gradient of a first layer, whose inputs are the data."""

from typing import Any

from hybrid.nn.fused.jit import helper
from hybrid.nn.fused.products import add_gradient
from hybrid.nn.fused.simd import LANES, filled, fma, lane_max, lane_sum, load, store, where_equal

_SPARSE_SHARE = 0.1


@helper
def _count_zeros(errors: Any, columns: int) -> float:
    count = 0.0
    for row in range(len(errors)):
        zeros = filled(errors, 0)
        for column in range(0, columns, LANES):
            zeros = zeros + where_equal(load(errors, row, column), 0, 1)
        count += lane_sum(zeros)
    return count


@helper
def add_input_gradient(out: Any, errors: Any, x: Any, x_rows: Any, columns: int) -> None:
    """out += errors · xᵀ. `x_rows` is xᵀ, or has no rows if that copy wasn't made.

    Unscaled features drive tanh to exactly ±1, where its gradient is exactly zero. When nearly all
    errors are, adding up the others beats the full product.
    """
    padded = (columns + LANES - 1) // LANES * LANES
    total = len(errors) * padded
    if not len(x_rows) or total - _count_zeros(errors, columns) > _SPARSE_SHARE * total:
        add_gradient(out, errors, x, columns)
        return
    for unit in range(len(errors)):
        for start in range(0, columns, LANES):
            if lane_max(1 - where_equal(load(errors, unit, start), 0, 1)) == 0:
                continue
            for instance in range(start, min(start + LANES, columns)):
                error = errors[unit, instance]
                if error != 0:
                    for k in range(0, len(x), LANES):
                        store(
                            out, unit, k, fma(error, load(x_rows, instance, k), load(out, unit, k))
                        )
