"""Splits as other tools save them: lists of ids, or a column that gives each id's part."""

import glob
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import pandas as pd

from hybrid.errors import InputError, inside, listing
from hybrid.notices import about, collected
from hybrid.reading.infer.roles import column_for
from hybrid.reading.recipe import Recipe
from hybrid.reading.source import Instances, Source
from hybrid.reading.tables import names
from hybrid.reading.tables.files import read_table
from hybrid.reading.tables.table import Table, from_frame
from hybrid.reading.tables.text import read_text
from hybrid.spelling import key, spelling
from hybrid.types import Array

PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".json")
_FURTHER_TEST = re.compile(r"test[_-].+", re.IGNORECASE)
_FLAGS = {"true": True, "1": True, "false": False, "0": False, "": False}
IdKind = Literal["bags", "files", "groups"]


@dataclass
class Listed:
    """A split is listed as the ids in each of its parts."""

    name: str
    parts: dict[str, list[str]] = field(default_factory=dict)
    by_group: bool = False  # it leaves a group out, so nobody may be on both sides
    ids_of: IdKind | None = None  # what its ids name, where the file says so
    further_tests: dict[str, list[str]] = field(default_factory=dict)  # such as test_cptac


def from_column(ids: Array, values: Array, name: str, as_groups: bool = False) -> dict[int, Listed]:
    """Read train, val and test, or fold numbers. `as_groups` leaves out each value in turn."""
    values_of = {value: spelling(value) for value in set(values)}
    written = sorted(set(values_of.values()) - {""})
    if not as_groups and any(key(value) in PARTS for value in written):
        if odd := [value for value in written if key(value) not in PARTS]:
            raise InputError(
                f"column {name!r} holds {listing(odd)} beside train, val or test. Correct those "
                "cells, or empty them to leave their bags out."
            )
        split = Listed(str(_number(name)))
        for bag_id, value in zip(ids, values, strict=True):
            if values_of[value]:
                split.parts.setdefault(PARTS[key(value)], []).append(bag_id)
        return {_number(name): split}
    if len(written) < 2:
        raise InputError(f"column {name!r} has fewer than two values, so it makes no split.")
    odd = [w for w in written if not re.fullmatch(r"(fold\W?_?)?\d+|-1", w, re.I)]
    if odd and not as_groups:
        raise InputError(
            f"column {name!r} holds {listing(odd)}. Splits are train, val and test, or fold "
            "numbers. Correct those cells, or use `leave_out` to test each value in turn."
        )
    if len(set(map(str.casefold, written))) < len(written):
        raise InputError(
            f"column {name!r} has values that differ only in letter case, among "
            f"{listing(written)}. Spell each one in one way."
        )
    folds = {}
    # As in scikit-learn, a bag of fold −1 is only ever trained on.
    for place, fold in enumerate(w for w in written if as_groups or w != "-1"):
        tested = [i for i, v in zip(ids, values, strict=True) if values_of[v] == fold]
        others = [i for i, v in zip(ids, values, strict=True) if values_of[v] not in ("", fold)]
        listed = Listed(fold, {"train": others, "test": tested}, by_group=as_groups)
        folds[place if as_groups else _number(fold)] = listed
    return folds


def from_columns(columns: Mapping[str, tuple[Array, Array]]) -> dict[int, Listed]:
    """Read the ids and values of one column of any kind, or of several like fold_0 and fold_1."""
    return _united([from_column(*column, name) for name, column in columns.items()], "columns")


def _files(pattern: str) -> list[Path]:
    source = Path(pattern).expanduser()
    paths = [source] if source.exists() else sorted(map(Path, glob.glob(str(source))))  # noqa: PTH207
    files = [file for path in paths for file in (_files_in(path) if path.is_dir() else [path])]
    if len(files) > 1:  # CLAM saves each split twice, and its counts beside them
        twins = {f"{path.stem}_bool" for path in files}
        files = [p for p in files if p.stem not in twins and not p.stem.endswith("_descriptor")]
    if not files:
        raise InputError(
            f"there is no split file at {pattern}. Give a file, a folder or a pattern."
        )
    return files


def _is_one_part(path: Path) -> bool:
    """PANTHER has a folder for each split, and a file for each part."""
    is_further = _FURTHER_TEST.fullmatch(path.stem) and any(path.parent.glob("[Tt]rain.*"))
    return key(path.stem) in PARTS or bool(is_further)


def read_split_files(pattern: str) -> dict[int, Listed]:
    whole, by_folder = [], dict[Path, Listed]()
    for path in _files(pattern):
        with inside(path.name):
            if _is_one_part(path):
                split = by_folder.setdefault(path.parent, Listed(str(_number(path.parent.name))))
                ids, kind = _ids_in(path)
                if part := PARTS.get(key(path.stem)):
                    split.parts[part], split.ids_of = ids, split.ids_of or kind
                else:
                    split.further_tests[path.stem] = ids
            else:
                is_json = path.suffix.lower() == ".json"
                whole.append(_from_json(path) if is_json else _from_table(path))
    return _united([*whole, *({int(split.name): split} for split in by_folder.values())], "files")


def with_their_targets(source: Source, hints: Recipe) -> Source:
    """Bags with no labels of their own, and no table of them, take those in the split files."""
    is_bare = isinstance(source.content, Instances) and source.content.labels is None
    if source.labels or not (is_bare and hints.split_files and hints.reads_label):
        return source
    wanted = [*filter(None, [hints.label_column]), *hints.target_columns, *hints.covariates]
    with inside("`split_files`"):
        table = _targets_in(hints.split_files, wanted)
    return replace(source, labels=[table]) if table and hints.label_column != "none" else source


