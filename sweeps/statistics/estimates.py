"""Scores and their differences, with errors that count bags and not splits.

Splits reuse the same bags, so more of them never make up for having few bags. Each bag's influence
on a result is summed over the splits that tested it, and the bags, or their groups, are then the
independent units. docs/reports.md has the method in words.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from hybrid.tasks.shares import Shares, Tested
from hybrid.types import Array

# A bag also trains the models that score other bags, which its own share leaves out. With no signal
# that more than doubles the variance. This factor holds the level in benchmarks/size_and_power.py.
TRAINING_FACTOR = 2.5
# Two unlike models that differ on fewer units than this could differ on 3 in n: the rule of three.
_FEW = 10


@dataclass(frozen=True)
class Estimates:
    """Several results on the same units. Every field has one row for each."""

    value: Array
    influence: Array  # [result, unit], scaled so that its sum of squares is a variance
    training_noise: Array  # the variance that splits show beyond what their bags explain
    unrepeated: Array  # the influence's variance as if no unit were ever tested twice
    unit_freedom: Array
    splits: Array
    least_reach: Array  # of an interval, where too few units differ to show the variance

    @property
    def bag_variance(self) -> Array:
        return np.einsum("ij,ij->i", self.influence, self.influence)

    @property
    def variance(self) -> Array:
        return self.bag_variance + self.training_noise

    @property
    def freedom(self) -> Array:
        """Satterthwaite's degrees of freedom, as few splits leave the training noise unsure."""
        bags, noise = self.bag_variance + 1e-30, self.training_noise
        with np.errstate(all="ignore"):
            spread = bags**2 / self.unit_freedom + noise**2 / np.maximum(self.splits - 1, 1)
            return np.where(self.unit_freedom > 0, (bags + noise) ** 2 / spread, np.nan)

    def __getitem__(self, rows: Sequence[int] | Array | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


def mean_over_data_sets(parts: Sequence[Estimates]) -> Estimates:
    """The same results, averaged over data sets that share no bag."""
    count, variances = len(parts), np.array([part.bag_variance + 1e-30 for part in parts])
    with np.errstate(all="ignore"):
        spread = (variances**2 / [part.unit_freedom for part in parts]).sum(axis=0)
    return Estimates(
        np.mean([part.value for part in parts], axis=0),
        np.concatenate([part.influence for part in parts], axis=1) / count,
        np.sum([part.training_noise for part in parts], axis=0) / count**2,
        np.sum([part.unrepeated for part in parts], axis=0) / count**2,
        variances.sum(axis=0) ** 2 / spread,
        np.sum([part.splits for part in parts], axis=0),
        np.mean([part.least_reach for part in parts], axis=0),
    )


@dataclass(frozen=True, eq=False)
class Design:
    """Who was tested when. An entry is one unit in one split."""

    tested: Tested
    factor: float  # of the variance; 1 for fixed models, which none of these bags trained
    settings: int
    setting: Array  # [trial]
    split: Array  # [trial], numbered from 0; trials that share both are initialisations
    entry: Array  # [row]
    entry_split: Array  # [entry]
    entry_unit: Array  # [entry]
    unit_classes: Array  # [unit, label, kind]: whether the unit has such a bag; see `Task.kinds`

    @classmethod
    def of(
        cls,
        tested: Tested,
        units: Array,
        settings: int,
        setting: Array,
        split: Array,
        init: Array,
        factor: float = TRAINING_FACTOR,
    ) -> Self:
        """The design in which each trial has a `setting`, a `split` and an `init`.

        `units` [row] are the bags or their groups, and `settings` is the number of settings.
        """
        # On a single split, only the initialisations can show the training noise.
        split = pd.factorize(split if len(np.unique(split)) > 1 else init)[0]
        units, distinct = pd.factorize(units)
        entry, pairs = pd.factorize(split[tested.trial] * len(distinct) + units)
        rows, *kind = np.nonzero(kinds := tested.kinds)
        unit_classes = np.zeros((len(distinct), *kinds.shape[1:]), dtype=bool)
        unit_classes[units[rows], *kind] = True
        entry_split, entry_unit = np.divmod(pairs, len(distinct))
        return cls(
            tested, factor, settings, setting, split, entry, entry_split, entry_unit, unit_classes
        )


class Evidence:
    """One metric on one data set: each setting's score on each split, and each unit's share."""

    def __init__(self, design: Design, shares: Shares) -> None:
        self.design, self._unit, tested = design, shares.unit, design.tested
        splits, entries = design.split.max() + 1, len(design.entry_unit)
        totals = tested.total(shares.weight)
        defined = totals > 0
        cell = design.setting * splits + design.split
        inits = np.bincount(cell, defined, design.settings * splits)
        each = defined / np.maximum(inits[cell], 1)
        scores = each * tested.total(shares.value) / np.where(defined, totals, 1)
        means = np.bincount(cell, scores, len(inits))
        self.scores = np.where(inits > 0, means, np.nan).reshape(design.settings, splits)
        # Equal sums of squared scores on a split mean that two settings are one model there.
        squares = tested.total(np.square(tested.scores.clip(-1e6, 1e6) + 0.1).sum(axis=1))
        self._squares = np.bincount(cell, each * squares, len(inits)).reshape(self.scores.shape)
        place = design.setting[tested.trial] * entries + design.entry
        values = np.bincount(place, each[tested.trial] * shares.value, design.settings * entries)
        self._values = values.reshape(design.settings, entries)
        settings_on_split = np.maximum(np.isfinite(self.scores).sum(axis=0), 1)
        weights = np.bincount(design.entry, each[tested.trial] * shares.weight, entries)
        self._weights = weights / settings_on_split[design.entry_split]
        self._to_units = sparse.csr_array(
            (np.ones(entries), (np.arange(entries), design.entry_unit))
        )

    def means(self) -> Estimates:
        """Each setting's mean score."""
        return self._estimates(self.scores, self._values, np.zeros(len(self.scores), bool))

    def differences(self, pairs: Array, averages: Sequence[Array] | None = None) -> Estimates:
        """First minus second for each pair of settings [pair, 2], on the splits that they share.

        With `averages`, each result is the mean of those pairs' differences.
        """
        first, second = np.reshape(pairs, (-1, 2)).T.astype(int)
        scores = self.scores[first] - self.scores[second]
        alike = np.isclose(self._squares[first], self._squares[second], rtol=1e-9, atol=0)
        unlike = (np.isfinite(scores) & ~alike).sum(axis=1) > 0
        values = self._values[first] - self._values[second]
        return self._estimates(scores, values, unlike, averages)

    def _estimates(
        self, scores: Array, values: Array, unlike: Array, averages: Sequence[Array] | None = None
    ) -> Estimates:
        design, shared = self.design, np.isfinite(scores)
        splits = shared.sum(axis=1)
        share = shared / np.maximum(splits, 1)[:, None]
        mean = (share * np.nan_to_num(scores)).sum(axis=1)
        by_split = share * (np.nan_to_num(scores) - mean[:, None])
        by_entry = share[:, design.entry_split] * (values - mean[:, None] * self._weights)
        tested = (shared[:, design.entry_split] @ self._to_units) > 0
        differing = (
            abs(shared[:, design.entry_split] * values) > 1e-12 * self._unit
        ) @ self._to_units > 0
        if averages is not None:
            mixing = np.zeros((len(averages), len(scores)))
            for row, members in zip(mixing, averages, strict=True):
                row[members] = splits[members] > 0
            mixing /= np.maximum(mixing.sum(axis=1, keepdims=True), 1)
            mean, by_split, by_entry = mixing @ mean, mixing @ by_split, mixing @ by_entry
            tested, splits = mixing @ tested > 0, (mixing @ shared > 0).sum(axis=1)
            differing, unlike = mixing @ differing > 0, mixing @ unlike > 0
        by_unit = by_entry @ self._to_units
        freedom = np.where(splits > 0, _fewest_units(tested, design.unit_classes) - 1, 0)
        over_units, over_entries = (np.einsum("ij,ij->i", z, z) for z in (by_unit, by_entry))
        # What the splits' spread would be if only their choice of test bags made them differ.
        explained = over_entries - over_units / np.maximum(splits, 1)
        excess = np.maximum(np.einsum("ij,ij->i", by_split, by_split) - explained, 0)
        scale = design.factor * (freedom + 1) / np.maximum(freedom, 1)  # with Bessel's correction
        return Estimates(
            np.where(splits > 0, mean, np.nan),
            np.sqrt(scale)[:, None] * by_unit,
            np.where(splits > 1, excess * splits / np.maximum(splits - 1, 1), 0),
            scale * over_entries,
            freedom,
            splits,
            np.where(
                unlike & (differing.sum(axis=1) < _FEW),
                3 * self._unit / np.maximum(tested.sum(axis=1), 3),
                0,
            ),
        )


def _fewest_units(tested: Array, unit_classes: Array) -> Array:
    """For each result, the number of tested units of the rarest kind.

    Several labels' numbers n are pooled by Satterthwaite's rule, for variances that go as 1/n.
    """
    counts = np.tensordot(tested.astype(float), unit_classes, 1)  # [result, label, kind]
    rarest = np.where(counts > 0, counts, np.inf).min(axis=2)
    pooled = (1 / rarest).sum(axis=1) ** 2 / np.maximum((1 / rarest**3).sum(axis=1), 1e-300)
    return np.asarray(np.maximum(pooled.round(6), 1))


def variance_components(scores: Array) -> tuple[float, float]:
    """The variance between splits, and between initialisations, of scores [split, init].

    A one-way random-effects analysis of variance, with a negative estimate set to zero.
    """
    within = scores.var(axis=1, ddof=1).mean()
    between = scores.mean(axis=1).var(ddof=1) - within / scores.shape[1]
    return max(float(between), 0.0), float(within)
