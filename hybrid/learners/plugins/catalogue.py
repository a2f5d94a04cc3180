"""The plug-ins that this process knows, by kind and name."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from inspect import signature
from pathlib import Path
from typing import Any

from hybrid.errors import InputError, suggestion
from hybrid.learners.plugins.user_code import HashedPickle, source_files
from hybrid.training.plugin import NAMED_BY, Kind, Plugin, is_of_torchmil, users_code

ENTRY_POINTS = "hybrid_mil.plugins"
_TORCHMIL = "torchmil."


@dataclass
class Entry:
    """A registered factory with where it came from, from which its `Plugin` is made."""

    kind: Kind
    name: str
    factory: Callable[..., Any]
    module: str  # that registered it
    file: str | None  # of that module; None for a notebook
    text: str  # of that file, as it was then; empty for the main program
    load: object | None  # stands for the call of `load_plugins` that ran the file, if any
    imported: tuple[str, ...] = ()  # the modules beside that file that running it loaded
    plugin: Plugin | None = None
    stale: bool = True

    def current(self) -> Plugin:
        """Return the plug-in, which stays the same object while its checksum does."""
        if self.stale or self.plugin is None:
            checksum, modules = self._checksum_and_modules()
            if self.plugin is None or self.plugin.checksum != checksum:
                self.plugin = Plugin(self.kind, self.name, self.factory, checksum, modules)
            self.stale = False
        return self.plugin

    def _checksum_and_modules(self) -> tuple[str, tuple[str, ...]]:
        folder = str(Path(self.file).parent) if self.file else ""
        package = self.module.partition(".")[0]
        pickle = HashedPickle(self.factory, package, folder)
        sources = source_files([self.module, *self.imported, *pickle.modules], package)
        helpers = [source for name, source in sorted(sources.items()) if name != self.module]
        digest = hashlib.sha256(b"\0".join([self.text.encode(), *helpers, pickle.digest.digest()]))
        return digest.hexdigest()[:12], tuple(sorted({*sources, *pickle.modules}))


ENTRIES: dict[tuple[Kind, str], Entry] = {}


def find(kind: Kind, name: Any) -> Plugin | None:
    if not isinstance(name, str):
        return None
    if kind == "network" and name.startswith(_TORCHMIL) and (kind, name) not in ENTRIES:
        ENTRIES[kind, name] = Entry(
            kind, name, _of_torchmil(name), "torchmil.models", None, "", None
        )
    if (kind, name) not in ENTRIES:
        _load_entry_points()
    return ENTRIES[kind, name].current() if (kind, name) in ENTRIES else None


def _of_torchmil(name: str) -> Callable[..., Any]:
    try:
        from torchmil import models
    except ImportError:
        raise InputError(
            f"{name} needs its library. Install it with: pip install torchmil"
        ) from None
    known = {
        _TORCHMIL + title: model
        for title, model in vars(models).items()
        if is_of_torchmil(model) and next(iter(signature(model).parameters)) == "in_shape"
    }
    if name not in known:
        usable = (title for title in known if not hasattr(known[title], "update_prototypes"))
        raise InputError(f"there is no {name} to train by name. There are: {', '.join(usable)}.")
    return known[name]


@contextmanager
def hidden() -> Iterator[None]:
    """Know of no plug-in for a while."""
    entries = dict(ENTRIES)
    ENTRIES.clear()
    try:
        yield
    finally:
        ENTRIES.update(entries)


def refresh() -> None:
    """Look at the code again: a notebook can redefine a helper without the plug-in."""
    for entry in ENTRIES.values():
        entry.stale |= entry.load is None


def parameters() -> dict[str, str]:
    """Return the parameters of all known plug-ins, each with the name of a plug-in that has it."""
    return {key: entry.name for entry in ENTRIES.values() for key in entry.current().parameters}


def unknown(key: str, kind: Kind, name: Any, built_in: Iterable[str]) -> InputError:
    """Return the error for a setting `key` whose value names nothing built in and no plug-in."""
    known = [*built_in, *(entry.name for entry in ENTRIES.values() if entry.kind == kind)]
    for other in ENTRIES.values():
        if other.name == name:
            right = NAMED_BY[other.kind]
            return InputError(
                f"{name!r} is no {key}, but a plug-in {other.kind}. Set it as {right}."
            )
    return InputError(
        f"{key} must be one of {', '.join(known)}, not {name!r}.{suggestion(str(name), known)} "
        "If it is a plug-in, give its file with `plugins`."
    )


@cache
def _load_entry_points() -> None:
    """Import the installed plug-ins. That can take seconds, so it waits for an unknown name."""
    for point in entry_points(group=ENTRY_POINTS):
        with users_code(f"the installed plug-in {point.value}"):
            point.load()
