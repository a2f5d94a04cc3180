"""Bags that are copies of each other, exactly or up to rounding and a little noise.

They are found by their sketches. A sketch is a random projection of some features' lowest, highest
and mean values in a bag, each standardised over the bags. So neither the order of the instances nor
a feature's unit matters.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

from hybrid.checks.excerpt import Excerpt, count_levels
from hybrid.notices import notify
from hybrid.numerics import blocks, squared_distances
from hybrid.reading.dataset import Dataset
from hybrid.samples.bags import Bags
from hybrid.samples.digests import instance_digests
from hybrid.samples.numbers import Ranges
from hybrid.seeds import stream
from hybrid.storage.kinds import Storable
from hybrid.types import Array

_FEATURES, _WIDTH, _SEARCHED_WIDTH = 256, 32, 8
_BLOCK = 4096  # bags
_LEAST_SCALE = 0.02  # of a feature's range, so that rounding is never blown up
_NEAR = 0.1  # a copy lies within this share of the distance between close bags that are no copies
_FALSE_PAIRS = 0.01  # how many pairs in a data set may be taken for copies by chance
_FEW_LEVELS = 10
_NEIGHBOURS, _SLACK = 4, 3
_ALL_PAIRS = 2**20  # up to which comparing them all is quicker than loading a search tree's code
_LEAST_SQUARE = 1e-12


@dataclass(frozen=True, eq=False)
class Likeness(Storable, kind="likeness"):
    """A likeness sketches bags, and knows how close the sketches of two copies are."""

    columns: Array  # the features that it looks at
    centre: Array  # [statistic]
    projection: Array  # [statistic, unit]
    radius: float = 0.0  # within which one sketch is a copy of another
    chance_size: float = 0.0  # bags of up to this many instances can be equal by chance

    @classmethod
    def of(cls, excerpt: Excerpt, bags: int) -> Self:
        """Fit it to a sample of `bags` bags. Their number counts, as more have more close pairs."""
        variety = count_levels(np.sort(excerpt.ranges.mean, axis=0))
        chosen = np.sort(np.argsort(-variety, kind="stable")[:_FEATURES])
        ranges = excerpt.ranges_of(chosen)
        statistics = np.ma.masked_invalid(np.hstack(ranges, dtype=np.float64))
        reach = np.ma.masked_invalid(ranges.high - ranges.low).mean(axis=0).filled(0)
        scale = np.maximum(statistics.std(axis=0).filled(0), _LEAST_SCALE * np.tile(reach, 3))
        directions = stream("likeness").randn(len(scale), _WIDTH)
        projection = directions / np.where(scale > 0, scale, np.inf)[:, None]
        likeness = cls(excerpt.columns[chosen], statistics.mean(axis=0).filled(0), projection)
        sketches, bits = likeness._sketched(ranges), _bits_of_an_instance(excerpt)
        chance_size = (2 * math.log2(bags) + 2) / max(bits, 1e-9)
        if excerpt.levels[chosen].max() > min(_FEW_LEVELS, len(excerpt.rows) / 4):
            return replace(likeness, radius=_radius(sketches, bags), chance_size=chance_size)
        # Codes are copied exactly, and different bags of them can have the same ranges.
        has_few_kinds = _FEW_LEVELS * len(np.unique(sketches, axis=0)) <= len(sketches)
        chance_size = max(chance_size, _chance_size_of_tallies(excerpt, bags))
        return replace(likeness, chance_size=math.inf if has_few_kinds else chance_size)

    def sketches(self, bags: Bags, rows: Array | None = None) -> Array:
        """Sketch these bags or all, as [bag, unit]."""
        rows = np.arange(len(bags)) if rows is None else rows
        ranges = (bags.ranges(block, self.columns) for block in blocks(rows, _BLOCK))
        return np.concatenate(list(map(self._sketched, ranges)))

    def _sketched(self, ranges: Ranges) -> Array:
        centred = np.nan_to_num(np.hstack(ranges) - self.centre)
        return np.asarray((centred @ self.projection).clip(-1e15, 1e15), np.float32)

    def near_pairs(self, sketches: Array, others: Array) -> tuple[Array, Array]:
        """Pair rows of `sketches` with near copies among `others`, enough to connect them all."""
        if not (self.radius and len(sketches) and len(others)):
            return np.empty(0, int), np.empty(0, int)
        rows, partners = _candidates(sketches, others, self.radius)
        is_near = np.linalg.norm(sketches[rows] - others[partners], axis=1) < self.radius
        return rows[is_near], partners[is_near]


def with_copies_grouped(data: Dataset, likeness: Likeness, sketches: Array) -> Dataset:
    before = np.arange(len(data.bags)) if data.groups is None else data.group_numbers
    after = merged(before, *copy_pairs(data.bags, likeness, sketches))
    if not (count := len(np.unique(before)) - len(np.unique(after))):
        return data
    where = "" if data.groups is None else " in another group"
    fact = f"{count:,} bags are copies, or near copies, of others{where}."
    if count == 1:
        fact = f"One bag is a copy, or a near copy, of another{where}."
    if data.recipe.group_copies:
        notify(f"{fact} They now share a group, which no split cuts.")
        return replace(data, groups=after)
    notify(
        f"{fact} Splits may part them, as you set `group_copies = false`, so the scores may be "
        "too good.",
        is_caution=True,
    )
    return data


def copy_pairs(bags: Bags, likeness: Likeness, sketches: Array) -> tuple[Array, Array]:
    """Find enough pairs of bags to connect each with all of its copies."""
    rows = np.flatnonzero(bags.sizes > likeness.chance_size)
    _, firsts, kinds = np.unique(bags.digests()[rows], return_index=True, return_inverse=True)
    distinct = rows[firsts]
    first, second = likeness.near_pairs(sketches[distinct], sketches[distinct])
    return np.r_[rows, distinct[first]], np.r_[distinct[kinds], distinct[second]]


def merged(groups: Array, first: Array, second: Array) -> Array:
    """Join the bags' groups wherever a pair of bags links two, and number them as they come."""
    if (groups[first] == groups[second]).all():
        return np.asarray(pd.factorize(groups)[0])
    from scipy.sparse.csgraph import connected_components  # slow to load, and seldom needed

    links = coo_array(
        (np.ones(len(first)), (groups[first], groups[second])), (groups.max() + 1,) * 2
    )
    return np.asarray(pd.factorize(connected_components(links, directed=False)[1][groups])[0])


