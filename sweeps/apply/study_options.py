"""How a study read a file, so that its model is trained on the same features and target."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hybrid.errors import InputError, listing
from hybrid.loading import is_built_in
from hybrid.notices import notify
from hybrid.reading.options import SPLIT_OPTIONS, paths_in, with_paths
from hybrid.samples.files.location import is_address
from sweeps.plan.sources import within

_UNKNOWN = "(the study's folder)"


def inherited_options(data: object, study_text: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the study's reading options for this file, other than those that `given` replaces."""
    if not isinstance(data, str | os.PathLike):
        return {}
    if (entry := _entry_for(os.fspath(data), study_text)) is None:
        return {}
    replaced = {"path", "name", "external", *given}
    if given.keys() & set(SPLIT_OPTIONS):
        replaced |= set(SPLIT_OPTIONS)
    folder = _study_folder(os.fspath(data), entry["path"])
    options = {key: value for key, value in entry.items() if key not in replaced}
    options = with_paths(options, lambda path: _normal(within(folder, path)))
    for key, value in options.items():
        if any(_UNKNOWN in path for path in paths_in({key: value})):
            raise InputError(
                f"the study's `{key}` is relative to the study's file, and a store doesn't say "
                f"where that is. Give `{key}` here too, or run this from that file's folder."
            )
    if options:
        notify(f"The data is read with the study's {listing(sorted(options), len(options))}.")
    return options


def _entry_for(data: str, study_text: str) -> dict[str, Any] | None:
    """A study's folder may have moved, so a file is known by the longest path that it ends with."""
    listed = tomllib.loads(study_text).get("datasets", ())
    entries = [entry if isinstance(entry, dict) else {"path": entry} for entry in listed]
    parts = _ending(_located(data))
    for start in range(len(parts)):
        if found := [entry for entry in entries if _ending(entry["path"]) == parts[start:]]:
            return found[0] if len(found) == 1 and "targets" not in found[0] else None
    return None


def _study_folder(data: str, named: str) -> Path:
    """Find the folder from which the study's path leads to the data."""
    if _located(named) == _located(data):
        return Path.cwd()
    above = Path(_located(data)).parts[: -len(_ending(named))]
    return Path(*above, *[_UNKNOWN] * Path(_normal(named)).parts.count(".."))


def _located(source: str) -> str:
    return source.lower() if is_built_in(source) else _normal(within(Path.cwd(), source))


def _ending(source: str) -> tuple[str, ...]:
    """A path's parts after any leading `..`. A built-in name or an address is kept whole."""
    if is_built_in(source) or is_address(source):
        return (f"<{_located(source)}>",)  # so that no file ends with it
    return tuple(part for part in Path(_normal(source)).expanduser().parts if part != "..")


def _normal(path: str) -> str:
    return path if is_address(path) else os.path.normpath(path)
