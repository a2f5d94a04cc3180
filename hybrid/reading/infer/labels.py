"""What each column of a second table is for, which has a row for each bag, file or patient."""

from pathlib import Path

import pyarrow as pa

from hybrid.errors import InputError, inside, listing
from hybrid.notices import notify
from hybrid.reading.ids import bags_named, find_ids
from hybrid.reading.infer.roles import asked_for, column_for
from hybrid.reading.recipe import Recipe
from hybrid.reading.source import Source
from hybrid.reading.tables import names
from hybrid.reading.tables.files import is_workbook, read_table
from hybrid.reading.tables.table import Table, is_number
from hybrid.spelling import key

_HEADINGS = frozenset[str]().union(*names.LABEL, *names.GROUP)


def with_labels_inferred(source: Source, recipe: Recipe) -> Recipe:
    assert source.labels is not None
    (folder, name), content = source.labels, source.content
    bag_column, joined_on = recipe.bag or recipe.bag_column, None
    if isinstance(content, Table):
        bag_ids = content.bags_by(content.named(str(recipe.bag), "`bag_column`"))[1]
    else:
        bag_ids = content.bag_ids
    headings = [bag_column, recipe.label_column, recipe.file_column, recipe.group_column]
    headings += [*recipe.target_columns, *_HEADINGS]
    with inside(f"the table of labels {name}"), folder.local(name, folder.stamp(name)) as (path, _):
        # A workbook of bags has the first claim to `sheet`.
        has_sheet = is_workbook(path) and not source.is_workbook
        table = read_table(path, headings, recipe.sheet if has_sheet else None)
    if recipe.file_table and (recipe.labels or recipe.reads_label):
        with inside(f"the table of files {Path(recipe.file_table).name}"):
            files = read_table(Path(recipe.file_table), headings)
            table, joined_on = _joined(files, table, [bag_column, recipe.group_column])
    source.label_table = table
    with inside(f"the table of labels {name}"):
        ids = bag = _id_column(table, bag_ids, bag_column, recipe)
        if recipe.file_column and bag_column:
            bag = table.named(bag_column, "`bag_column`")
        if bag_column and not recipe.bag:
            bag = next(iter(table.matching(bag_column)), bag)
        label = _label_column(table, recipe, [ids, bag])
        group = None
        if not recipe.group:
            group = column_for("group", table, asked_for("group", table, recipe), [ids, bag, label])
    return recipe.amended(
        label=None if label is None else table.names[label],
        group=recipe.group if group is None else table.names[group],
        labels_name=name,
        labels_key=ids,
        labels_bag=None if bag == ids else bag,
        labels_group=group,
        joined_on=joined_on,
    )


def _joined(files: Table, labels: Table, asked: list[str | None]) -> tuple[Table, str]:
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
    patients = zip(labels.texts(in_labels), range(len(labels.rows)), strict=True)
    matches = find_ids(list(files.texts(in_files)), patients)
    if not any(matches):
        raise InputError(
            f"no {files.names[in_files]!r} is in the table of labels. Spell them alike."
        )
    pairs: list[tuple[int, int | None]] = [
        (row, other) for row, others in enumerate(matches) for other in others
    ]
    pairs += [(row, None) for row, others in enumerate(matches) if not others]
    rows, others = (pa.array(side, pa.int64()) for side in zip(*pairs, strict=True))
    added = [n for n in range(len(labels.names)) if n != in_labels]
    # Where both have a column, such as the label, the table of labels has the say.
    kept = [n for n, name in enumerate(files.names) if n == in_files or key(name) not in common]
    joined = Table(
        [files.names[n] for n in kept] + [labels.names[n] for n in added],
        [files.columns[n].take(rows) for n in kept]
        + [labels.columns[n].take(others) for n in added],
        files.rows[rows.to_numpy()],
    )
    return joined, files.names[in_files]


def _id_column(table: Table, bag_ids: list[str], bag_column: str | None, recipe: Recipe) -> int:
    """The one that is named, or has a usual name, or else the one that names the most bags."""
    if recipe.file_column:
        return table.named(recipe.file_column, "`file_column`")
    given = bag_column if bag_column and table.matching(bag_column) else None
    others = (recipe.label_column, recipe.group_column, *recipe.target_columns)
    taken = [n for name in others if name and name != given for n in table.matching(name)]
    usual = column_for("bag", table, given, taken)
    if usual is not None and (bags_named(table.texts(usual), bag_ids) >= 0).any():
        return usual
    # A column of row numbers or of labels could name numbered bags by chance.
    hits = {
        n: len(set(bags_named(table.texts(n), bag_ids)) - {-1})
        for n in range(len(table.names))
        if n not in taken
        and not (table.has_header and all(is_number(text or "0") for text in table.texts(n)))
    }
    best = max(hits, key=hits.__getitem__, default=None)
    if best is None or 2 * hits[best] < min(len(table.rows), len(bag_ids)):
        written = ""
        if usual is not None:
            written = f" Column {table.names[usual]!r} has {listing(table.texts(usual), 3)}."
        raise InputError(
            f"no column holds the ids of the bags, {listing(bag_ids, 3)}.{written} Spell them "
            "alike, or set `bag_column`. If it lists patients, join it to their files with "
            "`file_table`."
        )
    notify(f"The bags are matched by the column {table.names[best]!r}.")
    return best


def _label_column(table: Table, recipe: Recipe, taken: list[int | None]) -> int | None:
    if not recipe.needs_a_label:
        return None
    label = column_for("label", table, asked_for("label", table, recipe), taken)
    if label is None and not table.has_header and len(table.names) == 2:
        label = int(0 in taken)
    if label is None and recipe.reads_label:
        raise InputError(
            f"none of the columns {listing(table.names)} looks like a label. "
            "Name it with `label_column`."
        )
    if label is not None and label in taken:
        raise InputError(
            f"{table.names[label]!r} can't be both the bag and the label. Name another."
        )
    return label
