"""A trained model as one safetensors file: arrays, and JSON that says how they fit together.

Loading runs no code from the file. It builds only the kinds named here, whose names and fields are
part of the format.
"""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from hybrid import __version__
from hybrid.bags import Array, Bags
from hybrid.classic.machines import KernelMachine, Svm, View
from hybrid.classic.trees import Forest
from hybrid.ensemble import Blend
from hybrid.errors import InputError
from hybrid.files import replacing
from hybrid.network.model import GenerativeNetwork, Network
from hybrid.scaling import Scaler
from hybrid.settings import Settings

FORMAT = 1
_KEY = "hybrid-mil"
_KINDS: dict[str, type] = {
    "bags": Bags,
    "blend": Blend,
    "forest": Forest,
    "generative_network": GenerativeNetwork,
    "kernel_machine": KernelMachine,
    "network": Network,
    "scaler": Scaler,
    "svm": Svm,
    "view": View,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}


def write(path: str | os.PathLike[str], content: dict[str, Any]) -> None:
    arrays: dict[str, Array] = {}
    header = {"format": FORMAT, "written_by": __version__, "content": _encode(content, arrays)}
    with replacing(Path(path)) as partial:
        partial.write_bytes(save(arrays, metadata={_KEY: json.dumps(header)}))


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    if not Path(path).is_file():
        raise InputError(f"there is no model file at {path}. Make one with `hybrid-mil fit`.")
    try:
        with safe_open(path, framework="numpy") as file:
            header = json.loads(file.metadata()[_KEY])
            if header["format"] <= FORMAT:
                return dict(_decode(header["content"], file))
    except (SafetensorError, OSError, KeyError, TypeError, ValueError):
        raise InputError(
            f"{path} is not a hybrid-mil model, or is damaged. Make one with `hybrid-mil fit`."
        ) from None
    raise InputError(
        f"{path} has format version {header['format']}, and this release reads up to {FORMAT}. "
        "Upgrade hybrid-mil."
    )


def _encode(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.ndarray):
        name = str(len(arrays))
        arrays[name] = np.ascontiguousarray(value)
        return {"array": name}
    if isinstance(value, Settings):
        return {"settings": value.changed()}
    if type(value) in _NAMES:
        fields = {
            f.name: _encode(getattr(value, f.name), arrays) for f in dataclasses.fields(value)
        }
        return {_NAMES[type(value)]: fields}
    if isinstance(value, dict):
        return {"dict": {key: _encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [_encode(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, file: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item, file) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "array":
        return file.get_tensor(content)
    if kind == "settings":
        return Settings.resolve(content)
    fields = {key: _decode(item, file) for key, item in content.items()}
    return fields if kind == "dict" else _KINDS[kind](**fields)
