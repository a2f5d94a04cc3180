"""From estimates to intervals, and from an interval to its verdict."""

from typing import NamedTuple

import numpy as np
from scipy import special

from hybrid.tasks import Metric
from hybrid.types import Array
from sweeps.statistics.estimates import Estimates

BETTER, WORSE, EQUIVALENT, UNCLEAR = "better", "worse", "equivalent", "can't tell"
_MOST_DRAWS = 20_000
_MOST_NUMBERS = 10**6  # fewer draws keep a study of very many settings quick
_NOTHING = 1e-12  # a difference or an error this small is rounding
_RUINOUS = 2  # a loss of this many margins


class Intervals(NamedTuple):
    value: Array
    low: Array
    high: Array


def _symmetric_root(covariance: Array) -> Array:
    """The one root that is unique even when rows are dependent, so that processors agree on it."""
    variances, directions = np.linalg.eigh(covariance)
    return (directions * np.sqrt(variances.clip(min=0))) @ directions.T


def simultaneous_level(estimates: Estimates, level: float) -> float:
    """The level for each interval at which all of them hold together at `level`.

    It follows from the largest of their standardised errors, drawn with their correlation. So
    twenty nearly equal comparisons cost little more than one.
    """
    varying = estimates[np.flatnonzero(estimates.variance > _NOTHING**2)]
    count = len(varying.value)
    if count < 2:
        return level
    error = np.sqrt(varying.variance)[:, None]
    loadings = varying.influence / error
    if loadings.shape[1] > count:  # the same correlation, from fewer sources
        loadings = _symmetric_root(loadings @ loadings.T)
    noise = np.sqrt(varying.training_noise)[:, None] / error
    draws = int(np.clip(_MOST_NUMBERS / count, 2000, _MOST_DRAWS))
    if level * draws < 20:  # too few would lie that far out
        return level / count
    random, largest = np.random.default_rng(0), []
    for _ in range(draws // 100):
        drawn = loadings @ random.standard_normal((loadings.shape[1], 100))
        largest.append(abs(drawn + noise * random.standard_normal(drawn.shape)).max(axis=0))
    single_level = 2 * special.ndtr(-np.quantile(largest, 1 - level))
    return float(np.clip(single_level, level / count, level))


def intervals(estimates: Estimates, level: float | Array) -> Intervals:
    """Student's intervals, each at `level`. They are NaN where a class has fewer than two units."""
    width = special.stdtrit(estimates.freedom, 1 - level / 2) * np.sqrt(estimates.variance)
    # A few splits can agree by luck, and then hide their training noise from the variance.
    over_splits = special.stdtrit(_split_freedom(estimates), 1 - level / 2)
    width = np.maximum(width, over_splits * np.sqrt(estimates.split_variance))
    width = np.maximum(width, estimates.least_reach)
    return Intervals(estimates.value, estimates.value - width, estimates.value + width)


def _split_freedom(estimates: Estimates) -> Array:
    return np.maximum(estimates.splits - 1, 1)


def share_intervals(estimates: Estimates, level: float) -> Intervals:
    """Wilson's intervals for scores from 0 to 1, at the sample size with the same variance.

    A perfect score has no variance, and then counts the units of the smallest class.
    """
    p, variance = np.clip(estimates.value, 0, 1), estimates.variance
    reach = special.stdtrit(estimates.freedom, 1 - level / 2)
    varies = (variance > _NOTHING**2) & (p * (1 - p) > _NOTHING)
    with np.errstate(all="ignore"):
        size = np.where(varies, p * (1 - p) / variance, estimates.unit_freedom + 1)
    pull = reach**2 / size
    centre, width = p + pull / 2, np.sqrt(pull * p * (1 - p) + pull**2 / 4)
    return Intervals(p, (centre - width) / (1 + pull), (centre + width) / (1 + pull))


def of_scores(estimates: Estimates, level: float, metric: Metric) -> Intervals:
    """The intervals of scores themselves, which stay within their metric's bounds."""
    value, low, high = (share_intervals if metric.bounds == (0, 1) else intervals)(estimates, level)
    return Intervals(value, low.clip(*metric.bounds), high.clip(*metric.bounds))


def verdicts(differences: Intervals, margin: float, sign: int) -> Array:
    """Each difference's verdict, from its interval alone. `sign` is −1 where lower is better."""
    _, low, high = differences
    if sign < 0:
        low, high = -high, -low
    cases = [low > _NOTHING, high < -_NOTHING, (low >= -margin) & (high <= margin)]
    return np.select(cases, [BETTER, WORSE, EQUIVALENT], UNCLEAR)


def p_values(estimates: Estimates, margin: float) -> tuple[Array, Array]:
    """The unadjusted p-values against no difference, and of two one-sided tests at ± `margin`."""

    def tail(distance: Array) -> Array:
        by_units = special.stdtr(estimates.freedom, distance / (estimates.variance**0.5 + _NOTHING))
        error = estimates.split_variance**0.5 + _NOTHING
        by_splits = special.stdtr(_split_freedom(estimates), distance / error)
        return np.where(distance < 0, np.maximum(by_units, by_splits), by_units)

    size = abs(estimates.value)
    return 2 * tail(-size), tail(size - margin)


def holm(p_values: Array) -> Array:
    """Holm's (1979) adjusted p-values. NaN stays NaN, and doesn't count as a comparison."""
    order = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def kept_weights(gain: Array, worse: Array, margin: float) -> Array:
    """Which weights of a generative term belong in one average.

    Each weight's `gain`, and whether it is `worse`, go from the weakest term to the strongest.
    Left out are the losing weights from the first that is shown to hurt, and the strongest ones
    while they look ruinous, even if too noisy for a verdict. The weakest is kept if no other is.
    """
    shown = np.logical_or.accumulate(worse) & (gain < 0)
    looks_ruinous = np.logical_and.accumulate((gain < -_RUINOUS * margin)[::-1])[::-1]
    kept = ~shown & (~looks_ruinous | looks_ruinous.all())
    return kept if kept.any() else np.arange(len(gain)) == 0
