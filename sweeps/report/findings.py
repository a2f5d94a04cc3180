"""What the generative terms do, in sentences."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd

from hybrid.tasks import Metric
from sweeps.report import naming
from sweeps.report.analysis import Analysis
from sweeps.report.baselines import missing_twins
from sweeps.report.controls import SEMI_SUPERVISED, is_control
from sweeps.report.terms import is_a_user_s
from sweeps.report.wording import both_claims, difference, joined, some
from sweeps.statistics.intervals import BETTER, EQUIVALENT, UNCLEAR, WORSE


def by_term(analysis: Analysis) -> list[pd.DataFrame]:
    """Each term's rows. A study that hides labels asks about unlabelled bags, so those lead."""
    terms = [rows for _, rows in analysis.terms(analysis.main).groupby("method", sort=False)]
    return sorted(terms, key=lambda rows: not _uses_unlabelled(analysis, rows["method"].iloc[0]))


def _uses_unlabelled(analysis: Analysis, title: str) -> bool:
    results = analysis.results
    return any(
        results.settings[text].method == SEMI_SUPERVISED and not is_control(results, dataset, text)
        for dataset, terms in analysis.terms_on.items()
        for term in terms
        for text, _ in term.pairs
        if term.title == title
    )


def of_terms(analysis: Analysis) -> list[str]:
    """A sentence for each generative term, or one that says why there is none."""
    if terms := by_term(analysis):
        return [_of_term(analysis, rows) for rows in terms]
    if missing_twins(analysis.results):
        return [
            "This study can't say whether the generative term helps, as no setting with the term "
            "has a twin: the same setting without it."
        ]
    if any(setting.info.weight for setting in analysis.results.settings.values()):
        return [
            "There is no answer on the generative term yet: no setting and its twin both have a "
            "score."
        ]
    return []


def leading(analysis: Analysis, rows: pd.DataFrame) -> Any:
    """The row that speaks for one method: its mean over data sets, or else its only set's."""
    internal = rows[~rows["dataset"].isin(analysis.results.external)]
    return list((internal if len(internal) else rows).itertuples())[-1]


def _where(row: Any) -> str:
    return f"On {row.dataset}" if row.dataset else f"Across {row.data_sets:.0f} data sets"


def on_external_sets(analysis: Analysis) -> Iterator[str]:
    terms = analysis.terms(analysis.main)
    leads = {(row.dataset, row.method) for row in (leading(analysis, r) for r in by_term(analysis))}
    for row in terms[terms["dataset"].isin(analysis.results.external)].itertuples():
        if (row.dataset, row.method) in leads:
            continue
        claims = _against_twins(analysis, analysis.main, row)
        yield f"On the external set {row.dataset}, {claims}."


def _against_twins(analysis: Analysis, metric: Metric, row: Any) -> str:
    method = row.method + _which_weights(analysis, row.method)
    if row.models_verdict:
        claims = both_claims(metric, row, analysis.level, ("the term", "the twins"))
        return f"{method} was tested with and without its term: {claims}"
    verdict = "can't be told from its twins" if row.verdict == UNCLEAR else f"is {row.verdict}"
    return f"{method} {verdict} ({difference(metric, row, analysis.level)})"


def _which_weights(analysis: Analysis, method: str) -> str:
    is_in_headline = analysis.weights["in_headline"][analysis.weights["method"] == method]
    return "" if is_in_headline.all() else ", at its milder weights,"


def _of_term(analysis: Analysis, rows: pd.DataFrame) -> str:
    metric, row = analysis.main, leading(analysis, rows)
    if row.models_verdict:
        return f"{_where(row)}, {_against_twins(analysis, metric, row)}."
    others = rows[~rows["dataset"].isin([row.dataset, *analysis.results.external])]
    subject = (
        f"the {'' if _is_a_user_s(analysis, row.method) else 'generative '}term of {row.method}"
    )
    if _uses_unlabelled(analysis, row.method):
        subject = f"learning from unlabelled bags too ({row.method})"
    subject += _which_weights(analysis, row.method)
    score = f"the {metric.title}"
    margin = analysis.margin_in_words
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
    remarks = alone + _beyond_regularisation(analysis, row)
    return f"{_where(row)}, {finding} ({difference(metric, row, analysis.level)}){remarks}."


def _is_a_user_s(analysis: Analysis, title: str) -> bool:
    terms = (term for terms in analysis.terms_on.values() for term in terms)
    return any(term.title == title and is_a_user_s(analysis.results, term) for term in terms)


def _beyond_regularisation(analysis: Analysis, row: Any) -> str:
    """A gain is more than regularisation only if it beats every control, wherever it was tried."""
    rows = analysis.regularised[analysis.regularised["method"] == row.method]
    rows = rows[
        rows["dataset"] == row.dataset
        if row.dataset
        else ~rows["dataset"].isin(analysis.results.external)
    ]
    if row.verdict != BETTER or rows.empty:
        return ""
    if (unbeaten := rows[rows["verdict"] != BETTER]).empty:
        return ", and the test against its controls shows that it is more than regularisation"
    controls = some(list(unbeaten["control"].unique()))
    where = "" if row.dataset else " on every data set"
    return (
        f", but it is not shown to beat the twins with {controls}{where}, so it may only regularise"
    )


def about_controls(analysis: Analysis) -> Iterator[str]:
    controls = (c for terms in analysis.terms_on.values() for term in terms for c in term.controls)
    if names := [analysis.results.names[text] for text in dict.fromkeys(controls)]:
        yield (
            "A setting is a control, and in no average, where its term is all but off, it has no "
            f"unlabelled bags to learn from, or the study calls it one: {some(names)}."
        )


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
            way = "rises" if _is_a_user_s(analysis, method) else "falls"
            yield f"The term of {method} grows as {naming.symbol(key)} {way}. {harm}"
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
        row = leading(analysis, rows)
        by_place[_where(row)].append(_against_twins(analysis, metric, row))
    for where, parts in by_place.items():
        yield f"{where}, by the test {metric.title}, where lower is better, {joined(parts)}."
