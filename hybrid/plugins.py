"""How a user's code becomes a plug-in: four decorators, and a loader for files."""

import inspect
import os
import re
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, TypeVar

from hybrid.errors import InputError, inside
from hybrid.learners import registry
from hybrid.learners.networks.base import NO_TERM
from hybrid.learners.plugins.catalogue import ENTRIES, Entry
from hybrid.learners.plugins.user_code import is_users_file
from hybrid.networks import poolings
from hybrid.networks.options import BUILT_IN_NETWORKS, RESERVED_NETWORKS
from hybrid.training.plugin import GIVEN, Kind, Plugin, users_code
from hybrid.training.stored import PLUGIN_CHECKSUM, TERM, TERM_CHECKSUM

Factory = TypeVar("Factory", bound=Callable[..., Any])

_RESERVED = (
    "method",
    "candidates",
    "init",
    "device",
    "allow_shift",
    PLUGIN_CHECKSUM,
    TERM,
    TERM_CHECKSUM,
)
_neighbours: set[str] = set()  # the modules that the latest load imported from beside its files
_loading: ContextVar[object | None] = ContextVar("loading", default=None)


def register_pooling(name: str) -> Callable[[Factory], Factory]:
    """Make a class or a function known as a pooling, which turns a bag into one vector.

    Parameters
    ----------
    name : str
        The name by which a study selects it, as the value of `pooling`.

    Returns
    -------
    callable
        A decorator that registers `factory(width, ...)` and returns it unchanged. The factory makes
        a torch module that maps `h` [bag, instance, width] and a boolean `mask` [bag, instance] to
        [bag, any width]. Its further parameters become settings.
    """
    return _decorator("pooling", name)


def register_network(name: str) -> Callable[[Factory], Factory]:
    """Make a class or a function known as a network, which replaces the whole architecture.

    Parameters
    ----------
    name : str
        The name by which a study selects it, as the value of `network`.

    Returns
    -------
    callable
        A decorator that registers `factory(features, outputs, ...)` and returns it unchanged. The
        factory makes a torch module that maps `x` [bag, instance, features] and a boolean `mask`
        [bag, instance] to logits [bag, outputs], or to an `Output`. The module may also take
        `coords`, `covariates` and `targets`. The factory's further parameters become settings. It
        may also make a model of torchmil, or be the class of one.
    """
    return _decorator("network", name)


def register_term(name: str) -> Callable[[Factory], Factory]:
    """Make a function known as a term, which can be added to any network's loss.

    Parameters
    ----------
    name : str
        The name by which a study selects it, as the value of `term`.

    Returns
    -------
    callable
        A decorator that registers `term(output, targets, ...)` and returns it unchanged. It gets
        the network's `Output` and the targets [bag, ...] of a batch, and returns one number. Its
        further parameters become settings.
    """
    return _decorator("term", name)


def register_estimator(name: str) -> Callable[[Factory], Factory]:
    """Make a class or a function known as a method that is a scikit-learn estimator.

    Parameters
    ----------
    name : str
        The name by which a study selects it, as the value of `method`.

    Returns
    -------
    callable
        A decorator that registers `factory(...)` and returns it unchanged. The factory makes an
        estimator whose `X` is a list with an unscaled array [instance, feature] for each bag. Its
        parameters become settings.
    """
    return _decorator("estimator", name)


def _decorator(kind: Kind, name: str) -> Callable[[Factory], Factory]:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.+-]*", name):
        raise InputError(
            f'a plug-in needs a name without spaces, as in @hybrid.register_{kind}("my_{kind}"), '
            f"not {name!r}."
        )

    def register(factory: Factory) -> Factory:
        caller = sys._getframe(1).f_globals
        module, file = caller.get("__name__", "__main__"), caller.get("__file__")
        file = str(Path(file).resolve()) if file and Path(file).is_file() else None
        # The main program also holds the study, and widening that must not retrain anything.
        text = Path(file).read_text("latin-1") if file and module != "__main__" else ""
        entry = Entry(kind, name, factory, module, file, text, _loading.get())
        _check_name(entry)
        _check_signature(entry)
        ENTRIES[kind, name] = entry
        return factory

    return register


