"""The calls of one training step, forward and back, and the buffers that they work in."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

from hybrid.engines.kernels.instructions import LANES
from hybrid.engines.kernels.layout import Layer, aligned, matrix, round_up, row_length
from hybrid.engines.kernels.products import PANEL
from hybrid.engines.kernels.tape import Call
from hybrid.training.settings import Settings
from hybrid.types import Array


class Buffers:
    """Hands out the same memory again after `rewind`, with whatever was left in it."""

    def __init__(self, dtype: str) -> None:
        self.dtype, self.taken = dtype, 0
        self.memory: list[Array] = []

    def rewind(self) -> None:
        self.taken = 0

    def columns(self, units: int, samples: int) -> Array:
        """[unit, sample], as layers want it."""
        return self._take(units, row_length(samples))[:, : round_up(samples, PANEL)]

    def rows(self, samples: int, units: int) -> Array:
        """[sample, unit], as poolings want it."""
        return self._take(samples, round_up(units, LANES))

    def _take(self, rows: int, columns: int) -> Array:
        size, number = rows * columns, self.taken
        if number == len(self.memory) or len(self.memory[number]) < size:
            # With some to spare, as the next block or batch may be a little larger.
            self.memory[number : number + 1] = [aligned(size + size // 4, self.dtype)]
        self.taken += 1
        return self.memory[number][:size].reshape(rows, columns)


class Node(NamedTuple):
    """Some values, and the loss's gradient by them. A gradient's padding is zero."""

    value: Array
    gradient: Array
    with_ones: Array | None = None  # the values and one more row, for a layer with a bias

    def part(self, start: int, stop: int) -> Self:
        return type(self)(self.value[start:stop], self.gradient[start:stop])


class Graph:
    """A piece records its forward calls, and beside them those that undo it on the way back."""

    def __init__(
        self, settings: Settings, layers: dict[str, Layer], kept: Buffers, passing: Buffers
    ) -> None:
        """What is `kept` lasts through a step. What is `passing` lasts through one block's pass."""
        self.settings, self.layers, self.dtype = settings, layers, kept.dtype
        self.kept, self.passing = kept, passing
        self.drawn: dict[str, Array] = {}  # where each step's random numbers go
        self._forward: list[Call] = []
        self._backward: list[Call] = []
        kept.rewind()

    @property
    def calls(self) -> list[Call]:
        return self._forward + self._backward[::-1]

    def forward(self, function: Callable[..., None], *arguments: Any) -> None:
        self._forward.append(Call(function, arguments))

    def backward(self, function: Callable[..., None], *arguments: Any) -> None:
        """These run in reverse order."""
        self._backward.append(Call(function, arguments))

    def node(self, units: int, samples: int) -> Node:
        values = self.kept.columns(units + 1, samples)
        return Node(values[:-1], self.passing.columns(units, samples), values)

    def draws(self, name: str, units: int, samples: int, spare: int = 0) -> Array:
        values = matrix(units, samples + spare, self.dtype)
        self.drawn[name] = values[:, :samples]
        return values
