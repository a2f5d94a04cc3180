"""Bags that stay in their files until they are needed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from hybrid.errors import InputError
from hybrid.progress import tracked
from hybrid.samples.ahead import read_ahead
from hybrid.samples.bags import Bags
from hybrid.samples.files import matrices, survey
from hybrid.samples.files.location import Folder, changed
from hybrid.samples.files.matrices import Header
from hybrid.samples.files.survey import Survey
from hybrid.samples.source import BagSource, Picks, Ranges
from hybrid.types import Array

PART_VALUES = 2**22  # small bags are read together, up to about this many values
LONG_VALUES = 2**24  # a bag with more is read in pieces
_SURVEYED_VALUES = 2**18  # at a time, so that they stay in the processor's cache
_READERS = 4


@dataclass(frozen=True, eq=False)
class BagFile:
    name: str
    stamp: str
    header: Header
    survey: Survey | None = None


@dataclass(frozen=True, eq=False)
class FolderBags(BagSource):
    folder: Folder
    files: tuple[tuple[BagFile, ...], ...]  # of each bag, end to end
    width: int  # of the matrices
    key: str | None = None  # of the matrix in each file
    columns: tuple[int, ...] | None = None  # that are features, if not all

    origin: Array | None = None
    on_disk: ClassVar[bool] = True

    @classmethod
    def of(cls, folder: Folder, names: Sequence[str], key: str | None) -> Self:
        """A bag for each file, from the headers alone."""

        def look_at(name: str) -> BagFile:
            with matrices.blaming(name), folder.open(name) as stream:
                return BagFile(name, folder.stamp(name), matrices.read_header(stream, name, key))

        files = list(tracked("Reading headers", read_ahead(look_at, names, _READERS), len(names)))
        filled = [file for file in files if file.header.rows]
        if not filled:
            raise InputError("there are no instances. Check that the export finished.")
        first = filled[0]
        if odd := next((file for file in filled if file.header.width != first.header.width), None):
            raise InputError(
                f"{odd.name} has {odd.header.width} features, but {first.name} has "
                f"{first.header.width}. Give every instance the same features."
            )
        return cls(folder, tuple((file,) for file in files), first.header.width, key)

    def regrouped(self, numbers: Array, count: int) -> Self:
        """Merge or drop bags. `numbers` are their new ones, and negative for those that go."""
        files: list[tuple[BagFile, ...]] = [()] * count
        for number, own in zip(numbers, self.files, strict=True):
            if number >= 0:
                files[number] += own
        return replace(self, files=tuple(files))

    def surveyed(self) -> Self:
        """Read each file that has not been read before. A damaged one is named here."""
        every = [file for own in self.files for file in own]
        found = read_ahead(self._survey, every, _READERS)
        surveys = dict(zip(every, tracked("Checking files", found, len(every)), strict=True))
        files = (tuple(replace(file, survey=surveys[file]) for file in own) for own in self.files)
        return replace(self, files=tuple(files))

    @property
    def is_surveyed(self) -> bool:
        return self.files[0][0].survey is not None

    @cached_property
    def sizes(self) -> Array:  # type: ignore[override]
        return np.array([sum(file.header.rows for file in own) for own in self.files], np.int64)

    @property
    def features(self) -> int:
        return self.width if self.columns is None else len(self.columns)

    @property
    def instances(self) -> Array:
        """All of them, in memory."""
        return self.in_memory().instances

    @property
    def resident_bytes(self) -> int:
        return sum(array.nbytes for one in self._surveys() for array in one)

    def take(self, bags: Array, picks: Picks | None = None) -> Bags:
        wanted = [
            np.arange(self.sizes[bag])[slice(None) if picks is None else picks[number]]
            for number, bag in enumerate(bags)
        ]
        sizes = np.array(list(map(len, wanted)), np.int64)
        instances, filled = np.empty((sizes.sum(), self.features), np.float32), 0
        for bag, rows in tracked("Reading bags", zip(bags, wanted, strict=True), len(bags)):
            for file in self.files[bag]:
                own, rows = np.split(rows, [np.searchsorted(rows, file.header.rows)])
                rows = rows - file.header.rows
                if len(own):
                    is_run = own[-1] - own[0] + 1 == len(own)
                    with self._opened(file) as read:
                        values = read(slice(int(own[0]), int(own[-1]) + 1) if is_run else own)
                        matrices.copy_as_float32(values, instances[filled : filled + len(own)])
                    filled += len(own)
        return Bags(instances, sizes, self.origin)

    def parts(self, bags: Array | None = None) -> Iterator[BagSource]:
        bags = np.arange(len(self)) if bags is None else bags
        values = self.sizes[bags] * self.features
        is_long = values > LONG_VALUES
        starts_part = np.diff((np.cumsum(values) - values) // PART_VALUES) > 0

        def read(own: Array) -> BagSource:
            if len(own) and self.sizes[own[0]] * self.features > LONG_VALUES:
                return replace(self, files=(self.files[own[0]],))
            return self.take(own)

        cuts = np.flatnonzero(starts_part | is_long[1:] | is_long[:-1]) + 1
        return read_ahead(read, np.split(bags, cuts))

    def pieces(self) -> Iterator[Bags]:
        count = PART_VALUES // self.features + 1
        for bag, size in enumerate(self.sizes):
            for start in range(0, size, count):
                yield self.take(np.array([bag]), [slice(start, start + count)])

    def moments(self, bags: Array, with_spread: bool = True) -> tuple[Array, Array | None]:
        _, mean, spread = survey.pooled(self._surveys(bags), self.features)
        return mean, spread

    def digests(self) -> Array:
        each = (self._surveys([bag]) for bag in range(len(self)))
        return np.concatenate([np.sum([one.digest for one in own], axis=0) for own in each])

    def content(self) -> Iterator[bytes | memoryview]:
        return (one.checksum.tobytes() for one in self._surveys())

    def ranges(self, bags: Array, columns: Array) -> Ranges:
        ranges = Ranges(*np.full((3, len(bags), len(columns)), np.nan, np.float32))
        for place, bag in enumerate(bags):
            if surveys := self._surveys([bag]):
                known, mean, _ = survey.pooled(surveys, self.features)
                ranges.low[place] = np.fmin.reduce([one.low[columns] for one in surveys])
                ranges.high[place] = np.fmax.reduce([one.high[columns] for one in surveys])
                ranges.mean[place] = np.where(known, mean, np.nan)[columns]
        return ranges

    def first_infinite(self) -> None:
        """The survey has refused any."""

    def with_features(self, columns: Array) -> Self:
        kept = np.array(self.columns or range(self.width))[columns]
        origin = None if self.origin is None else self.origin[columns]
        return self._read_as(columns=tuple(kept.tolist()), origin=origin)

    def _moved(self, step: Array, origin: Array | None) -> Self:
        return self._read_as(origin=origin)

    def _read_as(self, **fields: Any) -> Self:
        changed = replace(self, **fields)
        return changed.surveyed() if self.is_surveyed else changed

    def missing(self) -> Array:
        return np.asarray(self.sizes.sum() - sum(s.known.astype(int) for s in self._surveys()))

    def exact_rows(self) -> Array | None:
        """A few instances from the files whose values are rounded to float32, before that."""
        double = [f for own in self.files for f in own if f.header.is_double and f.header.rows]
        rows = []
        for file in double[:: len(double) // 200 + 1]:
            with self._opened(file) as read:
                rows.append(np.array(read(slice(None, None, file.header.rows // 10 + 1))))
        return np.concatenate(rows, dtype=np.float64) if rows else None

    def check_access(self) -> None:
        try:
            present = set(self.folder.names())
            absent = [file.name for own in self.files for file in own if file.name not in present]
            if absent:
                raise FileNotFoundError(f"it has no {absent[0]}")
            self.folder.open(self.files[0][0].name).close()
        except OSError as error:
            raise InputError(f"can't read {self.folder} ({error.strerror or error})") from None

    def _surveys(self, bags: Array | Sequence[int] | None = None) -> list[Survey]:
        chosen = self.files if bags is None else (self.files[bag] for bag in bags)
        surveys: list[Any] = [file.survey for own in chosen for file in own]
        assert self.is_surveyed
        return surveys

    @contextmanager
    def _opened(self, file: BagFile) -> Iterator[Callable[[Array | slice], Array]]:
        with matrices.blaming(file.name), self.folder.local(file.name, file.stamp) as (path, stamp):
            # Another node's copy has a stamp of its own, and counts if it holds the same.
            if stamp != file.stamp and not self._holds_the_same(file, stamp):
                raise changed(file.name)
            with matrices.opened(path, file.name, self.key) as read:
                yield lambda rows: self._as_features(read(rows))

    def _as_features(self, values: Array) -> Array:
        values = values if self.columns is None else values[:, self.columns]
        return values if self.origin is None else values - self.origin

    def _holds_the_same(self, file: BagFile, stamp: str) -> bool:
        with self.folder.open(file.name) as stream:
            header = matrices.read_header(stream, file.name, self.key)
        if file.survey is None or header != file.header:
            return False
        now = self._survey(replace(file, stamp=stamp, survey=None))
        return np.array_equal(now.checksum, file.survey.checksum)

    def _survey(self, file: BagFile) -> Survey:
        identity = f"{self.folder}/{file.name} {file.stamp} {self.key} {self.columns}"
        identity += "" if self.origin is None else f" {self.origin.tolist()}"
        found = survey.remembered(identity)
        if found is None:
            found = survey.survey_of(self._blocks(file), self.features)
            survey.remember(identity, found)
        return found

    def _blocks(self, file: BagFile) -> Iterator[Array]:
        count = _SURVEYED_VALUES // self.features + 1
        with self._opened(file) as read:
            for start in range(0, file.header.rows, count):
                values = read(slice(start, start + count))
                block = np.empty(values.shape, np.float32)
                matrices.copy_as_float32(values, block)
                if np.isinf(block).any():
                    row, column = np.argwhere(np.isinf(block))[0]
                    raise InputError(
                        f"{file.name}, instance {start + row + 1}, feature {column + 1} is "
                        "infinite or above 3e38. Give a finite number, or NaN for a missing one."
                    )
                yield block
