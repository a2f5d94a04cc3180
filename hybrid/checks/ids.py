"""Numbers that name bags. As features they give away the order in which bags were collected."""

import numpy as np
import pandas as pd

from hybrid.checks.excerpt import Excerpt
from hybrid.checks.trust import to_leave_out
from hybrid.reading.dataset import Dataset
from hybrid.reading.tables.names import is_like_an_id
from hybrid.types import Array

_FEWEST_BAGS = 20
_TIES_BY_CHANCE = 5  # a measurement that should have this many, and has none, is no measurement
_REASON = "like an id of the bags"


def without_ids(data: Dataset, excerpt: Excerpt) -> Dataset:
    is_whole = (excerpt.ranges.low % 1 == 0).all(axis=0)
    is_varied = excerpt.levels >= max(_FEWEST_BAGS, 0.9 * len(excerpt.rows))
    suspects = excerpt.columns[excerpt.is_of_whole_bags & is_whole & is_varied]
    if not len(suspects):
        return data
    rows, names = np.flatnonzero(data.bags.sizes), data.column_names
    ids = data.bag_ids
    by_id = rows.searchsorted(sorted(rows, key=lambda row: (len(ids[row]), ids[row])))
    values = data.bags.ranges(rows, suspects).low.astype(np.float64)
    like_ids = [
        names[column]
        for column, x in zip(suspects, values.T, strict=True)
        if is_like_an_id(names[column]) or _counts(x) or _runs(x) or _runs(x[by_id])
    ]
    return data.without_features(to_leave_out(like_ids, _REASON, data.recipe), _REASON)


def _runs(numbers: Array) -> bool:
    steps = np.diff(numbers)
    return bool((steps > 0).all() or (steps < 0).all())


def _counts(numbers: Array) -> bool:
    """Say whether no two are equal, though they lie so densely that measurements would be."""
    are_exact = np.isfinite(numbers).all() and abs(numbers).max() <= 2**53
    if not are_exact or pd.Index(numbers).has_duplicates:
        return False
    ordered = np.sort(numbers).astype(np.int64)
    middle = ordered[len(ordered) // 10 : -(len(ordered) // 10)]
    places = (middle[-1] - middle[0]) // np.gcd.reduce(np.diff(ordered)) + 1
    return bool(len(middle) ** 2 / 2 / places > _TIES_BY_CHANCE)
