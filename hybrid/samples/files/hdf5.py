"""Rows of an HDF5 matrix straight from the file's bytes.

HDF5 looks up every chunk for every read, which for a sample of a slide's rows takes ten times as
long as copying them. So the chunks' places are looked up once.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hybrid.types import Array


class RowMap(NamedTuple):
    """Where a matrix's rows lie. A run is of rows that follow each other in the file."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    first_rows: Array  # [run]
    addresses: Array  # [run], in bytes

    def read(self, path: Path, rows: Array | slice) -> Array:
        count, width = self.shape
        wanted = np.arange(*rows.indices(count)) if isinstance(rows, slice) else rows
        runs = np.searchsorted(self.first_rows, wanted, "right") - 1
        row_bytes = width * self.dtype.itemsize
        addresses = self.addresses[runs] + (wanted - self.first_rows[runs]) * row_bytes
        at_every_byte = sliding_window_view(np.memmap(path, np.uint8, "r"), row_bytes)
        return at_every_byte[addresses].view(self.dtype)


def row_map(matrix: Any, path: Path) -> RowMap | None:
    """Map an h5py data set, unless its rows don't lie in this file as plain, whole rows."""
    import h5py

    layout = matrix.id.get_create_plist()
    is_plain = (
        not (layout.get_nfilters() or layout.get_external_count() or matrix.file.userblock_size)
        and Path(matrix.file.filename) == path
        and matrix.id.get_type().equal(h5py.h5t.py_create(matrix.dtype))
    )
    if not is_plain or matrix.ndim == 1:
        return None
    shape = matrix.shape[-2:]
    if layout.get_layout() == h5py.h5d.CONTIGUOUS and (address := matrix.id.get_offset()):
        return RowMap(shape, matrix.dtype, np.array([0]), np.array([address]))
    if not matrix.chunks or matrix.chunks[-1] != shape[1]:
        return None

    places: list[tuple[int, int]] = []
    matrix.id.chunk_iter(lambda chunk: places.append((chunk.chunk_offset[-2], chunk.byte_offset)))
    first_rows, addresses = np.array(sorted(places), np.int64).reshape(-1, 2).T
    if not np.array_equal(first_rows, np.arange(0, shape[0], matrix.chunks[-2])):
        return None  # a chunk that was never written holds the fill value
    chunk_bytes = matrix.chunks[-2] * shape[1] * matrix.dtype.itemsize
    begins_run = np.append(True, np.diff(addresses) != chunk_bytes)
    return RowMap(shape, matrix.dtype, first_rows[begins_run], addresses[begins_run])
