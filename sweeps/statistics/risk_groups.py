"""What a paper says of a high-risk and a low-risk group. Each row is one patient."""

import math
import warnings
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from hybrid.tasks.curves import censoring_weights
from hybrid.types import Array
from sweeps.statistics.intervals import Intervals

# In cross-validation each patient is tested by models that the others trained, and trains theirs.
# On noise that makes the plain tests' variance up to twice too small. This factor holds the level
# for a high-risk group that does worse, which is the only finding that is ever claimed.
CROSS_VALIDATED = 1.5
_RESAMPLES = 500
_DIVERGED = 5  # an error of the ratio's logarithm; one event in each group gives about 1.4


class Ratio(NamedTuple):
    logarithm: float
    error: float

    def interval(self, level: float, variance_factor: float = 1.0) -> tuple[float, float, float]:
        reach = special.ndtri(1 - level / 2) * self.error * math.sqrt(variance_factor)
        ends = np.exp(np.clip(self.logarithm + np.array([0, -reach, reach]), -700, 700))
        return float(ends[0]), float(ends[1]), float(ends[2])


def log_rank(targets: Array, is_high: Array) -> float:
    """Give the test's statistic, which is standard normal, and above 0 if high risks do worse."""
    if is_high.all() or not is_high.any() or not targets[:, 1].any():
        return math.nan
    high, low = (
        stats.CensoredData.right_censored(part[:, 0], part[:, 1] == 0)
        for part in (targets[is_high], targets[~is_high])
    )
    with np.errstate(all="ignore"):
        return float(stats.logrank(high, low).statistic)


def p_of_log_rank(statistic: float, variance_factor: float, rivals: int) -> float:
    """Allow for cross-validation, and for picking the best of some `rivals` by the test scores."""
    return float(np.minimum(2 * rivals * special.ndtr(-statistic / math.sqrt(variance_factor)), 1))


def hazard_ratio(targets: Array, is_high: Array, covariates: Array | None = None) -> Ratio:
    """Fit Cox's model with Efron's rule for ties. It is NaN where no finite ratio fits."""
    from statsmodels.duration.hazard_regression import PHReg  # which takes a second to import

    times, events = targets.T
    if not (events[is_high].any() and events[~is_high].any()):
        return Ratio(math.nan, math.nan)
    design = np.c_[is_high, np.empty((len(times), 0)) if covariates is None else covariates]
    try:
        with warnings.catch_warnings(action="ignore"):  # a level with no event has no finite ratio
            fit = PHReg(times, design.astype(float), events, ties="efron").fit()
            ratio = Ratio(float(fit.params[0]), float(fit.bse[0]))
    except np.linalg.LinAlgError:
        return Ratio(math.nan, math.nan)
    return ratio if ratio.error < _DIVERGED else Ratio(math.nan, math.nan)


def areas_over_time(
    targets: Array, risks: Array, times: Array, level: float, variance_factor: float = 1.0
) -> Intervals:
    """Give Uno's (2007) AUC of an event up to each time against none, with bootstrap intervals."""
    levels, place = np.unique(risks, return_inverse=True)
    counts = np.random.default_rng(0).poisson(size=(len(risks), _RESAMPLES + 1))
    counts[:, 0] = 1
    areas = []
    for time, weights in zip(times, censoring_weights(targets, times).T, strict=True):
        is_over = targets[:, 0] <= time
        cases, controls = np.zeros((2, len(levels), counts.shape[1]))
        np.add.at(cases, place, (weights * is_over)[:, None] * counts)
        np.add.at(controls, place, ~is_over[:, None] * counts)
        correct = (cases * (controls.cumsum(axis=0) - controls / 2)).sum(axis=0)
        pairs = cases.sum(axis=0) * controls.sum(axis=0)
        areas.append(correct / np.where(pairs > 0, pairs, np.nan))
    value, resampled = np.array(areas)[:, 0], np.array(areas)[:, 1:]
    reach = special.ndtri(1 - level / 2) * np.sqrt(variance_factor * np.nanvar(resampled, axis=1))
    return Intervals(value, (value - reach).clip(0, 1), (value + reach).clip(0, 1))
