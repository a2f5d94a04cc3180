"""The leaf of numbers: what every kind of storage provides, and the dense kind."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from hybrid.numerics import blocks
from hybrid.progress import counting
from hybrid.samples.digests import instance_digests, span_digests
from hybrid.samples.limits import Footprint
from hybrid.samples.moments import Moments, moments_of, pooled
from hybrid.samples.nodes import Node
from hybrid.samples.origin import as_float32
from hybrid.samples.spans import Spans, reduce_within
from hybrid.types import Array

Item = TypeVar("Item")
Result = TypeVar("Result")
# From values and their columns, which are all or one for each value, to as many other values.
Mapper = Callable[[Array, Array | slice], Array]

_PART_ROWS = 10**6
_SUMMARISED_ROWS, _SUMMED_ROWS = 20_000, 8192
_BLOCK_VALUES = 2**18  # which stay in the processor's cache


class Ranges(NamedTuple):
    """Each is [span, column], and NaN where a span has no value."""

    low: Array
    high: Array
    mean: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Numbers(Node):
    """Rows of equally many float32 values, with NaN for a missing one.

    A kind of storage implements the abstract methods, and overrides those that it can do better.
    A leaf travels to workers as it is, so one that reads on demand should hold little.
    """

    names: tuple[str, ...] | None = None  # of the columns
    origin: Array | None = None  # [column]: what has been subtracted; see `origin.py`

    @property
    @abstractmethod
    def width(self) -> int: ...

    @abstractmethod
    def take(self, rows: Array) -> "Numbers": ...

    @abstractmethod
    def dense(self) -> Array:
        """All values as [row, column]."""

    def compact(self, rows: Array) -> Array:
        """A copy of these rows as [row, column], in float16 if they are stored so."""
        return self.take(rows).dense()

    def in_memory(self) -> "Dense":
        return Dense(self.dense(), names=self.names, origin=self.origin)

    # Other values

    def with_columns(self, columns: Array) -> "Numbers":
        return Dense(self.dense().take(columns, axis=1), **self._heading_of(columns))

    def _heading_of(self, columns: Array) -> dict[str, Any]:
        return {
            "names": self.names and tuple(self.names[column] for column in columns),
            "origin": None if self.origin is None else self.origin[columns],
        }

    def moved_to(self, origin: Array | None) -> "Numbers":
        """The same numbers, as distances from another origin."""
        here, there = (np.zeros(self.width) if o is None else o for o in (self.origin, origin))
        return self if (here == there).all() else self._moved(here - there, origin)

    def _moved(self, step: Array, origin: Array | None) -> "Numbers":
        return Dense(as_float32(self.dense(), -step), names=self.names, origin=origin)

    def mapped(self, function: Mapper) -> "Numbers":
        return Dense(function(self.dense(), slice(None)))

    # For libraries

    def operand(self) -> Any:
        """The values as scikit-learn takes them. They can be multiplied by weights with `@`."""
        return self.dense()

    def tensor(self, convert: Callable[[Array], Any]) -> Any:
        """The same for torch. `convert` makes a tensor of an array."""
        return convert(self.dense())

    # A few rows at a time

    def window(self, spans: Spans) -> "Numbers":
        """These spans end to end. It may share memory with this leaf, or not be in memory yet."""
        return self.take(spans.rows())

    def part_cuts(self, spans: Spans) -> Array:
        """Where to cut these spans into parts that are comfortable to work on."""
        return spans.cuts(_PART_ROWS)

    def pieces(self) -> Iterator["Numbers"]:
        """All rows in order, as many at a time as fit in memory."""
        yield self

    def dense_pieces(self) -> Iterator["Dense"]:
        return (piece.in_memory() for piece in self.pieces())

    def fetch(
        self, read: Callable[[Item], Result], items: Iterable[Item]
    ) -> Generator[Result, None, None]:
        """`map`, for a function that takes rows. In memory, a second thread would only compete."""
        return (read(item) for item in items)

    def sample(self, spans: Spans) -> list[slice] | None:
        """Which rows of each span stand for it, if this leaf has its own rule for that."""
        return None

    # Statistics

    def moments(self, spans: Spans) -> Moments:
        each = (self.take(rows).dense() for rows in blocks(spans.rows(), _SUMMED_ROWS))
        return pooled(list(map(moments_of, each)), self.width)

    def ranges(self, spans: Spans, columns: Array) -> Ranges:
        ranges = Ranges(*np.full((3, len(spans), len(columns)), np.nan, np.float32))
        # Spans of one size form an array [row, span, column], which reduces quickly.
        for size in np.unique(spans.sizes[spans.sizes > 0]):
            alike = np.flatnonzero(spans.sizes == size)
            count = max(_BLOCK_VALUES // (size * self.width), 1)
            for some in blocks(alike, count):
                rows = spans.starts[some] + np.arange(size)[:, None]
                values = self.take(rows.ravel()).dense().reshape(*rows.shape, -1)
                if not np.array_equal(columns, np.arange(self.width)):
                    values = values.take(columns, axis=2)
                ranges.low[some], ranges.high[some] = np.fmin.reduce(values), np.fmax.reduce(values)
                ranges.mean[some] = _mean_ignoring_gaps(values)
        return ranges

    def summaries(self, spans: Spans, fill: Array) -> "Numbers":
        """[span, 3·column + 1]: the minima, the maxima, the means and log(1 + size).

        `fill` [column] stands for a missing value. An empty span gets zeros.
        """

        def window(group: Spans) -> tuple[Array, Numbers]:
            return group.sizes, self.window(group)

        cuts = np.union1d(self.part_cuts(spans), spans.cuts(_SUMMARISED_ROWS))
        rows = []
        with counting("Reading bags", len(spans)) as advance:
            for sizes, part in self.fetch(window, spans.split(cuts)):
                rows.append(_summaries(part, sizes, fill))
                advance(len(sizes))
        return Dense(np.concatenate(rows))

    def bounds(self, columns: Array) -> tuple[Array, Array]:
        """The lowest and the highest value of these columns."""
        low, high = (end.reduce(self.dense(), initial=np.nan) for end in (np.fmin, np.fmax))
        return low[columns], high[columns]

    def missing(self) -> Array:
        """How many values each column lacks."""
        gaps = np.isnan(self.dense())
        return gaps.sum(axis=0) if gaps.any() else np.zeros(self.width, int)

    def count_nonzero(self) -> int:
        return sum(int(np.count_nonzero(piece.values)) for piece in self.dense_pieces())

    def first_infinite(self) -> tuple[int, int] | None:
        """Its row and its column."""
        if not (is_infinite := np.isinf(self.dense())).any():
            return None
        row, column = np.argwhere(is_infinite)[0]
        return int(row), int(column)

    def checked_columns(self) -> Array:
        """The columns that checks look at."""
        return np.arange(self.width)

    def digests(self, sizes: Array) -> Array:
        """[span, 2] for spans that lie end to end, as `span_digests` defines them."""
        return span_digests(instance_digests(self.dense()), sizes)

    # The storage itself

    def facts(self) -> dict[str, Any]:
        """What `inspect` tells of the storage."""
        return {"on_disk": False, "nonzeros": None}

    @property
    def footprint(self) -> Footprint:
        return Footprint.of(len(self), self.width, **self.facts())

    @property
    def resident_bytes(self) -> int:
        return 4 * self.footprint.held

    @property
    def is_read(self) -> bool:
        """False while only the shape is known."""
        return True

    def read_through(self) -> Self:
        """The same leaf, once every value has been seen and found sound."""
        return self

    def check_access(self) -> None:
        """Raise InputError if this process can't reach the values."""


