"""The best setting's score in each subgroup, and whether those differ."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hybrid.spelling import key
from sweeps.report.analysis import Analysis
from sweeps.report.document import Block, Table, Text
from sweeps.report.leaders import Leader
from sweeps.report.wording import confidence, p_value, with_interval
from sweeps.statistics.by_units import score_by_units
from sweeps.statistics.intervals import holm
from sweeps.statistics.subgroups import p_of_differing, rows_of

_QUESTION = ["dataset", "setting", "column"]


def of_subgroups(analysis: Analysis, best: Sequence[Leader], by: Sequence[str]) -> Iterator[Block]:
    if not (rows := [row for leader in best for row in _rows(analysis, leader, by)]):
        return
    metric = analysis.main
    data = pd.DataFrame(
        rows, columns=[*_QUESTION, "subgroup", "bags", metric.key, "low", "high", "p"]
    )
    tests = data.groupby(_QUESTION, sort=False)["p"].first()
    tests[:] = holm(tests.to_numpy())
    data["p"] = tests.reindex(pd.MultiIndex.from_frame(data[_QUESTION])).to_numpy()
    for (dataset, setting, column), p in tests.items():
        finding = "differs" if p < analysis.level else "is not shown to differ"
        detail = "too few of them are large enough to test" if np.isnan(p) else f"p: {p_value(p)}"
        yield Text(
            f"On {dataset}, the {metric.title} of {setting} {finding} between the subgroups of "
            f"{column} ({detail})."
        )
    shown = data[["dataset", "column", "subgroup", "bags"]].rename(columns=str.capitalize)
    shown[metric.heading] = [with_interval(metric, *row[5:8]) for row in rows]
    caption = (
        f"The best setting in each subgroup, with {confidence(analysis.level)} intervals by "
        "patient. A subgroup's predictions from all folds are scored together. The p-values "
        "above are corrected for their number."
    )
    yield Table("subgroups", caption, shown.rename(columns={"Dataset": "Data"}), data)


def _rows(analysis: Analysis, leader: Leader, by: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    metric = analysis.results.task_of(leader.dataset).metric_named(analysis.main.key)
    for name, texts in analysis.results.bag_facts(leader.dataset).get("subgroups", {}).items():
        if key(name) not in map(key, by):
            continue
        tested, bags, units = leader.pooled()
        parts = np.array(texts, dtype=object)[bags]
        known = np.flatnonzero(parts != "")
        p = (
            p_of_differing(metric, rows_of(tested, known), parts[known], units[known])
            if len(known)
            else np.nan
        )
        for part in sorted(set(parts), key=_in_order):
            rows = np.flatnonzero(parts == part)
            ends = score_by_units(metric, rows_of(tested, rows), units[rows], analysis.level)
            about = leader.dataset, leader.shown.name, name, part or "(missing)"
            yield *about, len(set(bags[rows])), *(float(end[0]) for end in ends), p


def _in_order(part: str) -> tuple[bool, bool, float, str]:
    """Numbers come by their value, a lower half before its upper one, and the missing last."""
    return (
        not part,
        not part.startswith("up to "),
        np.nan_to_num(pd.to_numeric(part, errors="coerce")),
        part,
    )
