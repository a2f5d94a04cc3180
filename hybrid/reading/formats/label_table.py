"""Labels, groups and further columns from a second table, with a row for each bag or file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from hybrid.errors import InputError, inside, listing
from hybrid.notices import notify
from hybrid.reading.formats.long_table import bag_ids_of
from hybrid.reading.ids import find_ids
from hybrid.reading.options import ReadOptions
from hybrid.reading.raw import Annotation, Raw
from hybrid.reading.tables import names
from hybrid.reading.tables.files import is_workbook, read_table
from hybrid.reading.tables.roles import find, find_group, matching, named
from hybrid.reading.tables.table import Table, is_number
from hybrid.reading.tables.targets import attach_targets
from hybrid.types import Array

_HEADINGS = frozenset[str]().union(*names.LABEL, *names.GROUP)


def attach_labels(raw: Raw, path: Path, options: ReadOptions, name: str = "") -> None:
    """`options.sheet` is this table's. `name` is the one to show, where `path` is a copy."""
    name = name or path.name
    options = options.model_copy(update={"bag_column": raw.roles.get("bag") or options.bag_column})
    with inside(f"the table of labels {name}"):
        table = _read(path, options)
    if options.file_table:
        with inside(f"the table of files {Path(options.file_table).name}"):
            files = _read(Path(options.file_table), options.model_copy(update={"sheet": None}))
            table, key = _joined(files, table, options)
        raw.roles["joined_on"] = key
    with inside(f"the table of labels {name}"):
        _attach(raw, table, name, options)


def _read(path: Path, options: ReadOptions) -> Table:
    given = (
        options.label_column,
        options.file_column,
        options.group_column,
        *options.target_columns,
    )
    headings = _HEADINGS | {names.key(name) for name in given if name and not name.isdigit()}
    own = ReadOptions(
        bag_column=options.bag_column, sheet=options.sheet if is_workbook(path) else None
    )
    return read_table(path, own, headings)


def _joined(files: Table, labels: Table, options: ReadOptions) -> tuple[Table, str]:
    """A row for each file, with its patient's columns beside it, and the column that joins them."""
    common = [key for key in files.places_by_key if key and key in labels.places_by_key]
    asked = {names.key(name) for name in (options.bag_column, options.group_column) if name}
    choices = ([key for key in common if key in keys] for keys in (asked, *names.GROUP, common))
    keys = next(filter(None, choices), [])
    if len(keys) != 1:
        raise InputError(
            f"it must share one column with the table of labels, such as the patient, but shares "
            f"{listing(keys) or 'none'}. Give that column one name in both, and name it with "
            "`group_column`."
        )
    own, theirs = (table.places_by_key[keys[0]][0] for table in (files, labels))
    found = find_ids(
        list(files.texts(own)), zip(labels.texts(theirs), range(len(labels.rows)), strict=True)
    )
    pairs: list[tuple[int, int | None]] = [
        (row, other) for row, others in enumerate(found) for other in others
    ]
    pairs += [(row, None) for row, others in enumerate(found) if not others]
    if not any(found):
        raise InputError(f"no {files.names[own]!r} is in the table of labels. Spell them alike.")
    rows, others = (pa.array(side, pa.int64()) for side in zip(*pairs, strict=True))
    added = [n for n, name in enumerate(labels.names) if n != theirs]
    # Where both have a column, such as the label, the table of labels has the say.
    kept = [n for n, name in enumerate(files.names) if n == own or names.key(name) not in common]
    joined = Table(
        [files.names[n] for n in kept] + [labels.names[n] for n in added],
        [files.columns[n].take(rows) for n in kept]
        + [labels.columns[n].take(others) for n in added],
        files.rows[rows.to_numpy()],
    )
    return joined, files.names[own]


def _owners(table: Table, column: int, raw: Raw) -> Array:
    """The bag that each row names, or −1."""
    found = find_ids(
        list(table.texts(column)), zip(raw.bag_ids, range(len(raw.bag_ids)), strict=True)
    )
    return np.array([numbers[0] if numbers else -1 for numbers in found])