@dataclass(frozen=True, eq=False)
class Dense(Numbers):
    values: Array  # [row, column]

    def __len__(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    def take(self, rows: Array) -> "Dense":
        return replace(self, values=self.values[rows])

    def dense(self) -> Array:
        return self.values

    def window(self, spans: Spans) -> "Dense":
        rows = spans.as_slice()
        return self.take(spans.rows()) if rows is None else replace(self, values=self.values[rows])


def _summaries(part: Numbers, sizes: Array, fill: Array) -> Array:
    """A part that comes in several pieces is one long span."""
    lows, highs, totals = [], [], []
    for piece in part.dense_pieces():
        values, missing = piece.values, np.isnan(piece.values)
        values = np.where(missing, fill, values) if missing.any() else values
        piece_sizes = np.minimum(sizes, len(piece))
        lows.append(reduce_within(piece_sizes, np.minimum, values))
        highs.append(reduce_within(piece_sizes, np.maximum, values))
        totals.append(reduce_within(piece_sizes, np.add, values.astype(np.float64)))
    means = np.sum(totals, axis=0) / np.maximum(sizes, 1)[:, None]
    columns = [np.min(lows, axis=0), np.max(highs, axis=0), means, np.log1p(sizes)[:, None]]
    return np.hstack(columns, dtype=np.float32)


def _mean_ignoring_gaps(values: Array) -> Array:
    """Over the first axis."""
    mean = values.mean(axis=0, dtype=np.float64)
    if not np.isnan(mean).any():
        return np.asarray(mean)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values, 0, np.float64) / (~np.isnan(values)).sum(axis=0))
