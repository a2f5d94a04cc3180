"""Runs of consecutive rows. They are how a leaf is told where the bags begin and end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hybrid.types import Array

Picks = Sequence[Array | slice]  # for each span, which of its rows, in rising order


@dataclass(frozen=True, eq=False)
class Spans:
    starts: Array  # [span]
    sizes: Array  # [span]

    @classmethod
    def end_to_end(cls, sizes: Array) -> Self:
        return cls(np.cumsum(sizes) - sizes, sizes)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, chosen: Array | slice) -> "Spans":
        return Spans(self.starts[chosen], self.sizes[chosen])

    def rows(self) -> Array:
        shifts = self.starts - (np.cumsum(self.sizes) - self.sizes)
        return np.asarray(np.repeat(shifts, self.sizes) + np.arange(self.sizes.sum()))

    def as_slice(self) -> slice | None:
        """All their rows, if each span begins where the last one ended."""
        ends = self.starts + self.sizes
        if not len(self) or (self.starts[1:] != ends[:-1]).any():
            return None
        return slice(self.starts[0], ends[-1])

    def cuts(self, rows: int) -> Array:
        """Where to cut them into groups of about this many rows."""
        return np.flatnonzero(np.diff((np.cumsum(self.sizes) - self.sizes) // max(rows, 1))) + 1

    def split(self, cuts: Array) -> Iterator["Spans"]:
        edges = zip([0, *cuts], [*cuts, len(self)], strict=True)
        return (self[start:stop] for start, stop in edges)


def reduce_within(sizes: Array, operation: np.ufunc, values: Array) -> Array:
    """Combine `values` [row, ...] within spans that lie end to end. An empty one gets zeros."""
    result = np.zeros((len(sizes), *values.shape[1:]), values.dtype)
    filled = sizes > 0
    if filled.any():
        result[filled] = operation.reduceat(values, (np.cumsum(sizes) - sizes)[filled], axis=0)
    return result


def size_cap(sizes: Array, total: int) -> int:
    """The largest cap on a span's size that leaves about `total` rows in all."""
    ordered = np.sort(sizes)
    room = (total - (np.cumsum(ordered) - ordered)) // np.arange(len(ordered), 0, -1)
    return max(int(room.max()), 1)
