"""JSON and JSON Lines, with one sample for each object."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.reading.objects import MOST_DEPTH, MOST_PATHS, Values, with_places
from hybrid.reading.recipe import Recipe
from hybrid.reading.source import ObjectTable
from hybrid.reading.tables.text import read_text
from hybrid.types import Array

SUFFIXES = (".json", ".jsonl", ".ndjson")
NUMBERING = "#"  # the column of the objects' numbers, which are their ids if they have no others
MOST_BYTES = 2**30  # as Python's objects, JSON takes about ten times its size
_SPACE = re.compile(r"\s*")
_TOO_DEEP = f"it is nested over {MOST_DEPTH} levels deep, which is the limit. Flatten it."


def decode(path: Path, hints: Recipe) -> ObjectTable:
    lines, documents = zip(*_documents(read_text(path, MOST_BYTES)), strict=True)
    if len(documents) > 1:
        return table_of(with_places(documents, "line", lines), np.array(lines))
    objects = _samples_in(documents[0], hints)
    numbers = np.arange(1, len(objects) + 1)
    return table_of(with_places(objects, "object", numbers.tolist()), numbers)


def _documents(text: str) -> Iterator[tuple[int, Any]]:
    """Yield each of the text's outermost values, with the line on which it starts."""
    decoder, line, counted = json.JSONDecoder(object_pairs_hook=_object), 1, 0
    start = len(text) - len(text.lstrip())
    while start < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            document, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(
                f"line {error.lineno}, column {error.colno} is not valid JSON ({error.msg}). "
                "Correct it, and check that the export finished."
            ) from None
        except RecursionError:
            raise InputError(_TOO_DEEP) from None
        except ValueError as error:
            raise InputError(f"from line {line} on, {error}") from None
        yield line, document
        start = space.end() if (space := _SPACE.match(text, end)) else end


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(merged := dict(pairs)) < len(pairs):
        ((twice, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"an object has the key {twice!r} twice. Keep one.")
    return merged


def _samples_in(document: Any, hints: Recipe) -> list[Any]:
    """A file of one object holds lists side by side, one list, or the samples by their ids."""
    if isinstance(document, list):
        return document
    known = hints.like.structure if hints.like else None
    if not isinstance(document, dict) or (known and _is_one_of(document, known)):
        return [document]
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    of_objects = [key for key, value in lists.items() if value and isinstance(value[0], dict)]
    if lists and len(lists) == len(document) and len(set(map(len, lists.values()))) == 1:
        rows = [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
        return (
            [_with_inner_keys(row, of_objects[0]) for row in rows] if len(of_objects) == 1 else rows
        )
    if len(of_objects) == 1:
        notify(f"The samples are read from the list {of_objects[0]!r}.")
        return list(document[of_objects[0]])
    if len(document) > 1 and all(isinstance(value, dict) for value in document.values()):
        return [{"id": name} | value for name, value in document.items()]
    raise InputError(
        f"it holds one object, with the keys {listing(document)}. Give a list with an object for "
        "each sample, or one such object on each line."
    )


def _is_one_of(document: dict[str, Any], structure: dict[str, Any]) -> bool:
    """Tell a lone sample from an object that holds several."""
    shared = document.keys() & structure.keys()
    are_lists = (
        isinstance(document[k], list) and not isinstance(structure[k], list | int) for k in shared
    )
    return bool(shared) and not any(are_lists)


def _with_inner_keys(row: dict[str, Any], key: str) -> dict[str, Any]:
    inner, beside = row[key], {other: value for other, value in row.items() if other != key}
    return inner | beside if isinstance(inner, dict) and not inner.keys() & beside.keys() else row


def table_of(objects: Array, rows: Array) -> ObjectTable:
    if not len(objects):
        raise InputError("it holds no object. Check that the export finished.")
    values = Values.of(objects)
    if others := (set(map(type, values.cells)) - {dict}):
        raise InputError(
            f"{values.where(values.first(others))} is not an object. Give one for each sample, "
            'such as {"label": 1, "items": […]}.'
        )
    columns = {NUMBERING: np.arange(1, len(rows) + 1).astype(str)}
    columns |= {single.path: single.texts() for single in _single_values(values)}
    try:
        cells = [pa.chunked_array([pa.array(texts, pa.string())]) for texts in columns.values()]
    except UnicodeError as error:
        raise InputError(f"a text is broken ({error}). Export it again.") from None
    return ObjectTable(list(columns), cells, rows, objects=objects)


def _single_values(values: Values, depth: int = 0) -> Iterator[Values]:
    """Yield the paths that no list stands on."""
    if depth > MOST_DEPTH:
        raise InputError(_TOO_DEEP)
    if values.types == {dict}:
        # Keys past the limit are refused later, unless their object is left out.
        keys = values.keys()
        for key in keys if len(keys) <= MOST_PATHS else ():
            yield from _single_values(values.field(key), depth + 1)
    elif not values.types & {dict, list}:
        yield values
