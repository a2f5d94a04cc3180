"""What a reader must know before trusting the answer."""

from collections.abc import Iterator

from sweeps.report.analysis import Analysis
from sweeps.report.results import Results
from sweeps.report.summary import highest, pooled_scores
from sweeps.report.wording import joined


def gaps(analysis: Analysis) -> Iterator[str]:
    results, summary = analysis.results, analysis.summary
    metric, stored = results.main_metric, len(results.trials)
    if results.missing:
        yield (
            f"These results are partial: {stored:,} of {stored + results.missing:,} trials have "
            "finished."
        )
    if diverged := summary["diverged"].sum():
        yield f"{diverged:,} trials diverged and are in no mean, which may flatter their settings."
    if undefined := summary["undefined"].sum():
        yield f"{undefined:,} trials have no {metric.title}, because {results.task.undefined_when}."
    if results.trained_sets > 1:
        yield from results.task.cautions_across(list(results.datasets.values()))
    if results.damaged:
        yield f"Damaged or foreign files were passed over: {', '.join(results.damaged)}."
    for first, second in analysis.shared.unmatched:
        yield (
            f"{first} and {second} have ids in common, but group them so differently that they are "
            "taken to be unrelated. If they are the same bags, the interval of a mean over data "
            "sets can be too narrow."
        )
    yield from analysis.problems
    yield from of_data(results)


def of_data(results: Results) -> Iterator[str]:
    for name, data in results.datasets.items():
        yield from (f"{name}: {caution}" for caution in data.get("cautions", ()))


def all_bags_together(analysis: Analysis) -> Iterator[str]:
    """Where uneven splits are ranked apart, the figure that also has those of a single class."""
    results, metric = analysis.results, analysis.main
    if not (results.uneven and results.task.pools_folds and metric.ranks_only):
        return
    pooled, best = pooled_scores(results), highest(results, analysis.summary)
    for dataset in results.uneven:
        texts = list(best["settings"][best["dataset"] == dataset]) or results.settings_on(dataset)
        if (dataset, texts[0]) in pooled.index:
            yield (
                f"With the bags of all splits of {dataset} ranked together, "
                f"{results.names[texts[0]]} has {metric.article} {metric.title} of "
                f"{metric.show(pooled[dataset, texts[0]])}."
            )


def unranked(analysis: Analysis) -> Iterator[str]:
    """A sentence on any settings whose mean looks the best, but rests on fewer splits."""
    metric, summary = analysis.main, analysis.summary
    signed = metric.sign * summary[f"{metric.column}_mean"]
    shares, passed_over = summary["settings"].map(analysis.results.labelled_fraction), []
    for best in highest(analysis.results, summary).query("rivals > 0").itertuples():
        fewer = (summary["dataset"] == best.dataset) & (summary["n"] < best.n)
        above = signed[fewer & (shares == shares[best.Index]) & (signed > signed[best.Index])]
        if len(above):
            passed_over.append(f"{summary['setting'][above.idxmax()]} on {best.dataset}")
    if passed_over:
        yield (
            "Settings with fewer trials than their rivals are not ranked, though some have a "
            f"better mean: {joined(passed_over)}, which the table of differences compares fairly."
        )


def overfitting(analysis: Analysis) -> Iterator[str]:
    """A sentence on any settings that fit in training, yet do worse than guessing in testing."""
    summary, task, loss = analysis.summary, analysis.results.task, analysis.results.loss_metric
    chance = summary["dataset"].map(analysis.chance_loss).astype(float)
    train, test = summary[f"train_{loss.key}_mean"], summary[f"{loss.column}_mean"]
    perfect = loss.bounds[loss.higher_is_better]
    on_train, on_test = ((score - perfect) / (chance - perfect) for score in (train, test))
    gross = summary[(on_test > 1) & (on_train < 1 / 2)]
    if len(gross):
        worst, names = on_test[gross.index].idxmax(), gross["dataset"].unique()
        yield (
            f"On {joined(names)}, {len(gross):,} of {summary['dataset'].isin(names).sum():,} "
            f"results overfit grossly: their {task.outputs_called} are worse than guessing. At "
            f"worst, {summary['setting'][worst]} on {summary['dataset'][worst]} has {loss.article} "
            f"{loss.title} of {loss.show(train[worst])} in training and {loss.show(test[worst])} "
            f"in testing, where guessing has {loss.show(chance[worst])}. {task.overfitting_advice}"
        )
