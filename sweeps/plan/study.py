"""Study files: found, parsed and validated, with no data read and no Ray started."""

import os
import shlex
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from pydantic import Field

from hybrid.errors import InputError, inside, listing, suggestion
from hybrid.learners.plugins import catalogue
from hybrid.learners.plugins.user_code import is_users_file
from hybrid.loading import BUILT_IN, is_built_in
from hybrid.notices import about, notify
from hybrid.options import Options
from hybrid.plugins import load_plugins
from hybrid.samples.files.location import is_address
from hybrid.splits import Splits
from hybrid.training.plugin import Plugin
from hybrid.training.settings import Settings
from hybrid.types import PathLike
from sweeps.plan.grid import expand, twins_and_controls
from sweeps.plan.sources import DataSource, sources_of, with_absolute_paths
from sweeps.store.manifest import Cell, ReportOptions

MAX_TRIALS = 2_000_000
_FOLDER = Path(__file__).parents[1] / "studies"


class _Outline(Options):
    """These are the keys at the top of a study file."""

    name: str = Field("study", description="text")
    description: str = Field("", description="text")
    plugins: list[str] = Field([], description="a list of Python files")
    datasets: list[str | dict[str, Any]] = Field(
        min_length=1, description="a list of names, paths, or tables with a path"
    )
    splits: dict[str, Any] = Field({}, description="a [splits] table")
    grid: list[dict[str, Any]] = Field(min_length=1, description="one or more [[grid]] tables")
    report: dict[str, Any] = Field({}, description="a [report] table")


@dataclass(frozen=True)
class Study:
    """A study says which settings to train on which data and splits. No data is read yet."""

    name: str
    description: str
    sources: tuple[DataSource, ...]
    splits: Splits
    cells: tuple[Cell[Settings], ...]
    report: ReportOptions
    text: str
    origin: str | None  # what to pass to `hybrid-mil run` to get it again; None for a dictionary
    added_plugins: tuple[str, ...] = ()  # files that the study itself doesn't name

    def command(self, file: str) -> str:
        """Return the shell command that runs this study from `file`."""
        flags = [word for path in self.added_plugins for word in ("--plugin", path)]
        return shlex.join(["hybrid-mil", "run", file, *flags, "--out", "DIR"])


def built_in_studies() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def is_study(source: PathLike) -> bool:
    """Say whether `source` may be a study. That is false for what can only be data."""
    if str(source) in built_in_studies() or Path(source).suffix.lower() == ".toml":
        return True
    if is_built_in(str(source)) or is_address(source):
        return False
    return not os.path.exists(source)  # noqa: PTH110


def load_study(
    source: PathLike | Mapping[str, Any],
    plugins: Sequence[PathLike] = (),
) -> Study:
    """Read and check a study, without reading its data.

    Parameters
    ----------
    source : str, path or dict
        A built-in study's name, a TOML file, or a dictionary with such a file's keys.
    plugins : sequence of str or path, optional
        Python files of plug-ins to load, beside those that the study names.

    Returns
    -------
    Study
        The study, which `run` accepts. Its `cells` list each setting on each data set, with their
        `dataset`, `settings` and number of `repeats`.
    """
    try:
        return _load(source, plugins)
    except RecursionError:
        raise InputError(
            f"{'the study' if isinstance(source, Mapping) else source} has lists or tables nested "
            "too deeply to read. A study needs four levels at most, so remove the extra brackets."
        ) from None


def _load(source: PathLike | Mapping[str, Any], plugins: Sequence[PathLike]) -> Study:
    if isinstance(source, Mapping):
        table = _plain(source)
        try:
            text = tomli_w.dumps(with_absolute_paths(table))  # so that it runs from anywhere
        except TypeError as error:
            raise InputError(
                f"a study holds text, numbers, lists and tables only: {error}"
            ) from None
        return _study(table, text, Path.cwd(), None, plugins)
    path = _FOLDER / f"{source}.toml" if str(source) in built_in_studies() else Path(source)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise InputError(
            f"{str(source)!r} is neither a file nor a built-in study."
            f"{suggestion(str(source), [*built_in_studies(), *BUILT_IN])} "
            f"The built-in studies are: {', '.join(built_in_studies())}."
        ) from None
    except (OSError, UnicodeError) as error:
        raise InputError(f"{source} can't be read: {error}. Save it as UTF-8 text.") from None
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{source}: this is not valid TOML: {error}.") from None
    return _study(table, text, path.absolute().parent, str(source), plugins)


