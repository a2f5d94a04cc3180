"""Ragged bags of vectors, stored end to end."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hybrid.errors import InputError
from hybrid.progress import counting
from hybrid.samples.digests import instance_digests
from hybrid.samples.origin import as_float32, origin_of
from hybrid.samples.source import BagSource, Picks, Ranges
from hybrid.storage.kinds import Storable
from hybrid.types import Array

_PART = 10**6  # instances
_BLOCK_VALUES = 2**18  # which stay in the processor's cache
_SUMMED_ROWS = 8192  # statistics are summed in float64, a block at a time


@dataclass(frozen=True, eq=False)
class Bags(BagSource, Storable, kind="bags"):
    """Bag b holds `instances[offsets[b]:offsets[b + 1]]`. It may be empty. NaN means missing."""

    instances: Array  # [instance, feature], float32
    sizes: Array  # [bag]
    origin: Array | None = None

    @classmethod
    def from_arrays(
        cls, bags: Iterable[Any], features: int | None = None, of_constants: bool = False
    ) -> Self:
        """Join one [instance, feature] array a bag. `features` counts only if all are empty."""
        arrays = [checked_bag(bag, number) for number, bag in enumerate(bags)]
        none = np.empty((0, common_width(arrays, features)), np.float32)
        filled = list(filter(len, arrays))
        some = [bag[:: len(bag) // 10 + 1] for bag in filled[:: len(filled) // 200 + 1]]
        origin = origin_of(np.concatenate([none, *some]), of_constants)
        instances = np.concatenate([none, *(as_float32(bag, origin) for bag in filled)])
        return cls(instances, np.array([len(array) for array in arrays], dtype=np.int64), origin)

    def is_sound(self) -> bool:
        return bool(self.sizes.sum() == len(self.instances) and (self.sizes >= 0).all())

    @property
    def features(self) -> int:
        return int(self.instances.shape[1])

    @property
    def resident_bytes(self) -> int:
        return self.instances.nbytes

    def content(self) -> Iterator[bytes | memoryview]:
        yield np.ascontiguousarray(self.instances, dtype="<f4").data

    def __getitem__(self, bag: int) -> Array:
        instances = self._instances_of(range(len(self))[bag])
        return instances if self.origin is None else instances + self.origin

    def _instances_of(self, bag: int) -> Array:
        return self.instances[self.offsets[bag] : self.offsets[bag + 1]]

    def take(self, bags: Array, picks: Picks | None = None) -> "Bags":
        if picks is None:
            return Bags(self.instances[self.rows_of(bags)], self.sizes[bags], self.origin)
        picked = [self._instances_of(bag)[own] for bag, own in zip(bags, picks, strict=True)]
        sizes = np.array(list(map(len, picked)), np.int64)
        return Bags(np.concatenate([self.instances[:0], *picked]), sizes, self.origin)

    def parts(self, bags: Array | None = None) -> Iterator["Bags"]:
        return (self if bags is None else self.take(bags)).chunks(_PART)

    def in_memory(self) -> "Bags":
        return self

    def pieces(self) -> Iterator["Bags"]:
        yield self

    def moments(self, bags: Array, with_spread: bool = True) -> tuple[Array, Array | None]:
        rows = self.rows_of(bags)
        mean = self._mean_of_known(rows, 0.0, power=1)
        return mean, np.sqrt(self._mean_of_known(rows, mean, power=2)) if with_spread else None

    def _mean_of_known(self, rows: Array, centre: Array | float, power: int) -> Array:
        total, count = np.zeros((2, self.features))
        for start in range(0, len(rows), _SUMMED_ROWS):
            block = self.instances[rows[start : start + _SUMMED_ROWS]].astype(np.float64)
            block -= centre
            missing = np.isnan(block)
            count += len(block)
            if missing.any():
                block[missing] = 0
                count -= missing.sum(axis=0)
            total += block.sum(axis=0) if power == 1 else np.einsum("ij,ij->j", block, block)
        return np.asarray(total / np.maximum(count, 1))

    def ranges(self, bags: Array, columns: Array) -> Ranges:
        ranges = Ranges(*np.full((3, len(bags), len(columns)), np.nan, np.float32))
        sizes = self.sizes[bags]
        # Bags of one size form an array [bag, instance, feature], which reduces quickly.
        for size in np.unique(sizes[sizes > 0]):
            alike = np.flatnonzero(sizes == size)
            count = max(_BLOCK_VALUES // (size * self.features), 1)
            for some in np.split(alike, range(count, len(alike), count)):
                values = self.instances[self.offsets[bags[some]] + np.arange(size)[:, None]]
                if not np.array_equal(columns, np.arange(self.features)):
                    values = values.take(columns, axis=2)
                ranges.low[some], ranges.high[some] = np.fmin.reduce(values), np.fmax.reduce(values)
                ranges.mean[some] = _mean_ignoring_gaps(values)
        return ranges

    def bounds(self, columns: Array) -> tuple[Array, Array]:
        low, high = (end.reduce(self.instances, initial=np.nan) for end in (np.fmin, np.fmax))
        return low[columns], high[columns]

    def missing(self) -> Array:
        gaps = np.isnan(self.instances)
        return gaps.sum(axis=0) if gaps.any() else np.zeros(self.features, int)

    def first_infinite(self) -> tuple[int, int] | None:
        if not (is_infinite := np.isinf(self.instances)).any():
            return None
        row, column = np.argwhere(is_infinite)[0]
        return int(row), int(column)

    def with_features(self, columns: Array) -> Self:
        origin = None if self.origin is None else self.origin[columns]
        return type(self)(self.instances.take(columns, axis=1), self.sizes, origin)

    def _moved(self, step: Array, origin: Array | None) -> Self:
        return type(self)(as_float32(self.instances, -step), self.sizes, origin)

    def digests(self) -> Array:
        return self.reduce(np.add, instance_digests(self.instances))

    def chunks(self, instances: int) -> Iterator["Bags"]:
        """Consecutive bags, about `instances` at a time. No bag is cut."""
        cuts = np.flatnonzero(np.diff(self.offsets[:-1] // instances)) + 1
        for start, stop in zip([0, *cuts], [*cuts, len(self)], strict=True):
            rows = slice(self.offsets[start], self.offsets[stop])
            yield Bags(self.instances[rows], self.sizes[start:stop], self.origin)

    def counted_chunks(self, instances: int) -> Iterator["Bags"]:
        """`chunks`, for a prediction that may take long."""
        with counting("Predicting", len(self)) as advance:
            for chunk in self.chunks(instances):
                yield chunk
                advance(len(chunk))

    def singletons(self) -> "Bags":
        """Every instance as a bag of its own."""
        return Bags(self.instances, np.ones(len(self.instances), dtype=np.int64))

    def lone_instances(self, count: int) -> Iterator[tuple["Bags", Array]]:
        """`singletons`, `count` at a time, with the bag that each came from."""
        owners = self.owners
        for start in range(0, len(owners), count):
            own = self.instances[start : start + count]
            yield Bags(own, np.ones(len(own), np.int64)), owners[start : start + count]

    def reduce(self, operation: np.ufunc, values: Array) -> Array:
        """Combine `values` [instance, ...] within each bag. An empty bag gets zeros."""
        result = np.zeros((len(self), *values.shape[1:]), values.dtype)
        filled = self.sizes > 0
        if filled.any():
            result[filled] = operation.reduceat(values, self.offsets[:-1][filled], axis=0)
        return result

    def mean(self, values: Array) -> Array:
        """The mean of `values` [instance, column] within each bag."""
        return self.reduce(np.add, values) / np.maximum(self.sizes, 1)[:, None].astype(values.dtype)


def _mean_ignoring_gaps(values: Array) -> Array:
    """Over the first axis."""
    mean = values.mean(axis=0, dtype=np.float64)
    if not np.isnan(mean).any():
        return np.asarray(mean)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values, 0, np.float64) / (~np.isnan(values)).sum(axis=0))


def common_width(arrays: list[Any], features: int | None) -> int:
    widths = [a.shape[1] for a in arrays if a.shape[0]] or [features or 0] * len(arrays)
    if not widths or not widths[0]:
        raise InputError("there are no instances. Give a list of 2-D arrays, one a bag.")
    for number, array in enumerate(arrays):
        if array.shape[0] and array.shape[1] != widths[0]:
            raise InputError(
                f"bag {number} has {array.shape[1]} features, but the bags before it have "
                f"{widths[0]}. Give every instance the same features."
            )
    return int(widths[0])


def checked_bag(bag: Any, number: int) -> Array:
    """In float32 if that holds its type, and otherwise in float64."""
    try:
        array = np.asarray(bag.toarray() if hasattr(bag, "toarray") else bag)
        is_narrow = array.dtype.kind in "biuf" and np.can_cast(array.dtype, np.float32)
        array = array.astype(np.float32 if is_narrow else np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"bag {number} is not an array of numbers: {error}") from None
    if array.ndim != 2 and array.shape != (0,):
        raise InputError(
            f"bag {number} has the shape {array.shape}. Give each bag as a 2-D array of "
            "instances × features; a single instance x becomes [x]."
        )
    if (is_huge := abs(array) > np.finfo(np.float32).max).any():
        row, column = np.argwhere(is_huge)[0]
        raise InputError(
            f"bag {number}, instance {row}, feature {column} is infinite or above 3e38. "
            "Replace it with a finite number, or with NaN for a missing value."
        )
    return array
