"""Compare two sets of predictions, from a study or from any other tool."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from hybrid.errors import InputError, inside
from hybrid.tasks import DEFAULT_TASK, TASKS, Metric, Task, task_type
from hybrid.tasks.shares import Tested
from sweeps.comparison.frames import checked, units
from sweeps.comparison.targets import Paired, read_classes, read_numbers
from sweeps.report.uneven import evidence_of
from sweeps.report.wording import METHODS, TRAINED_MODELS, difference
from sweeps.statistics import intervals
from sweeps.statistics.design import Design
from sweeps.statistics.estimates import Estimates
from sweeps.statistics.evidence import Evidence
from sweeps.store.manifest import ReportOptions


@dataclass(frozen=True)
class Comparison:
    """The difference a − b, in the metric's stored units: an AUC runs from 0 to 1."""

    difference: float
    low: float
    high: float
    verdict: str  # on a: better, worse, equivalent or can't tell
    score_a: float
    score_b: float
    splits: int
    claim: str  # what the interval and the verdict are about: "methods" or "trained models"
    metric: Metric = field(repr=False)
    level: float = field(repr=False)
    # The other claim, beside one about trained models. Its NaNs would make equal results unequal.
    methods: "Comparison | None" = field(default=None, compare=False)

    def __str__(self) -> str:
        finding = f"{self.verdict} ({difference(self.metric, self, self.level)})"
        text = f"{self.metric.title} of these {self.claim}: {finding}"
        if self.methods is None:
            return text
        if math.isnan(self.methods.low):
            return f"{text}. Whether these methods differ can't be judged from one fixed test set."
        return f"{text}. {self.methods}."


def compare(
    a: pd.DataFrame,
    b: pd.DataFrame,
    metric: str | None = None,
    *,
    margin: float | None = None,
    level: float = 0.05,
    positive_class: Any = None,
    classes: Sequence[Any] | None = None,
    fixed_models: bool = False,
) -> Comparison:
    """Judge whether the predictions `a` are better than `b`, on the same test bags.

    Parameters
    ----------
    a, b : DataFrame
        A row for each test bag of each split, as `Results.predictions` gives. The columns are
        ``bag``, ``label``, and ``score`` or ``probability``; ``split``, ``group``, ``init`` and
        ``threshold`` are optional. In survival, ``time`` and ``event`` replace ``label``. With more
        than two classes a score is an array of shape (n_classes,). With several labels, both the
        label and the score are arrays of shape (n_labels,). A split's name must differ for each
        fold of each repeat. A score is higher for the positive class, and metrics other than the
        areas take it as log-odds. Numbers from another tool need a `metric`, such as ``"rmse"``.
    metric : str, optional
        The key of one of the task's metrics, such as ``"pr_auc"``. The default is its main one.
    margin : float, optional
        The largest difference that counts as equivalent, in the metric's stored units. The default
        is the task's, which is 0.02 for the AUC.
    level : float, default 0.05
        The accepted chance of a false verdict. At 0.05, the interval is 95%.
    positive_class : optional
        Of two classes that are words, the one that a high score stands for.
    classes : sequence of shape (n_classes,), optional
        The order of the classes within scores that are arrays, unless the labels are numbers.
    fixed_models : bool, default False
        Ask about trained models on bags that none of them has seen, and not about the methods that
        made them. That is so in any case where all splits test the same bags.

    Returns
    -------
    Comparison
        The ``difference`` a − b, its interval from ``low`` to ``high``, the ``verdict`` on `a`,
        each side's mean as ``score_a`` and ``score_b``, and the number of ``splits``. Its
        ``claim`` is ``"methods"``, or on a fixed test set ``"trained models"``. ``methods`` is then
        the comparison of the methods, whose interval is NaN if that can't be judged.
    """
    key = metric and metric.removeprefix("test_")
    kind = _task_of((a, b), key)
    chosen = kind.main_metric if key is None else kind.metric_named(key)
    if not 0 < level <= 0.5 or not 0 <= (margin or 0) < chosen.bounds[1] - chosen.bounds[0]:
        raise InputError(
            "level must be above 0 and at most 0.5, and margin in the metric's stored units: 2 AUC "
            "points are 0.02."
        )
    frames = []
    for side, frame in (("a", a), ("b", b)):
        with inside(side):
            frames.append(checked(frame, kind.target_columns))
    if kind.targets_are_classes:
        paired = read_classes(frames, kind, chosen, positive_class, classes)
    else:
        paired = read_numbers(frames, kind, chosen)
    if margin is None:
        margin = ReportOptions(margin=paired.task.default_margin(paired.targets)).margin_of(chosen)
    ratio = float(np.max([frame.attrs.get("trained_ratio", math.nan) for frame in (a, b)]))
    evidence = _evidence(paired, chosen, fixed_models, ratio)
    estimates = evidence.differences(np.array([[0, 1]]))
    if not estimates.splits[0]:
        raise InputError(f"there is no {chosen.title} to compare: no split's test bags define one.")
    score_a, score_b = evidence.means().value.tolist()
    splits = paired.rows["split"].nunique()

    def judged(estimates: Estimates, claim: str) -> Comparison:
        interval = intervals.intervals(estimates, level)
        (verdict,) = intervals.verdicts(interval, margin, chosen.sign)
        value, low, high = (float(end[0]) for end in interval)
        return Comparison(
            value, low, high, str(verdict), score_a, score_b, splits, claim, chosen, level
        )

    of_methods = judged(estimates.of_methods(), METHODS)
    if not evidence.design.is_of_models:
        return of_methods
    return replace(judged(estimates, TRAINED_MODELS), methods=of_methods)


def _task_of(frames: Sequence[Any], key: str | None) -> type[Task]:
    """The task that a study's predictions state, or else the metric's, or else the columns'."""
    tables = [frame for frame in frames if isinstance(frame, pd.DataFrame) and len(frame)]
    if stated := [frame.attrs["task"] for frame in tables if "task" in frame.attrs]:
        if len(set(stated)) > 1:
            raise InputError(f"a is of {stated[0]}, but b of {stated[1]}. Compare like with like.")
        return task_type(stated[0])
    with_metric = [task for task in TASKS if any(metric.key == key for metric in task.metrics)]
    if with_metric and DEFAULT_TASK not in with_metric:
        return with_metric[0]
    fitting = (task for frame in tables for task in TASKS if task.is_task_of(frame.iloc[0]))
    return next(fitting, DEFAULT_TASK)


def _evidence(paired: Paired, metric: Metric, fixed_models: bool, trained_ratio: float) -> Evidence:
    task, rows, targets, scores = paired
    keys = ["side", "split", "init"]
    trial, trials = rows.groupby(keys, sort=False).ngroup().to_numpy(), rows[keys].drop_duplicates()
    thresholds = rows["threshold"].to_numpy(dtype=float)
    tested = Tested(trial, targets, scores, task.kinds(targets), thresholds)
    side, split = (trials[key].to_numpy() for key in keys[:2])
    design = Design.of(
        tested, units(rows), 2, side, split, is_of_models=fixed_models, trained_ratio=trained_ratio
    )
    return evidence_of(design, metric)
