"""The entries of a study's `datasets`: where each one's data is, and how to read it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hybrid.errors import InputError, inside
from hybrid.loading import is_built_in
from hybrid.reading.options import SPLIT_OPTIONS, ReadOptions, with_paths
from hybrid.samples.files.location import is_address, without_query

# What an external set takes from its data set. Its columns are found as a model would find them.
_INHERITED = ("classes", "features_key", "decimal", "allow_shift")


@dataclass(frozen=True)
class DataSource:
    name: str
    source: str | Path  # a built-in name, an absolute path or an address
    options: dict[str, Any]
    external: tuple["DataSource", ...] = ()


def sources_of(entries: list[str | dict[str, Any]], folder: Path) -> tuple[DataSource, ...]:
    """Paths are relative to `folder`."""
    sources, named = [], dict[str, DataSource]()
    for source in (_source(entry, folder) for entry in entries):
        if named.get(source.name) != source:
            sources.append(source)
            for member in (source, *source.external):
                if named.setdefault(member.name, member) is not member:
                    raise InputError(
                        f"two data sets are called {member.name!r}. Name one: "
                        '{ path = "FILE", name = "NAME" }.'
                    )
    return tuple(sources)


def _source(entry: Any, folder: Path, inherited: dict[str, Any] | None = None) -> DataSource:
    options = dict(entry) if isinstance(entry, dict) else {"path": entry}
    path, name, external = (options.pop(key, None) for key in ("path", "name", "external"))
    if not isinstance(path, str) or not isinstance(name, str | None):
        raise InputError('a table needs path = "FILE", and its name, if any, must be text.')
    if inherited is not None and (external or options.keys() & set(SPLIT_OPTIONS)):
        raise InputError("an external set is tested whole, so it has no splits or external sets.")
    ReadOptions.parse(options := (inherited or {}) | options)
    options = with_paths(options, lambda path: _within(folder, path))
    handed_on = {key: options[key] for key in _INHERITED if key in options}
    with inside("external"):
        listed = external if isinstance(external, list) else [external]
        others = tuple(_source(other, folder, handed_on) for other in listed if other is not None)
    if is_built_in(path):
        return DataSource(name or path.lower(), path.lower(), options, others)
    located = path if is_address(path) else folder / Path(path).expanduser()
    return DataSource(name or name_of(located), located, options, others)


def _within(folder: Path, path: str) -> str:
    return path if is_address(path) else str(folder / Path(path).expanduser())


def name_of(source: str | os.PathLike[str]) -> str:
    """What a data set is called unless it is named."""
    return Path(Path(without_query(source)).name.removesuffix(".gz").removesuffix(".zip")).stem


def with_absolute_paths(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        kept = {k: v for k, v in value.items() if k in ("grid", "inputs")}  # where keys are names
        value = {k: with_absolute_paths(item, k) for k, item in value.items()} | kept
        return with_paths(value, lambda path: _within(Path.cwd(), path))
    if isinstance(value, list):
        return [with_absolute_paths(item, key) for item in value]
    is_path = key == "plugins" or (
        key in ("datasets", "path", "external")
        and not (is_built_in(str(value)) or is_address(value))
    )
    return str(Path(value).expanduser().absolute()) if is_path and isinstance(value, str) else value
