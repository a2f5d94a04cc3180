"""A table of any origin, as named Arrow columns that remember their rows' numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.reading.labels import MISSING
from hybrid.reading.options import ReadOptions
from hybrid.reading.tables import names
from hybrid.types import Array

HEAD = 200  # rows that are searched for the header


@dataclass
class Table:
    names: list[str]  # 1, 2, … where there is no header
    columns: list[pa.ChunkedArray]
    rows: Array  # as the user counts them
    has_header: bool = True
    delimiter: str = ""

    def __post_init__(self) -> None:
        if not len(self.rows):
            raise InputError("the table has no rows of data. Check that the export finished.")

    @cached_property
    def places(self) -> dict[str, list[int]]:
        return _places(self.names)

    @cached_property
    def places_by_key(self) -> dict[str, list[int]]:
        return _places([names.key(name) for name in self.names])

    def texts(self, column: int) -> Array:
        """A column as strings, empty where a cell is."""
        try:
            strings = self.columns[column].cast(pa.string())
        except pa.ArrowException:
            raise InputError(
                f"column {self.names[column]!r} holds {self.columns[column].type}. "
                "It must hold text or numbers."
            ) from None
        trimmed = pc.utf8_trim_whitespace(strings).fill_null("")
        return np.asarray(pc.utf8_normalize(trimmed, "NFC").to_numpy(), dtype=object)


def _places(header: list[str]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for number, name in enumerate(header):
        places.setdefault(name, []).append(number)
    return places


def is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return False
    return True


def bag_names(options: ReadOptions) -> frozenset[str]:
    given = options.bag_column or (options.expected and options.expected.bag)
    return frozenset([names.key(given)] if given and not given.isdigit() else []).union(*names.BAG)


def find_start(head: Sequence[Sequence[str]], known: frozenset[str]) -> tuple[int, bool]:
    """The index of the table's first row, below any title, and whether that row is a header.

    `known` are the keys of names by which a header can be recognised.
    """
    filled = [sum(bool(cell.strip()) for cell in row) for row in head]
    wide = [n for n, count in enumerate(filled) if count > max(max(filled) / 2, 1)]
    # A header may start with a #, as NumPy writes it. Any other such line is a comment.
    wide = [n for n in wide if head[n][0][:1] != "#" or len(head[n]) == len(head[wide[-1]])] or [0]
    for number in wide:
        found = {cell for cell in head[number] if names.key(cell) in known}
        # A word that comes again is a value, such as the label "case".
        if found.difference(*(head[other] for other in wide if other != number)):
            return number, True
        if sum(map(is_number, head[number])) > 1:
            break
    start, below = wide[0], head[wide[min(1, len(wide) - 1)]]
    words = [c.strip().casefold() not in MISSING and not is_number(c) for c in head[start]]
    over_numbers = any(word and is_number(cell) for word, cell in zip(words, below, strict=False))
    return start, over_numbers or all(words)


def from_text_columns(
    columns: list[pa.ChunkedArray], rows: Array, has_header: bool, above: Sequence[Sequence[str]]
) -> Table:
    """`columns` start at the table's first row. `above` are the rows before it."""
    columns = [pc.utf8_trim_whitespace(column) for column in columns]
    filled = np.zeros(len(rows), dtype=bool)
    for column in columns:
        if not filled.all():
            filled |= pc.not_equal(column, "").to_numpy()
    header = [c[0].as_py() if has_header else str(n + 1) for n, c in enumerate(columns)]
    filled[0] &= not has_header
    if filled[1:].all():
        columns = [column[int(not filled[0]) :] for column in columns]
    else:
        columns = [column.filter(filled) for column in columns]
    titles = [text for row in above if (text := " ".join(filter(None, row)).strip())]
    if titles:
        notify(f"Skipped what stands above the table: {listing(titles, 2)}.")
    return Table(header, columns, rows[filled], has_header)


def from_arrow(table: pa.Table) -> Table:
    """A column of equally long lists, such as an embedding, becomes one column an element."""
    header, columns = [], []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if hasattr(column.type, "value_field") and len(column):
            lengths = pc.list_value_length(column).fill_null(0).to_numpy()
            if len(odd := np.flatnonzero(lengths != lengths[0])):
                raise InputError(
                    f"row {odd[0] + 1}, column {name!r} has {lengths[odd[0]]} values, but row 1 "
                    f"has {lengths[0]}. Give every instance the same features."
                )
            header += [f"{name}_{place}" for place in range(lengths[0])]
            columns += [pc.list_element(column, place) for place in range(lengths[0])]
        else:
            header.append(name.strip())
            columns.append(column)
    return Table(header, columns, np.arange(1, len(table) + 1))


def from_frame(frame: pd.DataFrame) -> Table:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    arrays = []
    for _, column in frame.items():
        try:
            arrays.append(pa.array(column, from_pandas=True))
        except pa.ArrowException:  # mixed types: as text, each cell gets its own verdict
            arrays.append(
                pa.array([None if pd.isna(cell) is True else str(cell) for cell in column])
            )
    return from_arrow(pa.Table.from_arrays(arrays, names=[str(name) for name in frame.columns]))
