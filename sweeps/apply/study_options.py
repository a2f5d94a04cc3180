"""How a study read a file, so that its model is trained on the same features and target.

A store has the study's text, but doesn't know where the study's file was. Folders also move. So
the data is known by the end of its path, and the study's other paths are found from the data's.
"""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.reading.options import SPLIT_OPTIONS, paths_in, with_paths
from hybrid.samples.files.location import is_address
from hybrid.spelling import key
from hybrid.tasks import TASKS
from sweeps.plan.sources import DataSource, sources_of

COLUMN_OPTIONS = frozenset(option for task in TASKS for option in task.column_options)
_RIVALS = ({*SPLIT_OPTIONS}, {"label_column", "label_columns"})  # one replaces all of its set
_UNKNOWN = "(unknown)"
_STUDY_FOLDER = Path("/", *[_UNKNOWN] * 20)  # deep enough for any `..`


class Inherited(NamedTuple):
    options: dict[str, Any]
    guessed: list[str]  # the options whose files could only be looked for in the current folder
    dataset: str | None = None  # its name in the study


def inherited_options(data: object, study_text: str, given: Mapping[str, Any]) -> Inherited:
    """Return the study's reading options for this data, other than those that `given` replaces."""
    if not (trained := sources_of(tomllib.loads(study_text).get("datasets", []), Path())):
        return Inherited({}, [])
    sources, here = [s for one in trained for s in (one, *one.external)], _place_of(data)
    if (source := _with_the_target(_closest(sources, here), given)) is None or here is None:
        if any(source.options.keys() - given.keys() for source in trained):
            notify("No single entry of the study names this data, so no options are taken from it.")
        return Inherited({}, [])
    options = _not_replaced(source.options, given)
    guessed = [
        option
        for option, value in options.items()
        if any(_moved(path, source.source, here) is None for path in paths_in({option: value}))
    ]
    for option in guessed:
        paths = [path for path in paths_in({option: options[option]}) if not is_address(path)]
        if not all(Path(path).exists() for path in paths):
            raise InputError(
                f"the study's `{option}` is relative to the study's file, and a store doesn't say "
                f"where that is. Run this from that file's folder, or give `{option}` here too."
            )
    if shown := sorted(options.keys() - {"other_targets"}):
        notify(f"The data is read with the study's {listing(shown, len(shown))}.")
    options = with_paths(options, lambda path: _moved(path, source.source, here) or path)
    return Inherited(options, guessed, source.name if source in trained else None)


def _not_replaced(options: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A column that gave the study's target or splits stays out of the features all the same."""
    replaced = set(given).union(*(rivals for rivals in _RIVALS if given.keys() & rivals))
    kept = {option: value for option, value in options.items() if option not in replaced}
    of_columns = replaced & {*COLUMN_OPTIONS, "split_column", "leave_out"}
    in_use = {key(name) for option in of_columns for name in _names(given.get(option))}
    displaced = [name for option in sorted(of_columns) for name in _names(options.get(option))]
    others = [*kept.pop("other_targets", ()), *displaced]
    if others := [name for name in others if key(name) not in in_use]:
        kept["other_targets"] = others
    return kept


def _names(value: Any) -> list[str]:
    listed = value if isinstance(value, list | tuple) else [value]
    return [name.strip() for one in listed if one is not None for name in str(one).split(",")]


def _place_of(data: object) -> str | Path | None:
    """As a `DataSource` has it. Data in memory has none."""
    if not isinstance(data, str | os.PathLike):
        return None
    place = sources_of([os.fspath(data)], Path.cwd())[0].source
    return place if isinstance(place, str) else Path(os.path.normpath(place))


def _closest(sources: list[DataSource], here: str | Path | None) -> list[DataSource]:
    """Those whose path shares the longest ending. A path that is shared whole goes first."""
    if not isinstance(here, Path):
        return [source for source in sources if source.source == here]
    ranked = []
    for source in sources:
        if isinstance(there := source.source, Path):
            shared, names = _shared_names(there, here), set(there.parts) - {".."}
            if shared or (not names and here.is_dir()):  # a study may lie among its bags
                ranked.append(((shared, shared >= len(names)), source))
    return [source for rank, source in ranked if rank == max(rank for rank, _ in ranked)]


def _shared_names(one: Path, other: Path) -> int:
    pairs = zip(reversed(one.parts[bool(one.root) :]), reversed(other.parts), strict=False)
    return [*(first == second for first, second in pairs), False].index(False)


def _with_the_target(sources: list[DataSource], given: Mapping[str, Any]) -> DataSource | None:
    """Of several readings of one file, take the one whose target has the given columns."""
    if len(sources) < 2:
        return next(iter(sources), None)
    if not (wanted := _target_in(given)):
        if targets := [source.target for source in sources if source.target]:
            raise InputError(
                f"the study asks about {listing(targets)}. Name one target's column, as with "
                "`label_column` or `time_column`."
            )
        return None
    fitting = [source for source in sources if wanted <= _target_in(source.options)]
    # A target of survival may also have a `label_column`, which only picks its bags.
    exact = [source for source in fitting if wanted == _target_in(source.options)]
    return next((found[0] for found in (exact, fitting) if len(found) == 1), None)


def _target_in(options: Mapping[str, Any]) -> set[tuple[str, str]]:
    """Each column and class that these options name, with its role."""
    return {
        (option.removesuffix("s"), key(name))  # so label_columns is label_column
        for option in (*COLUMN_OPTIONS, "classes")
        for name in _names(options.get(option))
    }


def _moved(path: str, there: str | Path, here: str | Path) -> str | None:
    """Find a study's path, now that its data `there` is `here`. None means unknown."""
    is_fixed = is_address(path) or Path(path).is_absolute()
    if isinstance(there, str) or isinstance(here, str) or is_address(path):
        return path if is_fixed else None
    shared = _shared_names(there, here)
    old, new = (Path(*place.parts[: len(place.parts) - shared]) for place in (there, here))
    relative = os.path.relpath(_STUDY_FOLDER / path, _STUDY_FOLDER / old)
    moved = os.path.normpath(new / relative)
    if is_fixed:
        return moved if Path(path).is_relative_to(old) and Path(moved).exists() else path
    return None if _UNKNOWN in relative else moved
