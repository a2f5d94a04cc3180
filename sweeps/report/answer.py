"""The top of a report: at most five plain sentences, which say only what is shown."""

import math
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import pandas as pd

from hybrid.plurals import quantity
from sweeps.report import cautions, findings
from sweeps.report.analysis import Analysis
from sweeps.report.baselines import twins
from sweeps.report.evidence import of_trained_models
from sweeps.report.input_findings import of_inputs
from sweeps.report.outlook import to_decide
from sweeps.report.summary import rivals_of
from sweeps.report.wording import both_claims, confidence, difference, joined, some, span
from sweeps.statistics.intervals import BETTER, EQUIVALENT, UNCLEAR

MOST_SENTENCES = 5
_MOST_OF_INPUTS = 3
_MOST_DATA_SETS = 4  # whose best scores fit in a sentence


class _Need(IntEnum):
    ESSENTIAL = 0
    WANTED = 1
    IF_THERE_IS_ROOM = 2


class _Sentence(NamedTuple):
    text: str
    need: _Need = _Need.ESSENTIAL


class Answer(NamedTuple):
    top: list[str]
    rest: list[str]  # for which the top has no room


def answer(analysis: Analysis) -> Answer:
    """The study's own question comes first. Good news gets no more room than bad news."""
    if analysis.leaders.empty:
        return Answer(["There is nothing to report yet: no trial has a score."], [])
    terms, best = findings.of_terms(analysis), list(_of_the_best(analysis))
    external = _first_is_essential([*_on_external_sets(analysis)], _Need.WANTED)
    of_external_terms = [
        _Sentence(text, _Need.IF_THERE_IS_ROOM) for text in findings.on_external_sets(analysis)
    ]
    if _asks_about_terms(analysis):
        opening = _first_is_essential(terms, _Need.WANTED)
        step = list(_step_for_a_term(analysis)) or list(_step_for_the_best(analysis))
        sentences = [*opening, *best, *external, *step, *of_external_terms]
    else:
        closing = [_Sentence(text, _Need.IF_THERE_IS_ROOM) for text in terms]
        sentences = [*best, *_step_for_the_best(analysis), *external, *closing, *of_external_terms]
    of_uses = list(of_inputs(analysis))
    leading = [text for text, is_main in of_uses if is_main][:_MOST_OF_INPUTS] or [
        text for text, _ in of_uses[:1]
    ]
    others = [_Sentence(text, _Need.IF_THERE_IS_ROOM) for text, _ in of_uses if text not in leading]
    sentences = [*map(_Sentence, leading), *sentences, *others]
    kept = sorted(sentences, key=lambda sentence: sentence.need)[:MOST_SENTENCES]
    return Answer(
        [sentence.text for sentence in sentences if sentence in kept],
        [sentence.text for sentence in sentences if sentence not in kept],
    )


def _first_is_essential(texts: list[str], of_others: _Need) -> list[_Sentence]:
    return [*map(_Sentence, texts[:1]), *(_Sentence(text, of_others) for text in texts[1:])]


def _asks_about_terms(analysis: Analysis) -> bool:
    """Whether it has generative terms, and no method beside those and the ones that they add to."""
    settings = analysis.results.settings
    with_terms = [setting for setting in settings.values() if setting.info.twin]
    methods = {name for setting in with_terms for name in (setting.method, setting.info.twin)}
    is_paired = bool(twins(analysis.results, settings))
    return is_paired and all(setting.method in methods for setting in settings.values())


def _of_the_best(analysis: Analysis) -> Iterator[_Sentence]:
    leaders = list(analysis.leaders.query("rivals > 0").itertuples())
    if len(leaders) == 1:
        yield _Sentence(_of_leader(analysis, leaders[0]))
    elif 1 < len(leaders) <= _MOST_DATA_SETS or (leaders and _main_rivals(analysis).empty):
        yield _Sentence(_of_leaders(analysis, leaders), _Need.WANTED)
    if len(rivals := _main_rivals(analysis)):
        yield from map(_Sentence, _standing(analysis, rivals))
    yield from map(_Sentence, cautions.unranked(analysis))


