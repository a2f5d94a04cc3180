"""How the kernels want their numbers laid out.

Activations are [unit, sample], with a last row of ones for the next layer's bias. Weights are
[output, input], with the bias as a further column. Rows are aligned and end in zeros.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hybrid.nn.fused.products import PANEL
from hybrid.nn.fused.simd import LANES
from hybrid.nn.layers import Weights
from hybrid.types import Array

_LINE = 64  # bytes in a cache line


def _round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def _aligned(rows: int, columns: int, dtype: str) -> Array:
    memory = np.zeros(rows * columns + _LINE, dtype)
    start = -memory.ctypes.data % _LINE // memory.itemsize
    return memory[start : start + rows * columns].reshape(rows, columns)


def matrix(rows: int, samples: int, dtype: str, ones: bool = False) -> Array:
    """Zeros, with room for a vector that starts at the last sample."""
    # An odd number of lines a row spreads a column over all of the cache's sets.
    lines = _round_up(samples + LANES, PANEL) // 16 | 1
    result = _aligned(rows + ones, 16 * lines, dtype)
    if ones:
        result[-1, :samples] = 1
    return result


def filled_matrix(values: Array, dtype: str, ones: bool = False) -> Array:
    result = matrix(values.shape[0], values.shape[1], dtype, ones)
    # Transposing a block at a time keeps both sides in the cache.
    for start in range(0, values.shape[1], 256):
        block = values[:, start : start + 256]
        result[: len(values), start : start + block.shape[1]] = block
    return result


class Layer(NamedTuple):
    weight: Array
    gradient: Array


class Parameters:
    """Several weight matrices in one block, so that Adam is one loop."""

    def __init__(self, matrices: Sequence[Array], dtype: str) -> None:
        shapes = [(len(m), _round_up(m.shape[1], PANEL)) for m in matrices]
        # Rows: weights, gradients, and Adam's two moments.
        self.block = _aligned(4, sum(rows * columns for rows, columns in shapes), dtype)
        self.layers: list[Layer] = []
        self._widths = [m.shape[1] for m in matrices]
        start = 0
        for values, (rows, columns) in zip(matrices, shapes, strict=True):
            weight, gradient = self.block[:2, start : start + rows * columns]
            layer = Layer(weight.reshape(rows, columns), gradient.reshape(rows, columns))
            layer.weight[:, : values.shape[1]] = values
            self.layers.append(layer)
            start += rows * columns

    def matrices(self) -> list[Array]:
        pairs = zip(self.layers, self._widths, strict=True)
        return [layer.weight[:, :width].copy() for layer, width in pairs]


def join_bias(weights: Weights, name: str) -> Array:
    return np.column_stack([weights[f"{name}.weight"].T, weights[f"{name}.bias"]])


def split_bias(name: str, joined: Array) -> Weights:
    return {f"{name}.weight": joined[:, :-1].T.copy(), f"{name}.bias": joined[:, -1].copy()}


class Columns:
    """Orders a first layer's columns as: features in use, the bias, then all the others.

    The products stop after the bias, so features that are zero in every training instance are free.
    """

    def __init__(self, in_use: Array) -> None:
        self.used, self.unused = np.flatnonzero(in_use), np.flatnonzero(~in_use)

    def order(self, width: int) -> Array:
        features = len(self.used) + len(self.unused)
        bias, extra = np.arange(width - 1, width), np.arange(features, width - 1)
        parts = [self.used, self.unused] if width == features else [self.used, bias, self.unused]
        return np.concatenate([*parts, extra])

    def arrange(self, weights: Array) -> Array:
        return weights[:, self.order(weights.shape[1])]

    def restore(self, weights: Array) -> Array:
        return weights[:, np.argsort(self.order(weights.shape[1]))]
