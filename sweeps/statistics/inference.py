"""Estimators and tests, on plain arrays."""

from typing import NamedTuple

import numpy as np
from scipy import special

from hybrid.types import Array

BETTER, WORSE, EQUIVALENT, UNCLEAR = "better", "worse", "equivalent", "can't tell"
# Nadeau and Bengio's test/train is too small where the data holds little signal: equal methods then
# differ far too often in simulation. Verdicts multiply it by this, which holds the level.
GUARD = 2.5
_FEWEST_IDENTICAL = 5  # fewer equal differences than this don't show that there is no noise


class Paired(NamedTuple):
    """Each field has one entry a comparison."""

    n: Array
    mean: Array
    low: Array
    high: Array
    p_different: Array
    p_equivalent: Array


def corrected_t(
    differences: Array, test_to_train: Array | float, level: float, margin: float
) -> Paired:
    """Nadeau and Bengio's (2003) resampled t-test on differences [comparison, split].

    Splits share most of their training bags, so the mean's variance is (1/n + test/train)·s², not
    s²/n. NaN marks a split that one side lacks. Equivalence is two one-sided tests against ±margin.
    """
    n = np.isfinite(differences).sum(axis=1)
    with np.errstate(all="ignore"):
        mean = np.nansum(differences, axis=1) / n
        variance = np.nansum((differences - mean[:, None]) ** 2, axis=1) / (n - 1)
        usable = (n >= 2) & ((variance > 1e-24) | (n >= _FEWEST_IDENTICAL))
        error = np.where(usable, np.sqrt((1 / n + test_to_train) * variance) + 1e-12, np.nan)
        freedom = np.maximum(n - 1, 1)
        reach = special.stdtrit(freedom, 1 - level / 2) * error
        p_different = 2 * special.stdtr(freedom, -np.abs(mean) / error)
        p_equivalent = special.stdtr(freedom, (np.abs(mean) - margin) / error)
    return Paired(n, mean, mean - reach, mean + reach, p_different, p_equivalent)


def holm(p_values: Array) -> Array:
    """Holm's (1979) adjusted p-values. NaN stays NaN, and doesn't count as a comparison."""
    order = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def verdicts(gain: Array, p_different: Array, p_equivalent: Array, level: float) -> Array:
    """From adjusted p-values. `gain` is positive where the candidate is ahead."""
    different = p_different < level
    cases = [different & (gain > 0), different, p_equivalent < level]
    return np.select(cases, [BETTER, WORSE, EQUIVALENT], UNCLEAR)


def variance_components(scores: Array) -> tuple[float, float]:
    """The variance between splits, and between initialisations, of scores [split, init].

    A one-way random-effects analysis of variance, with a negative estimate set to zero.
    """
    within = scores.var(axis=1, ddof=1).mean()
    between = scores.mean(axis=1).var(ddof=1) - within / scores.shape[1]
    return max(float(between), 0.0), float(within)
