"""A data set's stored scores as evidence, and estimates as rows of a table."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hybrid.tasks import Metric
from hybrid.tasks.instances import OF_INSTANCES
from hybrid.types import Array
from sweeps.report.results import SPLIT, Results
from sweeps.report.uneven import evidence_of
from sweeps.statistics import intervals
from sweeps.statistics.design import Design
from sweeps.statistics.estimates import Estimates
from sweeps.statistics.evidence import Evidence
from sweeps.statistics.planning import outlook

Pair = tuple[str, str]  # the texts of two settings


class StoredScores:
    """The test bags of some finished `trials` on one data set, which by default are all."""

    def __init__(self, results: Results, dataset: str, trials: pd.DataFrame | None = None) -> None:
        self.results, self.dataset, self.settings = results, dataset, results.settings_on(dataset)
        self.is_external = dataset in results.external  # so its models are another data set's
        self._trials = trials = results.finished_on(dataset) if trials is None else trials
        self._numbers = {text: number for number, text in enumerate(self.settings)}
        self._folds = trials["fold"].nunique()
        self._task, self._tested = results.task_of(dataset), results.tested(trials)
        bags, self.groups = results.per_bag(trials, "test_bags"), results.groups(dataset)
        self.bags = np.unique(bags)  # those that were tested, by position
        self.design = Design.of(
            self._tested,
            bags if self.groups is None else self.groups[bags],
            len(self.settings),
            trials["settings"].map(self._numbers).to_numpy(dtype=int),
            trials.groupby(SPLIT).ngroup().to_numpy(),
            is_of_models=self.is_external,
            trained_ratio=results.trained_ratio(dataset),
        )
        self._fixed = results.has_fixed_splits(dataset)

    def evidence(self, metric: Metric) -> Evidence:
        if metric in OF_INSTANCES:
            shares = self.results.per_bag(self._trials, "test_instance_shares")
            design = replace(self.design, tested=replace(self._tested, scores=shares))
            return Evidence(design, metric.shares)
        return evidence_of(self.design, self._task.metric_named(metric.key))

    def numbered(self, pairs: Sequence[Sequence[str]]) -> Array:
        return np.array([[self._numbers[text] for text in pair] for pair in pairs], dtype=int)

    def mean_differences(self, evidence: Evidence, groups: Collection[list[Pair]]) -> Estimates:
        """A result for each group of pairs, which is the mean of its pairs' differences."""
        pairs = [pair for group in groups for pair in group]
        averages = np.split(np.arange(len(pairs)), np.cumsum(list(map(len, groups)))[:-1])
        return evidence.differences(self.numbered(pairs), averages)

    def repeats(self, estimates: Estimates) -> Array:
        """The independent rounds of splits behind each result, or 0 where there can be no more."""
        return np.zeros(len(estimates.splits)) if self._fixed else estimates.splits / self._folds

    def judged(self, metric: Metric, estimates: Estimates, level: Array | float) -> pd.DataFrame:
        return judged(self.results, metric, estimates, level, self.repeats(estimates))

    def chance_loss(self) -> float:
        return self._task.chance_loss(self._tested.targets)


def family_level(estimates: Estimates, level: float) -> float:
    """The level for each interval at which all hold together, whichever claim they make."""
    return intervals.simultaneous_level(estimates.of_methods(), level)


def judged(
    results: Results,
    metric: Metric,
    estimates: Estimates,
    level: Array | float,
    repeats: Array | float,
) -> pd.DataFrame:
    """A row for each difference: its interval at `level`, the verdict, and the next step.

    Those are about the methods. On a fixed test set, the columns that start with `models_` are
    about the trained models. `repeats` are as `StoredScores.repeats` gives them.
    """
    of_methods, margin = estimates.of_methods(), results.margin(metric)
    interval, of_models = (intervals.intervals(e, level) for e in (of_methods, estimates))
    different, equivalent = intervals.p_values(of_methods, margin)
    ahead = outlook(
        of_methods,
        interval.high - interval.value,
        np.broadcast_to(repeats, interval.low.shape),
        margin,
    )
    is_fixed, widest = estimates.is_of_models, metric.bounds[1] - metric.bounds[0]
    on_models = intervals.verdicts(of_models, margin, metric.sign)
    return pd.DataFrame(
        {
            "splits": estimates.splits,
            "difference": interval.value,
            "low": interval.low.clip(min=-widest),
            "high": interval.high.clip(max=widest),
            "p_different": different,
            "p_equivalent": equivalent,
            "verdict": intervals.verdicts(interval, margin, metric.sign),
            "models_low": np.where(is_fixed, of_models.low, np.nan),
            "models_high": np.where(is_fixed, of_models.high, np.nan),
            "models_verdict": np.where(is_fixed, on_models, ""),
            **ahead._asdict(),
            "repeats": repeats,
        }
    )


def of_trained_models(rows: pd.DataFrame) -> pd.DataFrame:
    """The same rows with the trained models' intervals and verdicts, in place of the methods'."""
    return rows.assign(**{key: rows[f"models_{key}"] for key in ("low", "high", "verdict")})
