"""Everything of the user's own that a plug-in reaches: what to checksum, and what workers lack.

The walk follows names from function to function and stops at installed libraries. It reads the code
as it is in memory, so it also covers a notebook, where there is no file.
"""

import ast
import dis
import hashlib
import itertools
import re
import site
import sys
import sysconfig
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from hybrid.errors import InputError

_PLAIN = (bool, int, float, complex, bytes, type(None))


@cache
def _library_folders() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    ours = [Path(__file__).parents[2], Path(__file__).parents[3] / "sweeps"]
    return [path.resolve() for path in (*map(Path, folders), *ours)]


@cache
def is_own_file(file: str) -> bool:
    path = Path(file).resolve()
    installed = "site-packages" in path.parts or any(map(path.is_relative_to, _library_folders()))
    return path.suffix == ".py" and not installed


class OwnCode:
    def __init__(
        self,
        root: Any,
        package: str,
        text: str = "",
        folder: str = "",
        home: str = "",
        imported: Iterable[str] = (),
    ) -> None:
        """`package` is the user's own wherever it is installed.

        `text` joins the checksum, and `folder` is taken off any path, so that it may be moved.
        `home` is the module that has that text, and `imported` are modules that it has loaded.
        """
        self.package, self.folder, self._imported = package, folder, imported
        self._used_in_part: list[ModuleType] = []
        self.definitions: list[Any] = []  # the user's classes and functions
        self._modules: set[str] = set()
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each value, so no id comes twice
        digest = hashlib.sha256(text.encode())
        for part in self._parts(root):
            digest.update(part if isinstance(part, bytes) else f"{part!r};".encode())
        for module in self._used_in_part:  # which travels whole, with all that it imports
            deque(self._parts(module), maxlen=0)
        helpers = self._helpers(home)
        # Code can be reached in ways that no walk follows, so any edit to these counts.
        for _, source in sorted(helpers.items()):
            digest.update(source.replace(b"\r\n", b"\n"))
        self.checksum = digest.hexdigest()[:12]
        self.modules = tuple(sorted(self._modules))

    def _helpers(self, home: str) -> dict[str, bytes]:
        """The source of the user's modules that the code reaches, and of those that they import."""
        if not home:
            return {}
        waiting, sources = [home, *self._modules, *self._imported], dict[str, bytes]()
        while waiting:
            name = waiting.pop()
            namespace = getattr(sys.modules.get(name), "__dict__", {})
            file = Path(namespace.get("__file__") or "")
            if name not in (*sources, "__main__") and file.is_file() and self._is_own(namespace):
                sources[name] = file.read_bytes()
                waiting += _imports(sources[name], namespace.get("__package__") or "")
        return {name: source for name, source in sources.items() if name != home}

    def _is_own(self, namespace: dict[str, Any]) -> bool:
        name, file = namespace.get("__name__", "__main__"), namespace.get("__file__")
        in_package = name.partition(".")[0] == self.package and str(file).endswith(".py")
        own = name == "__main__" or in_package or bool(file and is_own_file(file))
        if own:
            self._modules.add(name)
        return own

    def _parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, str | PurePath):
            yield str(value).removeprefix(self.folder)
        elif type(value) in _PLAIN:
            yield value
        elif isinstance(value, tuple | list):
            yield len(value)
            if not isinstance(value, list) or self._is_new(value):
                for item in value:
                    yield from self._parts(item)
        elif isinstance(value, set | frozenset):  # whose order changes from process to process
            yield sorted(OwnCode(item, self.package).checksum for item in value)
        elif not self._is_new(value):
            yield self._seen[id(value)][0]
        elif isinstance(value, dict):
            yield from self._parts(tuple(value.items()))
        elif isinstance(value, ModuleType):
            own = self._is_own(vars(value))
            yield from self._members(vars(value)) if own else [value.__name__]
        elif isinstance(value, FunctionType):
            yield from self._function(value)
        elif isinstance(value, type):
            yield from self._class(value)
        else:
            yield from self._object(value)

    def _is_new(self, value: Any) -> bool:
        new = id(value) not in self._seen
        self._seen.setdefault(id(value), (len(self._seen), value))
        return new

    def _members(self, namespace: Any) -> Iterator[Any]:
        for name, value in namespace.items():
            if not name.startswith("__") or isinstance(value, FunctionType):
                yield from self._parts((name, value))

    def _class(self, value: type) -> Iterator[Any]:
        yield value.__qualname__
        home = sys.modules.get(value.__module__)
        if home is None or self._is_own(vars(home)):
            self.definitions.append(value)
            yield from self._parts(value.__bases__)
            yield from self._members(vars(value))
        else:
            yield value.__module__

    def _function(self, value: FunctionType) -> Iterator[Any]:
        yield value.__qualname__
        if not self._is_own(value.__globals__):
            yield from self._parts(vars(value).get("__wrapped__", value.__module__))
            return
        self.definitions.append(value)
        cells = [cell.cell_contents for cell in value.__closure__ or () if _is_filled(cell)]
        yield from self._parts((value.__defaults__, value.__kwdefaults__, *cells))
        yield from self._code(value.__code__, value.__globals__)

    def _code(self, code: CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
        yield from (code.co_code, code.co_names, code.co_varnames)
        for constant in code.co_consts:
            is_code = isinstance(constant, CodeType)
            yield from self._code(constant, namespace) if is_code else self._parts(constant)
        for step, following in itertools.pairwise(dis.get_instructions(code)):
            name = step.argval
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and not name.startswith("__"):
                yield from self._parts(self._used(namespace.get(name), following))
            elif step.opname == "IMPORT_NAME" and self._is_own_import(name, namespace):
                raise InputError(
                    f"{code.co_name} imports {name or 'a neighbour'!r} inside a function, where "
                    "workers would not find it. Move the import to the top of the file."
                )

    def _used(self, value: Any, following: dis.Instruction) -> Any:
        """Of the user's `module.name`, only that name counts."""
        is_attribute = following.opname in ("LOAD_ATTR", "LOAD_METHOD")
        if is_attribute and isinstance(value, ModuleType) and self._is_own(vars(value)):
            self._used_in_part.append(value)
            return getattr(value, following.argval, None)
        return value

    def _is_own_import(self, name: str, namespace: dict[str, Any]) -> bool:
        top, beside = name.partition(".")[0], str(Path(namespace.get("__file__", ".")).parent)
        found = PathFinder.find_spec(top, [beside, *sys.path]) if top else None
        return top in ("", self.package) or bool(
            found and found.origin and is_own_file(found.origin)
        )

    def _object(self, value: Any) -> Iterator[Any]:
        yield from self._parts(type(value))
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.Tensor):  # whose pickle holds an address
            value = value.detach().cpu().to_dense().double().numpy()
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            yield from (value.shape, value.tobytes())
            return
        # Decorators hold the function that they stand for under one of these names.
        if wrapped := [
            getattr(value, n) for n in ("__wrapped__", "fget", "func") if n in dir(value)
        ]:
            yield from self._parts(wrapped)
        try:
            recipe = value.__reduce_ex__(4)
        except Exception:  # a lock or an open file, which holds no code, or TorchScript
            yield re.sub("#.*", "", str(getattr(value, "inlined_graph", "")))
            return
        parts = [recipe] if isinstance(recipe, str) else recipe
        yield from self._parts([list(p) if isinstance(p, Iterator) else p for p in parts])


def _imports(source: bytes, package: str) -> Iterator[str]:
    """The names of modules that it may import."""
    with suppress(SyntaxError, ImportError):  # the file may be under edit
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


def _is_filled(cell: Any) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True
