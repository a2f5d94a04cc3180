"""A folder with one instances × features file per bag."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from hybrid.errors import InputError, inside, listing
from hybrid.notices import collected, notify
from hybrid.progress import tracked
from hybrid.reading.other_columns import as_written, with_implied_types
from hybrid.reading.recipe import Recipe
from hybrid.reading.reuse import once
from hybrid.reading.source import FILE_COLUMN, Instances, MatrixFiles
from hybrid.reading.tables import numbers
from hybrid.reading.tables.cells import holds_words
from hybrid.reading.tables.files import read_table
from hybrid.reading.tables.names import AXES
from hybrid.reading.tables.table import Table
from hybrid.samples.files import matrices
from hybrid.samples.files.leaf import read_headers
from hybrid.samples.files.location import Folder, LocalFolder
from hybrid.samples.limits import check_size
from hybrid.spelling import key
from hybrid.types import Array

_TEXT_SUFFIXES = (".csv", ".tsv")
_MOST_NOTICES = 5
_TABLE_SUFFIXES = (*_TEXT_SUFFIXES, ".xlsx", ".parquet")


def _with_suffix(files: list[str], suffixes: Collection[str]) -> list[str]:
    return [name for name in files if PurePath(name).suffix.lower() in suffixes]


def _is_labels(name: str) -> bool:
    return PurePath(name).stem.lower() == "labels"


def label_table_among(files: list[str]) -> str | None:
    tables = _with_suffix(files, _TABLE_SUFFIXES)
    if not _with_suffix(files, matrices.SUFFIXES):  # the tables are the bags
        tables = list(filter(_is_labels, tables))
    if len(tables) > 1:
        raise InputError(f"{listing(tables)} could each hold the labels. Choose one with `labels`.")
    return tables[0] if tables else None


def decode_one(path: Path, hints: Recipe) -> Instances:
    return decode(LocalFolder(path.absolute().parent), [path.name], hints)


def decode(folder: Folder, files: list[str], hints: Recipe) -> Instances:
    """Of matrices, only the headers are read here."""
    if names := _with_suffix(files, matrices.SUFFIXES):
        ids, what = _bag_ids(names), (folder, tuple(names), hints.features_key)
        headed = once(what, lambda: read_headers(*what))
        width = next(file.header.width for file in headed if file.header.rows)
        stored = MatrixFiles(folder, tuple((file,) for file in headed), width, hints.features_key)
        instances = Instances(np.empty((0, width)), np.empty(0, int), ids, stored=stored)
    elif names := [name for name in _with_suffix(files, _TEXT_SUFFIXES) if not _is_labels(name)]:
        instances = _read_text_bags(folder, names, hints)
    else:
        raise InputError(
            f"the folder holds no {', '.join(matrices.SUFFIXES)} or .csv files, one per bag, and "
            "no data.csv with bagids.csv. Give such a folder, or a table."
        )
    if others := sorted(set(files) - set(_with_suffix(files, matrices.SUFFIXES + _TABLE_SUFFIXES))):
        notify(f"Files that are no bags are passed over: {listing(others, 5)}.")
    return instances


def _bag_ids(names: Iterable[str]) -> list[str]:
    by_id: dict[str, str] = {}
    for name in names:
        if (first := by_id.setdefault(PurePath(name).stem, name)) != name:
            raise InputError(f"{first} and {name} are one bag. Keep one of them.")
    return list(by_id)


def _read_text_bags(folder: Folder, names: list[str], hints: Recipe) -> Instances:
    ids, arrays, beside, instances, header = _bag_ids(names), list[Array](), [], 0, None
    first_with, numbered = dict[str, str](), list[str]()
    levels: dict[str, dict[str, int]] = {}  # the code of each text, in each column of categories
    for name, bag in tracked("Reading bags", zip(names, ids, strict=True), len(names)):
        with (
            inside(name),
            collected() as notices,
            folder.local(name, folder.stamp(name)) as (path, _),
        ):
            table = _below_numbered_header(written := read_table(path))
            if not arrays and table.has_header:
                levels = {name: {} for name in _categories(table, hints)}
            values, header, unused = _text_bag(table, bag, hints, header, levels)
        if table is not written:
            numbered.append(name)
        arrays.append(values)
        instances += len(values)
        check_size(instances, values.shape[1])
        if (
            hints.like
            or hints.instance_label_column
            or set(AXES) <= set(map(key, hints.ignore_columns))
        ):
            beside.append(as_written(table, unused, hints))
        for notice in notices:
            first_with.setdefault(notice.text, name)
    _notify_of_files(first_with, numbered, len(names))
    every_other = None
    if beside:  # a column's type must suit all files
        written_in_all = pd.concat(beside, ignore_index=True)
        every_other = with_implied_types(written_in_all, hints.decimal, table.delimiter)
        every_other = every_other.rename(columns={FILE_COLUMN: f"own_{FILE_COLUMN}"})
        every_other[FILE_COLUMN] = np.repeat(ids, list(map(len, arrays)))
    written_levels = {name: list(codes) for name, codes in levels.items()}
    return Instances.of_bags(
        arrays, ids, None, names=header, other_columns=every_other, levels=written_levels
    )


def _categories(table: Table, hints: Recipe) -> list[str]:
    """The first file says which columns hold words."""
    return [
        name
        for place, name in enumerate(table.names)
        if name and (name in hints.categories or (not hints.like and holds_words(table, place)))
    ]


def _notify_of_files(first_with: dict[str, str], numbered: list[str], files: int) -> None:
    """`first_with` names each notice's first file. `numbered` have lost a row of 0, 1, 2, …."""
    each = [f"{name}: {notice}" for notice, name in first_with.items()]
    for text in each[:_MOST_NOTICES]:
        notify(text)
    if len(each) > _MOST_NOTICES:
        notify(f"Later files have {len(each) - _MOST_NOTICES:,} more such notices.")
    if 0 < len(numbered) < files:
        notify(
            f"Only {listing(numbered, 3)} begin with the row 0, 1, …, which is read as a header. "
            "If it is an instance, give every file a header of names."
        )