def _main_rivals(analysis: Analysis) -> pd.DataFrame:
    """The best setting against its rivals: on the only data set with scores, or else on average."""
    datasets = analysis.leaders.query("rivals > 0")["dataset"]
    name = datasets.iloc[0] if len(datasets) == 1 else ""
    return analysis.rivals[analysis.rivals["dataset"] == name]


def _tested(analysis: Analysis, dataset: str) -> str:
    if (scores := analysis.scores.get(dataset)) is None:
        return ""
    groups = "" if scores.groups is None else f" in {quantity(len(scores.design.units), 'group')}"
    return f" ({quantity(len(scores.bags), 'tested bag')}{groups})"


def _score(analysis: Analysis, row: Any) -> str:
    metric = analysis.main
    if math.isnan(row.corrected):  # as the groups are unknown
        return f"{metric.show(getattr(row, f'{metric.column}_mean'))} (optimistic)"
    if math.isnan(row.corrected_low):
        return metric.show(row.corrected)
    ends = span(metric, row.corrected_low, row.corrected_high, "")
    return f"{metric.show(row.corrected)} ({confidence(analysis.level)} interval {ends})"


def _is_corrected(row: Any) -> bool:
    return bool(row.rivals > 1 and not math.isnan(row.corrected))


def _of_leader(analysis: Analysis, row: Any) -> str:
    metric, results, summary = analysis.main, analysis.results, analysis.summary
    where = f"On {row.dataset}{_tested(analysis, row.dataset)}"
    score = f"{metric.article} {metric.title} of {_score(analysis, row)}"
    if row.rivals == 1:
        return f"{where}, {row.setting} has {score}."
    rows = summary[summary["dataset"] == row.dataset]
    share, shares = (
        results.labelled_fraction(row.settings),
        rows["settings"].map(results.labelled_fraction),
    )
    conditions = []
    if (shares != share).any():
        conditions.append(f"{100 * share:g}% of the labels")
    if (rows["n"][shares == share] < row.n).any():
        conditions.append(quantity(row.n, "trial"))
    among = f"the {row.rivals:,} settings" + (f" with {joined(conditions)}" if conditions else "")
    corrected = ", corrected for picking the best" if _is_corrected(row) else ""
    return f"{where}, {row.setting} scored best of {among}: it has {score}{corrected}."


def _of_leaders(analysis: Analysis, leaders: list[Any]) -> str:
    scores = [f"{_score(analysis, row)} for {row.setting} on {row.dataset}" for row in leaders]
    if len(leaders) > 2:
        scores = [f"{analysis.main.show(row.corrected)} on {row.dataset}" for row in leaders]
    title = analysis.main.title
    if any(map(_is_corrected, leaders)):
        return f"The best {title}, corrected for picking the best, is {some(scores)}."
    return f"The test {title} is {some(scores)}."


def _standing(analysis: Analysis, rivals: pd.DataFrame) -> Iterator[str]:
    """What the best setting is shown to beat. Only a method that beats all is recommended."""
    first = next(rivals.itertuples())
    subject = "it"
    if not first.dataset:
        which = (
            "settings"
            if len(rivals) + 1 == len(analysis.results.settings)
            else "comparable settings"
        )
        subject = (
            f"across {analysis.results.trained_sets} data sets, {first.setting} scored best of the "
            f"{len(rivals) + 1:,} {which} and"
        )
    named = first.setting if first.dataset else subject
    if first.models_verdict:
        models = of_trained_models(rivals)
        verb = "differ" if (models["verdict"] == BETTER).any() else "are not shown to differ"
        yield f"These trained models {verb}: {named} {_against(analysis, models)}."
        if rivals["low"].isna().all():
            yield (
                "Whether these methods differ can't be judged from one fixed test set: that takes "
                "cross-validation with two repeats or more."
            )
            return
    against = _against(analysis, rivals)
    if (rivals["verdict"] == BETTER).all() and not _has_unranked_rivals(analysis):
        yield f"Use {first.setting}: {subject} {against}."
    elif (rivals["verdict"] == BETTER).any():
        yield f"{subject[0].upper()}{subject[1:]} {against}."
    else:
        yield f"No setting is shown to be the best: {named} {against}."


