"""The one table that a source's tables of labels, of covariates and of files make together."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from hybrid.errors import InputError, inside, listing
from hybrid.notices import notify
from hybrid.reading.ids import bags_named, find_ids, patients_starting, tcga_patients
from hybrid.reading.recipe import IN_SPLIT_FILES, Recipe
from hybrid.reading.source import Source
from hybrid.reading.tables import joining, names
from hybrid.reading.tables.files import is_workbook, read_table
from hybrid.reading.tables.table import Table, from_frame, is_number
from hybrid.spelling import key

_HEADINGS = frozenset[str]().union(*names.LABEL, *names.GROUP)
_OF_IDS = frozenset[str]().union(*names.BAG, *names.GROUP)


def label_table(source: Source, recipe: Recipe, bag_ids: list[str]) -> tuple[Table, Recipe]:
    """Return the table, and the recipe with its name."""
    bag_column, tables, joined_on = recipe.bag or recipe.bag_column, {}, None
    asked = [bag_column, recipe.group_column, recipe.file_column]
    headings = [*asked, recipe.label_column, *recipe.target_columns, *recipe.covariates, *_HEADINGS]
    for number, place in enumerate(source.labels, start=1):
        if isinstance(place, Table):
            tables[IN_SPLIT_FILES] = place
            continue
        folder, name = place
        with (
            inside(f"the table of labels {name}"),
            folder.local(name, folder.stamp(name)) as (path, _),
        ):
            # A workbook of bags has the first claim to `sheet`.
            has_sheet = is_workbook(path) and not source.is_workbook
            table = read_table(path, headings, recipe.sheet if has_sheet else None)
        tables[f"{name} (number {number})" if name in tables else name] = table
    tables = joining.stacked(tables)
    name = next(iter(tables))
    if not recipe.file_table and len(tables) > 1:
        name = max(tables, key=lambda name: _bags_in(tables[name], bag_ids, asked))
    table = tables[name]
    if not (recipe.file_table or recipe.file_column) and (
        owners := _owners(tables, bag_ids, asked)
    ):
        name, table, joined_on = (
            owners.file,
            _beside_their_bags(owners, tables[owners.file], bag_ids),
            owners.title,
        )
        recipe = recipe.amended(labels_key=0)
    del tables[name]
    for file, other in tables.items():
        with inside(f"the table of labels {file}"):
            table = _joined(table, name, other, file, asked)
    if recipe.file_table and (recipe.labels or recipe.reads_label):
        with inside(f"the table of files {Path(recipe.file_table).name}"):
            files = read_table(Path(recipe.file_table), headings)
            table, joined_on = _beside_files(files, table, name, asked[:2])
    return table, recipe.amended(labels_name=name, joined_on=joined_on)


def _id_columns(table: Table, asked: list[str | None]) -> Iterator[int]:
    """Yield the columns that may name bags or patients. Numbers may only if they are called so."""
    called = _OF_IDS | {key(name) for name in asked if name}
    for place, name in enumerate(table.names):
        if key(name) in called and table.holds_scalars(place):
            yield place
        elif table.holds_scalars(place):
            distinct = set(table.texts(place)) - {""}
            if 4 * len(distinct) >= len(table.rows) and not all(map(is_number, distinct)):
                yield place


def _bags_in(table: Table, bag_ids: list[str], asked: list[str | None]) -> int:
    named = (set(bags_named(table.texts(n), bag_ids)) - {-1} for n in _id_columns(table, asked))
    return max(map(len, named), default=0)


class _Owners(NamedTuple):
    """A column of patients or of their samples, whose names start the bags' ids."""

    file: str
    column: int
    title: str
    of_bags: list[str]  # each bag's owner, or ""


def _owners(
    tables: dict[str, Table], bag_ids: list[str], asked: list[str | None]
) -> _Owners | None:
    """Find the finest such column, unless the tables name the bags themselves."""
    if any(names.SLIDE & table.places_by_key.keys() for table in tables.values()):
        return None
    named = max(_bags_in(table, bag_ids, asked) for table in tables.values())
    if named == len(bag_ids):
        return None
    columns = [
        (file, n) for file, t in tables.items() if t.has_header for n in _id_columns(t, asked)
    ]
    # One patient's samples may have other labels, as a tumour and its normal tissue do.
    of_samples = [(file, n) for file, n in columns if key(tables[file].names[n]) in names.SAMPLE]
    candidates = []
    for file, n in of_samples or columns:
        title, texts = tables[file].names[n], tables[file].texts(n)
        is_of_people = names.is_patient(title) or key(title) in names.SAMPLE
        of_bags = patients_starting(bag_ids, texts)
        is_plausible = is_of_people or not (named or all(is_number(text or "0") for text in texts))
        if is_plausible and len(set(of_bags) - {""}) > 1 and sum(map(bool, of_bags)) > named:
            candidates.append(_Owners(file, n, title, of_bags))
    return max(candidates, key=lambda owners: len("".join(owners.of_bags)), default=None)


