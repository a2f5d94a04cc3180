"""Weka's ARFF: flat, with an instance a row, or multi-instance, with a relational attribute."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hybrid.errors import InputError
from hybrid.notices import notify
from hybrid.reading.options import ReadOptions
from hybrid.reading.recipe import Recipe
from hybrid.reading.tables import names
from hybrid.reading.tables.files import split_columns
from hybrid.reading.tables.table import Table, from_text_columns
from hybrid.reading.tables.text import read_text
from hybrid.spelling import key

_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'([^']*)'|"([^"]*)"|([^\s{]+))\s*(.*)""", re.IGNORECASE)


def decode(path: Path, hints: Recipe) -> Table:
    lines = [_without_comment(line).strip() for line in read_text(path).split("\n")]
    start = next((n + 1 for n, line in enumerate(lines) if line.lower().startswith("@data")), None)
    outer, inner, relation = _attributes(lines[:start])
    declared = filter(None, map(_ATTRIBUTE.match, lines[:start]))
    binary = {
        m[1] or m[2] or m[3] for m in declared if re.sub(r"\s", "", m[4]) in ("{0,1}", "{1,0}")
    }
    if start is None or not outer:
        raise InputError(
            "it has no @attribute or no @data line, so it is not ARFF. Export it again."
        )
    body, weighted = re.subn(r",\s*\{[^{},]*\}$", "", "\n".join(lines[start:]), flags=re.MULTILINE)
    if body.lstrip().startswith("{"):
        raise InputError(
            "it is sparse ARFF. Save it in full, with Weka's filter SparseToNonSparse."
        )
    quote = min("\"'", key=lambda mark: (body + "\"'").find(mark))
    body = re.sub(rf",\s+{quote}", f",{quote}", body)
    table = from_text_columns(*split_columns(body, ",", len(outer), start + 1, quote), False, [])
    table.names, table.has_header = outer, True
    if weighted:
        notify(f"{weighted:,} rows have a weight in braces. Weights are not used.")
    # Several attributes of 0 and 1 after the bag are a multi-label file's labels.
    labels = [] if relation is None else [name for name in outer[relation + 1 :] if name in binary]
    if relation is not None:
        table = _unfold(table, relation, inner)
    table.labels = labels if len(labels) > 1 else []
    table.conventions = _conventions(outer, relation, table.labels, hints)
    return table


def _conventions(
    outer: list[str], relation: int | None, labels: list[str], hints: Recipe
) -> dict[str, Any]:
    """By Weka's convention the first attribute names the bag, and the last is the class."""
    conventions: dict[str, Any] = {}
    if not hints.bag_column and not (relation is None and _any_of(outer, names.BAG)):
        conventions["bag_column"] = outer[0]
    asks_for_one = hints.label_column or hints.classes or hints.positive_class is not None
    free = [name for name in labels if name not in (*hints.ignore_columns, *hints.feature_columns)]
    takes_several = hints.task is None or "label_columns" in hints.task_type.options
    if len(free) > 1 and takes_several and not asks_for_one and not hints.labels:
        several = ReadOptions.parse({"label_columns": hints.label_columns or free})
        return conventions | several.model_dump(include={"task", "label_columns"})
    is_known = hints.label_column or _any_of(outer, names.LABEL) or relation == len(outer) - 1
    is_the_model_s = hints.like is not None and hints.like.label in outer
    if hints.needs_a_label and not (is_known or is_the_model_s or hints.labels):
        conventions["label_column"] = outer[-1]
    return conventions


def _without_comment(line: str) -> str:
    if "%" not in line:
        return line
    return re.sub(r"""('[^']*'|"[^"]*")|(?<!\S)%.*""", lambda match: match[1] or "", line)


def _any_of(header: list[str], tiers: names.Tiers) -> bool:
    return any(key(name) in tier for name in header for tier in tiers)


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
    return Table(
        [table.names[n] for n in kept] + features,
        columns,
        table.rows[np.array(sources)],
    )
