"""The report's first sentences: the answer, and what to use."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd

from hybrid.tasks import Metric
from sweeps.report import naming
from sweeps.report.analysis import Analysis
from sweeps.report.baselines import missing_twins
from sweeps.report.wording import confidence, difference, joined, span
from sweeps.statistics.intervals import BETTER, EQUIVALENT, UNCLEAR, WORSE

MOST_SENTENCES = 2  # more of a kind become a table


def headline(analysis: Analysis) -> list[str]:
    """A sentence for each generative term. A study with none gets its highest setting."""
    terms = analysis.terms(analysis.main)
    if len(terms):
        sentences, previous = [], None
        for _, rows in terms.groupby("method", sort=False):
            where, finding = _of_term(analysis, rows)
            if where == previous:
                sentences.append(finding[0].upper() + finding[1:])
            else:
                sentences.append(f"{where}, {finding}")
            previous = where
        return sentences
    if missing_twins(analysis.results):
        return [
            "This study can't say whether the generative term helps. No setting with the term has "
            "a twin: the same setting without it."
        ]
    if analysis.leaders.empty:
        return ["There is nothing to report yet: no trial has a score."]
    if any(setting.info.weight for setting in analysis.results.settings.values()):
        return [
            "There is no answer on the generative term yet: no setting and its twin both have a "
            "score."
        ]
    if lines := advice(analysis):
        return lines[:1]
    metric, rows = analysis.main, analysis.leaders.itertuples()
    scores = [f"{metric.show(getattr(r, f'{metric.column}_mean'))} on {r.dataset}" for r in rows]
    return [f"The best test {metric.title} is {joined(scores)}."]


def _leading(analysis: Analysis, rows: pd.DataFrame) -> Any:
    """The row that speaks for one method: its mean over data sets, or else its only set's."""
    internal = rows[~rows["dataset"].isin(analysis.results.external)]
    return list((internal if len(internal) else rows).itertuples())[-1]


def _where(row: Any) -> str:
    return f"On {row.dataset}" if row.dataset else f"Across {row.data_sets:.0f} data sets"


def on_external_sets(analysis: Analysis) -> Iterator[str]:
    metric, terms = analysis.main, analysis.terms(analysis.main)
    for dataset, rows in terms[terms["dataset"].isin(analysis.results.external)].groupby("dataset"):
        parts = [_against_twins(analysis, metric, row) for row in rows.itertuples()]
        yield f"On the external set {dataset}, {joined(parts)}."


def _against_twins(analysis: Analysis, metric: Metric, row: Any) -> str:
    verdict = "can't be told from its twins" if row.verdict == UNCLEAR else f"is {row.verdict}"
    return f"{row.method} {verdict} ({difference(metric, row, analysis.level)})"


def _of_term(analysis: Analysis, rows: pd.DataFrame) -> tuple[str, str]:
    """Where one method was tried, and what its rows show."""
    metric, row, weights = analysis.main, _leading(analysis, rows), analysis.weights
    others = rows[~rows["dataset"].isin([row.dataset, *analysis.results.external])]
    subject = f"the generative term of {row.method}"
    if not weights["in_headline"][weights["method"] == row.method].all():
        subject += ", at its milder weights,"
    score = f"the {metric.title}"
    margin = f"{metric.scale * analysis.results.margin(metric):g}{metric.unit}"
    gains, loses = ("raises", "lowers") if metric.higher_is_better else ("lowers", "raises")
    finding = {
        BETTER: f"{subject} {gains} {score}",
        WORSE: f"{subject} {loses} {score}",
        EQUIVALENT: f"{subject} changes {score} by less than {margin}",
        UNCLEAR: f"these trials can't tell whether {subject} changes {score}",
    }[row.verdict]
    most = max(metric.sign * row.low, metric.sign * row.high)
    if row.verdict == UNCLEAR and most <= analysis.results.margin(metric):
        finding += f", but any gain is at most {margin}"
    apart = [
        f"{verdict} on {joined(names)}"
        for verdict in (BETTER, WORSE)
        if (names := list(others["dataset"][others["verdict"] == verdict]))
    ]
    alone = f"; taken alone, it is {' and '.join(apart)}" if apart else ""
    return _where(row), f"{finding} ({difference(metric, row, analysis.level)}){alone}."


