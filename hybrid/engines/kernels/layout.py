"""How the kernels want their numbers laid out.

Activations are [unit, sample], with a last row of ones for the next layer's bias. Weights are
[output, input], with the bias as a further column. Rows are aligned, and padded to whole panels.
"""

from typing import NamedTuple

import numpy as np

from hybrid.engines.kernels.instructions import LANES, LINE
from hybrid.engines.kernels.products import PANEL
from hybrid.networks.layers import Weights
from hybrid.types import Array


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def aligned(count: int, dtype: str) -> Array:
    memory = np.zeros(count + LINE, dtype)
    start = -memory.ctypes.data % LINE // memory.itemsize
    return memory[start : start + count]


def row_length(samples: int) -> int:
    """With room for a vector that starts at the last sample."""
    # An odd number of lines a row spreads a column over all of the cache's sets.
    return 16 * ((round_up(samples, PANEL) + LANES + 15) // 16 | 1)


def matrix(rows: int, samples: int, dtype: str) -> Array:
    length = row_length(samples)
    return aligned(rows * length, dtype).reshape(rows, length)[:, : round_up(samples, PANEL)]


def filled_matrix(values: Array, dtype: str) -> Array:
    result = matrix(values.shape[0], values.shape[1], dtype)
    result[:, : values.shape[1]] = values
    return result


def panels(values: Array) -> Array:
    """A view of [unit, sample] as [panel, unit, sample in the panel]."""
    return values.reshape(len(values), values.shape[1] // PANEL, PANEL).transpose(1, 0, 2)


class Layer(NamedTuple):
    weight: Array
    gradient: Array


class Parameters:
    """Several weight matrices in one block, so that Adam is one loop."""

    def __init__(self, matrices: dict[str, Array], dtype: str) -> None:
        shapes = {name: (len(m), round_up(m.shape[1], PANEL)) for name, m in matrices.items()}
        # Rows: weights, gradients, and Adam's two moments.
        self.block = matrix(4, sum(rows * columns for rows, columns in shapes.values()), dtype)
        self.layers: dict[str, Layer] = {}
        self._widths = {name: values.shape[1] for name, values in matrices.items()}
        start = 0
        for name, (rows, columns) in shapes.items():
            weight, gradient = self.block[:2, start : start + rows * columns]
            layer = Layer(weight.reshape(rows, columns), gradient.reshape(rows, columns))
            layer.weight[:, : self._widths[name]] = matrices[name]
            self.layers[name] = layer
            start += rows * columns

    def matrices(self) -> dict[str, Array]:
        return {name: self.layers[name].weight[:, :n].copy() for name, n in self._widths.items()}


def join_bias(weights: Weights, name: str) -> Array:
    bias = [weights[f"{name}.bias"]] if f"{name}.bias" in weights else []
    return np.column_stack([weights[f"{name}.weight"].T, *bias])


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
