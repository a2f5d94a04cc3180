"""The order of a report: the answer, the evidence, then where it came from."""

from collections.abc import Iterator

from sweeps.report import answer, tables
from sweeps.report.comparisons import CE_MARGIN, compare
from sweeps.report.document import Block, Bullets, Document, Heading, Text
from sweeps.report.naming import shared_settings
from sweeps.report.provenance import describe_splits, provenance
from sweeps.report.results import Results
from sweeps.report.summary import summarise
from sweeps.statistics.inference import GUARD


def compose(results: Results, figures: bool = True) -> Document:
    name = results.manifest.name if results.manifest else "Results"
    return Document(name + " (partial)" * bool(results.missing), list(_blocks(results, figures)))


def _blocks(results: Results, figures: bool) -> Iterator[Block]:
    from sweeps.report import score_figures, sweep_figures  # matplotlib is slow to import

    summary, options = summarise(results), results.options
    auc, entropy = compare(results, "test_auc"), compare(results, "test_ce")
    headline, *counts = answer.verdict_lines(results, auc, entropy)
    yield Text(headline, "lead")
    yield from (Text(line, "warning") for line in answer.gaps(results, summary))
    yield Bullets(counts + answer.best_lines(summary, auc))

    yield Heading("Scores")
    shared = shared_settings(results.settings.values())
    description = results.manifest.description if results.manifest else ""
    yield Text(
        f"{description} {describe_splits(results)} D is the discriminative model.".strip()
        + f" Wherever they apply: {shared}." * bool(shared)
        + " Settings that a name leaves out have their defaults."
    )
    yield from tables.score_tables(results, summary)
    yield from tables.selection_table(results, summary)
    yield from tables.rank_table(results, summary)
    yield from tables.variance_table(results)

    if len(auc):
        yield Heading("Differences from the baseline")
        yield Text(
            "Differences are paired, on shared splits. Their intervals allow for overlapping "
            "training sets (Nadeau and Bengio 2003), and each stands for itself. Verdicts are "
            f"stricter. They allow for all {len(auc)} comparisons together (Holm 1979), and for "
            f"{GUARD:g} times that overlap, which keeps false verdicts below "
            f"{100 * options.level:g}% in simulation. So an interval can exclude zero and "
            f"still get no verdict. Equivalent means shown to lie within {options.margin:g} AUC "
            f"points, or {CE_MARGIN} in cross-entropy."
        )
        yield tables.comparison_table(auc, "auc", options.level)
        yield tables.comparison_table(entropy, "ce", options.level)
    if figures:
        yield from sweep_figures.difference_gallery(results, auc)
        swept = [
            *sweep_figures.curve_galleries(results, summary),
            *sweep_figures.heat_gallery(results, summary),
        ]
        detailed = list(score_figures.score_galleries(results, summary))
        for title, galleries in (
            ("The swept settings", swept),
            ("The best setting, bag by bag", detailed),
        ):
            if galleries:
                yield Heading(title)
                yield from galleries
    yield from provenance(results)
