"""One instances × features matrix in a .npy, .pt or .h5 file: its shape, and some of its rows."""

import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from hybrid.errors import InputError, inside, listing
from hybrid.samples.limits import check_size
from hybrid.types import Array

HDF5_SUFFIXES = (".h5", ".hdf5")
SUFFIXES = (".npy", ".pt", ".pth", *HDF5_SUFFIXES)
_REMEDY = "Copy it again, or save each bag as one plain matrix of instances × features."


class Header(NamedTuple):
    rows: int
    width: int
    is_double: bool  # so that float32 may lose some of it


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
            is_first = np.lib.format.read_magic(stream) == (1, 0)
            formats = np.lib.format
            read = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
            shape, _, dtype = read(stream)
        else:
            matrix = _features_in(contents(stream, name, files, map_location="meta"), key, name)
            shape, dtype = tuple(matrix.shape), matrix.dtype
    kind = str(getattr(dtype, "name", dtype)).removeprefix("torch.")
    if kind == "object":
        raise ValueError("it is a pickle")
    if len(shape) != 2 and not (len(shape) == 3 and shape[0] == 1):
        raise ValueError(f"its shape is {shape}")
    if not kind.startswith(("bool", "int", "uint", "float", "bfloat")):
        raise ValueError(f"it holds {kind}, not real numbers")
    with inside(name):
        check_size(*shape[-2:])
    return Header(shape[-2], shape[-1], kind == "float64")


def contents(source: Path | BinaryIO, name: str, files: ExitStack, **loading: Any) -> Any:
    """What a .h5 or a .pt file holds, with its arrays not yet read. `loading` is for torch."""
    if name.lower().endswith(HDF5_SUFFIXES):
        import h5py

        # Some shared disks have no locks, and a file that changes is noticed by its stamp.
        return files.enter_context(h5py.File(source, "r", locking=False))
    import torch

    if isinstance(source, Path):  # torch's first format can't be mapped
        loading = {"map_location": "cpu", "mmap": zipfile.is_zipfile(source)}
    return torch.load(source, weights_only=True, **loading)


@contextmanager
def opened(path: Path, name: str, key: str | None) -> Iterator[Callable[[Array | slice], Array]]:
    """Gives a function that reads rows, in the file's own type where NumPy has that."""
    with ExitStack() as files:
        if name.lower().endswith(".npy"):
            matrix = np.load(path, mmap_mode="c", allow_pickle=False)
        else:
            matrix = _features_in(contents(path, name, files), key, name)

        def read(rows: Array | slice) -> Array:
            values = matrix[0, rows] if len(matrix.shape) == 3 else matrix[rows]
            return np.asarray(values.detach().float() if hasattr(values, "detach") else values)

        yield read


def copy_as_float32(values: Array, out: Array) -> None:
    if values.dtype == np.float16 and values.size >= 2**18:
        import torch  # which converts them several times as fast as NumPy

        torch.from_numpy(out).copy_(torch.from_numpy(values))
        return
    with np.errstate(over="ignore"):
        out[:] = values


def _features_in(content: Any, key: str | None, name: str) -> Any:
    """The array that is named, or is called features, or is the only matrix beside coordinates."""
    if not isinstance(content, Mapping):
        return content
    matrices = [k for k, value in content.items() if len(getattr(value, "shape", ())) >= 2]
    likely = [matrix for matrix in matrices if not str(matrix).lower().startswith("coord")]
    key = key or ("features" if "features" in content or len(likely) != 1 else likely[0])
    if key not in content:
        raise InputError(
            f"{name} has no array {key!r}, only {listing(content)}. Name the one with the "
            "features with `features_key`."
        )
    return content[key]
