"""A plug-in's checksum, which hashes the user's source files and a pickle of the plug-in.

The files count as text, so any edit to them is seen. The pickle holds what they don't: code from a
notebook or the main program, and values that were read from elsewhere. It is never loaded.
"""

import ast
import dis
import hashlib
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle

from hybrid.errors import InputError

# These say where a function was loaded from and what else was imported, not what it computes.
_WHEREABOUTS = {"__module__", "__package__", "__file__", "__path__", "_cloudpickle_submodules"}
_PLAIN_DATA = (int, float, str, tuple, list, dict)


@cache
def _library_folders() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    ours = [Path(__file__).parents[2], Path(__file__).parents[3] / "sweeps"]
    return [path.resolve() for path in (*map(Path, folders), *ours)]


@cache
def is_users_file(file: str) -> bool:
    """Return whether this is a Python file of the user's, and not of an installed library."""
    path = Path(file).resolve()
    installed = "site-packages" in path.parts or any(map(path.is_relative_to, _library_folders()))
    return path.suffix == ".py" and not installed


def _is_users(namespace: Mapping[str, Any], package: str) -> bool:
    """Return whether a module is the user's. The plug-in's `package` is, even when installed."""
    name, file = namespace.get("__name__", "__main__"), namespace.get("__file__")
    in_package = name.partition(".")[0] == package and str(file).endswith(".py")
    return name == "__main__" or in_package or bool(file and is_users_file(file))


def source_files(modules: Iterable[str], package: str) -> dict[str, bytes]:
    """Return the source of the user's among these modules and all that they import, by name.

    The main program is left out, because it also holds the study, which may be widened.
    """
    waiting, sources = list(modules), dict[str, bytes]()
    while waiting:
        name = waiting.pop()
        if "." in name:
            waiting.append(name.rpartition(".")[0])
        namespace = getattr(sys.modules.get(name), "__dict__", {})
        file = Path(namespace.get("__file__") or "")
        if name not in (*sources, "__main__") and file.is_file() and _is_users(namespace, package):
            sources[name] = file.read_bytes().replace(b"\r\n", b"\n")
            waiting += _imported_names(sources[name], namespace.get("__package__") or "")
    return sources


def _imported_names(source: bytes, package: str) -> Iterator[str]:
    with suppress(SyntaxError, ImportError):  # the file may be under edit
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


