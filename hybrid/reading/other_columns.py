"""A table's columns that are no features, which are kept so that results can be joined to them."""

from contextlib import suppress

import pandas as pd
import pyarrow as pa

from hybrid.errors import InputError
from hybrid.notices import notify
from hybrid.reading.recipe import Recipe
from hybrid.reading.tables import names, numbers
from hybrid.reading.tables.table import Table
from hybrid.spelling import MISSING, key
from hybrid.types import Array

# These leave out what a number would not give back, such as the ids 007, +49 and 12E3.
_WHOLE = r"0|-?[1-9][0-9]{0,17}"
_FRACTION = r"[-+]?((0|[1-9][0-9]*)?\.[0-9]+(e[-+]?[0-9]+)?|[0-9]e[-+][0-9]+|inf)"
_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME = r"[ T][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,6})?)?"
_TYPES = {
    _WHOLE: pa.int64(),
    f"{_WHOLE}|{_FRACTION}": pa.float64(),
    "true|false": pa.bool_(),
    _DATE: pa.date32(),
    f"{_DATE}({_TIME})?": pa.timestamp("us"),
}


def other_columns(table: Table, unused: list[int], recipe: Recipe) -> pd.DataFrame:
    """Each instance's values in these columns, with the types that the file states or implies."""
    columns = as_written(table, unused, recipe)
    if all(map(numbers.is_text, table.columns)):
        return with_implied_types(columns, recipe.decimal_mark, table.delimiter)
    return columns


def as_written(table: Table, unused: list[int], recipe: Recipe) -> pd.DataFrame:
    """Each instance's values in these columns, with the types that the file states.

    Coordinates are numbers. The target and the group are about bags, and are left out.
    """
    like = recipe.like or recipe
    of_bags = {key(name) for name in (like.label, like.group, *recipe.target_columns) if name}
    kept = [
        n
        for n in unused
        if table.holds_scalars(n) and table.names[n] and key(table.names[n]) not in of_bags
    ]
    columns = {table.names[n]: _series(table.columns[n]) for n in kept}
    axes = [n for n in kept if key(table.names[n]) in names.AXES]
    if len(axes) == len(names.AXES):
        to_read = [n for n in axes if not pa.types.is_integer(table.columns[n].type)]
        try:
            columns |= {table.names[n]: _coordinates(table, n, recipe.decimal) for n in to_read}
        except InputError as error:
            notify(f"The columns x and y are not used as coordinates: {error}")
    return pd.DataFrame(columns, index=range(len(table.rows)))


def with_implied_types(columns: pd.DataFrame, decimal: str | None, delimiter: str) -> pd.DataFrame:
    """Give each column of text the type that all its cells have, if they have one."""
    has_commas = decimal == "," or (decimal is None and delimiter == ";")
    typed = columns.copy()
    for name in columns.select_dtypes(exclude="float"):
        typed[name] = _series(_parsed(columns[name].astype(str).fillna(""), has_commas))
    return typed


def _parsed(texts: pd.Series, has_commas: bool) -> pa.Array:
    is_missing = texts.str.lower().isin(MISSING)
    cells = texts.str.replace("−", "-")
    if has_commas and not cells.str.contains(".", regex=False).any():
        cells = cells.str.replace(",", ".")
    filled = cells[~is_missing]
    for pattern, kind in _TYPES.items():
        if len(filled) and filled.str.fullmatch(f"({pattern})", case=False).all():
            with suppress(pa.ArrowInvalid):  # 2024-13-45 only looks like a date
                values = pa.array(cells.mask(is_missing), from_pandas=True).cast(kind)
                if not (pa.types.is_floating(kind) and _merges_ids(cells, values.to_pandas())):
                    return values
    return pa.array(texts.mask(texts == ""), pa.string(), from_pandas=True)


def _merges_ids(texts: pd.Series, values: pd.Series) -> bool:
    """Whether cells that differ, such as the sections 1.1 and 1.10, would be one number."""
    has_fraction = (values % 1 > 0).to_numpy()
    return bool(values[has_fraction].nunique() < texts[has_fraction].nunique())


def _series(cells: pa.Array | pa.ChunkedArray) -> pd.Series:
    """Whole numbers and truth values stay such where they have gaps."""
    if pa.types.is_binary(cells.type):  # as some writers of Parquet store text
        with suppress(pa.ArrowInvalid):
            cells = cells.cast(pa.string())
    if cells.null_count and pa.types.is_integer(cells.type):
        nullable = pd.array(pa.array([], cells.type).to_numpy()).dtype
        return cells.to_pandas(types_mapper=lambda _: nullable)
    if cells.null_count and pa.types.is_boolean(cells.type):
        return cells.to_pandas().astype("boolean")
    return cells.to_pandas()


def _coordinates(table: Table, column: int, decimal: str | None) -> Array:
    values, wrong = numbers.parse_column(
        table, column, numbers.decimal_mark(table, [column], decimal)
    )
    if len(wrong):
        raise InputError(f"row {table.rows[wrong[0]]} holds no number in {table.names[column]!r}.")
    return values
