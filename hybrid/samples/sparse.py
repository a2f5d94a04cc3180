"""Numbers that are mostly zero, such as fingerprints and words. Only parts are made dense."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from hybrid.samples import limits
from hybrid.samples.digests import span_digests, sparse_instance_digests
from hybrid.samples.moments import Moments
from hybrid.samples.numbers import Dense, Mapper, Numbers, Ranges
from hybrid.samples.origin import origin_of
from hybrid.samples.spans import Spans
from hybrid.types import Array

_CHECKED_COLUMNS = 500


@dataclass(frozen=True, eq=False)
class Sparse(Numbers):
    matrix: sparse.csr_array  # [row, column], with no zero and no entry twice

    @classmethod
    def of(cls, matrix: Any, **heading: Any) -> Self:
        with np.errstate(over="ignore"):
            tidy = sparse.csr_array(matrix, dtype=np.float32, copy=True)
        tidy.sum_duplicates()
        tidy.eliminate_zeros()
        return cls(tidy, **heading)

    @classmethod
    def of_exact(cls, matrix: Any, of_constants: bool) -> Self:
        """As `of`, but it finds the origin. A column that has a zero needs none."""
        exact = sparse.csr_array(matrix)
        rows, width = exact.shape
        full = np.flatnonzero(np.bincount(exact.indices, minlength=width) >= max(rows, 1))
        if not len(full) or (of_full := origin_of(exact[:, full].toarray(), of_constants)) is None:
            return cls.of(exact)
        origin, exact = np.zeros(width), exact.astype(float)
        origin[full] = of_full
        exact.sum_duplicates()
        exact.data = exact.data - origin[exact.indices]
        return cls.of(exact, origin=origin)

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def width(self) -> int:
        return int(self.matrix.shape[1])

    def take(self, rows: Array) -> "Sparse":
        return replace(self, matrix=self.matrix[rows])

    def dense(self) -> Array:
        return np.asarray(self.matrix.toarray())

    def with_columns(self, columns: Array) -> "Sparse":
        return self.of(self.matrix[:, columns], **self._heading_of(columns))

    def _moved(self, step: Array, origin: Array | None) -> "Sparse":
        steps = sparse.csr_array(np.ones((len(self), 1))) @ sparse.csr_array(step[None])
        return self.of(self.matrix + steps, names=self.names, origin=origin)

    def mapped(self, function: Mapper) -> Numbers:
        base, matrix = function(np.zeros(self.width, np.float32), slice(None)), self.matrix.copy()
        matrix.data = function(matrix.data, matrix.indices) - base[matrix.indices]
        return _Shifted(matrix, base) if base.any() else Sparse.of(matrix)

    def operand(self) -> sparse.csr_array:
        return self.matrix

    def tensor(self, convert: Callable[[Array], Any]) -> Any:
        return _Shifted(self.matrix, np.zeros(self.width, np.float32)).tensor(convert)

    def part_cuts(self, spans: Spans) -> Array:
        return spans.cuts(limits.DENSE_VALUES // self.width)

    def dense_pieces(self) -> Iterator[Dense]:
        count = limits.DENSE_VALUES // self.width + 1
        for start in range(0, max(len(self), 1), count):
            yield Dense(self.matrix[start : start + count].toarray())

    def sample(self, spans: Spans) -> list[slice]:
        """Rows at even steps through all of these spans, so a small one may keep none."""
        step = int(spans.sizes.sum()) * self.width // limits.DENSE_VALUES + 1
        return [slice(n % step, None, step) for n in spans.sizes - np.cumsum(spans.sizes)]

    def moments(self, spans: Spans) -> Moments:
        chosen = self.take(spans.rows())
        is_known = ~np.isnan(chosen.matrix.data)
        values = chosen.matrix.data[is_known].astype(np.float64)
        columns, known = chosen.matrix.indices[is_known], len(chosen) - chosen.missing()
        mean = np.bincount(columns, values, self.width) / np.maximum(known, 1)
        zeros = known - np.bincount(columns, minlength=self.width)
        squares = np.bincount(columns, (values - mean[columns]) ** 2, self.width)
        return Moments(known, mean, np.sqrt((squares + zeros * mean**2) / np.maximum(known, 1)))

    def ranges(self, spans: Spans, columns: Array) -> Ranges:
        ranges = _ranges(self.matrix[spans.rows()][:, columns], spans.sizes)
        is_empty = (spans.sizes == 0)[:, None]
        return Ranges(*(np.where(is_empty, np.nan, matrix.toarray()) for matrix in ranges))

    def summaries(self, spans: Spans, fill: Array) -> Numbers:
        """They stay sparse where they would be large."""
        chosen = self.matrix[spans.rows()]
        chosen.data = np.where(np.isnan(chosen.data), fill[chosen.indices], chosen.data)
        sizes = sparse.csr_array(np.log1p(spans.sizes)[:, None])
        joined = Sparse.of(sparse.hstack([*_ranges(chosen, spans.sizes), sizes], "csr"))
        # scikit-learn's trees take only 32-bit indices.
        joined.matrix.indices, joined.matrix.indptr = sparse.safely_cast_index_arrays(joined.matrix)
        return joined if len(joined) * joined.width > limits.DENSE_VALUES else joined.in_memory()

    def bounds(self, columns: Array) -> tuple[Array, Array]:
        chosen = self.matrix[:, columns]
        return chosen.nanmin(axis=0).toarray(), chosen.nanmax(axis=0).toarray()

    def missing(self) -> Array:
        return np.bincount(self.matrix.indices[np.isnan(self.matrix.data)], minlength=self.width)

    def count_nonzero(self) -> int:
        return int(self.matrix.nnz)

    def first_infinite(self) -> tuple[int, int] | None:
        for entry in np.flatnonzero(np.isinf(self.matrix.data)):
            row = np.searchsorted(self.matrix.indptr, entry, "right") - 1
            return int(row), int(self.matrix.indices[entry])
        return None

    def checked_columns(self) -> Array:
        """The fullest, as a column that is seldom filled gives nothing away."""
        filled = np.bincount(self.matrix.indices, minlength=self.width)
        return np.sort(np.argsort(-filled, kind="stable")[:_CHECKED_COLUMNS])

    def digests(self, sizes: Array) -> Array:
        return span_digests(sparse_instance_digests(self.matrix), sizes)

    def facts(self) -> dict[str, Any]:
        return {"on_disk": False, "nonzeros": self.count_nonzero()}


@dataclass(frozen=True, eq=False)
class _Shifted(Numbers):
    """Sparse rows after scaling, which moves their zeros: a row is its entries plus `base`."""

    matrix: sparse.csr_array
    base: Array  # [column]

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def width(self) -> int:
        return len(self.base)

    def take(self, rows: Array) -> "_Shifted":
        return replace(self, matrix=self.matrix[rows])

    def dense(self) -> Array:
        return np.asarray(self.matrix.toarray() + self.base)

    def operand(self) -> "_Product":
        return _Product(lambda weight: self.matrix @ weight + self.base @ weight)

    def tensor(self, convert: Callable[[Array], Any]) -> "_Product":
        from torch.nn.functional import embedding_bag  # importing torch takes seconds

        parts = self.matrix.indices, self.matrix.indptr[:-1], self.matrix.data, self.base
        columns, starts, values, base = map(convert, parts)

        def product(weight: Any) -> Any:
            entries = embedding_bag(columns, weight, starts, mode="sum", per_sample_weights=values)
            return entries + base @ weight

        return _Product(product)


@dataclass(frozen=True)
class _Product:
    """Stands for the dense [row, column] where all that happens to it is a product."""

    times: Callable[[Any], Any]

    def __matmul__(self, weight: Any) -> Any:
        return self.times(weight)


def _ranges(matrix: sparse.csr_array, sizes: Array) -> list[sparse.csr_array]:
    """Each column's minimum, maximum and mean in spans that lie end to end, all [span, column]."""
    entries, shape = matrix.tocoo(), (len(sizes), matrix.shape[1])
    if not entries.nnz:
        return [sparse.csr_array(shape, dtype=np.float32)] * 3
    cells = np.repeat(np.arange(len(sizes)), sizes)[entries.row] * shape[1] + entries.col
    order = np.argsort(cells, kind="stable")
    distinct, starts, counts = np.unique(cells[order], return_index=True, return_counts=True)
    (spans, columns), values = np.divmod(distinct, shape[1]), entries.data[order]
    low, high = (end.reduceat(values, starts) for end in (np.fmin, np.fmax))
    has_zero, is_gap = counts < sizes[spans], np.isnan(values)
    totals = np.add.reduceat(np.where(is_gap, 0, values), starts, dtype=np.float64)
    with np.errstate(invalid="ignore"):
        mean = totals / (sizes[spans] - np.add.reduceat(is_gap, starts, dtype=np.int64))
    low, high = np.where(has_zero, np.fmin(low, 0), low), np.where(has_zero, np.fmax(high, 0), high)
    return [sparse.csr_array((v, (spans, columns)), shape, np.float32) for v in (low, high, mean)]
