"""What a .pt file holds. It is a pickle, so only torch's restricted unpickler ever reads it.

That refuses NumPy's arrays, whose own constructors can make objects out of bytes. The classes below
stand in for those constructors, and make nothing but arrays of numbers.
"""

import threading
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from hybrid.types import Array

_LOADING = threading.Lock()  # torch keeps one list of what is allowed, for all threads


class _Type:
    def __init__(self, code: str, *flags: object) -> None:
        self.code, self.byte_order = code, "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = state[1]


class _Array:
    values: Array | None = None  # for text or objects

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, is_by_column, content = state
        if (dtype := np.dtype(kind.byte_order + kind.code)).kind in "biuf":
            values = np.frombuffer(content, dtype).reshape(
                shape, order="F" if is_by_column else "C"
            )
            self.values = values.astype(dtype.newbyteorder("="), order="C")


def _new_array(*arguments: object) -> _Array:
    return _Array()


def _no_scalar(*arguments: object) -> None:
    """One number beside the features is of no use here."""


_STAND_INS = [(_Type, "numpy.dtype"), (_Array, "numpy.ndarray")] + [
    (stand_in, f"numpy.{core}.multiarray.{name}")
    for core in ("core", "_core")  # in NumPy 1 and 2
    for stand_in, name in ((_new_array, "_reconstruct"), (_no_scalar, "scalar"))
]


def load(source: Path | BinaryIO) -> Any:
    """Tensors are not read yet. Those of a stream only have their shapes."""
    import torch

    with _LOADING, torch.serialization.safe_globals(_STAND_INS):  # type: ignore[arg-type]
        if isinstance(source, Path):  # torch's first format can't be mapped
            content = torch.load(source, "cpu", weights_only=True, mmap=zipfile.is_zipfile(source))
        else:
            with torch.serialization.skip_data():
                content = torch.load(source, "meta", weights_only=True)
    if isinstance(content, Mapping):
        return {name: _unwrapped(value) for name, value in content.items()}
    if (content := _unwrapped(content)) is None:
        raise ValueError("it is a pickle")
    return content


def _unwrapped(value: Any) -> Any:
    return value.values if isinstance(value, _Array) else value


def holds_arrays(path: Path) -> bool:
    """NumPy's arrays lie inside the pickle, so they can only be read whole."""
    import torch

    with _LOADING:
        return bool(torch.serialization.get_unsafe_globals_in_checkpoint(path))
