"""What makes scores too good, or a signal vanish, though every value is legal."""

import math

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import gammaln

from hybrid.data.bags import Bags
from hybrid.data.source import BagSource
from hybrid.seeds import stream
from hybrid.types import Array

_NEARLY = 0.05  # the share of a class that may be on the wrong side
_SAMPLED = 300  # bags of each class
_FEW_VALUES = 10


def label_copies(bags: Bags, labels: Array) -> list[int]:
    """Features that have one value in each class, and another in each other class."""
    of_instance = labels[bags.owners]
    rows = np.flatnonzero(of_instance >= 0)
    present, firsts, member = np.unique(of_instance[rows], return_index=True, return_inverse=True)
    if len(present) < 2 or len(rows) < 2 * len(present):
        return []
    expected = bags.instances[rows[firsts]]
    # A look at a few rows rules out nearly every column.
    few = slice(None, None, len(rows) // 100 + 1)
    suspects = np.flatnonzero((bags.instances[rows[few]] == expected[member[few]]).all(axis=0))
    return [
        int(column)
        for column in suspects
        if len(set(expected[:, column])) == len(present)
        and (bags.instances[rows, column] == expected[member, column]).all()
    ]


def deciding_features(bags: Bags, labels: Array) -> list[int]:
    """Features whose highest or lowest value in a bag all but gives its class, beyond chance."""
    usable = stream("leaks").permutation(np.flatnonzero((labels >= 0) & (bags.sizes > 0)))
    members = [usable[labels[usable] == c][:_SAMPLED] for c in np.unique(labels[usable])]
    counts = np.array([len(rows) for rows in members])
    # With few bags and many features, some column separates the classes by luck.
    orders = gammaln(counts.sum() + 1) - gammaln(counts + 1).sum() - gammaln(len(counts) + 1)
    if len(counts) < 2 or orders < math.log(2000 * bags.features):
        return []
    rows, found = np.concatenate(members), np.zeros(bags.features, dtype=bool)
    for extreme in (np.fmax, np.fmin):
        values = np.stack([extreme.reduce(bags[row]) for row in rows])
        found |= _ranges_are_apart(np.split(values, np.cumsum(counts)[:-1]))
        few_values = (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(axis=0) < min(
            _FEW_VALUES, len(rows) / 8
        )
        for column in np.flatnonzero(few_values & ~found):
            found[column] = _codes_the_class(values[:, column], labels[rows])
    return np.flatnonzero(found).tolist()


def _ranges_are_apart(by_class: list[Array]) -> Array:
    """For each feature, whether the classes' values don't overlap once strays are set aside."""
    ends = []
    for values in by_class:
        ordered, strays = np.sort(values, axis=0), int(_NEARLY * len(values))
        ends.append((ordered[strays], ordered[-1 - strays]))
    low, high = np.array(ends).transpose(1, 0, 2)
    order = np.argsort(low, axis=0)
    low, high = (np.take_along_axis(end, order, axis=0) for end in (low, high))
    return np.asarray((high[:-1] < low[1:]).all(axis=0))


def _codes_the_class(values: Array, labels: Array) -> bool:
    """Whether each value goes with one class, in whatever order, as a subtype's code does."""
    codes, classes = (pd.factorize(one, use_na_sentinel=False)[0] for one in (values, labels))
    table = np.zeros((codes.max() + 1, classes.max() + 1))
    np.add.at(table, (codes, classes), 1)
    shares = table / table.sum(axis=0)
    caught = (shares * (shares.argmax(axis=1)[:, None] == np.arange(shares.shape[1]))).sum(axis=0)
    return bool((caught >= 1 - _NEARLY).all())


def coarse_features(exact: Array) -> list[int]:
    """Those whose variation is so small beside their size that float32 loses much of it."""
    with np.errstate(all="ignore"):
        frame = pd.DataFrame(exact)
        lost, spread = (frame - frame.astype(np.float32)).std(), frame.std()
    return np.flatnonzero((lost > 0.05 * spread) & (spread > 1e-12 * frame.abs().max())).tolist()


def is_constant(bags: Bags) -> bool:
    low, high = (extreme.reduce(bags.instances) for extreme in (np.fmin, np.fmax))
    return not (high > low).any()


def groups_with_copies(bags: BagSource, groups: Array) -> Array:
    """The groups, merged wherever they share a copy of a bag."""
    filled = np.flatnonzero(bags.sizes)
    content = pd.factorize(bags.digests()[filled])[0] + len(bags)
    links = coo_array((np.ones(len(filled)), (groups[filled], content)), shape=(2 * len(bags),) * 2)
    return np.asarray(pd.factorize(connected_components(links, directed=False)[1][groups])[0])