class HashedPickle(cloudpickle.Pickler):
    """The hash of a factory as cloudpickle would send it to a worker, with the user's code inside.

    It leaves out what differs between processes or folders. Libraries count by name alone.
    """

    def __init__(self, factory: Any, package: str, folder: str = "") -> None:
        self.digest = hashlib.sha256()
        super().__init__(SimpleNamespace(write=self.digest.update), protocol=4)
        self.package, self.folder = package, folder
        self.definitions: list[Any] = []  # the user's classes and functions in the pickle
        self.modules: set[str] = set()  # that those come from, or that they use
        self._used_modules: dict[str, ModuleType] = {}  # those that are used as `module.member`
        self._strings: set[str] = set()
        self._makes_up_names = False
        with ExitStack() as self._registrations:
            self.dump(factory)
            self._dump_used_members()
        # A module's other functions may be reached by a name that is made up at run time.
        for member in (*self.definitions, *self.module_members()):
            if isinstance(member, FunctionType) and _is_users(member.__globals__, package):
                _check_imports(member.__code__, package)

    def module_members(self) -> list[Any]:
        """Return all that the user's modules hold, where the plug-in uses them as modules."""
        return [
            member for module in self._used_modules.values() for member in vars(module).values()
        ]

    def _dump_used_members(self) -> None:
        """Add each member of the user's modules that the pickle so far may refer to."""
        dumped: set[tuple[str, str]] = set()
        while waiting := {
            (name, member)
            for name, module in self._used_modules.items()
            for member, value in vars(module).items()
            if member in self._strings or (self._makes_up_names and isinstance(value, _PLAIN_DATA))
            if (name, member) not in dumped and not member.startswith("__")
        }:
            dumped |= waiting
            self.dump([vars(self._used_modules[name])[member] for name, member in sorted(waiting)])

    def persistent_id(self, value: Any) -> Any:
        """Return what stands for `value` in any process, or None to pickle it as it is."""
        torch = sys.modules.get("torch")
        if type(value) is str or isinstance(value, PurePath):
            self._strings.add(str(value))
            return str(value).removeprefix(self.folder).encode(errors="surrogatepass")
        if type(value) is tuple:  # a copy, as a pickle shows which equal tuples are one object
            return (*value,)
        if type(value) in (set, frozenset):
            return sorted(value, key=repr)
        if type(value) is dict and value.keys() & _WHEREABOUTS:
            return {key: value[key] for key in value if key not in (*_WHEREABOUTS, "__name__")}
        if isinstance(value, CodeType):
            self._makes_up_names |= bool({"getattr", "vars", "__dict__"} & {*value.co_names})
            return value.replace(co_filename="", co_firstlineno=1, co_linetable=b"")
        if isinstance(value, ModuleType):
            if self._note_if_users(vars(value)):
                self._used_modules[value.__name__] = value
            return [value.__name__]
        if isinstance(value, type) and (module := sys.modules.get(value.__module__)):
            if not self._note_if_users(vars(module)):
                return [value.__module__, value.__qualname__]
        elif torch and isinstance(value, torch.Tensor):  # whose pickle holds an address
            return [str(value.dtype), value.detach().cpu().to_dense().double().numpy()]
        return None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type):  # which cloudpickle would give a random id
            self.definitions.append(value)
            members = {
                name: member
                for name, member in vars(value).items()
                if not name.startswith("__") or isinstance(member, FunctionType)
            }
            return _pickled_as(value.__qualname__, value.__bases__, members)
        if isinstance(value, FunctionType):
            return self._reduce_function(value)
        try:
            reduce = self.dispatch_table.get(type(value))
            recipe = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:  # a lock or an open file, which holds no code, or TorchScript
            return _pickled_as(
                type(value), re.sub("#.*", "", str(getattr(value, "inlined_graph", "")))
            )
        if isinstance(recipe, str):  # only a name, as for a function under functools.cache
            return _pickled_as(recipe, getattr(value, "__wrapped__", None))
        return recipe

    def _reduce_function(self, function: FunctionType) -> Any:
        if not self._note_if_users(function.__globals__):
            # A library's decorator holds the user's function, or several as singledispatch does.
            wrapped = [vars(function).get(name) for name in ("__wrapped__", "registry")]
            inside = wrapped if any(wrapped) else function.__closure__
            return _pickled_as(function.__globals__["__name__"], function.__qualname__, inside)
        self.definitions.append(function)
        module = sys.modules.get(function.__module__)
        if module and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self._registrations.callback(cloudpickle.unregister_pickle_by_value, module)
        return super().reducer_override(function)

    def _note_if_users(self, namespace: Mapping[str, Any]) -> bool:
        if is_users := _is_users(namespace, self.package):
            self.modules.add(namespace.get("__name__", "__main__"))
        return is_users


def _pickled_as(*parts: Any) -> tuple[Any, ...]:
    """Return a recipe for pickle that holds `parts` as its state, where they may form a cycle."""
    return object, (), parts


def _check_imports(code: CodeType, package: str) -> None:
    """Refuse a function that imports the user's modules, as those are neither hashed nor sent."""
    folders = [str(Path(code.co_filename).parent), *sys.path]
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            _check_imports(step.argval, package)
        elif step.opname == "IMPORT_NAME":
            top = step.argval.partition(".")[0]
            spec = PathFinder.find_spec(top, folders) if top else None
            if top in ("", package) or (spec and spec.origin and is_users_file(spec.origin)):
                raise InputError(
                    f"{code.co_name} imports {step.argval or 'a neighbour'!r} inside a function, "
                    "where workers would not find it. Move the import to the top of the file."
                )
