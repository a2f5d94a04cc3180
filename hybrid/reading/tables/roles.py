"""Which column of a table holds the bag, the label and the group."""

from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from hybrid.errors import InputError, listing, suggestion
from hybrid.notices import notify
from hybrid.reading.options import ReadOptions
from hybrid.reading.tables import names
from hybrid.reading.tables.table import Table

_MOST_GUESSED_CLASSES = 20


@dataclass(frozen=True)
class Roles:
    bag: int
    label: int | None
    group: int | None

    def taken(self) -> set[int]:
        return {column for column in (self.bag, self.label, self.group) if column is not None}


def matching(table: Table, name: str) -> list[int]:
    """Columns with that name or, failing that, with that name in another case or spacing."""
    return table.places.get(name.strip()) or table.places_by_key.get(names.key(name), [])


def named(table: Table, name: str, purpose: str) -> int:
    found = matching(table, name)
    if len(found) > 1:
        raise InputError(f"{len(found)} columns are called {name!r}. Rename all but one.")
    if not found:
        is_list = "label" in purpose and all(matching(table, one) for one in name.split(","))
        hint = " For several labels, set `task` to multilabel." * is_list
        raise InputError(
            f"there is no column {name!r} for {purpose}.{hint or suggestion(name, table.names)} "
            f"The columns are {listing(table.names)}."
        )
    return found[0]


def find(
    table: Table, role: str, given: str | None, tiers: names.Tiers, taken: Collection[int | None]
) -> int | None:
    if given is not None:
        absent = given.casefold() == "none" and not matching(table, given)
        return None if absent else named(table, given, f"`{role}_column`")
    keys = {n: names.key(name) for n, name in enumerate(table.names) if n not in taken}
    if "x" in keys.values():  # beside an x, a y is a coordinate
        keys = {n: key for n, key in keys.items() if key != "y"}
    for tier in tiers:
        found = [n for n, key in keys.items() if key in tier]
        if len(found) > 1:
            raise InputError(
                f"the columns {listing(table.names[n] for n in found)} could each be the {role}. "
                f"Choose one with `{role}_column`."
            )
        if found:
            return found[0]
    return None


def find_group(table: Table, given: str | None, taken: Collection[int | None]) -> int | None:
    group = find(table, "group", given, names.GROUP, taken)
    if group is not None and given is None:
        notify(
            f"Column {table.names[group]!r} is read as the group, which no split cuts. "
            "Set `group_column` to none if it is not."
        )
    return group


def find_roles(table: Table, options: ReadOptions, reserved: Collection[int] = ()) -> Roles:
    """`reserved` columns have another use, and are passed over when guessing."""
    if not table.has_header and options.bag_column is None and options.label_column is None:
        bag_column, label_column = _guess_positions(table)
        options = options.model_copy(
            update={"bag_column": bag_column, "label_column": label_column}
        )
    chosen = (options.bag_column, options.label_column, options.group_column)
    taken: list[int | None] = [*reserved, *(n for c in chosen if c for n in matching(table, c))]
    bag = find(table, "bag", options.bag_column, names.BAG, taken)
    if bag is None:
        raise InputError(
            f"no column says which bag a row belongs to. The columns are {listing(table.names)}. "
            "Name it with `bag_column`."
        )
    label = find(table, "label", options.label_column, names.LABEL, [*taken, bag])
    group = find_group(table, options.group_column, [*taken, bag, label])
    if label == bag:
        raise InputError(f"{table.names[bag]!r} can't be both the bag and the label. Name another.")
    return Roles(bag, label, group)


def _guess_positions(table: Table) -> tuple[str, str]:
    """The layouts: label, bag, …; bag, label, …; bag, …, label; and instance, bag, label, …."""
    last, fitting = len(table.names) - 1, []
    layouts = [(1, 0), (0, 1), (0, last)]
    if last > 2 and len(set(table.texts(0))) == len(table.rows):
        layouts.append((1, 2))
    for bag, label in dict.fromkeys(layouts):
        pairs = pd.DataFrame({"bag": table.texts(bag), "label": table.texts(label)})
        bags, labels = pairs["bag"].nunique(), pairs["label"].nunique()
        one_label_a_bag = len(pairs.drop_duplicates()) == bags
        if one_label_a_bag and labels <= min(bags - 1, _MOST_GUESSED_CLASSES) and bags < len(pairs):
            fitting.append((bag, label))
    # A constant column fits as a label of anything.
    fitting = [one for one in fitting if len(set(table.texts(one[1]))) > 1] or fitting
    if len(fitting) != 1:
        raise InputError(
            "the table has no header, and its layout is not clear. Add a header, or give the "
            "columns' numbers, as in `bag_column` 2 and `label_column` 1."
        )
    bag, label = fitting[0]
    notify(
        f"There is no header. Column {bag + 1} is read as the bag, and column {label + 1} as "
        "the label."
    )
    return table.names[bag], table.names[label]
