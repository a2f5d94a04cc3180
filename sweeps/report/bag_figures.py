"""Each data set's best setting, bag by bag, in the plots that its task gives."""

from collections.abc import Iterator

import pandas as pd

from hybrid.tasks.presentation import Shown
from sweeps.console import printable
from sweeps.report.baselines import baselines
from sweeps.report.canvas import picture
from sweeps.report.document import Gallery
from sweeps.report.escape import file_names
from sweeps.report.results import Results
from sweeps.report.summary import highest


def galleries(results: Results, summary: pd.DataFrame) -> Iterator[Gallery]:
    slugs = file_names(results.datasets)
    for best in highest(results, summary).itertuples():
        names = list(map(printable, results.output_names(best.dataset)))
        shown = _with_baseline(results, summary, best.dataset, best.settings)
        caption, plots = results.task_of(best.dataset).plots(shown, names)
        pictures = [
            picture(f"{name}-{slugs[best.dataset]}", f"{best.dataset}: {title}", draw, height)
            for name, title, draw, height in plots
        ]
        if pictures:
            picked = ", picked on test scores and so optimistic" if best.rivals > 1 else ""
            yield Gallery(f"{best.dataset}: {best.setting}{picked}. {caption}", pictures)


def _with_baseline(results: Results, summary: pd.DataFrame, dataset: str, best: str) -> list[Shown]:
    """The best setting's test bags, and its baseline's on the same splits."""
    scored = summary["settings"][(summary["dataset"] == dataset) & (summary["n"] > 0)]
    baseline = baselines(results, list(scored)).get(best)
    finished = results.finished_on(dataset)
    seeds = finished["split_seed"][finished["settings"] == best]
    shown = []
    for settings in filter(None, (best, baseline)):
        trials = finished[(finished["settings"] == settings) & finished["split_seed"].isin(seeds)]
        if trials[results.main_metric.column].notna().any():  # a partial run may share no split
            bags = results.per_bag(trials, "test_bags")
            shown.append(Shown(results.names[settings], results.tested(trials), bags))
    return shown
