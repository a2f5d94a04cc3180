"""How strongly the sets of bags that a column makes look like patients."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csc_array

from hybrid.tasks.task import UNLABELLED
from hybrid.types import Array

_FEWEST_SETS, _FEWEST_SHARED = 8, 6  # sets in all, and sets of more than one unit
_SMALL = 10  # units in the set of a typical unit
_LARGEST_SHARE = 0.15  # of the units, for sets that are not small
_PURE = 0.9  # the share of patients whose bags all have one target
_ALIKE, _SURE = 0.7, 5.0  # a ratio of squared distances, and its standard errors below 1


@dataclass(frozen=True, eq=False)
class Units:
    """A unit is a bag, or all bags of a patient who is already known."""

    of_bag: Array  # [bag]
    firsts: Array  # [unit]: a bag of each
    strata: Array  # [unit]: UNLABELLED where it has none, or several
    residuals: Array | None  # [unit, direction]: its sketch, less the mean of its stratum
    directions: float  # how many independent ones those are worth

    @classmethod
    def of(cls, of_bag: Array, strata: Array, sketches: Array | None) -> Self:
        firsts = np.unique(of_bag, return_index=True)[1]
        unit_strata = _of_whole_units(strata, of_bag, firsts, UNLABELLED)
        if sketches is None:
            return cls(of_bag, firsts, unit_strata, None, 0)
        # A few far bags must not decide.
        limits = np.quantile(sketches[:: len(sketches) // 2000 + 1], [0.02, 0.98], 0)
        means = _means(sketches.clip(*limits), of_bag)
        kinds = np.unique(unit_strata, return_inverse=True)[1]
        residuals = means - _means(means, kinds)[kinds]
        scatter = residuals.T @ residuals
        directions = np.trace(scatter) ** 2 / max(np.square(scatter).sum(), 1e-300)
        return cls(of_bag, firsts, unit_strata, residuals, float(directions))

    def evidence(self, texts: Array, only_small: bool) -> float:
        """Return the log of how much likelier the sets of equal texts are if they are patients."""
        codes, written = pd.factorize(texts)
        if not _FEWEST_SETS <= len(written) <= len(texts) - _FEWEST_SHARED:
            return 0.0
        codes = _of_whole_units(np.where(texts == "", -1, codes), self.of_bag, self.firsts, -1)
        rows = np.flatnonzero(codes >= 0)
        sizes = np.bincount(codes[rows], minlength=1)
        if (sizes > 1).sum() < _FEWEST_SHARED or (sizes > 0).sum() < _FEWEST_SETS:
            return 0.0
        is_small = are_small(sizes)
        if not is_small and (only_small or sizes.max() > _LARGEST_SHARE * len(rows)):
            return 0.0
        numbers = pd.to_numeric(written, errors="coerce")
        is_number = not np.isnan(numbers[written != ""]).any()
        order = np.argsort(numbers if is_number else written, kind="stable")
        sets = np.unique(np.argsort(order)[codes[rows]], return_inverse=True)[1]
        shared = _of_shared_targets(sets, self.strata[rows])
        alike = self._of_likeness(sets, rows)
        # The bags of one age can share their target too, but then so do those of the next age.
        if shared > 0 and is_number and _neighbours_agree(sets, self.strata[rows]):
            return alike and shared + alike
        return max(shared, 0) + alike if is_small or shared > 0 else 0.0

    def _of_likeness(self, sets: Array, rows: Array) -> float:
        """Weigh the evidence that units are closer within a set than to the next set."""
        if self.residuals is None:
            return 0.0
        residuals, sizes = self.residuals[rows], np.bincount(sets)
        means = _means(residuals, sets)
        scatter = np.bincount(sets, np.square(residuals - means[sets]).sum(axis=1))
        links = len(rows) - len(sizes)
        apart = np.square(np.diff(means, axis=0)).sum(axis=1)
        between = apart + (scatter / sizes)[1:] + (scatter / sizes)[:-1]
        ratio = 2 * scatter.sum() / links / max(between.mean(), 1e-300)
        error = math.sqrt(2 / max(self.directions, 1) * (1 / links + 1 / len(sizes)))
        sureness = -math.log(max(ratio, 1e-6)) / error if between.any() else 0.0
        return sureness**2 / 2 if ratio < _ALIKE and sureness > _SURE else 0.0


def are_small(sizes: Array) -> bool:
    return bool(sizes @ sizes <= _SMALL * sizes.sum())


def _of_whole_units(values: Array, of_bag: Array, firsts: Array, otherwise: int) -> Array:
    """Give each unit the value that all of its bags have, or else `otherwise`."""
    of_unit = values[firsts]
    of_unit[of_bag[values != of_unit[of_bag]]] = otherwise
    return np.asarray(of_unit)


def _means(values: Array, sets: Array) -> Array:
    sizes = np.bincount(sets)
    averaging = csc_array((1 / sizes[sets], sets, np.arange(len(sets) + 1)))
    return np.asarray(averaging @ values)


def _of_shared_targets(sets: Array, strata: Array) -> float:
    """Return the log-likelihood ratio of sets with mostly one target to random targets."""
    is_known = strata != UNLABELLED
    sets, strata = sets[is_known], strata[is_known]
    _, firsts, sets, sizes = np.unique(sets, True, True, True)
    counts = np.bincount(strata, minlength=1)
    if len(sizes) < 2 * np.count_nonzero(counts):  # they may only be the classes by other names
        return 0.0
    is_mixed = np.bincount(sets, strata != strata[firsts][sets], len(sizes)) > 0
    surprise = (1 - sizes) * np.log(counts[strata[firsts]] / len(strata))
    if_pure = np.logaddexp(math.log(1 - _PURE), math.log(_PURE) + surprise)
    return float(np.where(is_mixed, math.log(1 - _PURE), if_pure).sum())


def _neighbours_agree(sets: Array, strata: Array) -> bool:
    """Say whether the next set has the same target far more often than chance would give it."""
    is_known = strata != UNLABELLED
    of_set = strata[is_known][np.unique(sets[is_known], return_index=True)[1]]
    by_chance = 1 - np.square(np.bincount(of_set) / len(of_set)).sum()
    return bool((of_set[1:] != of_set[:-1]).mean() < 0.6 * by_chance)
