"""The parts of one nested sample, by paths such as atoms[3].bonds, and the sample without each."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hybrid.samples.bags import Bags
from hybrid.samples.levels import below
from hybrid.samples.nodes import MISSING_CODE, Categories, Node, Record
from hybrid.samples.numbers import Dense, Numbers
from hybrid.samples.spans import Spans
from hybrid.samples.sparse import Sparse
from hybrid.types import Array

Keys = tuple[str | None, ...]  # from the root to a node; None stands for a list's items


class Part(NamedTuple):
    path: str
    keys: Keys
    row: int  # in the node at those keys

    @property
    def depth(self) -> int:
        """How many lists hold it."""
        return self.keys.count(None)


def parts_of(node: Node, row: int, keys: Keys = (), path: str = "") -> Iterator[Part]:
    """Yield a sample's lists, their items, and its fields that are in no list."""
    if isinstance(node, Record):
        for key, field in node.features.items():
            if isinstance(field, Record | Bags) or None not in keys:
                yield from parts_of(field, row, (*keys, key), below(path, key))
    elif isinstance(node, Bags):
        if path and keys[-1] is not None:
            yield Part(path, keys, row)
        for place, item in enumerate(range(*node.offsets[row : row + 2])):
            yield Part(f"{path}[{place}]", (*keys, None), item)
            yield from parts_of(node.child, item, (*keys, None), f"{path}[{place}]")
    elif None not in keys:
        yield Part(path, keys, row)


def without_each(node: Node, row: int, parts: Sequence[Part]) -> Node:
    """Return a copy of that sample for each part, in which the part is missing."""
    cuts = {part.keys: np.full(len(parts), -1) for part in parts}  # the row that each copy lacks
    for number, part in enumerate(parts):
        cuts[part.keys][number] = part.row

    def copied(source: Node, keys: Keys, rows: Array, copies: Array) -> Node:
        if isinstance(source, Record):
            each = {k: copied(f, (*keys, k), rows, copies) for k, f in source.features.items()}
            return Record(each)
        is_cut = cuts[keys][copies] == rows if keys in cuts else np.zeros(len(rows), bool)
        if not isinstance(source, Bags):
            return _blanked(source.take(rows), is_cut)
        sizes, of_items = np.where(is_cut, 0, source.sizes[rows]), (*keys, None)
        items, owners = (
            Spans(source.offsets[rows], sizes).rows(),
            np.repeat(np.arange(len(rows)), sizes),
        )
        if of_items in cuts:
            is_kept = cuts[of_items][copies[owners]] != items
            items, owners = items[is_kept], owners[is_kept]
        return Bags(
            copied(source.child, of_items, items, copies[owners]),
            np.bincount(owners, minlength=len(rows)),
        )

    return copied(node, (), np.full(len(parts), row), np.arange(len(parts)))


def _blanked(leaf: Node, rows: Array) -> Node:
    if isinstance(leaf, Categories):
        return Categories(np.where(rows, MISSING_CODE, leaf.codes), leaf.levels)
    if isinstance(leaf, Sparse):
        return replace(
            leaf, matrix=sparse.diags_array((~rows).astype(np.float32)).tocsr() @ leaf.matrix
        )
    assert isinstance(leaf, Numbers)
    values = np.where(rows[:, None], np.float32(np.nan), leaf.dense())
    return Dense(values, names=leaf.names, origin=leaf.origin)
