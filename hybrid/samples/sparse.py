"""Bags whose values are mostly zero, such as fingerprints and words. Only parts are made dense."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from hybrid.errors import InputError
from hybrid.samples.bags import Bags, checked_bag, common_width
from hybrid.samples.digests import sparse_instance_digests
from hybrid.samples.limits import DENSE_VALUES, check_sparse_size
from hybrid.samples.origin import origin_of
from hybrid.samples.source import BagSource, Picks, Ranges
from hybrid.types import Array

_CHECKED_FEATURES = 500


@dataclass(frozen=True, eq=False)
class SparseBags(BagSource):
    matrix: sparse.csr_array  # [instance, feature], float32, with no zero and no entry twice
    sizes: Array  # [bag]
    origin: Array | None = None

    is_sparse: ClassVar[bool] = True

    @classmethod
    def of(cls, matrix: Any, sizes: Array, origin: Array | None = None) -> Self:
        with np.errstate(over="ignore"):
            own = sparse.csr_array(matrix, dtype=np.float32, copy=True)
        own.sum_duplicates()
        own.eliminate_zeros()
        return cls(own, sizes, origin)

    @classmethod
    def of_exact(cls, matrix: Any, sizes: Array, of_constants: bool) -> Self:
        """As `of`, but it finds the origin. A feature that has a zero needs none."""
        own = sparse.csr_array(matrix)
        full = np.flatnonzero(
            np.bincount(own.indices, minlength=own.shape[1]) >= max(own.shape[0], 1)
        )
        if not len(full) or (found := origin_of(own[:, full].toarray(), of_constants)) is None:
            return cls.of(own, sizes)
        origin, own = np.zeros(own.shape[1]), own.astype(float)
        origin[full] = found
        own.sum_duplicates()
        own.data = own.data - origin[own.indices]
        return cls.of(own, sizes, origin)

    @classmethod
    def from_arrays(
        cls, bags: Iterable[Any], features: int | None = None, of_constants: bool = False
    ) -> Self:
        """As `Bags.from_arrays`."""
        arrays = [
            bag if sparse.issparse(bag) and bag.ndim == 2 else checked_bag(bag, number)
            for number, bag in enumerate(bags)
        ]
        check_sparse_size(sum(array.shape[0] for array in arrays), common_width(arrays, features))
        filled = [sparse.csr_array(array) for array in arrays if array.shape[0]]
        matrix = sparse.vstack(filled) if filled else (0, features)
        sizes = np.array([array.shape[0] for array in arrays], np.int64)
        joined = cls.of_exact(matrix, sizes, of_constants)
        if place := joined.first_infinite():
            bag = joined.owners[place[0]]
            raise InputError(
                f"bag {bag}, instance {place[0] - joined.offsets[bag]}, feature {place[1]} is "
                "infinite or above 3e38. Replace it with a finite number, or with NaN for a "
                "missing value."
            )
        return joined

    def in_memory(self) -> Bags:
        return Bags(self.matrix.toarray(), self.sizes, self.origin)

    @property
    def features(self) -> int:
        return int(self.matrix.shape[1])

    @property
    def instances(self) -> Array:
        """All of them, dense."""
        return self.in_memory().instances

    @property
    def resident_bytes(self) -> int:
        return int(self.matrix.data.nbytes + self.matrix.indices.nbytes + self.matrix.indptr.nbytes)

    def first_infinite(self) -> tuple[int, int] | None:
        for entry in np.flatnonzero(np.isinf(self.matrix.data)):
            row = np.searchsorted(self.matrix.indptr, entry, "right") - 1
            return int(row), int(self.matrix.indices[entry])
        return None

    def missing(self) -> Array:
        return np.bincount(self.matrix.indices[np.isnan(self.matrix.data)], minlength=self.features)

    def subset(self, bags: Array, picks: Picks | None = None) -> "SparseBags":
        if picks is None:
            return SparseBags(self.matrix[self.rows_of(bags)], self.sizes[bags], self.origin)
        rows = [
            np.arange(*self.offsets[b : b + 2])[own] for b, own in zip(bags, picks, strict=True)
        ]
        sizes = np.array(list(map(len, rows)), np.int64)
        return SparseBags(self.matrix[np.concatenate([sizes[:0], *rows])], sizes, self.origin)

    def take(self, bags: Array, picks: Picks | None = None) -> Bags:
        return self.subset(bags, picks).in_memory()

    def parts(self, bags: Array | None = None) -> Iterator["SparseBags"]:
        bags = np.arange(len(self)) if bags is None else bags
        values = self.sizes[bags] * self.features
        cuts = np.flatnonzero(np.diff((np.cumsum(values) - values) // DENSE_VALUES)) + 1
        return map(self.subset, np.split(bags, cuts))

    def pieces(self) -> Iterator[Bags]:
        count = DENSE_VALUES // self.features + 1
        for start in range(0, max(self.matrix.shape[0], 1), count):
            rows = self.matrix[start : start + count].toarray()
            yield Bags(rows, np.array([len(rows)]))

    def sample(self, bags: Array) -> Bags:
        """Instances at even steps through all of these bags, so a small bag may keep none."""
        sizes = self.sizes[bags]
        step = int(sizes.sum()) * self.features // DENSE_VALUES + 1
        return self.take(bags, [slice(n % step, None, step) for n in sizes - np.cumsum(sizes)])

    def moments(self, bags: Array, with_spread: bool = True) -> tuple[Array, Array | None]:
        own = self.subset(bags)
        known = ~np.isnan(own.matrix.data)
        values, columns = own.matrix.data[known].astype(np.float64), own.matrix.indices[known]
        count = own.sizes.sum() - own.missing()
        mean = np.bincount(columns, values, self.features) / np.maximum(count, 1)
        zeros = count - np.bincount(columns, minlength=self.features)
        squares = np.bincount(columns, (values - mean[columns]) ** 2, self.features)
        return mean, np.sqrt((squares + zeros * mean**2) / np.maximum(count, 1))

    def statistics(self) -> list[sparse.csr_array]:
        """Each feature's minimum, maximum and mean in each bag, all [bag, feature]."""
        entries, shape = self.matrix.tocoo(), (len(self), self.features)
        if not entries.nnz:
            return [sparse.csr_array(shape, dtype=np.float32)] * 3
        cells = self.owners[entries.row] * self.features + entries.col
        order = np.argsort(cells, kind="stable")
        distinct, starts, counts = np.unique(cells[order], return_index=True, return_counts=True)
        (bags, columns), values = np.divmod(distinct, self.features), entries.data[order]
        low, high = (end.reduceat(values, starts) for end in (np.fmin, np.fmax))
        has_zero = counts < self.sizes[bags]
        found = (
            np.where(has_zero, np.fmin(low, 0), low),
            np.where(has_zero, np.fmax(high, 0), high),
            np.add.reduceat(values.astype(np.float64), starts) / self.sizes[bags],
        )
        return [sparse.csr_array((v, (bags, columns)), shape, np.float32) for v in found]

    def ranges(self, bags: Array, columns: Array) -> Ranges:
        statistics = self.subset(bags).with_features(columns).statistics()
        is_empty = (self.sizes[bags] == 0)[:, None]
        return Ranges(*(np.where(is_empty, np.nan, one.toarray()) for one in statistics))

    def bounds(self, columns: Array) -> tuple[Array, Array]:
        chosen = self.matrix[:, columns]
        return chosen.nanmin(axis=0).toarray(), chosen.nanmax(axis=0).toarray()

    def checked_columns(self) -> Array:
        """The fullest, as a feature that is seldom filled gives nothing away."""
        filled = np.bincount(self.matrix.indices, minlength=self.features)
        return np.sort(np.argsort(-filled, kind="stable")[:_CHECKED_FEATURES])

    def with_features(self, columns: Array) -> Self:
        origin = None if self.origin is None else self.origin[columns]
        return self.of(self.matrix[:, columns], self.sizes, origin)

    def _moved(self, step: Array, origin: Array | None) -> Self:
        steps = sparse.csr_array(np.ones((self.matrix.shape[0], 1))) @ sparse.csr_array(step[None])
        return self.of(self.matrix + steps, self.sizes, origin)

    def digests(self) -> Array:
        each = sparse_instance_digests(self.matrix)
        return Bags(each, self.sizes).reduce(np.add, each)

    def content(self) -> Iterator[bytes | memoryview]:
        yield self.matrix.data.astype("<f4").data
        yield from (part.astype("<i8").data for part in (self.matrix.indices, self.matrix.indptr))
