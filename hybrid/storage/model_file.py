"""A trained model as one safetensors file: arrays, and JSON that says how they fit together.

Loading runs no code from the file. It builds only the kinds of `kinds.KINDS`.
"""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from hybrid import __version__
from hybrid.errors import InputError
from hybrid.storage.atomic import write_output
from hybrid.storage.kinds import KINDS, Storable

FORMAT = 2
_KEY = "hybrid-mil"

Resolve = Callable[[dict[str, Any]], Any]


def write(path: str | os.PathLike[str], content: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "written_by": __version__, "content": _encode(content, arrays)}
    write_output(Path(path), save(arrays, metadata={_KEY: json.dumps(header)}))


def read(path: str | os.PathLike[str], resolve: Resolve) -> dict[str, Any]:
    """`resolve` turns stored settings into live ones, which takes the methods' code."""
    if not Path(path).is_file():
        raise InputError(f"there is no model file at {path}. Fit a model and save it first.")
    try:
        with safe_open(path, framework="numpy") as file:
            header = json.loads(file.metadata()[_KEY])
            if header["format"] <= FORMAT:
                return dict(_decode(header["content"], file, resolve))
    except InputError:
        raise
    except (SafetensorError, OSError, KeyError, TypeError, ValueError):
        raise InputError(
            f"{path} is not a hybrid-mil model, or is damaged. Copy it again, or fit a new one."
        ) from None
    raise InputError(
        f"{path} has format version {header['format']}, and this release reads up to {FORMAT}. "
        "Upgrade hybrid-mil."
    )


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


def _decode(value: Any, file: Any, resolve: Resolve) -> Any:
    if isinstance(value, list):
        return [_decode(item, file, resolve) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "array":
        return file.get_tensor(content)
    if kind == "settings":
        return resolve(content)
    fields = {key: _decode(item, file, resolve) for key, item in content.items()}
    return fields if kind == "dict" else KINDS[kind].restore(fields)
