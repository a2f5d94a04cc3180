"""Bags that are copies of each other, exactly or up to rounding and a little noise."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

from hybrid.checks.likeness import Likeness
from hybrid.notices import notify
from hybrid.reading.dataset import Dataset
from hybrid.samples.bags import Bags
from hybrid.types import Array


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
    """Enough pairs of bags to connect each with all of its copies."""
    rows = np.flatnonzero(bags.sizes > likeness.chance_size)
    _, firsts, kinds = np.unique(bags.digests()[rows], return_index=True, return_inverse=True)
    distinct = rows[firsts]
    one, other = likeness.near_pairs(sketches[distinct], sketches[distinct])
    return np.r_[rows, distinct[one]], np.r_[distinct[kinds], distinct[other]]


def merged(groups: Array, one: Array, other: Array) -> Array:
    """The bags' groups, joined wherever a pair of bags links two, and numbered as they come."""
    if (groups[one] == groups[other]).all():
        return np.asarray(pd.factorize(groups)[0])
    from scipy.sparse.csgraph import connected_components  # slow to load, and seldom needed

    links = coo_array((np.ones(len(one)), (groups[one], groups[other])), (groups.max() + 1,) * 2)
    return np.asarray(pd.factorize(connected_components(links, directed=False)[1][groups])[0])
