"""The report's first sentences: the answer, and what to use."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd

from hybrid.tasks import Metric
from sweeps.report import naming
from sweeps.report.analysis import Analysis
from sweeps.report.terms import missing_twins
from sweeps.report.wording import confidence, difference, joined, span
from sweeps.statistics.intervals import BETTER, EQUIVALENT, UNCLEAR, WORSE

MOST_SENTENCES = 2  # more of a kind become a table


def headline(analysis: Analysis) -> list[str]:
    """A sentence for each generative term. A study with none gets its highest setting."""
    terms = analysis.terms(analysis.results.main_metric)
    if len(terms):
        found = [_of_term(analysis, rows) for _, rows in terms.groupby("method", sort=False)]
        return [
            f"{where}, {text}"
            if number == 0 or where != found[number - 1][0]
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
    if any(one.card.weight for one in analysis.results.settings.values()):
        return [
            "There is no answer on the generative term yet: no setting and its twin both have a "
            "score."
        ]
    if lines := advice(analysis):
        return lines[:1]
    metric, rows = analysis.results.main_metric, analysis.leaders().itertuples()
    scores = [f"{metric.show(getattr(r, f'{metric.column}_mean'))} on {r.dataset}" for r in rows]
    return [f"The best test {metric.title} is {joined(scores)}."]


def _leading(analysis: Analysis, rows: pd.DataFrame) -> Any:
    """Of one method's rows: the mean over data sets, or else its only data set's."""
    own = rows[~rows["dataset"].isin(analysis.results.external)]
    return list((own if len(own) else rows).itertuples())[-1]


def _where(row: Any) -> str:
    return f"On {row.dataset}" if row.dataset else f"Across {row.data_sets:.0f} data sets"


def on_external_sets(analysis: Analysis) -> Iterator[str]:
    metric, terms = analysis.results.main_metric, analysis.terms(analysis.results.main_metric)
    for dataset, rows in terms[terms["dataset"].isin(analysis.results.external)].groupby("dataset"):
        parts = [_against_twins(analysis, metric, row) for row in rows.itertuples()]
        yield f"On the external set {dataset}, {joined(parts)}."


def _against_twins(analysis: Analysis, metric: Metric, row: Any) -> str:
    verdict = "can't be told from its twins" if row.verdict == UNCLEAR else f"is {row.verdict}"
    return f"{row.method} {verdict} ({difference(metric, row, analysis.level)})"


def _of_term(analysis: Analysis, rows: pd.DataFrame) -> tuple[str, str]:
    """Where it was tried, and what was found."""
    metric, row = analysis.results.main_metric, _leading(analysis, rows)
    others = [
        one
        for one in rows.itertuples()
        if one.dataset not in (row.dataset, *analysis.results.external)
    ]
    weights = analysis.weights()
    all_weights = weights["in_headline"][weights["method"] == row.method].all()
    subject = f"the generative term of {row.method}" + ", at its milder weights," * (
        not all_weights
    )
    score = f"the {metric.title}"
    margin = f"{metric.scale * analysis.results.margin(metric):g}{metric.unit}"
    gains, loses = ("raises", "lowers")[:: metric.sign]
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
        if (names := [one.dataset for one in others if one.verdict == verdict])
    ]
    alone = f"; taken alone, it is {' and '.join(apart)}" if apart else ""
    return _where(row), f"{finding} ({difference(metric, row, analysis.level)}){alone}."


def about_weights(analysis: Analysis) -> Iterator[str]:
    """Where a term begins to hurt, and any weight that helps though their average doesn't."""
    terms, weights = analysis.terms(analysis.results.main_metric), analysis.weights()
    for (method, key), rows in weights.groupby(["method", "key"], sort=False):
        symbol, places = naming.symbol(key), defaultdict(list)
        for (dataset, among), own in rows.groupby(["dataset", "among"], sort=False):
            where = f"on {dataset}" + f" with {among}" * bool(among)
            worse, left_out = (
                own["weight"][own["verdict"] == WORSE],
                own["weight"][~own["in_headline"]],
            )
            if len(worse) and worse.iloc[0] == own["weight"].iloc[0]:
                places["hurts even"].append(f"at {symbol}={naming.show(worse.iloc[0])} {where}")
            elif len(start := worse if len(worse) else left_out):
                verb = "begins to hurt" if len(worse) else "seems to hurt"
                places[verb].append(f"at {symbol}={naming.show(start.iloc[0])} {where}")
        if places:
            harm = " ".join(f"It {verb} {_some(own)}." for verb, own in sorted(places.items()))
            yield f"The term of {method} grows as {symbol} falls. {harm}"
        decided = terms["dataset"][(terms["method"] == method) & (terms["verdict"] == BETTER)]
        hidden = rows[(rows["verdict"] == BETTER) & ~rows["dataset"].isin(decided)]
        if len(hidden):
            helping = [
                f"at {symbol}={naming.show(r.weight)} on {r.dataset}" for r in hidden.itertuples()
            ]
            yield f"Weight by weight, {method} is better {_some(helping)}."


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
    leaders = analysis.leaders() if len(analysis.results.datasets) <= MOST_SENTENCES else None
    own = [] if leaders is None else [_of_leader(analysis, row) for row in leaders.itertuples()]
    metric = analysis.results.main_metric
    overall = analysis.overall(metric)
    # The reference is the one baseline that is never compared with another.
    against_reference = overall[~overall["baseline_settings"].isin(overall["settings"])]
    shares = [
        analysis.results.values[text]["labelled_fraction"] for text in against_reference["settings"]
    ]
    against_reference = against_reference.loc[[share == max(shares) for share in shares]]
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
    if not row.rivals:
        chooser = analysis.results.external[row.dataset]
        return f"{row.setting}, the best on {chooser}, has {score} on {row.dataset}."
    if row.rivals == 1:
        return f"On {row.dataset}, {row.setting} has a test {metric.title} of {score}."
    own = analysis.summary[analysis.summary["dataset"] == row.dataset]
    among = f" of the settings with {row.n:,} trials" * bool((own["n"] < row.n).any())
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
