"""Objects from JSON as a tree of samples, by a structure that says what each path holds.

A structure is a dictionary of its keys' structures, a list with its items' structure, the length
of a vector, or one of "number", "category" and "text".
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd

from hybrid.errors import InputError, listing
from hybrid.samples import Bags, Categories, Dense, Node, Record
from hybrid.samples.levels import below
from hybrid.samples.limits import check_size
from hybrid.samples.origin import as_float32, origin_of
from hybrid.samples.sparse import Sparse
from hybrid.spelling import MISSING, spelling
from hybrid.types import Array

NUMBER, CATEGORY, TEXT = "number", "category", "text"
MOST_DEPTH, MOST_PATHS = 16, 1000
TEXT_WIDTH = 512
_SODIUM = "Na"
_SCALARS = (str, int, float, bool)
_IN_WORDS = {dict: "an object", list: "a list", str: "text", bool: "true or false"}
_FEWEST_TO_MISS = 5  # objects, none of which has a key that all had in training


def with_places(objects: Sequence[Any], unit: str, numbers: Sequence[int]) -> Array:
    """Return [object, 2]: each one, and words for where it is."""
    placed = np.empty((len(objects), 2), object)
    placed[:, 0] = np.fromiter(objects, object, len(objects))
    placed[:, 1] = [f"{unit} {number}" for number in numbers]
    return placed


@dataclass(frozen=True)
class Values:
    """What one path holds in each of its rows, which is None where it is missing."""

    path: str
    cells: list[Any]
    owners: Array  # [row]: the outermost object
    places: Array  # [outermost object]: where it is, in words
    positions: Array  # [row]: in the innermost list

    @classmethod
    def of(cls, objects: Array) -> Self:
        """From the result of `with_places`."""
        rows = np.arange(len(objects))
        return cls("", objects[:, 0].tolist(), rows, objects[:, 1], 0 * rows)

    @property
    def types(self) -> set[type]:
        return set(map(type, self.cells)) - {type(None)}

    def keys(self) -> list[str]:
        return sorted(set(chain.from_iterable(filter(None, self.cells))))

    def field(self, key: str) -> Self:
        cells = [cell.get(key) if cell else None for cell in self.cells]
        return replace(self, path=below(self.path, key), cells=cells)

    def items(self) -> tuple[Array, Self]:
        sizes = np.array([len(cell or ()) for cell in self.cells], np.int64)
        cells = list(chain.from_iterable(filter(None, self.cells)))
        positions = np.arange(len(cells)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        owners = np.repeat(self.owners, sizes)
        return sizes, replace(self, cells=cells, owners=owners, positions=positions)

    def first(self, types: Collection[type]) -> int:
        return next(row for row, cell in enumerate(self.cells) if type(cell) in types)

    def where(self, row: int) -> str:
        return str(self.places[self.owners[row]])

    def at(self, row: int) -> str:
        """Say what stands in a row, as in "line 3 has a list at 'atoms.charge'"."""
        cell = self.cells[row]
        what = _IN_WORDS.get(type(cell), "a number")
        shown = f", {str(cell)[:40]!r}," if isinstance(cell, _SCALARS) else ""
        return f"{self.where(row)} has {what}{shown} at {self.path!r}"

    def require(self, types: Collection[type], wanted: str) -> None:
        if others := self.types - set(types):
            raise InputError(
                f"{self.at(self.first(others))}, but {wanted} belongs there. Correct it, or write "
                "null if it is missing."
            )

    def texts(self) -> Array:
        self.require(_SCALARS, "a single value")
        return np.array(list(map(as_text, self.cells)), dtype=object)

    def numbers(self) -> Array:
        self.require(_SCALARS, "a number")
        try:
            values = np.array(self.cells, float)
        except (ValueError, OverflowError):
            values = np.array(list(map(self._number, range(len(self.cells)))))
        if len(huge := np.flatnonzero(abs(values) > np.finfo(np.float32).max)):
            raise InputError(
                f"{self.at(huge[0])}, which is infinite or above 3e38. Give a finite number, or "
                "null if it is missing."
            )
        return values

    def _number(self, row: int) -> float:
        if (text := as_text(self.cells[row])).casefold() in MISSING:
            return np.nan
        try:
            return float(self.cells[row] if isinstance(self.cells[row], bool) else text)
        except ValueError:
            raise InputError(
                f"{self.at(row)}, but a number belongs there. Correct it, or write null if it is "
                "missing. If the values are codes, list the path in `categories`."
            ) from None


def as_text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    return "" if cell is None else str(cell).strip()


def categories_of(texts: Array) -> Categories:
    """A number is one level however it is written, and a mark such as NA is a missing value."""
    codes, written = pd.factorize(texts)
    levels = (text if text == _SODIUM else spelling(text) or None for text in written)
    return Categories.of(levels).take(codes)


def numbers_of(values: Array, of_constants: bool) -> Dense:
    origin = origin_of(values, of_constants) if len(values) else None
    return Dense(as_float32(values, origin), origin=origin)


def tree_of(values: Values, structure: Any, required: Collection[str] | None = None) -> Node:
    """For a model's new data, `required` are the paths that every training object had."""
    if isinstance(structure, dict):
        values.require([dict], "an object")
        if required:
            _check_keys(values, [k for k in structure if below(values.path, k) in required])
        return Record({k: tree_of(values.field(k), s, required) for k, s in structure.items()})
    if isinstance(structure, list):
        values.require([list], "a list")
        sizes, items = values.items()
        return Bags(tree_of(items, structure[0], required), sizes)
    if structure == CATEGORY:
        return categories_of(values.texts())
    if structure == TEXT:
        return _n_grams(values.texts())
    numbers = values.numbers()[:, None] if structure == NUMBER else _vectors(values, structure)
    return numbers_of(numbers, required is not None)


