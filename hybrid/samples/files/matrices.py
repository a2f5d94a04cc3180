"""One instances × features matrix in a .npy, .pt or .h5 file: its shape, and some of its rows."""

import io
import math
import threading
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from hybrid.errors import InputError, inside, listing
from hybrid.samples.files import copies, hdf5, torch_files
from hybrid.samples.limits import check_size
from hybrid.types import Array

HDF5_SUFFIXES = (".h5", ".hdf5")
SUFFIXES = (".npy", ".pt", ".pth", *HDF5_SUFFIXES)
_REMEDY = "Copy it again, or save each bag as one plain matrix of instances × features."
_LONGEST_HEADER = 10_012  # bytes that NumPy allows
# NumPy parses a header with `ast`, which in Python 3.11 fails now and then in two threads at once.
PARSING = threading.Lock()


Reader = Callable[[Array | slice], Array]  # gives these rows, which must be rising


class Header(NamedTuple):
    rows: int
    width: int
    kind: str  # of its numbers, such as float16


@contextmanager
def blaming(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # three libraries, each with its own errors
        pickled = "pickle" in f"{type(error)} {error}".lower()
        cause = "it holds Python objects, which are never loaded" if pickled else str(error)[:200]
        raise InputError(
            f"{name} can't be read ({cause or 'it is cut short'}). {_REMEDY}"
        ) from None


def read_header(stream: BinaryIO, name: str, key: str | None) -> Header:
    with ExitStack() as files:
        if name.lower().endswith(".npy"):
            formats, head = np.lib.format, io.BytesIO(stream.read(_LONGEST_HEADER))
            is_first = formats.read_magic(head) == (1, 0)
            read = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
            with PARSING:
                shape, _, dtype = read(head)
        else:
            matrix = _features_in(contents(stream, name, files), key, name)
            shape, dtype = tuple(matrix.shape), matrix.dtype
    kind = str(getattr(dtype, "name", dtype)).removeprefix("torch.")
    if kind == "object":
        raise ValueError("it is a pickle")
    if len(shape) == 1:  # a slide encoder's one vector, or nothing for a slide with no tissue
        shape = (min(shape[0], 1), shape[0])
    if len(shape) != 2 and not (len(shape) == 3 and shape[0] == 1):
        raise ValueError(f"its shape is {shape}")
    if not kind.startswith(("bool", "int", "uint", "float", "bfloat")):
        raise ValueError(f"it holds {kind}, not real numbers")
    with inside(name):
        check_size(*shape[-2:])
    return Header(shape[-2], shape[-1], kind)


def contents(source: Path | BinaryIO, name: str, files: ExitStack) -> Any:
    """What a .h5 or a .pt file holds, with its arrays not yet read. A stream gives only shapes."""
    if name.lower().endswith(HDF5_SUFFIXES):
        import h5py

        # Some shared disks have no locks, and a file that changes is noticed by its stamp.
        return files.enter_context(h5py.File(source, "r", locking=False))
    return torch_files.load(source)


@contextmanager
def opened(path: Path, name: str, stamp: str, key: str | None) -> Iterator[Reader]:
    """Give a function that reads rows, in the file's own type where NumPy has that.

    `stamp` must change whenever the file does.
    """
    if name.lower().endswith(".npy"):
        yield partial(_rows_of, _mapped(path))
    elif name.lower().endswith(HDF5_SUFFIXES) and (rows := _row_map(path, name, stamp, key)):
        yield partial(rows.read, path)
    elif name.lower().endswith(HDF5_SUFFIXES) or not _can_be_mapped(path, stamp):
        with _packed(path, name, stamp, key) as read:
            yield read
    else:
        with ExitStack() as files:
            yield partial(_rows_of, _features_in(contents(path, name, files), key, name))


def _mapped(path: Path) -> Array:
    with PARSING:
        return np.load(path, mmap_mode="c", allow_pickle=False)


@cache
def _can_be_mapped(path: Path, stamp: str) -> bool:
    return zipfile.is_zipfile(path) and not torch_files.holds_arrays(path)


@cache
def _row_map(path: Path, name: str, stamp: str, key: str | None) -> hdf5.RowMap | None:
    with ExitStack() as files:
        return hdf5.row_map(_features_in(contents(path, name, files), key, name), path)


@contextmanager
def _packed(path: Path, name: str, stamp: str, key: str | None) -> Iterator[Reader]:
    """Read a file, such as a compressed one, of which scattered rows cost as much as all.

    When such rows are first asked for, it is unpacked into the cache, if that has room.
    """
    with ExitStack() as files:
        original = cache(lambda: _features_in(contents(path, name, files), key, name))

        def read(rows: Array | slice) -> Array:
            if not isinstance(rows, slice):
                # A cache that can't be written only costs time.
                with suppress(OSError), copies.held(f"{path} {stamp} {key}", "copy.npy") as copy:
                    if copy.exists() or _unpack(original(), copy):
                        return _rows_of(_mapped(copy), rows)
            return _rows_of(original(), rows)

        yield read


def _unpack(matrix: Any, copy: Path) -> bool:
    """Save the matrix as a plain file in the cache, and tell whether there was room."""
    if not copies.has_room(copy, math.prod(matrix.shape) * matrix.dtype.itemsize):
        return False
    content = io.BytesIO()
    np.save(content, _rows_of(matrix, slice(None)))
    content.seek(0)
    copies.save(content, content.getbuffer().nbytes, copy)
    return True


def _rows_of(matrix: Any, rows: Array | slice) -> Array:
    matrix = matrix[:][None] if len(matrix.shape) == 1 else matrix
    values = matrix[0, rows] if len(matrix.shape) == 3 else matrix[rows]
    if hasattr(values, "detach"):
        values = values.detach()
        return np.asarray(values.float() if "bfloat" in str(values.dtype) else values)
    return np.asarray(values)


def _features_in(content: Any, key: str | None, name: str) -> Any:
    """The array that is named, or is called features, or is the only matrix beside coordinates."""
    if not isinstance(content, Mapping):
        return content
    axes = {
        label: len(getattr(value, "shape", ()))
        for label, value in content.items()
        if not str(label).lower().startswith("coord")
    }
    likely = [k for k in axes if axes[k] >= 2] or [k for k in axes if k == "feats"]
    key = key or ("features" if "features" in content or len(likely) != 1 else likely[0])
    if key not in content:
        raise InputError(
            f"{name} has no array {key!r}, only {listing(content)}. Name the one with the "
            "features with `features_key`."
        )
    return content[key]
