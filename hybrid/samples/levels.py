"""A tree of samples in the form that its views start from: only numbers, and lists of rows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hybrid.samples.bags import Bags
from hybrid.samples.limits import check_size
from hybrid.samples.nodes import MISSING_CODE, Categories, Node, Record
from hybrid.samples.numbers import Dense, Numbers
from hybrid.samples.sparse import Sparse
from hybrid.types import Array

_MOST_DENSE_LEVELS = 32


class Columns(NamedTuple):
    """One field as numbers."""

    path: str  # its keys, joined by points. It is empty for a table's own columns of numbers.
    leaf: Numbers
    are_counts: bool  # so that a row without the field has zeros, and no missing values

    @property
    def names(self) -> list[str]:
        if self.path and not self.leaf.names and self.leaf.width == 1:
            return [self.path]
        own = self.leaf.names or [str(place + 1) for place in range(self.leaf.width)]
        mark = "=" if self.are_counts and self.leaf.names else "."
        return [f"{self.path}{mark}{name}" if self.path else name for name in own]


class Level(NamedTuple):
    """One kind of row: the samples, or the items of one list. Nested records are merged into it."""

    path: str
    rows: int
    columns: list[Columns]
    lists: list[tuple[Array, "Level"]]  # each with its sizes, [row]

    def walk(self) -> Iterator["Level"]:
        yield self
        for _, level in self.lists:
            yield from level.walk()


def is_nested(node: Node) -> bool:
    """Tell whether a sample is more than one row, or one bag of rows."""
    root = level_of(node.take(np.empty(0, int)))
    levels = len(list(root.walk()))
    return levels > 2 or (levels == 2 and bool(root.columns))


def below(path: str, key: str) -> str:
    return f"{path}.{key}" if path and key else path or key


def level_of(node: Node, flagged: Collection[str] = (), path: str = "") -> Level:
    """The numbers at the paths `flagged` get a column that says where they are missing."""
    level = Level(path, len(node), [], [])

    def add(part: Node, at: str) -> None:
        if isinstance(part, Record):
            for key, field in part.features.items():
                add(field, below(at, key))
        elif isinstance(part, Bags):
            level.lists.append((part.sizes, level_of(part.child, flagged, at)))
        elif isinstance(part, Categories):
            if part.levels:
                level.columns.append(Columns(at, _one_hot(part), are_counts=True))
        else:
            assert isinstance(part, Numbers)
            are_n_grams = bool(at) and isinstance(part, Sparse)
            level.columns.append(Columns(at, part, are_counts=are_n_grams))
            if at in flagged:
                level.columns.append(flag(at, "missing", np.isnan(part.dense()[:, 0])))

    add(node, path)
    return level


def paths_with_gaps(node: Node) -> list[str]:
    """List the fields of one number each that lack some value."""
    return [
        columns.path
        for level in level_of(node).walk()
        for columns in level.columns
        if columns.path and columns.leaf.width == 1 and columns.leaf.missing().any()
    ]


def flag(path: str, name: str, is_set: Array) -> Columns:
    return Columns(path, Dense(is_set[:, None].astype(np.float32), names=(name,)), are_counts=True)


def _one_hot(categories: Categories) -> Numbers:
    rows = np.flatnonzero(categories.codes != MISSING_CODE)
    shape = len(categories), len(categories.levels)
    ones = sparse.csr_array((np.ones(len(rows)), (rows, categories.codes[rows])), shape)
    leaf = Sparse.of(ones, names=categories.levels)
    return leaf if leaf.width > _MOST_DENSE_LEVELS else leaf.in_memory()


def side_by_side(every: Sequence[Columns], rows: int) -> Numbers:
    """Join fields into one leaf, which is sparse if most of its columns are."""
    names = tuple(name for columns in every for name in columns.names)
    leaves = [columns.leaf for columns in every]
    if len(leaves) == 1:
        return replace(leaves[0], names=names)
    origins = [np.zeros(leaf.width) if leaf.origin is None else leaf.origin for leaf in leaves]
    origin = np.concatenate(origins) if any(map(np.any, origins)) else None
    if 2 * sum(leaf.width for leaf in leaves if isinstance(leaf, Sparse)) > len(names):
        parts = [sparse.csr_array(leaf.operand()) for leaf in leaves]
        return Sparse.of(sparse.hstack(parts, "csr"), names=names, origin=origin)
    check_size(rows, len(names))
    values = np.hstack([np.empty((rows, 0), np.float32), *(leaf.dense() for leaf in leaves)])
    return Dense(values, names=names, origin=origin)


def spread_out(columns: Columns, places: Array, rows: int) -> Columns:
    """Put the field's rows at these places among more rows, which lack it."""
    leaf = columns.leaf
    if isinstance(leaf, Sparse):
        ones = np.ones(len(places), np.float32), (places, np.arange(len(places)))
        matrix = sparse.csr_array(ones, (rows, len(places))) @ leaf.matrix
        return columns._replace(leaf=replace(leaf, matrix=matrix))
    check_size(rows, leaf.width)
    values = np.full((rows, leaf.width), 0 if columns.are_counts else np.nan, np.float32)
    values[places] = leaf.dense()
    return columns._replace(leaf=Dense(values, names=leaf.names, origin=leaf.origin))


def without(node: Node, names: Collection[str], path: str = "") -> Node | None:
    """Drop the fields at these paths, and a table's columns of these names. None if all go."""
    if isinstance(node, Bags):
        child = without(node.child, names, path)
        return Bags(child, node.sizes) if child is not None else None
    if isinstance(node, Record):
        each = {key: without(part, names, below(path, key)) for key, part in node.fields.items()}
        kept = {key: part for key, part in each.items() if part is not None}
        return replace(node, fields=kept) if kept else None
    if not isinstance(node, Numbers) or (path and not node.names):
        return None if path in names else node
    is_kept = [name not in names for name in Columns(path, node, False).names]
    if all(is_kept) or not any(is_kept):
        return node if all(is_kept) else None
    return node.with_columns(np.flatnonzero(is_kept))
