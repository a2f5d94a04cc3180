"""The order of a report: the answer, the evidence, then where it came from."""

from collections.abc import Iterator, Sequence

from sweeps.console import printable
from sweeps.report import cautions, comparison_tables, findings, tables
from sweeps.report.analysis import Analysis
from sweeps.report.answer import answer
from sweeps.report.cohort import of_cohorts
from sweeps.report.decisions import of_classes
from sweeps.report.document import Block, Bullets, Document, Heading, Link, Text
from sweeps.report.escape import file_names
from sweeps.report.explanations import of_explanations
from sweeps.report.leaders import Leader, leaders_of
from sweeps.report.outlook import after_one_run, next_steps, twins_to_add
from sweeps.report.provenance import provenance, setup
from sweeps.report.results import Results
from sweeps.report.risk_tables import of_risks
from sweeps.report.sites import Sites
from sweeps.report.subgroups import of_subgroups
from sweeps.report.summary import printed_table
from sweeps.report.wording import confidence, joined, without_backticks
from sweeps.store.manifest import check_subgroups


def compose(results: Results, figures: bool = True, by: Sequence[str] = ()) -> Document:
    """`by` names columns of subgroups, beside those that the study names."""
    check_subgroups(by, results.datasets.values())
    by = [*results.options.subgroups, *by]
    name = results.manifest.name if results.manifest else "Results"
    title = f"{name} (partial)" if results.missing else name
    if len(questions := results.questions) == 1:
        return _of_one_question(title, results, figures, by)
    blocks: list[Block] = [Text(_about_the_questions(results))]
    parts, slugs = {}, file_names(questions)
    for question, part in questions.items():
        folder = f"targets/{slugs[question]}"
        parts[folder] = _of_one_question(f"{title}: {question}", part, figures, by)
        parts[folder].blocks.insert(1, blocks[0])
        link = Link(f"The whole report on {question}", f"{folder}/index.html")
        blocks += [Heading(question), parts[folder].blocks[0], link]
    return Document(title, blocks, parts)


def _about_the_questions(results: Results) -> str:
    level, count = results.options.level, len(results.questions)
    return (
        f"This study asks {count} questions. Each one's intervals are {confidence(level / count)}, "
        f"so that they hold together at {confidence(level)}."
    )


def _of_one_question(title: str, results: Results, figures: bool, by: Sequence[str]) -> Document:
    metrics = dict.fromkeys([results.main_metric, results.loss_metric, *results.metrics])
    analysis = Analysis(results, list(metrics))
    leaders = leaders_of(analysis)
    with_intervals = {name: some for name, some in leaders.items() if name in analysis.scores}
    sites = Sites(analysis, [best for best, *_ in with_intervals.values()])
    details = [
        *(_figures(results, leaders) if figures else ()),
        *_of_the_leaders(analysis, with_intervals, by),
        *sites.tables(),
        *of_explanations(analysis),
    ]
    blocks = [
        *_answer(analysis, list(sites.warnings()), figures),
        *([Heading("The leading settings"), *details] if details else ()),
        *_differences(analysis, figures),
        *_scores(analysis, figures),
        *(
            [Heading("The cohort", folded=True), *who]
            if (who := [*of_cohorts(analysis, by)])
            else ()
        ),
        *setup(analysis),
        *provenance(results),
    ]
    of_data = list(map(without_backticks, cautions.of_data(results)))
    return Document(title, list(map(_for_a_page, blocks)), cautions=of_data)


def _figures(results: Results, leaders: dict[str, list[Leader]]) -> Iterator[Block]:
    from sweeps.report import bag_figures  # matplotlib is slow to import

    return bag_figures.galleries(results, leaders)


def _of_the_leaders(
    analysis: Analysis, leaders: dict[str, list[Leader]], by: Sequence[str]
) -> Iterator[Block]:
    task, every = analysis.results.task, [leader for some in leaders.values() for leader in some]
    if task.targets_are_classes:
        yield from of_classes(analysis, every)
    elif task.cuts_on_training:
        yield from of_risks(analysis, every)
    yield from of_subgroups(analysis, [best for best, *_ in leaders.values()], by)