def _has_unranked_rivals(analysis: Analysis) -> bool:
    """Whether a setting with as many labels as the best was left out, for want of trials."""
    results, summary = analysis.results, analysis.summary
    rows = summary[~summary["dataset"].isin(results.external)]
    shares = rows["settings"].map(results.labelled_fraction)
    with_most_labels = shares == shares.groupby(rows["dataset"]).transform("max")
    return bool(with_most_labels.sum() > len(rivals_of(results, summary)))


def _against(analysis: Analysis, rivals: pd.DataFrame) -> str:
    metric, clauses = analysis.main, []
    margin = analysis.margin_in_words
    verdicts = rivals["verdict"].where(rivals["verdict"].isin([BETTER, EQUIVALENT]), UNCLEAR)
    for verdict, verb in (
        (BETTER, "is shown to beat"),
        (EQUIVALENT, f"is within {margin} of"),
        (UNCLEAR, "can't be told from"),
    ):
        if (rows := rivals[verdicts == verdict]).empty:
            continue
        names = list(rows["baseline"])
        if verdict == BETTER or len(rivals) == 1:
            row = _foremost(rows)
            others = [quantity(len(rows) - 1, "other setting")] if len(rows) > 1 else []
            names = [f"{row.baseline} ({difference(metric, row, analysis.level)})", *others]
        clauses.append(f"{verb} {some(names)}")
    *first, last = clauses
    return (
        f"{', '.join(first)}, {'but' if (verdicts == BETTER).any() else 'and'} {last}"
        if first
        else last
    )


def _foremost(rivals: pd.DataFrame) -> Any:
    """The rival to give figures for: the reference, or else the one that scored highest."""
    return next(rivals.sort_values("is_reference", ascending=False, kind="stable").itertuples())


def _on_external_sets(analysis: Analysis) -> Iterator[str]:
    metric = analysis.main
    for row in analysis.leaders.query("rivals == 0").itertuples():
        where = f"On the external set {row.dataset}{_tested(analysis, row.dataset)}"
        score = f"{row.setting} has {metric.article} {metric.title} of {_score(analysis, row)}"
        rivals = analysis.rivals[analysis.rivals["dataset"] == row.dataset]
        if len(rivals := rivals.dropna(subset="difference")):
            rival = _foremost(rivals)
            claims = both_claims(metric, rival, analysis.level, (row.setting, rival.baseline))
            score += f"; against {rival.baseline}, {claims}"
        yield f"{where}, {score}."


def _step_for_the_best(analysis: Analysis) -> Iterator[_Sentence]:
    rivals = _main_rivals(analysis)
    if len(undecided := rivals[(rivals["verdict"] == UNCLEAR) & (rivals["models_verdict"] == "")]):
        row = _foremost(undecided)
        question = f"Telling {row.setting} from {row.baseline}"
        # The nearer verdict is then "equivalent", and the estimate is for that one.
        if abs(row.difference) < analysis.results.margin(analysis.main) / 2:
            question = f"Showing that {row.setting} and {row.baseline} are equivalent"
        yield _Sentence(to_decide(analysis.main, question, row), _Need.WANTED)


def _step_for_a_term(analysis: Analysis) -> Iterator[_Sentence]:
    rows = (findings.leading(analysis, rows) for rows in findings.by_term(analysis))
    if undecided := [row for row in rows if row.verdict == UNCLEAR and not row.models_verdict]:
        question = f"A verdict on {undecided[0].method}"
        yield _Sentence(to_decide(analysis.main, question, undecided[0]), _Need.WANTED)
