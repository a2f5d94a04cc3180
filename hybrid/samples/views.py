"""Flat views of any tree, through which one method serves every kind of data."""

import json
from collections.abc import Collection, Sequence

import numpy as np

from hybrid.samples.bags import Bags
from hybrid.samples.inputs import is_flat
from hybrid.samples.levels import Columns, Level, flag, level_of, side_by_side, spread_out
from hybrid.samples.limits import check_size
from hybrid.samples.nodes import Categories, Node, Record
from hybrid.samples.numbers import Dense, Numbers
from hybrid.samples.scaling import Scaler
from hybrid.samples.spans import Spans, reduce_within
from hybrid.samples.sparse import Sparse
from hybrid.seeds import stream
from hybrid.types import Array


def instances(node: Node, flagged: Collection[str] = ()) -> Bags:
    """Flat bags, one for each row: its innermost instances, each with its ancestors' fields.

    A category becomes a column for each level. Where a record has several lists, their instances
    follow each other, and each lacks the other lists' columns. A record whose lists are empty is an
    instance itself. `flagged` is as for `level_of`.
    """
    if is_flat(node):
        assert isinstance(node, Bags)
        return node
    every, sizes = _instances(level_of(node, flagged))
    return Bags(side_by_side(every, int(sizes.sum())), sizes)


def measured_columns(node: Node) -> Array:
    """List the columns of `instances` that are neither levels, marks nor n-grams."""
    every, _ = _instances(level_of(node.take(np.empty(0, int))))
    return np.flatnonzero([not c.are_counts for c in every for _ in range(c.leaf.width)])


def coded(node: Node) -> Bags:
    """`instances` for the checks, with one column for each category and each text, by its path."""
    if is_flat(node):
        return instances(node)
    every, sizes = _instances(level_of(_as_numbers(node)))
    fields = [columns for columns in every if not columns.are_counts]
    return Bags(side_by_side(fields, int(sizes.sum())), sizes)


def _as_numbers(node: Node) -> Node:
    if isinstance(node, Bags):
        return Bags(_as_numbers(node.child), node.sizes)
    if isinstance(node, Record):
        return Record(
            {key: _as_numbers(field) if key else field for key, field in node.features.items()}
        )
    if isinstance(node, Categories):
        return Dense(np.where(node.codes < 0, np.nan, node.codes).astype(np.float32)[:, None])
    if isinstance(node, Sparse):
        return Dense(node.matrix @ stream("coded").rand(node.width, 1).astype(np.float32))
    return node


def _instances(level: Level) -> tuple[list[Columns], Array]:
    """Return the fields with a row for each instance, and each of the level's rows' count."""
    inner = [(*_instances(child), sizes, child.path) for sizes, child in level.lists]
    counts = [reduce_within(sizes, np.add, of_items) for _, of_items, sizes, _ in inner]
    if len(inner) == 1 and not level.columns:
        return inner[0][0], counts[0]
    total = np.maximum(sum(counts, np.zeros(level.rows, np.int64)), 1)
    every, rows, starts = list(level.columns), int(total.sum()), np.cumsum(total) - total
    if inner:
        owners = np.repeat(np.arange(level.rows), total)
        every = [columns._replace(leaf=columns.leaf.take(owners)) for columns in every]
    for (of_list, _, _, path), count in zip(inner, counts, strict=True):
        places, starts = Spans(starts, count).rows(), starts + count
        marked = [*of_list, flag(path, "present", np.ones(len(places)))]
        every += [spread_out(columns, places, rows) for columns in marked]
    return every, total


def summaries(bags: Bags, fill: Array, rows: Array | None = None) -> Numbers:
    """[bag, 3·feature + 1]: each feature's minimum, maximum and mean, and log(1 + size).

    `fill` [feature] stands for a missing value. With `rows`, all other rows are zeros.
    """
    sizes = bags.sizes if rows is None else bags.sizes * np.isin(np.arange(len(bags)), rows)
    return bags.numbers.summaries(Spans(bags.offsets[:-1], sizes), fill)


