"""A fitted plug-in estimator as an archive of skops, which holds no pickle.

skops finds classes and functions by importing their modules. That fails for a lambda, and for a
plug-in that has moved to another file. So each of the user's is replaced by a placeholder with a
name, which loading looks up in the plug-in. Objects of the user's classes get their attributes set.
"""

import copy
import inspect
import zipfile
from collections.abc import Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from hybrid.errors import InputError, listing
from hybrid.learners.plugins.user_code import HashedPickle
from hybrid.options import Value
from hybrid.storage.migrations import estimator as migrations
from hybrid.storage.model_file import require
from hybrid.training.plugin import Plugin
from hybrid.types import Array

# skops trusts scikit-learn's estimators, but not these, whose indices it doesn't check.
_CHECKED_HERE = ["sklearn.tree._tree.Tree", f"{sparse.csr_matrix.__module__}.csr_matrix"]


def parts_of(estimator: Any, root: str = "estimator") -> list[tuple[str, Any]]:
    """Return the estimator and all that it holds, each with its path and before its own parts."""
    parts, opened = [(root, estimator)], set()
    for path, part in parts:
        if id(part) not in opened:
            opened.add(id(part))
            parts += [
                (f"{path}.{key}", child)
                for key, child in _children(part)
                if not isinstance(child, Value)
            ]
    return parts


def _children(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, list | tuple | set):
        return enumerate(value)
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return enumerate(np.asarray(value).flat)
    if isinstance(value, type | ModuleType) or inspect.isroutine(value):
        return ()
    return getattr(value, "__dict__", {}).items()


