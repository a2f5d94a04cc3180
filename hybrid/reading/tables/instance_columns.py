"""A table's columns that are no features, kept so that results can be joined to its rows."""

from collections.abc import Iterable

import pandas as pd
import pyarrow as pa

from hybrid.errors import InputError
from hybrid.notices import notify
from hybrid.reading.options import ReadOptions
from hybrid.reading.tables import names, numbers
from hybrid.reading.tables.table import Table
from hybrid.types import Array


def instance_columns(table: Table, unused: Iterable[int], options: ReadOptions) -> pd.DataFrame:
    """As text, but for coordinates. The label and the group are about bags, and are left out."""
    of_bags = (options.expected.label, options.expected.group) if options.expected else ()
    kept = [
        n
        for n in unused
        if table.names[n] not in ("", *of_bags) and not pa.types.is_nested(table.columns[n].type)
    ]
    columns = {table.names[n]: table.texts(n) for n in kept}
    axes = [n for n in kept if names.key(table.names[n]) in names.AXES]
    if len(axes) == len(names.AXES):
        try:
            columns |= {table.names[n]: _coordinates(table, n, options) for n in axes}
        except InputError as error:
            notify(f"The columns x and y are not used as coordinates: {error}")
    return pd.DataFrame(columns, index=range(len(table.rows)))


def _coordinates(table: Table, column: int, options: ReadOptions) -> Array:
    decimal = numbers.decimal_mark(table, [column], options.decimal)
    values, wrong = numbers.parse_column(table, column, decimal)
    if len(wrong):
        raise InputError(f"row {table.rows[wrong[0]]} holds no number in {table.names[column]!r}.")
    return values
