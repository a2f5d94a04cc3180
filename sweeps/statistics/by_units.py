"""Intervals whose independent units are patients, for what is no metric of a task."""

import math

import numpy as np
import pandas as pd
from scipy import special

from hybrid.tasks import Metric
from hybrid.tasks.shares import Tested
from hybrid.types import Array
from sweeps.statistics.design import Design
from sweeps.statistics.evidence import Evidence
from sweeps.statistics.intervals import Intervals, of_scores


def summed_by_units(values: Array, units: Array) -> Array:
    """Sum values [row, ...] over each unit's rows."""
    numbers, distinct = pd.factorize(units)
    sums = np.zeros((len(distinct), *values.shape[1:]))
    np.add.at(sums, numbers, values)
    return sums


def mean_by_units(values: Array, units: Array, level: float) -> Intervals:
    """Give the means of values [row, result] from 0 to 1, with Student's intervals."""
    mean, count = values.mean(axis=0), len(set(units))
    influence = summed_by_units(values - mean, units) / len(values)
    bessel = count / (count - 1) if count > 1 else math.nan
    reach = special.stdtrit(count - 1, 1 - level / 2) * np.sqrt(bessel * (influence**2).sum(axis=0))
    return Intervals(mean, (mean - reach).clip(0, 1), (mean + reach).clip(0, 1))


def score_by_units(metric: Metric, tested: Tested, units: Array, level: float) -> Intervals:
    """Give the score of bags that are one test set, with its interval."""
    only = np.zeros(1, int)
    return of_scores(
        Evidence(Design.of(tested, units, 1, only, only), metric.shares).means(), level, metric
    )
