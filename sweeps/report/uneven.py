"""Scores over all bags, where a plain mean of splits would weigh a site of 1 like one of 74."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hybrid.tasks import Metric
from hybrid.tasks.shares import Shares, Tested
from hybrid.types import Array
from sweeps.statistics.design import Design
from sweeps.statistics.evidence import Evidence, Parts

_UNEVEN = 2  # the largest test set over the smallest


def are_uneven(sizes: Array) -> bool:
    """Whether trials with test sets of these `sizes` are to be scored over all bags."""
    return bool(len(sizes) and sizes.max() > _UNEVEN * sizes.min())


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
    if are_uneven(design.tested.sizes):
        return _OverAllBags(design, metric)
    return Evidence(design, metric.shares)


class _OverAllBags(Evidence):
    """Two settings are compared on all bags of the splits that both have run."""

    def __init__(self, design: Design, metric: Metric) -> None:
        super().__init__(design, _shares_on(np.ones(design.splits, bool), design, metric))
        self._metric = metric

    def parts_of_pairs(self, first: Array, second: Array) -> Parts:
        design = self.design
        has_run = np.zeros((design.settings, design.splits), bool)
        has_run[design.setting, design.split] = True
        parts = super().parts_of_pairs(first, second)
        shared = has_run[first] & has_run[second]
        for splits in np.unique(shared[~shared.all(axis=1)], axis=0):
            rows = (shared == splits).all(axis=1)
            on_those = Evidence(design, _shares_on(splits, design, self._metric))
            for part, anew in zip(
                parts, on_those.parts_of_pairs(first[rows], second[rows]), strict=True
            ):
                part[rows] = anew
        return parts


def _shares_on(splits: Array, design: Design, metric: Metric) -> Callable[[Tested], Shares]:
    """The metric's shares over all bags of the splits that are marked, and none for the others."""
    counts = splits[design.split]
    value, weight, unit = shares_over_all_bags(
        metric, design.tested, np.where(counts, design.setting, -1)
    )
    of_row = counts[design.tested.trial]
    weighted = Shares(of_row * value, of_row * weight, unit)
    return lambda bags: weighted if bags is design.tested else metric.shares(bags)
