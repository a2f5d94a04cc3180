"""A trained model as one safetensors file: arrays, and JSON that says how they fit together.

Loading runs no code from the file. It builds only the kinds of `kinds.KINDS`.
"""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from hybrid.errors import InputError
from hybrid.storage.atomic import write_output
from hybrid.storage.kinds import KINDS, Storable
from hybrid.storage.migrations import model as migrations
from hybrid.version import __version__

FORMAT = 4
_FIRST_WITH_CHECKSUM = 3
_KEY = "hybrid-mil"

T = TypeVar("T")
Resolve = Callable[[dict[str, Any]], Any]


def write(path: str | os.PathLike[str], content: dict[str, Any]) -> str:
    """Returns the file's checksum."""
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "written_by": __version__, "content": _encode(content, arrays)}
    checksum = _checksum(json.dumps(header), arrays)
    metadata = {_KEY: json.dumps(header | {"sha256": checksum})}
    write_output(Path(path), save(arrays, metadata=metadata))
    return checksum


def read(
    path: str | os.PathLike[str], build: Callable[[dict[str, Any], str | None], T], resolve: Resolve
) -> T:
    """`build` gets the content, and the checksum that vouches for it, if the file has one.

    `resolve` turns stored settings into live ones, which takes the methods' code.
    """
    if not Path(path).is_file():
        raise InputError(f"there is no model file at {path}. Fit a model and save it first.")
    try:
        with safe_open(path, framework="numpy") as file:
            header, arrays = (
                json.loads(file.metadata()[_KEY]),
                {name: file.get_tensor(name) for name in file.offset_keys()},
            )
        if (stated := header.pop("sha256", None)) is not None:
            require(stated == _checksum(json.dumps(header), arrays))
        if header["format"] <= FORMAT:
            require(stated is not None or header["format"] < _FIRST_WITH_CHECKSUM)
            content = migrations.model(header["content"], header["format"], arrays)
            return build(_decode(content, arrays, resolve, is_checked=stated is None), stated)
    except InputError:
        raise
    except (
        SafetensorError,
        OSError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        RecursionError,
    ):
        raise InputError(
            f"{path} is not a hybrid-mil model, or is damaged. Copy it again, or fit a new one."
        ) from None
    raise InputError(
        f"{path} has format version {header['format']}, and this release reads up to {FORMAT}. "
        "Upgrade hybrid-mil."
    )


def _checksum(header: str, arrays: Mapping[str, Any]) -> str:
    digest = hashlib.sha256(header.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.ndarray):
        name = str(len(arrays))
        arrays[name] = np.asarray(value, order="C")
        return {"array": name}
    if isinstance(value, Storable):
        fields = value.stored_fields()
        if value.stored_as == "settings":  # plain JSON, as in a store
            return {"settings": fields}
        return {value.stored_as: {key: _encode(item, arrays) for key, item in fields.items()}}
    if isinstance(value, dict):
        return {"dict": {key: _encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [_encode(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, arrays: Mapping[str, Any], resolve: Resolve, is_checked: bool) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays, resolve, is_checked) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "array":
        return arrays[content]
    if kind == "settings":
        return resolve(content)
    fields = {key: _decode(item, arrays, resolve, is_checked) for key, item in content.items()}
    if kind == "dict":
        return fields
    restored = KINDS[kind].restore(fields)
    require(not is_checked or restored.is_sound())
    return restored


def require(is_sound: object) -> None:
    """For use while a file is read."""
    if not is_sound:
        raise ValueError("the file is damaged")
