"""The tables of the leaders' risk groups: their tests and hazard ratios, and the AUC over time."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hybrid.tasks.curves import usual_times
from hybrid.tasks.risk_groups import Patients, patients_of
from sweeps.report.analysis import Analysis
from sweeps.report.document import Table
from sweeps.report.leaders import Leader
from sweeps.report.wording import confidence, p_value, with_interval
from sweeps.statistics import risk_groups


def of_risks(analysis: Analysis, leaders: Sequence[Leader]) -> Iterator[Table]:
    if not leaders:
        return
    data = pd.DataFrame(_of_groups(analysis, leader) for leader in leaders)
    shown = {
        "Data": data["dataset"],
        "Setting": data["setting"],
        "Patients (events)": [f"{r.patients:,} ({r.events:,})" for r in data.itertuples()],
        "Hazard ratio": _ratios(data, "ratio"),
        "Log-rank p": data["p"].map(p_value),
    }
    adjusted = ""
    if "adjusted" in data:
        shown["Adjusted hazard ratio"] = [
            f"{ratio}, of {count:,.0f} patients" if count < every else ratio
            for ratio, count, every in zip(
                _ratios(data, "adjusted"), data["adjusted_patients"], data["patients"], strict=True
            )
        ]
        adjusted = (
            " The adjusted ratio holds the covariates fixed, among patients who have them all."
        )
    shown |= {
        "Plain hazard ratio": _ratios(data, "plain_ratio"),
        "Plain p": data["plain_p"].map(p_value),
    }
    caption = (
        f"High against low risk, with {confidence(analysis.level)} intervals. They and the p-value "
        "allow for cross-validation and for picking the best setting. The plain ones, which other "
        f"software gives, don't, and are too sure.{adjusted}"
    )
    yield Table("risk-groups", caption, pd.DataFrame(shown), data)
    yield from _over_time(analysis, leaders)


def _variance_factor(analysis: Analysis, leader: Leader) -> float:
    return (
        1.0 if analysis.scores[leader.dataset].design.is_of_models else risk_groups.CROSS_VALIDATED
    )


def _of_groups(analysis: Analysis, leader: Leader) -> dict[str, Any]:
    patients, factor = patients_of(leader.shown), _variance_factor(analysis, leader)
    targets, is_high, level = patients.targets, patients.is_high, analysis.level / leader.rivals
    statistic, ratio = (
        risk_groups.log_rank(targets, is_high),
        risk_groups.hazard_ratio(targets, is_high),
    )
    row = {
        "dataset": leader.dataset,
        "setting": leader.shown.name,
        "patients": len(targets),
        "events": int(targets[:, 1].sum()),
        **_named("ratio", ratio.interval(level, factor)),
        "p": risk_groups.p_of_log_rank(statistic, factor, leader.rivals),
        **_named("plain_ratio", ratio.interval(analysis.level)),
        "plain_p": risk_groups.p_of_log_rank(abs(statistic), 1, 1),
    }
    covariates = _covariates(analysis.results.bag_facts(leader.dataset), patients)
    if covariates.size:
        rows = covariates.index
        ratio = risk_groups.hazard_ratio(targets[rows], is_high[rows], covariates.to_numpy(float))
        row |= _named("adjusted", ratio.interval(level, factor)) | {"adjusted_patients": len(rows)}
    return row


def _covariates(facts: dict[str, Any], patients: Patients) -> pd.DataFrame:
    """Give the patients who have all covariates, with a column for each level but the commonest."""
    numbers, columns = facts.get("numbers", {}), {}
    for name in facts.get("covariates", ()):
        values = numbers.get(name) or [text or None for text in facts["subgroups"][name]]
        columns[name] = pd.Series(
            np.array(values, float if name in numbers else object)[patients.bags]
        )
    known = pd.DataFrame(columns).dropna()
    for name in known.columns.difference(list(numbers)):
        known[name] = pd.Categorical(known[name], known[name].value_counts().index)
    design = pd.get_dummies(known, drop_first=True, dtype=float) if known.size else known
    design = design.loc[:, design.nunique() > 1]
    return (design - design.mean()) / design.std()


def _named(name: str, ends: Sequence[float]) -> dict[str, float]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), ends, strict=True))


def _ratios(data: pd.DataFrame, name: str) -> list[str]:
    return [
        "–" if math.isnan(high) else f"{ratio:.2f} ({low:.2f} to {high:.2f})"
        for ratio, low, high in data[[name, f"{name}_low", f"{name}_high"]].to_numpy()
    ]


def _over_time(analysis: Analysis, leaders: Sequence[Leader]) -> Iterator[Table]:
    rows = []
    for leader in leaders:
        targets, risks, _ = patients_of(leader.shown)
        if len(times := usual_times(targets)):
            factor = _variance_factor(analysis, leader)
            areas = risk_groups.areas_over_time(targets, risks, times, analysis.level, factor)
            rows += [
                (leader.dataset, leader.shown.name, *row) for row in zip(times, *areas, strict=True)
            ]
    if rows:
        data = pd.DataFrame(rows, columns=["dataset", "setting", "time", "auc", "low", "high"])
        shown = {
            "Data": data["dataset"],
            "Setting": data["setting"],
            "Time": data["time"].map("{:.4g}".format),
        }
        shown["AUC"] = [with_interval(analysis.main, *row[3:]) for row in rows]
        caption = (
            "The AUC of an event up to each quartile of the events' times, against none by then, "
            f"with {confidence(analysis.level)} intervals by patient."
        )
        yield Table("auc-over-time", caption, pd.DataFrame(shown), data, folded=True)