def _check_keys(values: Values, required: list[str]) -> None:
    absent, objects = sorted(set(required) - set(values.keys())), sum(map(bool, values.cells))
    if absent and objects and (objects >= _FEWEST_TO_MISS or len(absent) == len(required)):
        raise InputError(
            f"no object has {listing(below(values.path, key) for key in absent)}, which all had in "
            f"training. The keys there are {listing(values.keys())}. Add or rename it, with null "
            "where it is missing."
        )


def _vectors(values: Values, width: int) -> Array:
    values.require([list], "a list")
    check_size(len(values.cells), width)
    sizes, items = values.items()
    if len(odd := np.flatnonzero((sizes != width) & (sizes > 0))):
        raise InputError(
            f"{values.at(odd[0])} with {sizes[odd[0]]:,} numbers, but in training it always had "
            f"{width:,}. Give it as many."
        )
    vectors = np.full((len(sizes), width), np.nan)
    vectors[sizes > 0] = items.numbers().reshape(-1, width)
    return vectors


def _n_grams(texts: Array) -> Sparse:
    """Count the runs of three characters in each word, hashed to a fixed number of columns."""
    from sklearn.feature_extraction.text import HashingVectorizer  # slow to import

    codes, distinct = pd.factorize(texts)
    hashing = HashingVectorizer(
        analyzer="char_wb", ngram_range=(3, 3), n_features=TEXT_WIDTH, alternate_sign=False
    )
    return Sparse.of(hashing.transform([*distinct, ""])).take(codes)


def pruned(structure: Any, paths: Collection[str], path: str = "") -> Any:
    """Return the structure without these paths, or None if nothing is left."""
    if path in paths:
        return None
    if isinstance(structure, dict):
        each = {key: pruned(part, paths, below(path, key)) for key, part in structure.items()}
        return {key: part for key, part in each.items() if part is not None} or None
    if isinstance(structure, list):
        return None if (items := pruned(structure[0], paths, path)) is None else [items]
    return structure