def _text_bag(
    table: Table,
    bag: str,
    hints: Recipe,
    header: list[str] | None,
    levels: dict[str, dict[str, int]],
) -> tuple[Array, list[str] | None, list[int]]:
    """The values in the order of `header`, that header, and the columns that are no features."""
    places = {name: place for place, name in enumerate(table.names) if name}  # an index has none
    if repeated := [name for name in places if len(table.places[name]) > 1]:
        raise InputError(f"several columns are called {listing(repeated)}. Rename or remove them.")
    if header and set(header) != set(places):
        raise InputError(
            f"its columns differ from the other files' in {listing(set(header) ^ set(places))}."
        )
    ignored = {
        *hints.ignore_columns,
        hints.instance_label_column,
        *(hints.like.other_columns if hints.like else ()),
    }
    used = [
        n
        for name, n in places.items()
        if name not in ignored and name in (hints.feature_columns or places)
    ]
    decimal, columns = numbers.decimal_mark(table, used, hints.decimal), list[Any]()
    owners = np.zeros(len(table.rows), int)
    for name in header or places:
        if (codes := levels.get(name)) is not None:
            columns.append(
                [codes.setdefault(text, len(codes)) for text in table.texts(places[name])]
            )
            continue
        values, wrong = numbers.parse_column(table, places[name], decimal)
        if places[name] in used:
            numbers.check_column(table, places[name], values, wrong, owners, [bag])
        columns.append(values)
    header = header or (list(places) if table.has_header else None)
    return np.stack(columns, axis=1), header, sorted(set(places.values()) - set(used))


def _below_numbered_header(table: Table) -> Table:
    """pandas heads a matrix's columns 0, 1, 2, …, after an empty cell if it writes the index."""
    first = [table.texts(column)[0] for column in range(len(table.names))]
    start = int(first[0] == "")
    if table.has_header or first[start:] != [str(n) for n in range(len(first) - start)]:
        return table
    columns = [column[1:] for column in table.columns[start:]]
    return replace(table, names=table.names[: len(columns)], columns=columns, rows=table.rows[1:])
