"""The plug-ins that this process knows, by kind and name."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from hybrid.errors import InputError, suggestion
from hybrid.learners.plugins.own_code import OwnCode
from hybrid.training.plugin import NAMED_BY, Kind, Plugin, users_code

ENTRY_POINTS = "hybrid_mil.plugins"


@dataclass
class Entry:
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
        if self.stale or self.plugin is None:
            folder = str(Path(self.file).parent) if self.file else ""
            package = self.module.partition(".")[0]
            code = OwnCode(self.factory, package, self.text, folder, self.module, self.imported)
            if self.plugin is None or self.plugin.checksum != code.checksum:
                self.plugin = Plugin(
                    self.kind, self.name, self.factory, code.checksum, code.modules
                )
            self.stale = False
        return self.plugin


ENTRIES: dict[tuple[Kind, str], Entry] = {}


def find(kind: Kind, name: Any) -> Plugin | None:
    if not isinstance(name, str):
        return None
    if (kind, name) not in ENTRIES:
        _load_entry_points()
    return ENTRIES[kind, name].current() if (kind, name) in ENTRIES else None


def refresh() -> None:
    """Look at the code again: a notebook can redefine a helper without the plug-in."""
    for entry in ENTRIES.values():
        entry.stale |= entry.load is None


def parameters() -> dict[str, str]:
    """The keyword parameters of all known plug-ins, each with the name of one that has it."""
    return {key: entry.name for entry in ENTRIES.values() for key in entry.current().parameters}


def unknown(key: str, kind: Kind, name: Any, built_in: Iterable[str]) -> InputError:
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
    """Only once a name is unknown, as they may take seconds to import."""
    for point in entry_points(group=ENTRY_POINTS):
        with users_code(f"the installed plug-in {point.value}"):
            point.load()
