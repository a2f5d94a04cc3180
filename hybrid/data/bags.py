"""Ragged bags of vectors, stored end to end."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from hybrid.data.source import BagSource
from hybrid.errors import InputError
from hybrid.storage.kinds import Storable
from hybrid.types import Array


@dataclass(frozen=True, eq=False)
class Bags(BagSource, Storable, kind="bags"):
    """Bag b holds `instances[offsets[b]:offsets[b + 1]]`. It may be empty. NaN means missing."""

    instances: Array  # [instance, feature], float32
    sizes: Array  # [bag]

    @classmethod
    def from_arrays(cls, bags: Iterable[Any], features: int | None = None) -> Self:
        """Join one [instance, feature] array a bag. `features` counts only if all are empty."""
        arrays = [_checked(bag, number) for number, bag in enumerate(bags)]
        filled = [array for array in arrays if len(array)]
        widths = [array.shape[1] for array in filled] or [features or 0] * len(arrays)
        if not widths or not widths[0]:
            raise InputError("there are no instances. Give a list of 2-D arrays, one a bag.")
        for number, array in enumerate(arrays):
            if len(array) and array.shape[1] != widths[0]:
                raise InputError(
                    f"bag {number} has {array.shape[1]} features, but the bags before it have "
                    f"{widths[0]}. Give every instance the same features."
                )
        instances = np.concatenate([np.empty((0, widths[0]), np.float32), *filled])
        return cls(instances, np.array([len(array) for array in arrays], dtype=np.int64))

    @cached_property
    def offsets(self) -> Array:
        return np.concatenate([[0], np.cumsum(self.sizes)])

    @property
    def features(self) -> int:
        return int(self.instances.shape[1])

    @property
    def owners(self) -> Array:
        """The bag of each instance."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @property
    def resident_bytes(self) -> int:
        return self.instances.nbytes

    def content(self) -> Iterator[memoryview]:
        yield np.ascontiguousarray(self.instances, dtype="<f4").data

    def __getitem__(self, bag: int) -> Array:
        bag = range(len(self))[bag]
        return self.instances[self.offsets[bag] : self.offsets[bag + 1]]

    def __iter__(self) -> Iterator[Array]:
        return (self[bag] for bag in range(len(self)))

    def take(self, bags: Array) -> "Bags":
        sizes = self.sizes[bags]
        shifts = self.offsets[bags] - (np.cumsum(sizes) - sizes)
        return Bags(self.instances[np.repeat(shifts, sizes) + np.arange(sizes.sum())], sizes)

    def chunks(self, instances: int) -> Iterator["Bags"]:
        cuts = np.flatnonzero(np.diff(self.offsets[:-1] // instances)) + 1
        for start, stop in zip([0, *cuts], [*cuts, len(self)], strict=True):
            rows = slice(self.offsets[start], self.offsets[stop])
            yield Bags(self.instances[rows], self.sizes[start:stop])

    def singletons(self) -> "Bags":
        """Every instance as a bag of its own."""
        return Bags(self.instances, np.ones(len(self.instances), dtype=np.int64))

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


def _checked(bag: Any, number: int) -> Array:
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(bag.toarray() if hasattr(bag, "toarray") else bag, dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"bag {number} is not an array of numbers: {error}") from None
    if array.ndim != 2 and array.shape != (0,):
        raise InputError(
            f"bag {number} has the shape {array.shape}. Give each bag as a 2-D array of "
            "instances × features; a single instance x becomes [x]."
        )
    if np.isinf(array).any():
        row, column = np.argwhere(np.isinf(array))[0]
        raise InputError(
            f"bag {number}, instance {row}, feature {column} is infinite or above 3e38. "
            "Replace it with a finite number, or with NaN for a missing value."
        )
    return array