def _plain(value: Any) -> Any:
    """Turn tuples, ranges, arrays and paths into the values that a TOML file would hold."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _study(
    table: dict[str, Any],
    text: str,
    folder: Path,
    origin: str | None,
    plugins: Sequence[PathLike],
) -> Study:
    with inside(origin or "the study"):
        outline = _Outline.parse({"name": Path(origin or "study").stem, **table})
        with inside("[splits]"):
            splits = _splits(outline.splits)
        with inside("[report]"):
            report = ReportOptions.parse(outline.report)
        with inside("datasets"):
            sources = sources_of(outline.datasets, folder)
        catalogue.refresh()
        loaded = load_plugins(
            *(folder / Path(file).expanduser() for file in outline.plugins), *plugins
        )
        cells = _cells(outline.grid, [source.name for source in sources], splits)
        asked = report.baseline.items()
        if asked and not any(asked <= cell.settings.values.items() for cell in cells):
            raise InputError(
                f"[report]: baseline matches no setting of the study: {report.baseline}."
            )
    return Study(
        outline.name,
        outline.description,
        sources,
        splits,
        cells,
        report,
        text,
        origin,
        tuple(dict.fromkeys([*map(str, plugins), *_files_loaded_elsewhere(cells, loaded)])),
    )


def _files_loaded_elsewhere(cells: Iterable[Cell[Settings]], loaded: list[Plugin]) -> list[str]:
    """List the files of plug-ins that the program imported. Those that it defined have none."""
    used = {plugin for cell in cells for plugin in cell.settings.plugins}.difference(loaded)
    entries = (catalogue.ENTRIES[plugin.kind, plugin.name] for plugin in used)
    return sorted(e.file for e in entries if e.file and e.text and is_users_file(e.file))


def _splits(table: dict[str, Any]) -> Splits:
    splits = Splits.parse(table)
    if "folds" in table and "kind" not in table:
        raise InputError(f'folds has no effect on {splits.kind}. Add kind = "kfold".')
    if (idle := "test_fraction" if splits.kind == "kfold" else "folds") in table:
        notify(f"[splits]: {idle} has no effect on {splits.kind}.")
    return splits


def _cells(
    grids: list[dict[str, Any]], names: list[str], splits: Splits
) -> tuple[Cell[Settings], ...]:
    """Cross each grid with its data sets. A cell of several grids gets the most repeats."""
    repeats: dict[tuple[str, Settings], int] = {}
    row_names: dict[Settings, str] = {}
    for number, table in enumerate(grids, start=1):
        with inside(f"[[grid]] {number}"), about(f"[[grid]] {number}"):
            every, options = expand(table)
            chosen = [n if n in names else n.lower() for n in options.datasets or names]
            if unknown := sorted(set(chosen) - set(names)):
                raise InputError(f"{listing(unknown)} is not in the study's {listing(names)}.")
        if options.name:
            row_names = dict.fromkeys(every, options.name) | row_names
        every = list(
            dict.fromkeys([*every, *(s for one in every for s in twins_and_controls(one))])
        )
        wanted = options.repeats or splits.repeats
        _check_trials(len(chosen) * len(every) * wanted, splits)
        for name in chosen:
            for settings in every:
                repeats[name, settings] = max(wanted, repeats.get((name, settings), 0))
        _check_trials(sum(repeats.values()), splits)
    if len(tries := {settings.values.get("tries", 0) for _, settings in repeats} - {0}) > 1:
        raise InputError(
            f"its searches have {listing(sorted(tries))} tries, which would favour the one with "
            "the most. Give them all the same number."
        )
    return tuple(
        Cell(name, settings, count, row_names.get(settings))
        for (name, settings), count in repeats.items()
    )


def _check_trials(repeats: int, splits: Splits) -> None:
    trials = repeats * splits.folds_per_repeat * splits.inits
    if trials > MAX_TRIALS:
        raise InputError(
            f"the study has at least {trials:,} trials, and the limit is {MAX_TRIALS:,}. "
            "Shorten the lists, lower the repeats, or make several studies."
        )