def _targets_in(pattern: str, wanted: Sequence[str]) -> Table | None:
    """Join the split files' rows into one table, if they have a label or a `wanted` column."""
    frames = []
    for path in _files(pattern):
        with inside(path.name), collected():  # reading the splits gives any notices again
            frames += [] if path.suffix.lower() == ".json" or _is_a_list(path) else _rows_in(path)
    known = set(map(key, wanted)).union(*names.LABEL)
    if not any(key(name) in known for frame in frames for name in frame):
        return None
    return from_frame(pd.concat(frames).fillna("").drop_duplicates().reset_index(drop=True))


def _rows_in(path: Path) -> list[pd.DataFrame]:
    """TransMIL has the columns train and train_label, and the same for its other parts."""
    table = _read(path)
    columns = {
        name: table.texts(n)
        for n, name in enumerate(table.names)
        if table.holds_scalars(n) and name
    }
    if _is_one_part(path) or not PARTS.keys() & set(map(key, columns)):
        return [pd.DataFrame(columns)]
    pairs = (
        pd.DataFrame({"slide_id": ids, "label": list(map(spelling, columns[f"{part}_label"]))})
        for part, ids in columns.items()
        if f"{part}_label" in columns
    )
    return [frame[frame["slide_id"] != ""] for frame in pairs]


def _files_in(folder: Path) -> list[Path]:
    files = sorted([*folder.glob("*"), *(p for p in folder.glob("*/*") if _is_one_part(p))])
    return [
        p for p in files if p.suffix.lower() in _SUFFIXES and not p.name.startswith((".", "~$"))
    ]


def _number(name: str) -> int:
    return int(numbers[-1]) if (numbers := re.findall(r"\d{1,9}", name)) else 0


def _united(sets: list[dict[int, Listed]], kind: str) -> dict[int, Listed]:
    united = {number: split for splits in sets for number, split in splits.items()}
    if len(united) < sum(map(len, sets)):
        raise InputError(
            f"several {kind} give a split of the same number. Name only the {kind} of one set of "
            "splits, each with its own number."
        )
    return dict(sorted(united.items()))


def _from_json(path: Path) -> dict[int, Listed]:
    """Read STAMP's form: a list `splits`, each with train_patients and test_patients."""
    try:
        content = json.loads(read_text(path))
        splits = content.get("splits", [content]) if isinstance(content, dict) else content
        first = _number(path.stem) if len(splits) == 1 else 0
        return {n: _json_split(str(n), lists) for n, lists in enumerate(splits, first)}
    except (ValueError, TypeError, AttributeError):
        raise InputError(
            'it must be JSON like {"splits": [{"train_patients": […], "test_patients": […]}]}.'
        ) from None


def _json_split(name: str, lists: Mapping[str, list[object]]) -> Listed:
    split = Listed(name, ids_of="groups" if any("patient" in h.lower() for h in lists) else None)
    for heading, ids in lists.items():
        if part := PARTS.get(heading.lower().partition("_")[0]):
            split.parts[part] = list(map(str, ids))
    return split


def _read(path: Path) -> Table:
    with about(path.name):
        return read_table(path, [*PARTS, *names.SPLIT])


def _from_table(path: Path) -> dict[int, Listed]:
    table, number = _read(path), _number(path.stem)
    parts = {
        PARTS[key]: table.texts(n) for key, (n, *_) in table.places_by_key.items() if key in PARTS
    }
    if "train" in parts and len(parts) > 1:
        kind = None
        if all(cell.casefold() in _FLAGS for cells in parts.values() for cell in cells):
            ids, kind = _ids(table, default=0)
            parts = {p: ids[[_FLAGS[c.casefold()] for c in cells]] for p, cells in parts.items()}
        lists = {part: list(filter(None, ids)) for part, ids in parts.items()}
        return {number: Listed(str(number), lists, ids_of=kind)}
    columns = [n for n, name in enumerate(table.names) if names.is_split(name)]
    if not columns:
        raise InputError(
            f"its columns are {listing(table.names)}. A split file has lists of ids under train "
            "and test, or an id and a column called split, fold, or fold_0, fold_1 and so on."
        )
    ids, kind = _ids(table)
    splits = from_columns({table.names[n]: (ids, table.texts(n)) for n in columns})
    if len(columns) == 1 and list(splits) == [0] and number:  # a file for each split
        return {number: Listed(str(number), splits[0].parts, ids_of=kind)}
    return {n: replace(split, ids_of=kind) for n, split in splits.items()}


def _ids(table: Table, default: int | None = None) -> tuple[Array, IdKind | None]:
    column = column_for("bag", table, None, [])
    if column is None and default is None:
        raise InputError(
            f"none of its columns, {listing(table.names)}, looks like an id. Call that one "
            "slide_id, bag_id or patient_id."
        )
    column = (default or 0) if column is None else column
    return table.texts(column), _kind_under(table.names[column])


def _kind_under(header: str) -> IdKind | None:
    if names.is_group(header):
        return "groups"
    return "files" if key(header).startswith(("slide", "wsi", "file")) else None


def _is_a_list(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".txt") and not re.search("[,;\t]", read_text(path))


def _ids_in(path: Path) -> tuple[list[str], IdKind | None]:
    if _is_a_list(path):
        lines = [line.strip().strip('"') for line in read_text(path).splitlines()]
        headers = [line for line in lines if any(key(line) in tier for tier in names.BAG)]
        kind = _kind_under(headers[0]) if headers else None
        return [line for line in lines if line and line not in headers], kind
    ids, kind = _ids(_read(path))
    return list(filter(None, ids)), kind
