"""Several tables about the same bags as one: stacked, or side by side."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from hybrid.reading.tables.table import Table
from hybrid.spelling import key, spelling
from hybrid.types import Array


def stacked(tables: Mapping[str, Table]) -> dict[str, Table]:
    """Stack those of these tables, by their files' names, that have the same columns."""
    alike: dict[tuple[str, ...], dict[str, Table]] = {}
    for name, table in tables.items():
        alike.setdefault(tuple(sorted(map(key, table.names))), {})[name] = table
    return {" and ".join(group): _stack(group) for group in alike.values()}


def _stack(tables: Mapping[str, Table]) -> Table:
    first, *others = tables.values()
    if not others:
        return first
    places = [np.argsort(list(map(key, table.names)), kind="stable") for table in tables.values()]
    columns = {
        of_each[0]: _text_column(np.concatenate(list(map(Table.texts, tables.values(), of_each))))
        for of_each in zip(*places, strict=True)
    }
    rows = np.concatenate([_rows_of(table, name) for name, table in tables.items()])
    return Table(first.names, [columns[n] for n in sorted(columns)], rows, first.has_header)


def _rows_of(table: Table, file: str) -> Array:
    if table.rows.dtype == object:  # a stack's, which name their files already
        return table.rows
    return np.array([f"{row} of {file}" for row in table.rows], dtype=object)


def _text_column(texts: Array) -> pa.ChunkedArray:
    return pa.chunked_array([pa.array(texts, pa.string())])


def side_by_side(left: Table, right: Table, file: str, matches: Sequence[Sequence[int]]) -> Table:
    """Put beside each row on the left each row that it `matches` on the right, which is `file`."""
    pairs = [(row, other) for row, others in enumerate(matches) for other in others or [-1]]
    rows, others = np.array(pairs).T
    picked, counted = pa.array(others, mask=others < 0), _rows_of(right, file)[others]
    return Table(
        left.names + right.names,
        [c.take(rows) for c in left.columns] + [c.take(picked) for c in right.columns],
        left.rows[rows],
        joined_rows={place: of_column[rows] for place, of_column in left.joined_rows.items()}
        | {len(left.names) + place: counted for place in range(len(right.names))},
    )


def only(table: Table, places: Sequence[int]) -> Table:
    counted = {n: table.joined_rows[p] for n, p in enumerate(places) if p in table.joined_rows}
    names, columns = [table.names[p] for p in places], [table.columns[p] for p in places]
    return Table(names, columns, table.rows, table.has_header, table.delimiter, joined_rows=counted)


def with_twins_merged(table: Table) -> Table:
    """Make one of two columns of the same name, if they agree wherever both say something."""
    columns, merged = list(table.columns), set[int]()
    for first, *others in table.places_by_key.values():
        if len(others) == 1 and table.holds_scalars(first) and table.holds_scalars(others[0]):
            texts = table.texts(first), table.texts(others[0])
            ours, theirs = (np.array(list(map(spelling, side))) for side in texts)
            if ((ours == theirs) | (ours == "") | (theirs == "")).all():
                columns[first] = _text_column(np.where(ours == "", texts[1], texts[0]))
                merged.add(others[0])
    whole = Table(table.names, columns, table.rows, joined_rows=table.joined_rows)
    return only(whole, [place for place in range(len(columns)) if place not in merged])
