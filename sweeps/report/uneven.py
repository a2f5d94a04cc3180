"""Scores over all bags, where a plain mean of splits would weigh a site of 1 like one of 74."""

from dataclasses import replace

import numpy as np

from hybrid.tasks import Metric
from hybrid.tasks.shares import Shares, Tested
from hybrid.types import Array
from sweeps.statistics.design import Design
from sweeps.statistics.evidence import Evidence

_UNEVEN = 2  # the largest test set over the smallest


def are_uneven(sizes: Array, setting: Array, split: Array) -> bool:
    """Whether trials with test sets of these `sizes` are to be scored over all bags.

    That also takes the same splits for every setting, as their scores would not pair otherwise.
    """
    is_crossed = len(set(zip(setting, split, strict=True))) == len(set(setting)) * len(set(split))
    return bool(len(sizes) and is_crossed and sizes.max() > _UNEVEN * sizes.min())


def shares_over_all_bags(metric: Metric, tested: Tested, setting: Array) -> Shares:
    """Shares whose trials' plain mean is each `setting`'s [trial] score over all of its bags.

    Two models' scores need not be on one scale. So a metric of ranks is still taken within each
    trial, which then counts by its number of bags.
    """
    setting = np.unique(setting, return_inverse=True)[1]
    row_setting, sizes = setting[tested.trial], tested.sizes[tested.trial]
    if metric.ranks_only:
        value, weight, unit = metric.shares(tested)
        totals = tested.total(weight)
        counts = (totals > 0)[tested.trial]
        of_trial = (tested.total(value) / np.maximum(totals, 1e-300))[tested.trial]
        bags = np.maximum(np.bincount(row_setting, counts), 1)[row_setting]
        score = np.bincount(row_setting, of_trial)[row_setting] / bags
        influence = (sizes * (value - of_trial * weight) + of_trial - score) / bags
    else:
        value, weight, unit = metric.shares(replace(tested, trial=row_setting))
        totals = np.bincount(row_setting, weight)[row_setting]
        counts = totals > 0
        score = np.bincount(row_setting, value)[row_setting] / np.maximum(totals, 1e-300)
        influence = value - score * weight
    trials = np.bincount(row_setting, counts / sizes)[row_setting]
    return Shares(counts * (trials * influence + score / sizes), counts / sizes, unit)


def evidence_of(design: Design, metric: Metric) -> Evidence:
    """A design's evidence by one metric, which is over all bags if its splits are uneven."""
    if not are_uneven(design.tested.sizes, design.setting, design.split):
        return Evidence(design, metric.shares)
    weighted = shares_over_all_bags(metric, design.tested, design.setting)
    return Evidence(design, lambda bags: weighted if bags is design.tested else metric.shares(bags))
