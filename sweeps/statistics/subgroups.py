"""Scores in parts of one test set: whether they differ, and what is left within the parts."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from hybrid.tasks import Metric
from hybrid.tasks.shares import Tested
from hybrid.types import Array
from sweeps.statistics.by_units import summed_by_units
from sweeps.statistics.design import Design
from sweeps.statistics.evidence import Evidence
from sweeps.statistics.intervals import Intervals, of_scores

_FEWEST_UNITS = 8  # in effect, so counting a rare class's for more
_FOLDS, _REPEATS = 5, 2


def rows_of(tested: Tested, rows: Array) -> Tested:
    """Take these rows as one test set."""
    thresholds = np.broadcast_to(tested.thresholds, len(tested.trial))[rows]
    targets, scores, kinds = tested.targets[rows], tested.scores[rows], tested.kinds[rows]
    return Tested(np.zeros(len(targets), int), targets, scores, kinds, thresholds)


def _by_part(metric: Metric, tested: Tested, parts: Array, units: Array) -> tuple[Array, Array]:
    """Give each unit's value and weight in each part's score, both [unit, part]."""
    numbers, distinct = pd.factorize(parts)
    value, weight, _ = metric.shares(replace(tested, trial=numbers))
    unit_numbers, every = pd.factorize(units)
    sums = np.zeros((2, len(every), len(distinct)))
    for by_unit, by_row in zip(sums, (value, weight), strict=True):
        np.add.at(by_unit, (unit_numbers, numbers), by_row)
    is_defined = sums[1].sum(axis=0) > 0
    return sums[0][:, is_defined], sums[1][:, is_defined]


def p_of_differing(metric: Metric, tested: Tested, parts: Array, units: Array) -> float:
    """Test whether all parts have one score, by Welch's (1951) test. Tiny parts don't count.

    A small part can look more even than it is, so its variance is at least that of all together.
    """
    value, weight = _by_part(metric, tested, parts, units)
    totals = weight.sum(axis=0)
    scores, squares = value.sum(axis=0) / totals, (weight**2).sum(axis=0)
    sizes = totals**2 / squares
    if (count := int((is_kept := sizes >= _FEWEST_UNITS).sum())) < 2:
        return math.nan
    own = (((value - scores * weight) ** 2).sum(axis=0) * sizes / np.maximum(sizes - 1, 1))[is_kept]
    scores, squares, sizes = scores[is_kept], squares[is_kept], sizes[is_kept]
    pooled = np.average(own / squares, weights=sizes) * squares
    precision = 1 / np.maximum(np.maximum(own, pooled), 1e-24)
    spread = precision @ (scores - np.average(scores, weights=precision)) ** 2 / (count - 1)
    slack = ((1 - precision / precision.sum()) ** 2 / (sizes - 1)).sum() / (count**2 - 1)
    return float(special.fdtrc(count - 1, 1 / (3 * slack), spread / (1 + 2 * (count - 2) * slack)))


def score_within(
    metric: Metric, tested: Tested, parts: Array, units: Array, level: float
) -> Intervals:
    """Compare bags only within their part. A part counts by its effective number of units."""
    value, weight = _by_part(metric, tested, parts, units)
    if (count := int(weight.any(axis=1).sum())) < _FEWEST_UNITS:
        return Intervals(*np.full((3, 1), np.nan))
    totals = weight.sum(axis=0)
    shares = totals**2 / (weight**2).sum(axis=0)
    shares /= shares.sum()
    score = np.array([shares @ (value.sum(axis=0) / totals)])
    influence = (value - score * weight) @ shares
    reach = special.stdtrit(count - 1, 1 - level / 2) * np.sqrt(influence @ influence)
    return Intervals(score, *np.clip([score - reach, score + reach], *metric.bounds))


def score_of_parts_alone(
    metric: Metric, tested: Tested, signal: Array, parts: Array, units: Array, level: float
) -> Intervals:
    """Cross-validate a model that predicts each row's `signal` [row, output] by its part's mean.

    The mean is drawn to that of all parts by one row's worth. Each fold is scored by itself,
    because a part's mean falls just when its high rows are held out.
    """
    part, unit, random = pd.factorize(parts)[0], pd.factorize(units)[0], np.random.default_rng(0)
    rows, scores = [], []
    for _ in range(_REPEATS):
        fold = random.permutation(unit.max() + 1)[unit] % _FOLDS
        for number in np.unique(fold):
            others = (fold != number)[:, None]
            mean = (others * signal).sum(axis=0) / max(others.sum(), 1)
            sums, counts = (summed_by_units(v, part) for v in (others * (signal - mean), others))
            rows.append(np.flatnonzero(fold == number))
            scores.append((mean + sums / (counts + 1))[part[rows[-1]]])
    folds, every = np.arange(len(rows)), np.concatenate(rows)
    trial = np.repeat(folds, list(map(len, rows)))
    guessed = replace(rows_of(tested, every), trial=trial, scores=np.concatenate(scores))
    design = Design.of(guessed, units[every], 1, 0 * folds, folds)
    return of_scores(Evidence(design, metric.shares).means(), level, metric)
