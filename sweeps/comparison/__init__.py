"""Compare two sets of predictions, from a study or from any other tool."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from hybrid.errors import InputError, inside
from hybrid.tasks import Classification, Metric, Multilabel, Regression, Survival, Task, task_named
from hybrid.tasks.shares import Tested
from hybrid.types import Array
from sweeps.comparison.classes import read_classes
from sweeps.comparison.frames import checked, units
from sweeps.comparison.targets import read_targets, target_columns
from sweeps.report.wording import difference
from sweeps.statistics import intervals
from sweeps.statistics.estimates import TRAINING_FACTOR, Design, Evidence
from sweeps.store.manifest import ReportOptions


@dataclass(frozen=True)
class Comparison:
    """a − b, in the metric's stored units: an AUC runs from 0 to 1."""

    difference: float
    low: float
    high: float
    verdict: str  # on a: better, worse, equivalent or can't tell
    score_a: float
    score_b: float
    splits: int
    metric: Metric = field(repr=False)
    level: float = field(repr=False)

    def __str__(self) -> str:
        return f"{self.metric.title}: {self.verdict} ({difference(self.metric, self, self.level)})"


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
    """Is `a` better than `b`? Each has the columns split, bag, label and score, and perhaps group.

    In survival, time and event take the place of label. `metric` is the task's main one by default.
    `classes` gives the order within scores that are arrays, unless the labels are numbers.
    `margin` is in the metric's stored units, so the default of 2 AUC points is 0.02. Set
    `fixed_models` to ask about two trained models on bags that neither has seen, and not about the
    methods that made them.
    """
    key = metric and metric.removeprefix("test_")
    name = _task_name((a, b), key)
    chosen, frames = _metric(task_named(name, ()), key), []
    if not 0 < level <= 0.5 or not 0 <= (margin or 0) < chosen.bounds[1] - chosen.bounds[0]:
        raise InputError(
            "level must be above 0 and at most 0.5, and margin in the metric's stored units: 2 AUC "
            "points are 0.02."
        )
    for side, frame in (("a", a), ("b", b)):
        with inside(side):
            frames.append(checked(frame, target_columns(name)))
    if name == Classification.name:
        rows, targets, scores = read_classes(frames, chosen, positive_class, classes)
    else:
        rows, targets, scores = read_targets(frames, name, chosen)
    task = task_named(name, list(map(str, range(scores.shape[1]))))
    if margin is None:
        margin = ReportOptions(margin=task.default_margin(targets)).margin_of(chosen)
    evidence = _evidence(task, rows, targets, scores, chosen, fixed_models)
    estimates = evidence.differences(np.array([[0, 1]]))
    if not estimates.splits[0]:
        raise InputError(f"there is no {chosen.title} to compare: no split's test bags define one.")
    found = intervals.intervals(estimates, level)
    (verdict,) = intervals.verdicts(found, margin, chosen.sign)
    ends = (float(end[0]) for end in (found.value, found.low, found.high))
    score_a, score_b = evidence.own().value.tolist()
    return Comparison(*ends, str(verdict), score_a, score_b, rows["split"].nunique(), chosen, level)  # type: ignore[call-arg, arg-type]


def _task_name(frames: Sequence[Any], key: str | None) -> str:
    """What a study's predictions say, or else the metric, or else the columns."""
    tables = [frame for frame in frames if isinstance(frame, pd.DataFrame) and len(frame)]
    if stated := [frame.attrs["task"] for frame in tables if "task" in frame.attrs]:
        if len(set(stated)) > 1:
            raise InputError(f"a is of {stated[0]}, but b of {stated[1]}. Compare like with like.")
        return str(stated[0])
    for task in (Regression, Survival):
        if any(metric.key == key for metric in task.metrics):
            return task.name
    if any("label" not in frame and "time" in frame for frame in tables):
        return Survival.name
    is_array = any(np.ndim(frame["label"].iloc[0]) for frame in tables if "label" in frame)
    return Multilabel.name if is_array else Classification.name


def _metric(task: Task, key: str | None) -> Metric:
    known = {metric.key: metric for metric in task.metrics}
    if key is not None and key not in known:
        raise InputError(f"metric must be one of {', '.join(known)}, not {key!r}.")
    return known[key] if key else task.main_metric


def _evidence(
    task: Task,
    rows: pd.DataFrame,
    targets: Array,
    scores: Array,
    metric: Metric,
    fixed_models: bool,
) -> Evidence:
    keys = ["side", "split", "init"]
    trial, trials = rows.groupby(keys, sort=False).ngroup().to_numpy(), rows[keys].drop_duplicates()
    # The scores of classes are log-odds already.
    tested_from = Tested if isinstance(task, Classification) else task.tested
    tested = tested_from(trial, targets, scores, rows["threshold"].to_numpy(dtype=float))
    design = Design.of(tested, units(rows), 2, *(trials[key].to_numpy() for key in keys))
    factor = 1.0 if fixed_models else TRAINING_FACTOR
    return Evidence(design, tested, task.shares(metric, tested), factor)