def _id_column(table: Table, raw: Raw, options: ReadOptions) -> int:
    """The one that is named, or has a usual name, or else the one that names the most bags."""
    if options.file_column:
        return named(table, options.file_column, "`file_column`")
    given = (
        options.bag_column if options.bag_column and matching(table, options.bag_column) else None
    )
    others = (options.label_column, options.group_column, *options.target_columns)
    taken = [n for name in others if name and name != given for n in matching(table, name)]
    usual = find(table, "bag", given, names.BAG, taken)
    if usual is not None and (_owners(table, usual, raw) >= 0).any():
        return usual
    # A column of row numbers or of labels could name numbered bags by chance.
    texts = [
        n
        for n in range(len(table.names))
        if not table.has_header or not all(is_number(text or "0") for text in table.texts(n))
    ]
    hits = {n: len(set(_owners(table, n, raw)) - {-1}) for n in texts if n not in taken}
    best = max(hits, key=hits.__getitem__, default=None)
    if best is None or 2 * hits[best] < min(len(table.rows), len(raw.bag_ids)):
        written = (
            ""
            if usual is None
            else f" Column {table.names[usual]!r} has {listing(table.texts(usual), 3)}."
        )
        raise InputError(
            f"no column holds the ids of the bags, {listing(raw.bag_ids, 3)}.{written} Spell them "
            "alike, or set `bag_column`. If it lists patients, join it to their files with "
            "`file_table`."
        )
    notify(f"The bags are matched by the column {table.names[best]!r}.")
    return best


def _attach(raw: Raw, table: Table, file: str, options: ReadOptions) -> None:
    key = _id_column(table, raw, options)
    ids, owners = bag_ids_of(table, key), _owners(table, key, raw)
    found = owners >= 0
    if not found.any():
        raise InputError(
            f"no id in column {table.names[key]!r} ({listing(ids, 3)}) is that of a bag "
            f"({listing(raw.bag_ids, 3)}). Spell them alike."
        )
    if not found.all():
        notify(
            f"{file} labels {(~found).sum():,} bags that are not in the data: "
            f"{listing(ids[~found], 5)}."
        )

    def column(place: int) -> Annotation:
        return Annotation(owners[found], table.texts(place)[found])

    is_folder = "bag" not in raw.roles
    bag = (
        named(table, options.bag_column, "`bag_column`")
        if options.file_column and options.bag_column
        else key
    )
    if is_folder and options.bag_column:
        bag = next(iter(matching(table, options.bag_column)), bag)
    label, group = _label_and_group(table, options, [key, bag], has_groups=raw.groups is not None)
    raw.columns |= {
        name: column(n)
        for n, name in enumerate(table.names)
        if name and not pa.types.is_nested(table.columns[n].type)
    }
    for role, place in (("label", label), ("group", group)):
        if place is not None:
            setattr(raw, f"{role}s", column(place))
            raw.roles |= {
                role: f"{table.names[place]} in {file}",
                f"{role}_name": table.names[place],
            }
    attach_targets(raw, table, owners, options, label)
    if bag != key:
        _merge_files(raw, column(bag), table.names[bag])


def _label_and_group(
    table: Table, options: ReadOptions, taken: list[int | None], has_groups: bool
) -> tuple[int | None, int | None]:
    def as_in_training(role: str) -> str | None:
        name = getattr(options.expected, role, None)
        return name if name and matching(table, name) else None

    label_column = options.label_column or as_in_training("label")
    group_column = "none" if has_groups else options.group_column or as_in_training("group")
    needs_label = options.needs_a_label
    label = find(table, "label", label_column, names.LABEL, taken) if needs_label else None
    if label is None and needs_label and not table.has_header and len(table.names) == 2:
        label = int(0 in taken)
    if label is None and needs_label and options.reads_labels:
        raise InputError(
            f"none of the columns {listing(table.names)} looks like a label. "
            "Name it with `label_column`."
        )
    if label in taken:
        raise InputError(
            f"{table.names[label or 0]!r} can't be both the bag and the label. Name another."
        )
    return label, find_group(table, group_column, [*taken, label])


def _merge_files(raw: Raw, bags: Annotation, column: str) -> None:
    """Files that share a value of `column` become one bag. Any other stays a bag of its own."""
    pairs = (
        pd.DataFrame({"file": bags.owners, "bag": bags.texts}).drop_duplicates().query("bag != ''")
    )
    if len(twice := pairs["file"][pairs["file"].duplicated()]):
        raise InputError(
            f"the file {raw.bag_ids[twice.iloc[0]]!r} has two values of {column!r}. Keep one."
        )
    ids = np.array(raw.bag_ids, dtype=object)
    raw.files = Annotation(np.arange(len(ids)), ids.copy())
    ids[pairs["file"]] = pairs["bag"]
    numbers, distinct = pd.factorize(ids)
    notify(f"The {len(ids):,} files form {len(distinct):,} bags, one for each {column!r}.")
    raw.renumber(numbers, list(distinct))
