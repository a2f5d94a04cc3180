"""A fitted estimator as arrays and plain values, with no pickle.

A stored object can only be one of scikit-learn's public estimators, or of the plug-in's classes.
It is rebuilt by setting its attributes, so no code of the file's choosing runs. Functions are never
stored: they are taken from the plug-in, by their place in a fresh estimator or by their name.
"""

from collections.abc import Iterator
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.tree._tree import Tree
from sklearn.utils import all_estimators

from hybrid.errors import InputError
from hybrid.learners.plugins.own_code import OwnCode
from hybrid.options import Value
from hybrid.training.plugin import Plugin
from hybrid.types import Array

_SEQUENCES = {"list": list, "tuple": tuple}


@cache
def _library_classes() -> dict[str, type]:
    return dict(all_estimators())


def _children(value: Any) -> Iterator[tuple[str, Any]]:
    if type(value) in _SEQUENCES.values():
        yield from ((str(place), item) for place, item in enumerate(value))
    elif isinstance(value, dict):
        yield from ((str(key), item) for key, item in value.items())
    elif hasattr(value, "__dict__") and not callable(value):
        yield from vars(value).items()


def arrays_in(estimator: Any) -> Iterator[Array]:
    """Its arrays of numbers, at any depth."""
    waiting, seen = [estimator], set()
    while waiting:
        if id(value := waiting.pop()) not in seen and not isinstance(value, Value | ModuleType):
            seen.add(id(value))
            if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
                yield value
            waiting += [child for _, child in _children(value)]


class StateCodec:
    """Each encoded value is a list: a tag, then its parts."""

    def __init__(self, plugin: Plugin, fresh: Any) -> None:
        self.plugin = plugin
        package = str(getattr(plugin.factory, "__module__", "")).partition(".")[0]
        own = OwnCode(plugin.factory, package).definitions
        self.classes = _library_classes() | {c.__qualname__: c for c in own if isinstance(c, type)}
        self.code = {f"own {one.__qualname__}": one for one in own if "<" not in one.__qualname__}
        self.code |= dict(self._callables(fresh, "estimator"))

    def _callables(self, value: Any, path: str) -> Iterator[tuple[str, Any]]:
        if callable(value):
            yield path, value
        for name, child in _children(value):
            yield from self._callables(child, f"{path}.{name}")

    def encode(self, value: Any, path: str = "estimator") -> list[Any]:
        if isinstance(value, np.generic):
            return ["scalar", self.encode(np.array([value]), path)]
        if isinstance(value, Value):
            return ["plain", value]
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            return ["plain", value]
        if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
            kind = "object" if value.dtype.kind == "O" else "str"
            return ["array", kind, value.shape, self.encode(value.ravel().tolist(), path)]
        if type(value) in _SEQUENCES.values():
            return [
                type(value).__name__,
                *(self.encode(v, f"{path}.{k}") for k, v in _children(value)),
            ]
        if type(value) is dict:
            pairs = [
                [self.encode(k, path), self.encode(v, f"{path}.{k}")] for k, v in value.items()
            ]
            return ["dict", *pairs]
        if sparse.issparse(value):
            rows = value.tocsr()
            return ["sparse", rows.data, rows.indices, rows.indptr, rows.shape]
        if isinstance(value, np.random.RandomState):
            return ["random", self.encode(value.get_state(), path)]
        if type(value) is Tree:
            _, shape, state = value.__reduce__()
            columns = {name: state["nodes"][name] for name in state["nodes"].dtype.names}
            return ["tree", self.encode(shape, path), self.encode(state | {"nodes": columns}, path)]
        if callable(value):
            return ["code", self._name_of(value, path)]
        name = type(value).__qualname__
        if self.classes.get(name) is type(value) and hasattr(value, "__dict__"):
            return ["object", name, self.encode(vars(value), path)]
        raise self._refusal(value, path)

    def _name_of(self, value: Any, path: str) -> str:
        # A fresh estimator makes its lambdas anew, so those are matched by their code.
        code = getattr(value, "__code__", value)
        names = [name for name, one in self.code.items() if getattr(one, "__code__", one) is code]
        if path in names or len(names) == 1 or (names and not getattr(value, "__closure__", None)):
            return path if path in names else names[0]
        raise self._refusal(value, path)

    def _refusal(self, value: Any, path: str) -> InputError:
        return InputError(
            f"{self.plugin} can't be saved safely: {path} is a {type(value).__name__}, which only "
            "a pickle could hold. Keep what fit learns in arrays, numbers, lists, dictionaries and "
            "scikit-learn's estimators. It can still run in a study."
        )

    def decode(self, stored: list[Any]) -> Any:
        match stored:
            case ["plain", value]:
                return value
            case ["scalar", array]:
                return self.decode(array)[0]
            case ["array", "object" | "str" as kind, shape, items]:
                flat = np.fromiter(self.decode(items), object)
                return flat.astype(kind).reshape(shape)
            case ["list" | "tuple" as kind, *items]:
                return _SEQUENCES[kind](map(self.decode, items))
            case ["dict", *pairs]:
                return {self.decode(key): self.decode(item) for key, item in pairs}
            case ["sparse", data, indices, starts, shape]:
                matrix = sparse.csr_matrix((data, indices, starts), shape=tuple(shape))
                matrix.check_format()
                return matrix
            case ["random", state]:
                random = np.random.RandomState()
                random.set_state(self.decode(state))
                return random
            case ["tree", shape, state]:
                return _tree(self.decode(shape), self.decode(state))
            case ["code", name] if name in self.code:
                return self.code[name]
            case ["object", name, attributes] if name in self.classes:
                restored: Any = object.__new__(self.classes[name])
                vars(restored).update(self.decode(attributes))
                return restored
        raise InputError(
            f"the model doesn't fit {self.plugin} as it is now. Load the model with the code that "
            "it was trained with."
        )


def _tree(shape: tuple[Any, ...], state: dict[str, Any]) -> Tree:
    tree, columns = Tree(*shape), state["nodes"]
    nodes = np.zeros(len(columns["feature"]), tree.__getstate__()["nodes"].dtype)
    for name in nodes.dtype.names or ():
        nodes[name] = columns[name]
    # The compiled tree follows these numbers without a check of its own.
    inner = np.flatnonzero(nodes["left_child"] != -1)
    children = np.stack([nodes["left_child"][inner], nodes["right_child"][inner]])
    features = nodes["feature"][inner]
    sound = (inner < children) & (children < len(nodes)) & (features >= 0) & (features < shape[0])
    if not len(nodes) or not sound.all():
        raise ValueError("a tree's nodes point outside it")
    tree.__setstate__(state | {"nodes": nodes, "node_count": len(nodes)})
    return tree