def _beside_their_bags(owners: _Owners, table: Table, bag_ids: list[str]) -> Table:
    """Put the bags' ids in a first column."""
    owned = [(bag, owner) for bag, owner in zip(bag_ids, owners.of_bags, strict=True) if owner]
    notify(
        f"{len(owned):,} bags are matched with the {owners.title!r} that starts their id, such as "
        f"{owned[0][0]!r} with {owned[0][1]!r}."
    )
    bags = from_frame(pd.DataFrame({"the bag's whole id": [bag for bag, _ in owned]}))
    matches = _rows_with([owner for _, owner in owned], table, owners.column)
    return joining.side_by_side(bags, table, owners.file, matches)


def _rows_with(ids: list[str], table: Table, column: int) -> list[list[int]]:
    return find_ids(ids, zip(table.texts(column), range(len(table.rows)), strict=True))


def _joined(left: Table, name: str, right: Table, file: str, asked: list[str | None]) -> Table:
    """Join on the pair of columns that matches the most rows, and of those on the finest."""
    joins: dict[tuple[int, int], tuple[int, int, list[list[int]]]] = {}
    for here in _id_columns(left, asked):
        ids = list(left.texts(here))
        for there in _id_columns(right, asked):
            if _may_be_one(left.names[here], right.names[there], ids):
                for spelled in (ids, tcga_patients(ids)):
                    matches = _rows_with(spelled, right, there)
                    rank = len({rows[0] for rows in matches if rows}), sum(map(bool, matches))
                    joins.setdefault(rank, (here, there, matches))
    if not joins or not max(joins)[0]:
        raise InputError(
            f"none of its columns, {listing(right.names)}, holds the bags or the patients of "
            f"{name}. Add such a column, with the same name and spelling in both tables."
        )
    here, there, matches = joins[max(joins)]
    lacking = sum(not rows for rows in matches)
    notify(
        f"{file} is joined to {name}, by its column {right.names[there]!r} and their "
        f"{left.names[here]!r}." + (f" It lacks {lacking:,} of their rows." if lacking else "")
    )
    whole = joining.side_by_side(left, right, file, matches)
    added_key = len(left.names) + there
    kept = [place for place in range(len(whole.names)) if place != added_key]
    merged = joining.with_twins_merged(joining.only(whole, kept))
    if twins := [n for n in right.names if left.matching(n) and len(merged.matching(n)) > 1]:
        notify(f"{name} and {file} both have {listing(twins)}, with different values.")
    return merged


def _may_be_one(name: str, other: str, ids: list[str]) -> bool:
    """Numbered slides and numbered patients would match by chance, so their names must agree."""
    if key(name) == key(other) or not all(is_number(text or "0") for text in ids):
        return True
    return names.is_patient(name) and names.is_patient(other)


def _beside_files(
    files: Table, labels: Table, name: str, asked: list[str | None]
) -> tuple[Table, str]:
    """A row for each file, with its patient's columns beside it, and the column that joins them."""
    common = [name for name in files.places_by_key if name and name in labels.places_by_key]
    tiers = ({key(name) for name in asked if name}, *names.GROUP, common)
    keys = next(filter(None, ([name for name in common if name in tier] for tier in tiers)), [])
    if len(keys) != 1:
        raise InputError(
            f"it must share one column with the table of labels, such as the patient, but shares "
            f"{listing(keys) or 'none'}. Give that column one name in both, and name it with "
            "`group_column`."
        )
    in_files, in_labels = (table.places_by_key[keys[0]][0] for table in (files, labels))
    if not any(matches := _rows_with(list(files.texts(in_files)), labels, in_labels)):
        raise InputError(
            f"no {files.names[in_files]!r} is in the table of labels. Spell them alike."
        )
    # Where both have a column, such as the label, the table of labels has the say.
    kept = [n for n, name in enumerate(files.names) if n == in_files or key(name) not in common]
    kept += [len(files.names) + n for n in range(len(labels.names)) if n != in_labels]
    joined = joining.side_by_side(files, labels, name, matches)
    return joining.only(joined, kept), files.names[in_files]
