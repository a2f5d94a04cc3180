"""What it would take to turn a "can't tell" into a verdict."""

import math
from typing import Any

import pandas as pd

from sweeps.report.analysis import Analysis
from sweeps.report.wording import roughly
from sweeps.statistics.intervals import UNCLEAR


def open_questions(analysis: Analysis) -> pd.DataFrame:
    """The headline's and the advice's comparisons that ended in "can't tell"."""
    terms, leaders = analysis.terms(analysis.results.main_metric), analysis.leaders()
    questions = [
        terms.assign(question=[f"{method} against its twins" for method in terms["method"]]),
        leaders.assign(
            question=[f"{r.setting} against {r.baseline}" for r in leaders.itertuples()]
        ),
    ]
    table = questions[0] if len(terms) else questions[1]
    return table[(table["verdict"] == UNCLEAR) & table["low"].notna() & (table["dataset"] != "")]


def next_steps(analysis: Analysis) -> list[str]:
    metric, lines = analysis.results.main_metric, []
    for row in open_questions(analysis).itertuples():
        line = (
            f"For {row.question} on {row.dataset}, the smallest difference that this study could "
            f"show is {metric.show(row.smallest)}{metric.unit}. "
        )
        if not row.repeats:
            line += (
                "Its splits are fixed, so less takes more bags, or more inits if training is noisy."
            )
        elif math.isnan(row.repeats_needed):
            line += "Run at least 4 repeats, to see whether more would help."
        elif math.isfinite(row.repeats_needed):
            line += (
                "More repeats would help: if the difference stays as it is, a verdict takes about "
                f"{roughly(row.repeats_needed)} repeats in all."
            )
        elif math.isfinite(row.repeats_worthwhile):
            line += (
                f"More repeats would help: about {roughly(row.repeats_worthwhile)} in all would "
                f"bring that near {metric.show(row.smallest_ever)}. A smaller difference takes "
                "more bags."
            )
        else:
            bags = (
                f", about {roughly(row.times_the_bags)} times as many"
                if math.isfinite(row.times_the_bags)
                else ""
            )
            line += (
                f"More repeats would bring that no lower than {metric.show(row.smallest_ever)}, so "
                f"only more bags would decide it{bags}."
            )
        lines.append(line)
    return lines


def next_step(row: Any) -> str:
    """In a few words, for a table."""
    if row.verdict != UNCLEAR or math.isnan(row.low) or not row.dataset:
        return ""
    if row.repeats and math.isnan(row.repeats_needed):
        return "more repeats, to see"
    if math.isfinite(row.repeats_needed):
        return f"about {roughly(row.repeats_needed)} repeats"
    if math.isfinite(row.repeats_worthwhile):
        return f"about {roughly(row.repeats_worthwhile)} repeats and more bags"
    return (
        f"about {roughly(row.times_the_bags)} times the bags"
        if math.isfinite(row.times_the_bags)
        else "more bags"
    )
