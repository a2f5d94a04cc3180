"""Two flat views of any tree, through which one method serves every kind of data."""

from dataclasses import replace

import numpy as np

from hybrid.samples.bags import Bags
from hybrid.samples.limits import check_size
from hybrid.samples.nodes import Categories, Node, Record
from hybrid.samples.numbers import Dense, Numbers
from hybrid.samples.spans import Spans
from hybrid.types import Array


def instances(node: Node) -> Bags:
    """Flat bags, one for each row: its innermost instances, each with its ancestors' fields.

    A category becomes a column for each level. Where a record has several bags, their instances
    follow each other, and each lacks the values of the other bags' columns.
    """
    if isinstance(node, Bags):
        if isinstance(node.child, Numbers):
            return node
        inner = instances(node.child)
        return Bags(inner.child, node.reduce(np.add, inner.sizes))
    if isinstance(node, Record):
        return _of_record(node)
    if isinstance(node, Categories):
        indicators = node.codes[:, None] == np.arange(len(node.levels))
        node = Dense(indicators.astype(np.float32), names=node.levels)
    return Bags(node, np.ones(len(node), np.int64))


def summaries(node: Node, fill: Array, rows: Array | None = None) -> Numbers:
    """[row, 3·feature + 1]: each feature's minimum, maximum and mean, and log(1 + size).

    `fill` [feature] stands for a missing value. With `rows`, all other rows are zeros.
    """
    bags = instances(node)
    sizes = bags.sizes if rows is None else bags.sizes * np.isin(np.arange(len(bags)), rows)
    return bags.numbers.summaries(Spans(bags.offsets[:-1], sizes), fill)


def _holds_bags(node: Node) -> bool:
    if isinstance(node, Record):
        return any(map(_holds_bags, node.features.values()))
    return isinstance(node, Bags)


def _of_record(record: Record) -> Bags:
    flat = {name: _named(name, instances(node)) for name, node in record.features.items()}
    if len(flat) == 1:
        return flat.popitem()[1]
    ragged = [name for name in flat if _holds_bags(record.fields[name])]
    sizes = np.sum([flat[name].sizes for name in ragged] or [np.ones(len(record), int)], axis=0)
    check_size(int(sizes.sum()), sum(bags.features for bags in flat.values()))
    starts, blocks = np.cumsum(sizes) - sizes, []
    for name, bags in flat.items():
        if name in ragged:
            blocks.append(np.full((sizes.sum(), bags.features), np.nan, np.float32))
            blocks[-1][Spans(starts, bags.sizes).rows()] = bags.instances
            starts = starts + bags.sizes
        else:
            blocks.append(np.repeat(bags.instances, sizes, axis=0))
    names = tuple(name for bags in flat.values() for name in bags.numbers.names or ())
    return Bags(Dense(np.hstack(blocks), names=names), sizes)


def _named(field: str, bags: Bags) -> Bags:
    columns = bags.numbers.names or map(str, range(1, bags.features + 1))
    names = tuple(f"{field}.{column}" for column in columns)
    return Bags(replace(bags.numbers, names=names), bags.sizes)
