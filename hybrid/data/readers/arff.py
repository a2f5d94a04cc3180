"""Weka's ARFF: flat, with an instance a row, or multi-instance, with a relational attribute."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from hybrid.data.raw import Raw, ReadOptions
from hybrid.data.readers.long_table import read_long_table
from hybrid.data.tables import names
from hybrid.data.tables.files import split_columns
from hybrid.data.tables.table import Table, from_text_columns
from hybrid.data.tables.text import read_text
from hybrid.errors import InputError

_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'([^']*)'|"([^"]*)"|([^\s{]+))\s*(.*)""", re.IGNORECASE)


def read_arff(path: Path, options: ReadOptions) -> Raw:
    lines = [
        "" if line.lstrip().startswith("%") else line.strip()
        for line in read_text(path).split("\n")
    ]
    start = next((n + 1 for n, line in enumerate(lines) if line.lower().startswith("@data")), None)
    outer, inner, relation = _attributes(lines[:start])
    if start is None or not outer:
        raise InputError(
            "it has no @attribute or no @data line, so it is not ARFF. Export it again."
        )
    body = "\n".join(lines[start:])
    if body.lstrip().startswith("{"):
        raise InputError(
            "it is sparse ARFF. Save it in full, with Weka's filter SparseToNonSparse."
        )
    quote = min("\"'", key=lambda mark: (body + "\"'").find(mark))
    body = re.sub(rf",\s+{quote}", f",{quote}", body)
    table = from_text_columns(*split_columns(body, ",", len(outer), start + 1, quote), False, [])
    table.names, table.has_header = outer, True
    # By Weka's convention the first attribute names the bag and the last is the class.
    conventional = {"bag_column": options.bag_column or outer[0]}
    known = frozenset().union(*names.LABEL)
    if (
        relation is None
        and not options.bag_column
        and _any_of(outer, frozenset().union(*names.BAG))
    ):
        conventional = {}
    if not (options.label_column or _any_of(outer, known) or relation == len(outer) - 1):
        conventional["label_column"] = outer[-1]
    if relation is not None:
        table = _unfold(table, relation, inner)
    return read_long_table(table, options.model_copy(update=conventional))


def _any_of(header: list[str], known: frozenset[str]) -> bool:
    return any(names.key(name) in known for name in header)


def _attributes(lines: list[str]) -> tuple[list[str], list[str], int | None]:
    """The outer attributes, those inside the relational one, and that one's place."""
    outer: list[str] = []
    inner: list[str] = []
    relation, current = None, outer
    for line in lines:
        if match := _ATTRIBUTE.match(line):
            current.append(match[1] or match[2] or match[3])
            if match[4].lower().startswith("relational"):
                if relation is not None:
                    raise InputError("it has several relational attributes. Keep one.")
                relation, current = len(outer) - 1, inner
        elif line.lower().startswith("@end"):
            current = outer
    return outer, inner, relation


def _unfold(table: Table, relation: int, features: list[str]) -> Table:
    """One row an instance. An empty bag keeps one row, with no values."""
    cells, sources = [], []
    for source, text in enumerate(table.texts(relation)):
        for instance in text.removesuffix("\\n").split("\\n"):
            values = instance.split(",") if text not in ("", "?") else [""] * len(features)
            if len(values) != len(features):
                raise InputError(
                    f"row {table.rows[source]} has an instance of {len(values)} values, but "
                    f"{len(features)} attributes are declared. Give every instance them all."
                )
            cells.append(values)
            sources.append(source)
    kept = [n for n in range(len(table.names)) if n != relation]
    columns = [table.columns[n].take(sources) for n in kept]
    columns += [pa.chunked_array([list(column)]) for column in zip(*cells, strict=True)]
    return Table([table.names[n] for n in kept] + features, columns, table.rows[np.array(sources)])
