"""The ranges of the features in a sample of the bags, which is all that most checks need."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hybrid.numerics import first_of_each
from hybrid.samples.bags import Bags
from hybrid.samples.numbers import Ranges
from hybrid.samples.spans import size_cap
from hybrid.seeds import stream
from hybrid.types import Array

_BAGS = 1000
_VALUES = 2**25  # that the sampled bags may hold, unless there are few of them
_FEWEST_BAGS = 200


@dataclass(frozen=True, eq=False)
class Excerpt:
    rows: Array  # the bags, none of them empty
    columns: Array  # the features
    ranges: Ranges
    bags: Bags

    @classmethod
    def of(
        cls, bags: Bags, strata: Array, among: Array | None = None, columns: Array | None = None
    ) -> Self:
        """Draw from the bags `among`, or from all. Rare strata come first.

        Only the features `columns` count, if they are given.
        """
        rows = np.arange(len(bags)) if among is None else among
        rows = stream("checks").permutation(rows[bags.sizes[rows] > 0])
        checked = bags.numbers.checked_columns()
        columns = checked if columns is None else np.intersect1d(checked, columns)
        if len(rows) > _FEWEST_BAGS:
            fitting = _VALUES // int(bags.sizes[rows].mean() * max(len(columns), 1))
            kinds = np.unique(strata[rows], return_inverse=True)[1]
            most = size_cap(np.bincount(kinds), int(np.clip(fitting, _FEWEST_BAGS, _BAGS)))
            rows = rows[first_of_each(kinds, max(most, 2))]
        rows = np.sort(rows)
        return cls(rows, columns, bags.ranges(rows, columns), bags)

    def ranges_of(self, places: Array | slice) -> Ranges:
        """Return the ranges of the features at these places in `columns`."""
        return Ranges(*(statistic[:, places] for statistic in self.ranges))

    @cached_property
    def is_of_whole_bags(self) -> Array:
        """For each feature, say whether no bag has two values of it."""
        return np.asarray(~(self.ranges.high > self.ranges.low).any(axis=0))

    @cached_property
    def ends(self) -> Array:
        """Sort the bags' lowest and highest values, as [value, feature] with NaN last."""
        return np.sort(np.concatenate([self.ranges.low, self.ranges.high]), axis=0)

    @cached_property
    def levels(self) -> Array:
        """For each feature, count the different values among its `ends`."""
        return count_levels(self.ends)


def count_levels(ordered: Array) -> Array:
    """Count the different values in each sorted column."""
    return np.asarray(1 + (ordered[1:] > ordered[:-1]).sum(axis=0))