def about_weights(analysis: Analysis) -> Iterator[str]:
    """Where a term begins to hurt, and any weight that helps though their average doesn't."""
    terms = analysis.terms(analysis.main)
    for (method, key), rows in analysis.weights.groupby(["method", "key"], sort=False):
        places = defaultdict(list)
        for (dataset, among), swept in rows.groupby(["dataset", "among"], sort=False):
            if onset := _onset_of_harm(swept):
                verb, weight = onset
                where = f"{dataset} with {among}" if among else dataset
                places[verb].append(f"at {naming.equation(key, weight)} on {where}")
        if places:
            harm = " ".join(f"It {verb} {_some(places[verb])}." for verb in sorted(places))
            yield f"The term of {method} grows as {naming.symbol(key)} falls. {harm}"
        decided = terms["dataset"][(terms["method"] == method) & (terms["verdict"] == BETTER)]
        hidden = rows[(rows["verdict"] == BETTER) & ~rows["dataset"].isin(decided)]
        if len(hidden):
            helping = [
                f"at {naming.equation(key, r.weight)} on {r.dataset}" for r in hidden.itertuples()
            ]
            yield f"Weight by weight, {method} is better {_some(helping)}."


def _onset_of_harm(swept: pd.DataFrame) -> tuple[str, Any] | None:
    """How sure the harm is, and the first weight to do any, of rows from the weakest term on."""
    weights = swept["weight"]
    if len(worse := weights[swept["verdict"] == WORSE]):
        return "hurts even" if worse.iloc[0] == weights.iloc[0] else "begins to hurt", worse.iloc[0]
    if len(left_out := weights[~swept["in_headline"]]):
        return "seems to hurt", left_out.iloc[0]
    return None


def _some(places: list[str]) -> str:
    return joined(places if len(places) <= 4 else [*places[:3], f"in {len(places) - 3} more cases"])


def about_the_loss(analysis: Analysis) -> Iterator[str]:
    metric, by_place = analysis.results.loss_metric, defaultdict(list)
    for _, rows in analysis.terms(metric).groupby("method", sort=False):
        row = _leading(analysis, rows)
        by_place[_where(row)].append(_against_twins(analysis, metric, row))
    for where, parts in by_place.items():
        yield f"{where}, by the test {metric.title}, where lower is better, {joined(parts)}."


def advice(analysis: Analysis) -> list[str]:
    """What to use: over all data sets if there are several, then on each unless there are many."""
    lines = list(_across_data_sets(analysis))
    if len(analysis.results.datasets) <= MOST_SENTENCES:
        lines += [_of_leader(analysis, row) for row in analysis.leaders.itertuples()]
    return lines


def _across_data_sets(analysis: Analysis) -> Iterator[str]:
    metric, overall = analysis.main, analysis.overall(analysis.main)
    # The reference is the one baseline that is never compared with another.
    rivals = overall[~overall["baseline_settings"].isin(overall["settings"])]
    fractions = rivals["settings"].map(analysis.results.labelled_fraction)
    rivals = rivals[fractions == fractions.max()]
    if len(ahead := rivals[rivals["verdict"] == BETTER]):
        row = ahead.loc[(metric.sign * ahead["difference"]).idxmax()]
        gain = difference(metric, row, analysis.level)
        yield f"Use {row.setting}. Across the data sets it beats {row.baseline} ({gain})."
    elif len(rivals):
        plainest = joined(rivals["baseline"].unique())
        yield f"Across the data sets, no setting is shown to beat {plainest}."


def _of_leader(analysis: Analysis, row: Any) -> str:
    metric = analysis.main
    mean, low, high = (getattr(row, f"{metric.column}_{end}") for end in ("mean", "low", "high"))
    interval = f"{confidence(analysis.level)} interval {span(metric, low, high, '')}"
    score = metric.show(mean) + ("" if math.isnan(low) else f" ({interval})")
    if not row.rivals:
        chooser = analysis.results.external[row.dataset]
        return f"{row.setting}, the best on {chooser}, has {score} on {row.dataset}."
    if row.rivals == 1:
        return f"On {row.dataset}, {row.setting} has a test {metric.title} of {score}."
    counts = analysis.summary["n"][analysis.summary["dataset"] == row.dataset]
    among = f" of the settings with {row.n:,} trials" if (counts < row.n).any() else ""
    best = f"the best {metric.title}{among}, {score}"
    picked = f" That score is optimistic: picked from {row.rivals} on test scores."
    if row.settings == row.baseline_settings:
        return (
            f"On {row.dataset}, use {row.setting}. No setting is above it: it has {best}.{picked}"
        )
    if row.splits == 0:
        return f"On {row.dataset}, {row.setting} has {best}, but its baseline has not run yet."
    gain = difference(metric, row, analysis.level)
    if row.verdict == BETTER:
        beats = f"and beats {row.baseline} ({gain})"
        return f"On {row.dataset}, use {row.setting}. It has {best}, {beats}.{picked}"
    conclusion = (
        "but it is the best guess" if row.verdict == UNCLEAR else f"so {row.baseline} will do"
    )
    return (
        f"On {row.dataset}, {row.setting} has {best}. It is not shown to beat {row.baseline} "
        f"({gain}), {conclusion}.{picked}"
    )