class EstimatorArchive:
    """Writes and reads the fitted estimators of one plug-in."""

    def __init__(self, plugin: Plugin, unfitted: Any) -> None:
        self.plugin = plugin
        # All that a file may name: the user's definitions, and the functions that an unfitted
        # estimator holds. Those go by their place in it, as a lambda has no name.
        self.code = {f"own {part.__qualname__}": part for part in _definitions(plugin)}
        self.code |= {path: part for path, part in parts_of(unfitted) if callable(part)}

    def write(self, estimator: Any) -> Array:
        """Return the archive's bytes, or refuse the innermost attribute that it can't hold."""
        if archive := self._archive(estimator):
            return np.frombuffer(archive, np.uint8)
        innermost_first = reversed(parts_of(estimator))
        path, part = next(
            (path, part) for path, part in innermost_first if not self._archive(part, path)
        )
        raise InputError(
            f"{self.plugin} can't be saved safely: {path} is a {type(part).__name__}, which only "
            "a pickle could hold. Keep what fit learns in arrays, numbers, lists, dictionaries and "
            "scikit-learn's estimators. It can still run in a study."
        )

    def _archive(self, value: Any, root: str = "estimator") -> bytes | None:
        """Return None if skops can't write `value`, or would not trust it when reading."""
        import skops.io  # slow to import

        substitutes: dict[int, Any] = {}  # by id, as deepcopy's memo
        placeholders = []
        for path, part in parts_of(value, root):
            if sparse.issparse(part):
                substitutes[id(part)] = sparse.csr_matrix(part)
            elif _has_other_keys_than_text(part) and type(part) is not dict:
                return None
            elif id(part) not in substitutes and (recipe := self._recipe(path, part)):
                placeholders.append((substitutes.setdefault(id(part), []), *recipe))
        # The placeholders keep their identity in the copy, and in the archive.
        substitutes |= {id(placeholder): placeholder for placeholder, *_ in placeholders}
        try:
            content = copy.deepcopy((value, placeholders), substitutes)
            archive = skops.io.dumps(content, compression=zipfile.ZIP_DEFLATED)
            untrusted = set(skops.io.get_untrusted_types(data=archive)) - {*_CHECKED_HERE}
        except Exception:  # from an object's own __reduce__, for example
            return None
        return None if untrusted else bytes(archive)

    def _recipe(self, path: str, part: Any) -> tuple[str, list[Any] | None] | None:
        """Return a placeholder's name and items, or None for a part that is left to skops."""
        if _has_other_keys_than_text(part):
            return "dict", list(part.items())  # whose keys skops would turn into text
        class_name = f"own {type(part).__qualname__}"
        if self.code.get(class_name) is type(part) and hasattr(part, "__dict__"):
            is_container = isinstance(part, dict | list | tuple | set)
            return None if is_container else (class_name, list(vars(part).items()))
        if not callable(part):
            return None
        # An unfitted estimator makes its lambdas anew, so functions are matched by their code.
        names = [name for name, known in self.code.items() if _code_of(known) is _code_of(part)]
        if isinstance(part, type):
            names = [name for name in names if name.startswith("own ")]
        if path in names:
            return path, None
        is_ambiguous = len(names) > 1 and getattr(part, "__closure__", None)
        return (names[0], None) if names and not is_ambiguous else None

    def read(self, stored: Array | list[Any]) -> Any:
        """Return the estimator in an archive, or in the nested lists of release 0.2.0."""
        import skops.io

        if isinstance(stored, list):
            return _checked(migrations.estimator(stored, self.code, self._code_named))
        archive = stored.tobytes()
        if untrusted := set(skops.io.get_untrusted_types(data=archive)) - {*_CHECKED_HERE}:
            raise InputError(
                f"the model holds {listing(sorted(untrusted))}, which can't be loaded safely. "
                "Use the version of scikit-learn that it was trained with, or fit it again."
            )
        estimator, placeholders = _checked(skops.io.loads(archive, trusted=_CHECKED_HERE))
        restored = {id(mark): self._blank(name, items) for mark, name, items in placeholders}
        for placeholder, name, items in placeholders:
            if items is not None:
                part = restored[id(placeholder)]
                (part if name == "dict" else vars(part)).update(copy.deepcopy(items, restored))
        return copy.deepcopy(estimator, restored)

    def _blank(self, name: str, items: list[Any] | None) -> Any:
        """Return what a placeholder stands for, as yet without its items."""
        if name == "dict":
            return {}
        code = self._code_named(name)
        return code if items is None else object.__new__(code)

    def _code_named(self, name: str) -> Any:
        if name not in self.code:
            raise InputError(
                f"the model doesn't fit {self.plugin} as it is now. Load the model with the code "
                "that it was trained with."
            )
        return self.code[name]


def _definitions(plugin: Plugin) -> Iterator[Any]:
    """Yield the user's classes and named functions that the plug-in can reach."""
    package = str(getattr(plugin.factory, "__module__", "")).partition(".")[0]
    reached = HashedPickle(plugin.factory, package)
    for member in reached.module_members():
        if isinstance(member, type | FunctionType) and member.__module__ in reached.modules:
            yield member
    for definition in reached.definitions:
        if isinstance(definition, type) or "<" not in definition.__qualname__:
            yield definition


def _has_other_keys_than_text(part: Any) -> bool:
    return isinstance(part, dict) and not all(isinstance(key, str) for key in part)


def _code_of(function: Any) -> Any:
    return getattr(function, "__code__", function)


def _checked(estimator: Any) -> Any:
    """Refuse trees and sparse matrices with stray indices, which compiled code would follow."""
    from sklearn.tree._tree import Tree  # slow to import

    for _, part in parts_of(estimator):
        if sparse.issparse(part):
            sparse.csr_matrix.check_format(part)
        elif isinstance(part, Tree):
            require(0 < part.node_count <= part.capacity)
            inner = np.flatnonzero(part.children_left != -1)
            children = np.stack([part.children_left[inner], part.children_right[inner]])
            require(((inner < children) & (children < part.node_count)).all())
            require(((part.feature[inner] >= 0) & (part.feature[inner] < part.n_features)).all())
    return estimator