def _check_name(new: Entry) -> None:
    built_in: dict[Kind, Collection[str]] = {
        "pooling": poolings.names(),
        "network": RESERVED_NETWORKS,
        "term": [NO_TERM],
        "estimator": registry.built_in().keys() - (set(BUILT_IN_NETWORKS) - set(RESERVED_NETWORKS)),
    }
    if new.name in built_in[new.kind]:
        raise InputError(f"the name {new.name!r} is taken by a built-in one. Choose another.")
    old = ENTRIES.get((new.kind, new.name))
    if old is None or old.file is None or old.load not in (None, new.load):
        return  # a notebook's cell, or a file that was loaded for an earlier study, gives way
    same = getattr(old.factory, "__qualname__", None) == getattr(new.factory, "__qualname__", None)
    if old.file != new.file or not same:
        raise InputError(
            f"the name {new.name!r} is taken by another {new.kind}, in {old.file}. Choose another."
        )


def _check_signature(entry: Entry) -> None:
    subject, given = f"the {entry.kind} {entry.name!r}", GIVEN[entry.kind]
    try:
        signature = inspect.signature(entry.factory)
        signature.bind_partial(*given)
    except (TypeError, ValueError):
        wanted = "a class or a function"
        if given:
            wanted += f" whose first parameters are {' and '.join(given)}"
        raise InputError(f"{subject} must be {wanted}.") from None
    if taken := [key for key in list(signature.parameters)[len(given) :] if key in _RESERVED]:
        raise InputError(
            f"{subject} has a parameter {taken[0]!r}, but that name is taken. Rename or remove it."
        )


def load_plugins(*files: str | os.PathLike[str]) -> list[Plugin]:
    """Run Python files that register plug-ins. A file is run anew at each call.

    Parameters
    ----------
    *files : str or path
        The files, each of which may import the modules that lie beside it.

    Returns
    -------
    list of Plugin
        What they registered, each with its `kind`, `name`, `factory` and `checksum`.
    """
    while files and _neighbours:  # so that this load sees an edit, or another folder's helpers
        sys.modules.pop(_neighbours.pop(), None)
    load = object()
    token = _loading.set(load)
    try:
        for path in dict.fromkeys(Path(file).expanduser().resolve() for file in files):
            before, known = dict(ENTRIES), set(_neighbours)
            with inside(path.name):
                _run(path)
            new = [entry for key, entry in ENTRIES.items() if entry is not before.get(key)]
            for entry in new:
                entry.imported = tuple(_neighbours - known)
            if not new:
                raise InputError(
                    f"{path} registers no plug-in. Put @hybrid.register_pooling, register_network, "
                    "register_term or register_estimator above a class or a function."
                )
    finally:
        _loading.reset(token)
    return [entry.current() for entry in ENTRIES.values() if entry.load is load]


def _run(path: Path) -> None:
    spec = spec_from_file_location(
        f"hybrid_mil_plugin_{re.sub(r'[^0-9A-Za-z]', '_', path.stem)}", path
    )
    if spec is None or not path.is_file():
        raise InputError(f"there is no Python file at {path}. Check the plug-in's path.")
    module = sys.modules[spec.name] = module_from_spec(spec)
    with _neighbours_importable(path.parent), users_code("the file"):
        # Not through the import system, whose cache can miss an edit within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))


@contextmanager
def _neighbours_importable(folder: Path) -> Iterator[None]:
    """Let a file import the modules beside it, and note those in `_neighbours`."""
    # Another folder's modules of the same names must not stand in for these.
    for name in list(_neighbours):
        if not Path(str(sys.modules[name].__file__)).is_relative_to(folder):
            del sys.modules[name]
            _neighbours.remove(name)
    known, writes_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = writes_bytecode
        for name in sys.modules.keys() - known:
            file = vars(sys.modules[name]).get("__file__")
            if file and Path(file).is_relative_to(folder) and is_users_file(file):
                _neighbours.add(name)
