"""Which column of a table holds the bag, the label or the group, by its name."""

from collections.abc import Collection

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.reading.recipe import Recipe
from hybrid.reading.tables import names
from hybrid.reading.tables.table import Table
from hybrid.spelling import key


def column_for(
    role: str, table: Table, given: str | None, taken: Collection[int | None]
) -> int | None:
    """The column that is `given`, or else the one with a usual name that is not `taken`."""
    if given is not None:
        is_absent = given.casefold() == "none" and not table.matching(given)
        return None if is_absent else table.named(given, f"`{role}_column`")
    keys = {n: key(name) for n, name in enumerate(table.names) if n not in taken}
    if "x" in keys.values():  # beside an x, a y is a coordinate
        keys = {n: spelled for n, spelled in keys.items() if spelled != "y"}
    for tier in names.OF_ROLE[role]:
        fitting = [n for n, spelled in keys.items() if spelled in tier]
        if len(fitting) > 1:
            raise InputError(
                f"the columns {listing(table.names[n] for n in fitting)} could each be the {role}. "
                f"Choose one with `{role}_column`."
            )
        if fitting:
            if role == "group":
                notify(
                    f"Column {table.names[fitting[0]]!r} is read as the group, which no split "
                    "cuts. Set `group_column` to none if it is not."
                )
            return fitting[0]
    return None


def asked_for(role: str, table: Table, hints: Recipe) -> str | None:
    """The column that the user names, or else the one that a model's training data had."""
    trained = getattr(hints.like, role, None)
    is_here = trained and table.has_header and table.matching(trained)
    return getattr(hints, f"{role}_column") or (trained if is_here else None)
