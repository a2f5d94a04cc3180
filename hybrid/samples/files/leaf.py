"""Numbers that stay in their files until they are needed."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from hybrid.conversion import copy_converted
from hybrid.errors import InputError
from hybrid.progress import tracked
from hybrid.samples import limits
from hybrid.samples.digests import joined_digests
from hybrid.samples.files import matrices, survey
from hybrid.samples.files.location import Folder, changed
from hybrid.samples.files.matrices import Header
from hybrid.samples.files.survey import Survey
from hybrid.samples.moments import Moments, pooled
from hybrid.samples.numbers import Dense, Item, Numbers, Ranges, Result
from hybrid.samples.spans import Spans
from hybrid.types import Array

PART_VALUES = 2**22  # small bags are read together, up to about this many values
_SURVEYED_VALUES = 2**18  # at a time, so that they stay in the processor's cache
_READERS = 4


@dataclass(frozen=True, eq=False)
class BagFile:
    name: str
    stamp: str
    header: Header
    survey: Survey | None = None


def read_headers(folder: Folder, names: Sequence[str], key: str | None) -> list[BagFile]:
    """Of files whose matrices have the same width."""

    def look_at(name: str) -> BagFile:
        with matrices.blaming(name), folder.open(name) as stream:
            return BagFile(name, folder.stamp(name), matrices.read_header(stream, name, key))

    files = list(tracked("Reading headers", _read_ahead(look_at, names, _READERS), len(names)))
    filled = [file for file in files if file.header.rows]
    if not filled:
        raise InputError("there are no instances. Check that the export finished.")
    first = filled[0]
    if odd := next((file for file in filled if file.header.width != first.header.width), None):
        raise InputError(
            f"{odd.name} has {odd.header.width} features, but {first.name} has "
            f"{first.header.width}. Give every instance the same features."
        )
    return files


@dataclass(frozen=True, eq=False)
class InFiles(Numbers):
    """The rows of several files, end to end. Every span that it is given is of whole files."""

    folder: Folder
    files: tuple[BagFile, ...]  # none of them empty
    file_width: int
    key: str | None = None  # of the matrix in each file
    columns: tuple[int, ...] | None = None  # that are in use, if not all

    @cached_property
    def _offsets(self) -> Array:
        return np.cumsum([0, *(file.header.rows for file in self.files)])

    def __len__(self) -> int:
        return int(self._offsets[-1])

    @property
    def width(self) -> int:
        return self.file_width if self.columns is None else len(self.columns)

    def take(self, rows: Array) -> Dense:
        return Dense(self._read(rows, np.float32), names=self.names, origin=self.origin)

    def compact(self, rows: Array) -> Array:
        return self._read(rows, np.float16 if self._is_half else np.float32)

    @cached_property
    def _is_half(self) -> bool:
        return self.origin is None and all(file.header.kind == "float16" for file in self.files)

    def _read(self, rows: Array, dtype: type) -> Array:
        values: Array = np.empty((len(rows), self.width), dtype)
        numbers = np.searchsorted(self._offsets, rows, "right") - 1
        # A run is of rising rows in one file, as HDF5 reads no others.
        starts = np.flatnonzero(
            (np.diff(numbers, prepend=-1) != 0) | (np.diff(rows, prepend=0) <= 0)
        )
        runs = zip(starts, [*starts[1:], len(rows)], strict=False)
        for start, stop in tracked("Reading bags", runs, len(starts)):
            wanted = rows[start:stop] - self._offsets[numbers[start]]
            first, last = int(wanted[0]), int(wanted[-1])
            with self._opened(self.files[numbers[start]]) as read:
                block = read(slice(first, last + 1) if last - first < len(wanted) else wanted)
                copy_converted(block, values[start:stop])
        return values

    def dense(self) -> Array:
        return self.take(np.arange(len(self))).values

    def with_columns(self, columns: Array) -> "InFiles":
        kept = np.array(self.columns or range(self.file_width))[columns]
        return self._read_as(columns=tuple(kept.tolist()), **self._heading_of(columns))

    def _moved(self, step: Array, origin: Array | None) -> "InFiles":
        return self._read_as(origin=origin)

    def _read_as(self, **fields: Any) -> "InFiles":
        other = replace(self, **fields)
        return other._surveyed() if self.is_read else other

    def window(self, spans: Spans) -> Numbers:
        if len(spans) == 1 and spans.sizes[0] * self.width > limits.LONG_VALUES:
            return replace(self, files=next(self._files_of(spans)))
        return self.take(spans.rows())

    def part_cuts(self, spans: Spans) -> Array:
        is_long = spans.sizes * self.width > limits.LONG_VALUES
        beside_long = np.flatnonzero(is_long[1:] | is_long[:-1]) + 1
        return np.union1d(spans.cuts(PART_VALUES // self.width), beside_long)

    def pieces(self) -> Iterator[Dense]:
        count = PART_VALUES // self.width + 1
        for start in range(0, len(self), count):
            yield self.take(np.arange(start, min(start + count, len(self))))

    def fetch(
        self, read: Callable[[Item], Result], items: Iterable[Item]
    ) -> Generator[Result, None, None]:
        return _read_ahead(read, items)

    # Statistics come from the files' surveys, so they read nothing.

    def moments(self, spans: Spans) -> Moments:
        return pooled(
            [surveyed.moments for surveys in self._surveys(spans) for surveyed in surveys],
            self.width,
        )

    def ranges(self, spans: Spans, columns: Array) -> Ranges:
        ranges = Ranges(*np.full((3, len(spans), len(columns)), np.nan, np.float32))
        for place, surveys in enumerate(self._surveys(spans)):
            if surveys:
                known, mean, _ = pooled([surveyed.moments for surveyed in surveys], self.width)
                ranges.low[place] = np.fmin.reduce([surveyed.low[columns] for surveyed in surveys])
                ranges.high[place] = np.fmax.reduce(
                    [surveyed.high[columns] for surveyed in surveys]
                )
                ranges.mean[place] = np.where(known, mean, np.nan)[columns]
        return ranges

    def summaries(self, spans: Spans, fill: Array) -> Numbers:
        rows = np.zeros((len(spans), 3 * self.width + 1), np.float32)
        lows, highs, _ = self.ranges(spans, np.arange(self.width))
        for place, surveys in enumerate(self._surveys(spans)):
            if size := spans.sizes[place]:
                known, mean, _ = pooled([surveyed.moments for surveyed in surveys], self.width)
                filled = np.where(known < size, fill, np.nan)
                low, high = np.fmin(lows[place], filled), np.fmax(highs[place], filled)
                mean += (1 - known / size) * (fill - mean)
                rows[place] = np.concatenate([low, high, mean, [np.log1p(size)]])
        return Dense(rows)

    @property
    def _everything(self) -> Spans:
        return Spans.end_to_end(np.array([len(self)]))

    def bounds(self, columns: Array) -> tuple[Array, Array]:
        ranges = self.ranges(self._everything, columns)
        return ranges.low[0], ranges.high[0]

    def missing(self) -> Array:
        return np.asarray(len(self) - self.moments(self._everything).known, int)

    def first_infinite(self) -> None:
        """The survey has refused any."""

    def digests(self, sizes: Array) -> Array:
        return np.array(
            [
                joined_digests((_survey_in(file).digests, file.header.rows) for file in files)
                for files in self._files_of(Spans.end_to_end(sizes))
            ]
        )

    def _files_of(self, spans: Spans) -> Iterator[tuple[BagFile, ...]]:
        edges = np.searchsorted(self._offsets, np.c_[spans.starts, spans.starts + spans.sizes])
        return (self.files[first:stop] for first, stop in np.asarray(edges))

    def _surveys(self, spans: Spans) -> Iterator[list[Survey]]:
        return (list(map(_survey_in, files)) for files in self._files_of(spans))

    # The files

    def facts(self) -> dict[str, Any]:
        return {"on_disk": True, "nonzeros": None}

    @property
    def resident_bytes(self) -> int:
        return sum(array.nbytes for file in self.files for array in _survey_in(file))

    @property
    def is_read(self) -> bool:
        return all(file.survey for file in self.files)

    def read_through(self) -> Self:
        return self if self.is_read else self._surveyed()

    def _surveyed(self) -> Self:
        """Read each file that has not been read before. A damaged one is named here."""
        surveys = _read_ahead(self._survey, self.files, _READERS)
        pairs = zip(self.files, tracked("Checking files", surveys, len(self.files)), strict=True)
        return replace(self, files=tuple(replace(file, survey=result) for file, result in pairs))

    def exact_rows(self) -> Array | None:
        """A few rows from the files whose values are rounded to float32, before that."""
        double, rows = [file for file in self.files if file.header.kind == "float64"], []
        for file in double[:: len(double) // 200 + 1]:
            with self._opened(file) as read:
                rows.append(np.array(read(slice(None, None, file.header.rows // 10 + 1))))
        return np.concatenate(rows, dtype=np.float64) if rows else None

    def check_access(self) -> None:
        try:
            present = set(self.folder.names())
            if absent := [file.name for file in self.files if file.name not in present]:
                raise FileNotFoundError(f"it has no {absent[0]}")
            self.folder.open(self.files[0].name).close()
        except OSError as error:
            raise InputError(f"can't read {self.folder} ({error.strerror or error})") from None

    @contextmanager
    def _opened(self, file: BagFile) -> Iterator[matrices.Reader]:
        with matrices.blaming(file.name), self.folder.local(file.name, file.stamp) as (path, stamp):
            # Another node's copy has a stamp of its own, and counts if it holds the same.
            if stamp != file.stamp and not self._holds_the_same(file, stamp):
                raise changed(file.name)
            with matrices.opened(path, file.name, stamp, self.key) as read:
                yield lambda rows: self._in_use(read(rows))

    def _in_use(self, values: Array) -> Array:
        values = values if self.columns is None else values[:, self.columns]
        return values if self.origin is None else values - self.origin

    def _holds_the_same(self, file: BagFile, stamp: str) -> bool:
        with self.folder.open(file.name) as stream:
            header = matrices.read_header(stream, file.name, self.key)
        if file.survey is None or header[:2] != file.header[:2]:
            return False
        now = self._survey(replace(file, stamp=stamp, survey=None))
        return np.array_equal(now.digests, file.survey.digests)

    def _survey(self, file: BagFile) -> Survey:
        identity = f"{self.folder}/{file.name} {file.stamp} {self.key} {self.columns}"
        if self.origin is not None:
            identity += f" {self.origin.tolist()}"
        if (result := survey.remembered(identity)) is None:
            result = survey.survey_of(self._blocks(file), self.width)
            survey.remember(identity, result)
        return result

    def _blocks(self, file: BagFile) -> Iterator[Array]:
        count = _SURVEYED_VALUES // self.width + 1
        with self._opened(file) as read:
            for start in range(0, file.header.rows, count):
                values = read(slice(start, start + count))
                block = np.empty(values.shape, np.float32)
                copy_converted(values, block)
                if np.isinf(block).any():
                    row, column = np.argwhere(np.isinf(block))[0]
                    raise InputError(
                        f"{file.name}, instance {start + row + 1}, feature {column + 1} is "
                        "infinite or above 3e38. Give a finite number, or NaN for a missing one."
                    )
                yield block


def _survey_in(file: BagFile) -> Survey:
    assert file.survey is not None
    return file.survey


def _read_ahead(
    read: Callable[[Item], Result], items: Iterable[Item], ahead: int = 1
) -> Generator[Result, None, None]:
    """`map`, with up to `ahead` results in the making. Executor.map would make them all."""
    waiting: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(ahead) as threads:
        try:
            for item in items:
                waiting.append(threads.submit(read, item))
                if len(waiting) > ahead:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            threads.shutdown(cancel_futures=True)
