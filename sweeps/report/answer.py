"""The report's first sentences: the answer, what to use, and what to do next."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from sweeps.report import naming
from sweeps.report.analysis import Analysis
from sweeps.report.terms import missing_twins
from sweeps.report.wording import confidence, difference, joined, roughly, span
from sweeps.statistics.intervals import BETTER, EQUIVALENT, UNCLEAR, WORSE

MOST_SENTENCES = 2  # more of a kind become a table


def headline(analysis: Analysis) -> list[str]:
    """A sentence for each generative term. A study with none gets its highest setting."""
    terms = analysis.terms(analysis.results.main_metric)
    if len(terms):
        found = [_of_term(analysis, rows) for _, rows in terms.groupby("method", sort=False)]
        return [
            f"{where}, {text}"
            if number == 0 or where != found[0][0]
            else text[0].upper() + text[1:]
            for number, (where, text) in enumerate(found)
        ]
    if missing_twins(analysis.results):
        return [
            "This study can't say whether the generative term helps. No setting with the term has "
            "a twin: the same setting without it."
        ]
    if analysis.leaders().empty:
        return ["There is nothing to report yet: no trial has a score."]
    return advice(analysis)[:1] or [
        "No two settings ran on all of the data sets, so each has its own answer."
    ]


def _of_term(analysis: Analysis, rows: pd.DataFrame) -> tuple[str, str]:
    """Where it was tried, and what was found."""
    metric, (*others, row) = analysis.results.main_metric, rows.itertuples()
    subject, score = f"the generative term of {row.method}", f"the {metric.title}"
    margin = f"{metric.scale * analysis.results.margin(metric):g}{metric.unit}"
    gains, loses = ("raises", "lowers")[:: metric.sign]
    finding = {
        BETTER: f"{subject} {gains} {score}",
        WORSE: f"{subject} {loses} {score}",
        EQUIVALENT: f"{subject} changes {score} by less than {margin}",
        UNCLEAR: f"these trials can't tell whether {subject} changes {score}",
    }[row.verdict]
    where = f"On {row.dataset}" if row.dataset else f"Across {row.data_sets:.0f} data sets"
    weights = analysis.weights()
    if not weights["in_headline"][weights["method"] == row.method].all():
        finding = f"at its milder weights, {finding}"
    most = max(metric.sign * row.low, metric.sign * row.high)
    if row.verdict == UNCLEAR and most <= analysis.results.margin(metric):
        finding += f", but any gain is under {margin}"
    apart = [
        f"{verdict} on {joined(names)}"
        for verdict in (BETTER, WORSE)
        if (names := [one.dataset for one in others if one.verdict == verdict])
    ]
    alone = f"; taken alone, it is {' and '.join(apart)}" if apart else ""
    return where, f"{finding} ({difference(metric, row, analysis.level)}){alone}."


def about_weights(analysis: Analysis) -> Iterator[str]:
    """Where a term begins to hurt, and any weight that helps though their average doesn't."""
    terms, weights = analysis.terms(analysis.results.main_metric), analysis.weights()
    for (method, key), rows in weights.groupby(["method", "key"], sort=False):
        own, symbol = terms[terms["method"] == method], naming.symbol(key)
        left_out = rows[~rows["in_headline"]].drop_duplicates("dataset").set_index("dataset")
        shown = own.dropna(subset="hurts_from").set_index("dataset")["hurts_from"]
        suspected = left_out["weight"].drop(shown.index, errors="ignore")
        clauses = [
            f"{verb} {_at_weights(symbol, starts)}"
            for verb, starts in (("begins to hurt", shown), ("seems to hurt", suspected))
            if len(starts)
        ]
        if clauses:
            apart = " Those weights are not in the average." * bool(len(left_out))
            harm = ", and ".join(clauses)
            yield f"The term of {method} grows as {symbol} falls. It {harm}.{apart}"
        hidden = rows[
            (rows["verdict"] == BETTER)
            & rows["dataset"].isin(own["dataset"][own["verdict"] != BETTER])
        ]
        if len(hidden):
            places = [
                f"{symbol}={naming.show(r.weight)} on {r.dataset}" for r in hidden.itertuples()
            ]
            yield f"Weight by weight, {method} is better at {joined(places)}."


def _at_weights(symbol: str, weights: pd.Series) -> str:
    """`weights` are by data set."""
    places = weights.index.to_series().groupby(weights, sort=False)
    return joined(
        f"at {symbol}={naming.show(weight)} on {joined(names)}" for weight, names in places
    )


def about_the_loss(analysis: Analysis) -> Iterator[str]:
    metric = analysis.results.loss_metric
    parts = []
    for method, rows in analysis.terms(metric).groupby("method", sort=False):
        *_, row = rows.itertuples()
        verdict = "can't be told from its twins" if row.verdict == UNCLEAR else f"is {row.verdict}"
        parts.append(f"{method} {verdict} ({difference(metric, row, analysis.level)})")
    if parts:
        yield f"By the test {metric.title}, where lower is better, {joined(parts)}."


def advice(analysis: Analysis) -> list[str]:
    """What to use: over all data sets if there are several, then on each unless there are many."""
    leaders = analysis.leaders() if len(analysis.results.datasets) <= MOST_SENTENCES else None
    own = [] if leaders is None else [_of_leader(analysis, row) for row in leaders.itertuples()]
    metric = analysis.results.main_metric
    overall = analysis.overall(metric)
    # The reference is the one baseline that is never compared with another.
    against_reference = overall[~overall["baseline_settings"].isin(overall["settings"])]
    ahead = against_reference[against_reference["verdict"] == BETTER]
    if ahead.empty:
        if against_reference.empty:
            return own
        plainest = joined(against_reference["baseline"].unique())
        return [f"Across the data sets, no setting is shown to beat {plainest}.", *own]
    row = next(ahead.loc[[(metric.sign * ahead["difference"]).idxmax()]].itertuples())
    gain = difference(metric, row, analysis.level)
    return [
        f"Use {row.setting}. Across the data sets it beats {row.baseline} ({gain}).",
        *own,
    ]


def _of_leader(analysis: Analysis, row: Any) -> str:
    metric = analysis.results.main_metric
    mean, low, high = (getattr(row, f"{metric.column}_{end}") for end in ("mean", "low", "high"))
    interval = f"{confidence(analysis.level)} interval {span(metric, low, high, '')}"
    score = metric.show(mean) + ("" if math.isnan(low) else f" ({interval})")
    if row.rivals == 1:
        return f"On {row.dataset}, {row.setting} has a test {metric.title} of {score}."
    best = f"the best {metric.title}, {score}"
    picked = f" That score is optimistic: picked from {row.rivals} on test scores."
    if row.settings == row.baseline_settings or row.splits == 0:
        return f"On {row.dataset}, use {row.setting}. It has {best}.{picked}"
    gain = difference(metric, row, analysis.level)
    if row.verdict == BETTER:
        beats = f"and beats {row.baseline} ({gain})"
        return f"On {row.dataset}, use {row.setting}. It has {best}, {beats}.{picked}"
    conclusion = (
        "so either is a fair choice" if row.verdict == UNCLEAR else f"so {row.baseline} will do"
    )
    return (
        f"On {row.dataset}, {row.setting} has {best}. It is not shown to beat {row.baseline} "
        f"({gain}), {conclusion}.{picked}"
    )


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
        if math.isnan(row.repeats_needed):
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
