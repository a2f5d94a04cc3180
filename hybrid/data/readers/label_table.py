"""Labels, and perhaps groups, from a second table with a row a bag."""

from pathlib import Path

import numpy as np

from hybrid.data.raw import Annotation, Raw, ReadOptions
from hybrid.data.readers.long_table import bag_ids_of
from hybrid.data.tables.files import read_table
from hybrid.data.tables.roles import find_roles, matching
from hybrid.errors import InputError, listing


def attach_labels(raw: Raw, path: Path, options: ReadOptions) -> None:
    try:
        _attach(raw, path, options)
    except InputError as error:
        raise InputError(f"in the table of labels {path.name}, {error}") from None


def _attach(raw: Raw, path: Path, options: ReadOptions) -> None:
    own_bag = raw.roles.get("bag") or options.bag_column
    table = read_table(path, ReadOptions(bag_column=own_bag))
    chosen = options.model_copy(
        update={
            "bag_column": own_bag if own_bag and matching(table, own_bag) else None,
            "group_column": "none" if raw.groups else options.group_column,
        }
    )
    roles = find_roles(table, chosen)
    if roles.label is None:
        raise InputError(
            f"none of the columns {listing(table.names)} looks like a label. "
            "Name it with `label_column`."
        )
    ids = bag_ids_of(table, roles.bag)
    number = {name: n for n, name in enumerate(raw.bag_ids)}
    # Tables for folders often give a slide's file name, with its ending.
    owners = np.array([number.get(name, number.get(name.rpartition(".")[0], -1)) for name in ids])
    found = owners >= 0
    if not found.any():
        raise InputError(
            f"no id in column {table.names[roles.bag]!r} ({listing(ids, 3)}) is that of a bag "
            f"({listing(raw.bag_ids, 3)}). Spell them alike, or set `bag_column`."
        )
    if not found.all():
        table.notices.append(
            f"{path.name} labels bags that are not in the data: {listing(ids[~found], 5)}."
        )
    raw.labels = Annotation(owners[found], table.texts(roles.label)[found])
    raw.roles["label"] = f"{table.names[roles.label]} in {path.name}"
    if roles.group is not None:
        raw.groups = Annotation(owners[found], table.texts(roles.group)[found])
        raw.roles["group"] = f"{table.names[roles.group]} in {path.name}"
    raw.notices += table.notices