def _for_a_page(block: Block) -> Block:
    match block:
        case Text(text, style) if style != "code":
            return Text(without_backticks(text), style)
        case Bullets(lines):
            return Bullets(list(map(without_backticks, lines)))
    return block


def _answer(analysis: Analysis, of_sites: list[str], figures: bool) -> Iterator[Block]:
    top, rest = answer(analysis)
    yield Text(" ".join(top), "lead")
    yield from (Text(line, "warning") for line in cautions.gaps(analysis))
    yield from (Text(line, "warning") for line in (*of_sites, *after_one_run(analysis)))
    yield from twins_to_add(analysis.results)
    yield from map(Text, [*rest, *cautions.all_bags_together(analysis)])
    if figures:
        from sweeps.report import interval_figures  # matplotlib is slow to import

        yield from interval_figures.opening(analysis)
    remarks = [findings.about_controls, findings.about_weights, findings.about_the_loss]
    if sentences := [sentence for remark in remarks for sentence in remark(analysis)]:
        yield Text(" ".join(sentences))
    if analysis.results.trained_sets > 1:
        yield from comparison_tables.leaders(analysis)
    yield from map(Text, cautions.overfitting(analysis))
    yield from next_steps(analysis)


def _differences(analysis: Analysis, figures: bool) -> Iterator[Block]:
    results, main = analysis.results, analysis.main
    if analysis.differences(main).empty:
        return
    yield Heading("Differences", folded=True)
    yield Text(
        "Each difference is taken on the splits that both sides share. Its interval counts bags, "
        "or groups where there are groups, because splits reuse the same bags. The verdict is read "
        "off the interval: better or worse if it excludes zero, and else equivalent if it lies "
        f"within {_margins(results)}. In each table, the {confidence(analysis.level)} intervals "
        "of one data set hold all together. The more that is asked at once, the wider they are, "
        "so the headline can decide what a row of a long table can't."
    )
    if (analysis.differences(main)["models_verdict"] != "").any():
        yield Text(
            'A fixed test set supports two claims. "These trained models differ" is about the very '
            'models that were trained here. "These methods differ" also allows for training on '
            "other bags, and only that is a reason to choose a method. The plots and the column "
            "Verdict are about the methods."
        )
    yield from comparison_tables.of_inputs(analysis)
    yield from comparison_tables.of_terms(analysis)
    if figures and len(analysis.terms(main)):
        from sweeps.report import interval_figures

        yield from interval_figures.of_settings(analysis)
    yield from comparison_tables.of_settings(analysis)
    yield from comparison_tables.of_rivals(analysis)


def _margins(results: Results) -> str:
    main = results.main_metric
    others = [f"±{m.margin} in {m.title}" for m in results.metrics if m.margin is not None]
    unit = main.unit or f" in {joined(m.title for m in results.metrics if m.margin is None)}"
    margin = f"±{results.options.margin:g}{unit}"
    return f"{margin} ({', '.join(others)})" if others else margin


def _scores(analysis: Analysis, figures: bool) -> Iterator[Block]:
    results, summary = analysis.results, analysis.summary
    yield Heading("Scores", folded=True)
    yield from tables.of_scores(analysis)
    if not figures:
        return
    from sweeps.report import rank_figure, sweep_figures

    yield from rank_figure.gallery(results, summary)
    swept = [
        *sweep_figures.curve_galleries(results, summary),
        *sweep_figures.heat_gallery(results, summary),
    ]
    if swept:
        yield Heading("The swept settings", folded=True)
        yield from swept


def printed(results: Results) -> str:
    """What a run ends with: the main table, and the answer."""
    if len(results.questions) > 1:
        return "\n\n".join(
            [*map(printed, results.questions.values()), _about_the_questions(results)]
        )
    analysis = Analysis(results, [results.main_metric])
    paragraphs = [printed_table(results, analysis.summary), _lines(answer(analysis).top)]
    notes = [*cautions.all_bags_together(analysis), *findings.about_weights(analysis)]
    notes += [*cautions.of_data(results), *analysis.problems]
    return "\n\n".join(filter(None, [*paragraphs, _lines(notes)]))


def _lines(sentences: list[str]) -> str:
    return "\n".join(printable(without_backticks(sentence)) for sentence in sentences)