def nested_summaries(node: Node, flagged: Collection[str] = ()) -> Bags:
    """Bags of one row: a sample's own fields, and each list's summaries, from the inside out.

    A list gives log(1 + length), and the means and the maxima of its items' rows. Its items' own
    numbers give their minima too.
    """
    return Bags.of(_summarised(level_of(node, flagged))[0], np.ones(len(node), np.int64))


def _summarised(level: Level) -> tuple[Array, Array]:
    """Return [row, column], and which of those columns are the level's own numbers."""
    parts = [side_by_side(level.columns, level.rows).dense()]
    for sizes, child in level.lists:
        values, are_numbers = _summarised(child)
        check_size(level.rows, 3 * values.shape[1])
        parts.append(np.log1p(sizes)[:, None])
        if values.shape[1]:
            spans, columns = Spans.end_to_end(sizes), np.arange(values.shape[1])
            low, high, mean = Dense(values).ranges(spans, columns)
            parts += [mean, high, low[:, are_numbers]]
    is_number = [not c.are_counts for c in level.columns for _ in range(c.leaf.width)]
    return np.hstack(parts, dtype=np.float32), np.flatnonzero(is_number)


def level_scalers(node: Node, flagged: Collection[str], kind: str) -> list[Scaler]:
    """Fit a scaler to each level's own fields, for `outline`."""
    return [
        Scaler.fit(kind, _as_one_bag(level), np.arange(1))
        for level in level_of(node, flagged).walk()
    ]


def _as_one_bag(level: Level) -> Bags:
    """A level with no fields gets a column of zeros."""
    every = level.columns or [flag("", "none", np.zeros(level.rows))]
    return Bags(side_by_side(every, level.rows).in_memory(), np.array([level.rows]))


def outline(node: Node, flagged: Collection[str], scalers: Sequence[Scaler]) -> Bags:
    """Flat bags that keep the whole tree: a row for each sample and each item, depth first.

    A row begins with its own scaled fields, and its last column is the number of its level. So an
    item belongs to the nearest row above it that is of its parent's level.
    """
    root = level_of(node, flagged)
    sizes, numbers = _subtree_sizes(root), iter(range(len(scalers)))
    width = max(len(scaler.mean) for scaler in scalers) + 1
    check_size(int(sizes.sum()), width)
    values = np.zeros((sizes.sum(), width), np.float32)

    def fill(level: Level, places: Array) -> None:
        scaler = scalers[number := next(numbers)]
        values[places, : len(scaler.mean)] = scaler.transform(_as_one_bag(level)).instances
        values[places, -1], starts = number, places + 1
        for counts, child in level.lists:
            of_items = _subtree_sizes(child)
            totals = reduce_within(counts, np.add, of_items)
            shifts = np.repeat(starts - (np.cumsum(totals) - totals), counts)
            fill(child, shifts + np.cumsum(of_items) - of_items)
            starts = starts + totals

    fill(root, np.cumsum(sizes) - sizes)
    return Bags.of(values, sizes)


def outline_layout(node: Node, flagged: Collection[str]) -> str:
    """Describe the levels of an `outline` in JSON: each one's parent, and its number of columns."""
    levels: list[tuple[int, int]] = []

    def add(level: Level, parent: int) -> None:
        levels.append((parent, sum(columns.leaf.width for columns in level.columns)))
        number = len(levels) - 1
        for _, child in level.lists:
            add(child, number)

    add(level_of(node.take(np.empty(0, int)), flagged), -1)
    return json.dumps(levels)


def _subtree_sizes(level: Level) -> Array:
    below = (reduce_within(sizes, np.add, _subtree_sizes(child)) for sizes, child in level.lists)
    return np.asarray(sum(below, np.ones(level.rows, np.int64)))
