"""Values that are infinite, missing, or so wild that they would bury their feature."""

import re

import numpy as np

from hybrid.checks.excerpt import Excerpt
from hybrid.checks.trust import stop_unless_trusted
from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.plurals import quantity
from hybrid.reading.dataset import Dataset
from hybrid.samples.levels import level_of
from hybrid.types import Array

_LIKE_A_CODE = re.compile(r"-?9{2,}(\.9+)?|-?(1e\+\d+|32767|32768|65535)")
# How many times the range of all other values a wild one lies beyond them.
_FAR, _FAR_FOR_A_CODE = 20, 4
_LIGHT_TAILS = 6  # a range in interquartile ranges; heavier tails explain larger gaps
_FEWEST_LEVELS, _MOST_WILD = 20, 3


def check_finite(data: Dataset) -> None:
    bags, names = data.bags, data.column_names
    if place := bags.numbers.first_infinite():
        bag = bags.owners[place[0]]
        raise InputError(
            f"bag {data.bag_ids[bag]!r}, instance {place[0] - bags.offsets[bag] + 1}, feature "
            f"{names[place[1]]!r} is infinite or above 3e38. Give a finite number, or leave it "
            "empty."
        )


def notify_of_gaps(data: Dataset) -> None:
    """The data has one input."""
    if data.tree is None:
        fields = [(data.column_names, data.bags.numbers)]
    else:
        every = (columns for level in level_of(data.tree).walk() for columns in level.columns)
        fields = [(columns.names, columns.leaf) for columns in every if not columns.are_counts]
    gaps = {
        names[column]: int(missing[column])
        for names, missing in ((names, leaf.missing()) for names, leaf in fields)
        for column in np.flatnonzero(missing)
    }
    if gaps:
        notify(
            f"{quantity(sum(gaps.values()), 'value is', 'values are')} missing, in "
            f"{listing(gaps, 5)}. Each is imputed with its feature's mean over the training bags."
        )


def check_wild_values(data: Dataset, excerpt: Excerpt) -> None:
    low, high = data.bags.numbers.bounds(excerpt.columns)
    if not (high > low).any() and data.bags.sizes.sum() > 1:
        notify("All features are constant, so only a bag's size can tell it from another.")
    ends = np.sort(np.vstack([low, excerpt.ends, high], dtype=np.float64), axis=0)
    widest = np.fmax.reduce(np.diff(ends, axis=0))
    has_gap = (widest > 0.4 * (high.astype(float) - low)) & (excerpt.levels > 1)
    has_gap &= (excerpt.levels >= _FEWEST_LEVELS) | (np.fmax(abs(low), abs(high)) >= 99)
    if not len(suspects := excerpt.columns[has_gap]):
        return
    ranges, names = data.bags.ranges(np.arange(len(data.bags)), suspects), data.column_names
    for column, lows, highs in zip(suspects, ranges.low.T, ranges.high.T, strict=True):
        origin = 0.0 if data.bags.numbers.origin is None else data.bags.numbers.origin[column]
        if (wild := _wild(np.r_[lows, highs], origin)) is None:
            continue
        bag = int(np.argmax((lows == wild) | (highs == wild)))
        in_bag = data.bags.take(np.array([bag])).instances[:, column]
        # The extremes of large bags lie close together, with the usual values in the gap.
        if _wild(np.r_[lows, highs, in_bag], origin) is not None:
            instance = np.argmax(in_bag == wild)
            stop_unless_trusted(
                names[column],
                "has a wild value, which buries the differences between its other values",
                "Correct it, empty it if it stands for a missing value, or leave the column out "
                "with `ignore_columns`",
                data.recipe,
                f": {wild + origin:g} in bag {data.bag_ids[bag]!r}, instance {instance + 1}",
            )


def _wild(values: Array, origin: float) -> float | None:
    """Find one of a few distinct values that a wide gap parts from a compact rest."""
    values = np.unique(values[~np.isnan(values)]).astype(np.float64)
    for below in range(_MOST_WILD + 1):
        for above in range(not below, _MOST_WILD + 1 - below):
            if len(rest := values[below : len(values) - above]) < 2:
                continue
            sides = [(values[below - 1], rest[0])] if below else []
            sides += [(values[-above], rest[-1])] if above else []
            if all(_is_wild(value + origin, abs(value - end), rest) for value, end in sides):
                return float(values[0] if below else values[-1])
    return None


def _is_wild(value: float, gap: float, rest: Array) -> bool:
    reach = rest[-1] - rest[0]
    is_code = bool(_LIKE_A_CODE.fullmatch(f"{value:g}"))
    if len(rest) < _FEWEST_LEVELS:  # too few to show what is usual
        return is_code and gap > _FAR * reach
    quartiles = rest[[len(rest) // 4, -1 - len(rest) // 4]]
    heaviness = max(reach / np.ptp(quartiles) / _LIGHT_TAILS, 1)
    return bool(gap > reach * (_FAR_FOR_A_CODE if is_code else _FAR * heaviness**2))
