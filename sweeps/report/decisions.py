"""The table of the leaders' sensitivity, specificity, predictive values and Brier score."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hybrid.tasks import Metric
from hybrid.tasks.decisions import BRIER, of_decisions
from sweeps.report.analysis import Analysis
from sweeps.report.document import Table
from sweeps.report.evidence import StoredScores
from sweeps.report.leaders import Leader
from sweeps.report.uneven import evidence_of
from sweeps.report.wording import confidence, with_interval
from sweeps.statistics import intervals
from sweeps.statistics.design import Design

_MOST_CLASSES = 20
_ENDS = ("", "_low", "_high")


def of_classes(analysis: Analysis, leaders: Sequence[Leader]) -> Iterator[Table]:
    rows = [row for leader in leaders for row in _rows(analysis, leader)]
    if not rows:
        return
    data, metrics = pd.DataFrame(rows), [*of_decisions(0), BRIER]
    shown = {"Data": "dataset", "Setting": "setting", "Class": "class", "Threshold": "threshold"}
    table = pd.DataFrame({title: data[column] for title, column in shown.items()})
    for metric in metrics:
        numbers = data[[metric.key + end for end in _ENDS]].to_numpy()
        table[metric.heading] = [with_interval(metric, *of_row) for of_row in numbers]
    caption = (
        f"The leading settings' decisions, with {confidence(analysis.level)} intervals by patient. "
        "No threshold depends on a test bag. The model's is the one that predict uses. A balanced "
        "one was chosen on training or validation bags to weigh both classes alike. The "
        "predictive values hold where the classes are as common as here. The Brier score is of all "
        "classes."
    )
    yield Table("decisions", caption, table, data)


def _rows(analysis: Analysis, leader: Leader) -> Iterator[dict[str, object]]:
    results, trials = analysis.results, leader.trials
    names = results.output_names(leader.dataset)
    if len(names) > _MOST_CLASSES:
        return
    cuts = {"the model's": trials["threshold"]}
    if (balanced := trials["balanced_threshold"]).notna().all():
        is_own = balanced.equals(trials["threshold"])
        cuts = {"the model's, balanced": balanced} if is_own else cuts | {"balanced": balanced}
    for cut, thresholds in cuts.items():
        design = StoredScores(results, leader.dataset, trials.assign(threshold=thresholds)).design
        design = replace(design, settings=1, setting=0 * design.setting)
        brier = _numbers(design, BRIER, analysis.level)
        for label in design.tested.scored_classes:
            row: dict[str, object] = {"dataset": leader.dataset, "setting": leader.shown.name}
            row |= {"class": names[label], "threshold": cut}
            for metric in of_decisions(label):
                row |= _numbers(design, metric, analysis.level)
            yield row | brier


def _numbers(design: Design, metric: Metric, level: float) -> dict[str, float]:
    # A predictive value rests on those who were so called, and they may be few.
    counted = metric.shares(design.tested).weight > 0
    if metric.may_be_undefined and counted.any():
        is_counted = np.bincount(design.entry_unit[design.entry], counted) > 0
        design = replace(design, unit_kinds=is_counted[:, None, None])
    ends = intervals.of_scores(evidence_of(design, metric).means(), level, metric)
    return {metric.key + name: float(end[0]) for name, end in zip(_ENDS, ends, strict=True)}
