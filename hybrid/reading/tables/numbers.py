"""A table's feature columns as numbers, or an error that names the cell."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hybrid.errors import InputError
from hybrid.notices import notify
from hybrid.reading.tables.table import Table
from hybrid.spelling import MISSING
from hybrid.types import Array

_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_LARGEST = float(np.finfo(np.float32).max)
_SPACES = " \u00a0\u202f"
_TRUTH = {"true": "1", "false": "0"}


def _grouped(mark: str) -> str:
    """The start of a number whose thousands are set off by `mark`."""
    return rf"^[-+−]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+"


def is_text(column: pa.ChunkedArray) -> bool:
    return str(column.type) in ("string", "large_string", "string_view")


def has_fractions(values: Array) -> bool:
    return bool((np.floor(values) < values).any())


def _first(mask: pa.ChunkedArray) -> int:
    return int(pc.index(mask.fill_null(False), True).as_py())


def cell(table: Table, column: int, row: int) -> str:
    value = table.columns[column][row].as_py()
    return f"row {table.rows[row]}, column {table.names[column]!r} holds {str(value)[:40]!r}"


def decimal_mark(table: Table, features: list[int], given: str | None) -> str | None:
    """None means a point, and that no thousands separator is expected."""
    if given:
        return given
    comma = point = None
    certain = table.delimiter == ";"
    for column in features:
        cells = table.columns[column]
        if not is_text(cells):
            continue
        with_comma = pc.match_substring(cells, ",")
        if pc.any(with_comma).as_py():
            with_comma = pc.and_(
                with_comma, pc.match_substring_regex(cells, rf"^[-+−\d.,eE{_SPACES}]+$")
            )
            if (row := _first(with_comma)) >= 0:
                comma = comma or (column, row)
                thousands = pc.match_substring_regex(cells, _grouped(",") + "$")
                certain |= _first(pc.and_not(with_comma, thousands)) >= 0
        if not point and (row := _first(pc.match_substring_regex(cells, r"^[-+−\d,]*\.\d"))) >= 0:
            point = column, row
    if comma is None:
        return None
    if point or not certain:
        other = f", and {cell(table, *point)}" if point and point != comma else ""
        raise InputError(
            f"{cell(table, *comma)}{other}: the comma may mark decimals or thousands. "
            "Name the decimal mark with `decimal`: a comma or a point."
        )
    notify("Commas in numbers are read as decimal marks.")
    return ","


def parse_column(table: Table, column: int, decimal: str | None) -> tuple[Array, Array]:
    """The values, with NaN where there is none, and the rows that hold something else."""
    cells, nothing = table.columns[column], np.empty(0, dtype=int)
    if pa.types.is_temporal(cells.type) or pa.types.is_nested(cells.type):
        return np.full(len(cells), np.nan), np.arange(len(cells))
    if not is_text(cells) or decimal != ",":
        try:
            return _to_floats(cells), nothing
        except pa.ArrowException:
            pass
    cells = pc.utf8_lower(pa.array(table.texts(column), pa.string()))
    missing = pc.is_in(cells, pa.array(list(MISSING)))
    if pc.all(pc.or_(missing, pc.is_in(cells, pa.array(list(_TRUTH))))).as_py():
        if not pc.all(missing).as_py():
            notify(f"Column {table.names[column]!r}: true and false are read as 1 and 0.")
        cells = pa.array([_TRUTH.get(word, "") for word in cells.to_pylist()])
    cells = pc.replace_substring(cells, "−", "-")
    spaced = pc.match_substring_regex(cells, _grouped(_SPACES) + r"([.,]\d*)?$")
    cells = pc.if_else(spaced, pc.replace_substring_regex(cells, f"[{_SPACES}]", ""), cells)
    if decimal:
        other = "," if decimal == "." else "."
        grouped = pc.match_substring_regex(cells, _grouped(other) + rf"([{decimal}]\d*)?$")
        cells = pc.replace_substring(cells, other, "?")  # valid only where it groups thousands
        cells = pc.if_else(grouped, pc.replace_substring(cells, "?", ""), cells)
        cells = pc.replace_substring(cells, decimal, ".")
    valid = pc.match_substring_regex(cells, _NUMBER)
    wrong = np.flatnonzero(~pc.or_(valid, missing).to_numpy(zero_copy_only=False))
    return _to_floats(pc.if_else(valid, cells, None)), wrong


def _to_floats(cells: pa.ChunkedArray) -> Array:
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def check_column(
    table: Table, column: int, values: Array, wrong: Array, owners: Array, bag_ids: list[str]
) -> None:
    if len(wrong):
        raise InputError(
            f"{cell(table, column, wrong[0])}, which is not a number (bag "
            f"{bag_ids[owners[wrong[0]]]!r}). Correct it, empty it if it is missing, or leave the "
            "column out with `ignore_columns`. If it holds codes, list it in `categories`."
        )
    if len(huge := np.flatnonzero(np.abs(values) > _LARGEST)):
        raise InputError(
            f"{cell(table, column, huge[0])}, which is infinite or above 3e38 (bag "
            f"{bag_ids[owners[huge[0]]]!r}). Give a finite number, or empty it if it is missing."
        )
