"""What the inputs add to each other, in sentences."""

from collections.abc import Iterator
from typing import Any

from hybrid.samples.inputs import COVARIATES, MAIN, in_order
from sweeps.report.analysis import Analysis
from sweeps.report.wording import both_claims, difference, joined
from sweeps.statistics.intervals import BETTER, EQUIVALENT, UNCLEAR, WORSE


def of_inputs(analysis: Analysis) -> Iterator[tuple[str, bool]]:
    """Yield each sentence, and whether it answers one of the two questions that come first."""
    rows = list(analysis.inputs.itertuples())
    for row in sorted(rows, key=lambda row: row.dataset in analysis.results.external):
        is_exchange = len(row.use.split("+")) == len(row.against.split("+"))
        yield _sentence(analysis, row, is_exchange), is_exchange or row.against == COVARIATES


def _named(analysis: Analysis, dataset: str, names: set[str]) -> tuple[str, bool]:
    """Return words for these inputs, and whether they are a plural."""
    inputs = analysis.results.datasets[dataset]["inputs"]
    titles = {COVARIATES: "the covariates"}
    if inputs.keys() <= {MAIN, COVARIATES}:
        titles[MAIN] = "the slides" if inputs[MAIN]["are_slides"] else "the bags"
    words = [titles.get(name, f"the input {name}") for name in in_order(names)]
    return joined(words), len(names) > 1 or names <= titles.keys()


def _sentence(analysis: Analysis, row: Any, is_exchange: bool) -> str:
    metric, use, against = analysis.main, set(row.use.split("+")), set(row.against.split("+"))
    new, is_plural = _named(analysis, row.dataset, use - against)
    old, _ = _named(analysis, row.dataset, against - use or against)
    where = (
        f"On {'the external set ' if row.dataset in analysis.results.external else ''}{row.dataset}"
    )
    if is_exchange and use & against:
        where += f", beside {_named(analysis, row.dataset, use & against)[0]}"
    picked = f"corrected for the choice among {row.methods:.0f} methods" if row.methods > 1 else ""
    if not picked and len({one["method"] for one in analysis.results.values.values()}) > 1:
        picked = "by the only method that ran on both"
    if row.models_verdict:
        sides = new if is_exchange else f"{old} with {new}", old if is_exchange else f"{old} alone"
        claims = both_claims(metric, row, analysis.level, sides)
        return f"{where}, models of {sides[0]} were tested against those of {sides[1]}: {claims}."
    margin = analysis.margin_in_words
    add, dont = ("add", "don't") if is_plural else ("adds", "doesn't")
    finding = {
        BETTER: f"{new} {add} to {old}",
        WORSE: f"{new} {dont} add to {old}, and worsen{'' if is_plural else 's'} the score",
        EQUIVALENT: f"{new} {dont} add as much as {margin} to {old}",
        UNCLEAR: f"these trials can't tell whether {new} {add} to {old}",
    }
    if is_exchange:
        finding = {
            BETTER: f"{new} beats {old}",
            WORSE: f"{old} beats {new}, which scores worse",
            EQUIVALENT: f"{new} is within {margin} of {old}",
            UNCLEAR: f"these trials can't tell {new} from {old}",
        }
    figures = ", ".join(filter(None, [difference(metric, row, analysis.level), picked]))
    return f"{where}, {finding[row.verdict]} ({metric.title} {figures})."
