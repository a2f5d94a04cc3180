"""Scores and their differences, with errors that count bags and not splits.

Splits reuse the same bags, so more of them never make up for having few bags. Each bag's influence
on a result is summed over the splits that tested it, and the bags, or their groups, are then the
independent units. docs/verdicts.md derives the method.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hybrid.tasks.shares import Shares, Tested
from hybrid.types import Array
from sweeps.statistics.design import Design
from sweeps.statistics.estimates import Estimates

# For normal errors of a known variance it would be 1. But the allowance matters most where a method
# has learned little, and a difference then has long tails. This holds the level in simulation.
_ALLOWANCE_FACTOR = 2.0
# Two unlike models that differ on fewer units than this could differ on 3 in n: the rule of three.
_FEW = 10
_RESAMPLES = 2000


class Parts(NamedTuple):
    """What is known of each result. All of it is linear, so results can be averaged."""

    mean: Array  # [result]
    by_split: Array  # [result, split]: each one's part in the mean's error
    by_entry: Array  # [result, entry]: the same
    by_pooled_entry: Array  # as `by_entry`, had all splits' bags been ranked together
    is_shared: Array  # [result, split]
    differs: Array  # [result, unit]
    is_unlike: Array  # [result]: it compares two different models


class Winner(NamedTuple):
    setting: int
    score: float  # which is too good, as the same bags picked it
    corrected: float


class Evidence:
    """One metric on one data set: each setting's score on each split, and each unit's share."""

    def __init__(self, design: Design, shares_of: Callable[[Tested], Shares]) -> None:
        """`shares_of` is the metric's."""
        tested, shares = design.tested, shares_of(design.tested)
        self.design, self._unit = design, shares.unit
        totals = tested.total(shares.weight)
        is_defined = totals > 0
        cell, cells = design.setting * design.splits + design.split, design.settings * design.splits
        inits = np.bincount(cell, is_defined, cells)
        of_split = is_defined / np.maximum(inits[cell], 1)  # each trial's share of its split
        scores = of_split * tested.total(shares.value) / np.where(is_defined, totals, 1)
        means = np.where(inits > 0, np.bincount(cell, scores, cells), np.nan)
        self.scores = means.reshape(design.settings, design.splits)
        # Equal sums of squared scores on a split mean that two settings are one model there.
        squares = tested.total(np.square(tested.scores.clip(-1e6, 1e6) + 0.1).sum(axis=1))
        self._squares = np.bincount(cell, of_split * squares, cells).reshape(self.scores.shape)
        of_row = of_split[tested.trial]
        self._values = self._by_entry(of_row * shares.value)
        settings_on_split = np.maximum(np.isfinite(self.scores).sum(axis=0), 1)
        weights = np.bincount(design.entry, of_row * shares.weight, len(design.entry_unit))
        self._weights = weights / settings_on_split[design.entry_split]
        self._pooled = np.zeros_like(self._values)
        if not design.is_of_models:
            self._pooled = self._by_entry(of_row * self._pooled_influence(shares_of))

    def _by_entry(self, of_rows: Array) -> Array:
        """[setting, entry]."""
        design, entries = self.design, len(self.design.entry_unit)
        place = design.setting[design.tested.trial] * entries + design.entry
        return np.bincount(place, of_rows, design.settings * entries).reshape(-1, entries)

    def _pooled_influence(self, shares_of: Callable[[Tested], Shares]) -> Array:
        """[row], on the scale of one trial. It is free of the luck of who else is in a test set."""
        pooled, trials = self.design.pooled, np.bincount(self.design.pool)
        value, weight, _ = shares_of(pooled)
        scores = pooled.total(value) / np.maximum(pooled.total(weight), 1e-300)
        return np.asarray(trials[pooled.trial] * (value - scores[pooled.trial] * weight))

    def means(self) -> Estimates:
        """Each setting's mean score."""
        return self._estimates(self._own_parts())

    def differences(self, pairs: Array, averages: Sequence[Array] | None = None) -> Estimates:
        """First minus second for each pair of settings [pair, 2], on the splits that they share.

        With `averages`, each result is the mean of those pairs' differences.
        """
        parts = self.parts_of_pairs(*np.reshape(pairs, (-1, 2)).T.astype(int))
        if averages is not None:
            mixing = np.zeros((len(averages), len(parts.mean)))
            for row, members in zip(mixing, averages, strict=True):
                row[members] = parts.is_shared[members].any(axis=1)
            mixing /= np.maximum(mixing.sum(axis=1, keepdims=True), 1)
            parts = Parts(
                *(mixing @ part > 0 if part.dtype == bool else mixing @ part for part in parts)
            )
        return self._estimates(parts)

    def parts_of_pairs(self, first: Array, second: Array) -> Parts:
        scores, values, pooled = (
            of_settings[first] - of_settings[second]
            for of_settings in (self.scores, self._values, self._pooled)
        )
        is_alike = np.isclose(self._squares[first], self._squares[second], rtol=1e-9, atol=0)
        return self._parts(scores, values, pooled, (np.isfinite(scores) & ~is_alike).any(axis=1))

    def winner(self, settings: Sequence[int] | Array, sign: int) -> Winner:
        """The best of these settings, and an estimate of its score on new bags.

        Each resample of the units picks a winner, which the units that it left out then score
        (Tsamardinos, Greasidou and Borboudakis 2018). `sign` is −1 where lower is better.
        """
        parts = self._own_parts()
        scores, influence = parts.mean[settings], parts.by_entry[settings] @ self.design.to_units
        best, units = int(np.argmax(sign * scores)), influence.shape[1]
        random, shortfalls = np.random.RandomState(0), []
        for _ in range(_RESAMPLES // 100):
            counts = random.multinomial(units, np.full(units, 1 / units), 100)
            left_out = (counts == 0) * units / np.maximum((counts == 0).sum(axis=1), 1)[:, None]
            picked = np.argmax(sign * (scores + (counts - 1) @ influence.T), axis=1)
            on_left_out = scores + (left_out - 1) @ influence.T
            # Measured against the winner on the same units, so that their luck cancels.
            shortfalls.append(on_left_out[:, best] - on_left_out[np.arange(100), picked])
        shortfall = max(sign * float(np.mean(shortfalls)), 0.0)
        score = float(scores[best])
        return Winner(int(settings[best]), score, score - sign * shortfall)

    def _own_parts(self) -> Parts:
        return self._parts(
            self.scores, self._values, self._pooled, np.zeros(len(self.scores), bool)
        )

    def _parts(self, scores: Array, values: Array, pooled: Array, is_unlike: Array) -> Parts:
        design, is_shared = self.design, np.isfinite(scores)
        share = is_shared / np.maximum(is_shared.sum(axis=1), 1)[:, None]
        mean, of_entry = (share * np.nan_to_num(scores)).sum(axis=1), share[:, design.entry_split]
        differs = (abs(values) > 1e-12 * self._unit) & (of_entry > 0)
        return Parts(
            mean,
            share * (np.nan_to_num(scores) - mean[:, None]),
            of_entry * (values - mean[:, None] * self._weights),
            of_entry * pooled,
            is_shared,
            differs @ design.to_units > 0,
            is_unlike,
        )

    def _estimates(self, parts: Parts) -> Estimates:
        design, splits = self.design, parts.is_shared.sum(axis=1)
        tests = parts.is_shared[:, design.entry_split] @ design.to_units  # of each unit
        by_unit = parts.by_entry @ design.to_units
        plain, of_splits = _squares(by_unit), _squares(parts.by_split)
        freedom = np.where(splits > 0, design.fewest_units(tests > 0) - 1, 0)
        bessel, none = (freedom + 1) / np.maximum(freedom, 1), np.zeros(len(splits))
        if design.is_of_models:
            variance, lasting, noise, split_variance = plain, plain, none, none
            # The jackknife over the splits' models, whose training sets each lack some of the bags.
            retraining = np.where(splits > 1, design.trained_ratio * splits * of_splits, np.nan)
        else:
            variance, lasting = self._with_training(parts, plain, tests)
            # What the splits' spread would be if only their choice of test bags made them differ.
            explained = _squares(parts.by_entry) - plain / np.maximum(splits, 1)
            unbiased = np.where(splits > 1, splits / np.maximum(splits - 1, 1), 0)
            noise = unbiased * np.maximum(of_splits - explained, 0)
            split_variance, retraining = unbiased * of_splits, np.where(splits > 1, 0, np.nan)
        is_few = parts.is_unlike & (parts.differs.sum(axis=1) < _FEW)
        return Estimates(
            value=np.where(splits > 0, parts.mean, np.nan),
            influence=np.sqrt(bessel * variance / np.maximum(plain, 1e-300))[:, None] * by_unit,
            unit_freedom=freedom,
            splits=splits,
            lasting=bessel * lasting,
            training_noise=noise,
            split_variance=split_variance,
            least_reach=np.where(
                is_few, 3 * self._unit / np.maximum((tests > 0).sum(axis=1), 3), 0
            ),
            is_of_models=np.full(len(splits), design.is_of_models),
            retraining=retraining,
        )

    def _with_training(self, parts: Parts, plain: Array, tests: Array) -> tuple[Array, Array]:
        """The variance where tested units also train other splits' models, and its lasting part.

        `plain` is the variance by units, and `tests` [result, unit] how often each was tested.
        """
        entries, units = tests.sum(axis=1), np.maximum((tests > 0).sum(axis=1), 1)
        is_repeated = entries > units
        with np.errstate(all="ignore"):
            # Products of a unit's influence in different splits hold only what lasts.
            products = plain - _squares(parts.by_entry)
            lasting = products * _squares(tests) / (_squares(tests) - entries)
            lasting = np.where(is_repeated, np.clip(lasting, 0, plain), plain)
            # A unit's influence varies between splits as far as other units' training moves it.
            sums = parts.by_pooled_entry @ self.design.to_units
            scatter = _squares(parts.by_pooled_entry) - (sums**2 / np.maximum(tests, 1)).sum(axis=1)
            unsteady = np.maximum(scatter, 0) * entries / (entries - units) * entries / units
            trained_per_left_out = parts.is_shared.sum(axis=1) * units / entries - 1
            instability = np.where(is_repeated, trained_per_left_out * unsteady, np.inf)
        allowance = _ALLOWANCE_FACTOR * np.minimum(instability, lasting)
        return plain + allowance, np.where(is_repeated, lasting + allowance, np.nan)


def _squares(values: Array) -> Array:
    """The sum of each row's squares."""
    return np.einsum("ij,ij->i", values, values)
