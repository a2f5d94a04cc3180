"""A data set's stored scores as evidence, and estimates as rows of a table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hybrid.tasks import Metric
from hybrid.types import Array
from sweeps.report.results import SPLIT, Results
from sweeps.statistics import intervals
from sweeps.statistics.estimates import TRAINING_FACTOR, Design, Estimates, Evidence
from sweeps.statistics.planning import outlook

Pair = tuple[str, str]  # the texts of two settings


class StoredScores:
    """The test bags of all finished trials on one data set."""

    def __init__(self, results: Results, dataset: str) -> None:
        self.results, self.dataset, self.settings = results, dataset, results.settings_on(dataset)
        self.is_external = dataset in results.external  # so its models are another data set's
        trials = results.finished_on(dataset)
        self._numbers = {text: number for number, text in enumerate(self.settings)}
        self._folds = trials["fold"].nunique()
        self._task, self._tested = results.task_of(dataset), results.tested(trials)
        bags, groups = results.per_bag(trials, "test_bags"), results.groups(dataset)
        self._design = Design.of(
            self._tested,
            bags if groups is None else groups[bags],
            len(self.settings),
            trials["settings"].map(self._numbers).to_numpy(dtype=int),
            trials.groupby(SPLIT).ngroup().to_numpy(),
            trials["init"].to_numpy(),
            1 if self.is_external else TRAINING_FACTOR,
        )
        self._fixed = results.has_fixed_splits(dataset)
        self._single = len(trials[SPLIT].drop_duplicates()) == 1

    def evidence(self, metric: Metric) -> Evidence:
        return Evidence(self._design, self._task.shares(metric, self._tested))

    def numbered(self, pairs: Sequence[Pair]) -> Array:
        return np.array([[self._numbers[text] for text in pair] for pair in pairs], dtype=int)

    def judged(self, metric: Metric, estimates: Estimates, level: float) -> pd.DataFrame:
        if self._fixed:
            return judged(self.results, metric, estimates, level, repeats=0)
        repeats = 1 if self._single else estimates.splits / self._folds
        return judged(self.results, metric, estimates, level, repeats)

    def chance_loss(self) -> float:
        return self._task.chance_loss(self._tested.targets)


def judged(
    results: Results, metric: Metric, estimates: Estimates, level: float, repeats: Array | float
) -> pd.DataFrame:
    """A row for each difference: its interval at `level`, the verdict, and the next step.

    `repeats` are the independent rounds of splits behind each, and 0 where there can be no more.
    """
    interval, margin = intervals.intervals(estimates, level), results.margin(metric)
    different, equivalent = intervals.p_values(estimates, margin)
    ahead = outlook(
        estimates,
        interval.high - interval.value,
        np.broadcast_to(repeats, interval.low.shape),
        margin,
    )
    return pd.DataFrame(
        {
            "splits": estimates.splits,
            "difference": interval.value,
            "low": interval.low,
            "high": interval.high,
            "p_different": different,
            "p_equivalent": equivalent,
            "verdict": intervals.verdicts(interval, margin, metric.sign),
            **ahead._asdict(),
            "repeats": repeats,
        }
    )
