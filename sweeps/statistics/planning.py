"""After "can't tell": what more repeats, or more bags, would do to an interval."""

from typing import NamedTuple

import numpy as np

from hybrid.types import Array
from sweeps.statistics.estimates import Estimates

_MOST_REPEATS = 1000


class Outlook(NamedTuple):
    """Each field has one entry per result. The last two assume that the difference stays."""

    smallest: Array  # the least difference that gets a verdict now: the interval's half-width
    smallest_ever: Array  # the same after endless repeats; NaN if one run can't show it
    smallest_with_two: Array  # the least that it could be with two repeats; NaN but after one run
    repeats_worthwhile: Array  # in all, to come near that; NaN where it is near already
    repeats_needed: Array  # in all, for a verdict; infinite if no sensible number would do
    times_the_bags: Array  # for a verdict at the present repeats


def outlook(estimates: Estimates, half_width: Array, repeats: Array, margin: float) -> Outlook:
    """Each result's outlook, given the independent `repeats` of splits that are behind it."""
    size = abs(estimates.value)
    with np.errstate(all="ignore"):
        # A verdict needs an interval that clears zero, or that fits within the margin.
        too_wide = half_width / np.maximum(size, margin - size)
        at_floor = half_width <= estimates.least_reach + 1e-12  # which falls as 1/n, not 1/√n
        times = np.where(at_floor, too_wide, too_wide**2)
        # It is a difference of two noisy sums, so it is never taken as less than its own error.
        error = estimates.bag_variance / np.sqrt(
            (estimates.unit_freedom + 1) * np.maximum(repeats - 1, 1)
        )
        lasting = np.maximum(estimates.lasting, error)
        share = np.where(at_floor, 1, np.clip(lasting / estimates.variance, 0, 1))
        share = np.where((repeats >= 2) | at_floor, share, np.nan)
        needed = np.ceil(repeats * (1 - share) / np.maximum(1 / times - share, 0))
        near = np.where(share < 0.5, np.ceil(repeats * (1 - share) / (0.25 * share)), np.nan)
        hopeless = (share >= 1 / times) | (needed > np.maximum(_MOST_REPEATS, 2 * repeats))
        # One run can't show what lasts, so it is given three times the bags' plain variance. Two
        # get half of the plain one if nothing lasts, and the same as now if everything does.
        with_two = (estimates.bag_variance / 6 + estimates.training_noise / 2) / estimates.variance
        best_case = np.fmax(half_width * np.sqrt(with_two), estimates.least_reach)
    two_may_help = np.isnan(estimates.lasting) & np.isfinite(half_width) & ~at_floor
    return Outlook(
        half_width,
        half_width * np.sqrt(share),
        np.where(two_may_help, best_case, np.nan),
        near,
        np.where(hopeless, np.inf, needed),
        times,
    )
