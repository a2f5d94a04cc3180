"""A table of any origin, as named Arrow columns that remember their rows' numbers."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hybrid.errors import InputError, listing, suggestion
from hybrid.notices import notify
from hybrid.spelling import MISSING, key
from hybrid.types import Array

HEAD = 200  # rows, which show the header and what most columns are
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


@dataclass
class Table:
    names: list[str]  # 1, 2, … where there is no header
    columns: list[pa.ChunkedArray]
    rows: Array  # as the user counts them
    has_header: bool = True
    delimiter: str = ""
    # What the format itself says: reading options that the user has not set, and its labels.
    conventions: dict[str, Any] = field(default_factory=dict)
    labels: list[str] = field(default_factory=list)
    joined_rows: dict[int, Array] = field(default_factory=dict)  # of another file's columns
    _bags: dict[int, tuple[Array, list[str]]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if not len(self.rows):
            raise InputError("the table has no rows of data. Check that the export finished.")

    @cached_property
    def places(self) -> dict[str, list[int]]:
        return _places(self.names)

    @cached_property
    def places_by_key(self) -> dict[str, list[int]]:
        return _places([key(name) for name in self.names])

    def matching(self, name: str) -> list[int]:
        """Columns with that name or, failing that, with that name in another case or spacing."""
        return self.places.get(name.strip()) or self.places_by_key.get(key(name), [])

    def named(self, name: str, purpose: str) -> int:
        matching = self.matching(name)
        if len(matching) > 1:
            raise InputError(f"{len(matching)} columns are called {name!r}. Rename all but one.")
        if not matching:
            hint = suggestion(name, self.names)
            if "label" in purpose and all(map(self.matching, name.split(","))):
                hint = " For several labels, set `task` to multilabel."
            raise InputError(
                f"there is no column {name!r} for {purpose}.{hint} "
                f"The columns are {listing(self.names)}."
            )
        return matching[0]

    def holds_scalars(self, column: int) -> bool:
        return not pa.types.is_nested(self.columns[column].type)

    def part(self, column: int, rows: Array) -> "Table":
        """One column in these rows, as a table."""
        cells, counted = self.columns[column].take(rows), self.joined_rows.get(column, self.rows)
        return Table([self.names[column]], [cells], counted[rows], self.has_header, self.delimiter)

    def head(self, column: int) -> "Table":
        return Table([self.names[column]], [self.columns[column][:HEAD]], self.rows[:HEAD])

    def bag_ids(self, column: int) -> Array:
        """The column's text in each row, which must name a bag."""
        ids = self.texts(column)
        if len(blank := np.flatnonzero(ids == "")):
            raise InputError(
                f"row {self.rows[blank[0]]} has no bag in column {self.names[column]!r}. "
                "Fill it in, or remove the row."
            )
        last = ids[-1]
        if last.casefold().rstrip(":") in _SUMMARIES and len(ids) > 1 and last not in ids[:-1]:
            raise InputError(
                f"row {self.rows[-1]} is called {last!r}, and looks like a summary of the others. "
                "Remove it, or rename it if it is a bag."
            )
        return ids

    def bags_by(self, column: int) -> tuple[Array, list[str]]:
        """Each row's bag number, and the bags' ids, in the order of their first rows."""
        if column not in self._bags:
            owners, distinct = pd.factorize(self.bag_ids(column))
            self._bags[column] = owners, list(distinct)
        return self._bags[column]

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
        # Arrow 23's own utf8_normalize leaves accents apart from their letters.
        cells = np.array(trimmed.to_numpy(), dtype=object)
        accented = np.flatnonzero(~pc.string_is_ascii(trimmed).fill_null(True).to_numpy())
        cells[accented] = [unicodedata.normalize("NFC", cell) for cell in cells[accented]]
        return cells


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


def find_start(head: Sequence[Sequence[str]], known: frozenset[str]) -> tuple[int, bool]:
    """The index of the table's first row, below any title, and whether that row is a header.

    `known` are the keys of names by which a header can be recognised.
    """
    filled = [sum(bool(cell.strip()) for cell in row) for row in head]
    wide = [n for n, count in enumerate(filled) if count > max(max(filled) / 2, 1)]
    # A header may start with a #, as NumPy writes it. Any other such line is a comment.
    wide = [n for n in wide if head[n][0][:1] != "#" or len(head[n]) == len(head[wide[-1]])] or [0]
    wide = _below_comments(head, wide, known)
    for number in wide:
        headings = {cell for cell in head[number] if key(cell) in known}
        # A word that comes again is a value, such as the label "case".
        if headings.difference(*(head[other] for other in wide if other != number)):
            return number, True
        if sum(map(is_number, head[number])) > 1:
            break
    start, below = wide[0], head[wide[min(1, len(wide) - 1)]]
    words = [c.strip().casefold() not in MISSING and not is_number(c) for c in head[start]]
    over_numbers = any(word and is_number(cell) for word, cell in zip(words, below, strict=False))
    return start, over_numbers or all(words)


def _below_comments(
    head: Sequence[Sequence[str]], wide: list[int], known: frozenset[str]
) -> list[int]:
    """Drop comment lines that are as wide as the table, such as cBioPortal's four."""
    first = next((place for place, n in enumerate(wide) if head[n][0][:1] != "#"), 0)
    if not first:
        return wide
    last_comment, below = head[wide[first - 1]], head[wide[first]]
    is_header = not any(map(is_number, last_comment[1:])) and not known & set(map(key, below))
    return wide[first - 1 if is_header else first :]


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