def _candidates(sketches: Array, others: Array, radius: float) -> tuple[Array, Array]:
    if len(sketches) * len(others) <= _ALL_PAIRS:
        squares = squared_distances(sketches.astype(float), others.astype(float))
        rows, partners = np.nonzero(squares < radius**2)
        return rows, partners
    from scipy.spatial import KDTree

    # A tree is quick only in few dimensions, so it just proposes the pairs.
    tree = KDTree(others[:, :_SEARCHED_WIDTH], balanced_tree=False)
    searched = sketches[:, :_SEARCHED_WIDTH]
    _, partners = tree.query(searched, _NEIGHBOURS, _SLACK, distance_upper_bound=radius)
    rows, places = np.nonzero(partners < len(others))
    return rows, partners[rows, places]


def _radius(sketches: Array, bags: int) -> float:
    """Close pairs grow as a power of the distance. That says how close chance brings any two."""
    some = np.unique(sketches[:: len(sketches) // 400 + 1], axis=0).astype(float)
    squares = squared_distances(some, some)[np.triu_indices(len(some), 1)]
    distances = np.sqrt(np.maximum(squares, _LEAST_SQUARE))
    if len(distances) < 15:
        return 0.0
    share = float(np.clip(8 / bags, 0.02, 0.25))  # more than the copies among the pairs
    close, farther = np.quantile(distances, [share, 2 * share])
    exponent = math.log(farther / close) / math.log(2)  # the inverse of that power
    by_chance = (_FALSE_PAIRS / (share * bags**2 / 2)) ** exponent
    return float(close * min(_NEAR, by_chance))


def _chance_size_of_tallies(excerpt: Excerpt, bags: int) -> float:
    """With few kinds of instance, such as atoms, a bag is only a count of each kind."""
    if excerpt.bags.features > _FEATURES:
        return 0
    instances = excerpt.bags.thinned(excerpt.rows[:200], 50).instances
    if _FEW_LEVELS * (kinds := len(np.unique(instance_digests(instances)))) > len(instances):
        return 0
    # The likely tallies number about the square root of the possible ones.
    sizes = np.arange(1, excerpt.bags.sizes.max() + 1)
    log_tallies = np.cumsum(np.log((sizes + kinds - 1) / sizes))
    return int((log_tallies / 2 < math.log(4 * bags**2)).sum())


def _bits_of_an_instance(excerpt: Excerpt) -> float:
    """Estimate an instance's bits. A feature whose values seldom repeat is a whole float32."""
    is_continuous = excerpt.levels > 0.3 * len(excerpt.rows)
    return float(np.where(is_continuous, 24, np.log2(excerpt.levels)).sum())
