"""Intervals whose independent units are patients, for what is no metric of a task."""

import math

import numpy as np
import pandas as pd
from scipy import special

from hybrid.tasks import Metric
from hybrid.tasks.shares import of_mean
from hybrid.types import Array
from sweeps.statistics.intervals import Intervals

BRIER = Metric(
    "brier",
    "Brier score",
    lambda tested: of_mean(tested, tested.scores[:, 0]),  # of rows that hold their squared errors
    higher_is_better=False,
    in_percent=False,
    decimals=3,
)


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
