"""Differences with their intervals."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from hybrid.tasks import Metric
from hybrid.tasks.presentation import evenly_spaced
from sweeps.report.analysis import Analysis
from sweeps.report.canvas import COLOURS, picture, short
from sweeps.report.comparison_tables import MEAN_OVER_DATA
from sweeps.report.document import Gallery, Picture
from sweeps.report.escape import file_names
from sweeps.report.wording import confidence
from sweeps.statistics.intervals import BETTER, EQUIVALENT, WORSE

MOST_ROWS = 16
_COLOURS = {BETTER: COLOURS[2], WORSE: COLOURS[1], EQUIVALENT: COLOURS[0]}


def draw_intervals(axes: Axes, rows: pd.DataFrame, metric: Metric, margin: float) -> None:
    """Draw a line for each row, with its `label`. A mean over data sets gets a diamond."""
    scale, margin = metric.scale, metric.scale * margin
    axes.axvspan(-margin, margin, color="#eef0f3", linewidth=0)
    axes.axvline(0, color="black", linewidth=0.8)
    for place, row in enumerate(rows.itertuples()):
        colour = _COLOURS.get(row.verdict, COLOURS[-1])
        axes.plot([scale * row.low, scale * row.high], [place, place], color=colour)
        axes.plot(
            scale * row.difference, place, "o" if row.dataset else "D", color=colour, markersize=4
        )
        beside = axes.get_yaxis_transform()
        axes.text(1.02, place, row.verdict, transform=beside, color=colour, va="center", fontsize=8)
    axes.set_yticks(np.arange(len(rows)), rows["label"], fontsize=8)
    axes.set_ylim(len(rows) - 0.5, -0.5)


def _picture(
    analysis: Analysis, name: str, title: str, rows: pd.DataFrame, against: str
) -> Picture:
    metric, labels = analysis.main, [short(label, 26) for label in rows["label"]]

    def draw(axes: Axes) -> None:
        draw_intervals(axes, rows.assign(label=labels), metric, analysis.results.margin(metric))
        axes.set_xlabel(f"{metric.title}{metric.unit} against {against}")

    lines = len(rows) * max(label.count("\n") + 1.8 for label in labels)
    return picture(name, title, draw, 0.95 + 0.125 * lines)


def _gallery(analysis: Analysis, subject: str, pictures: list[Picture]) -> Iterator[Gallery]:
    if pictures:
        yield Gallery(
            f"{subject}, with {confidence(analysis.level)} intervals. The shaded strip is the "
            "margin. Two settings are equivalent if their interval lies inside it and spans zero.",
            pictures,
        )


def opening(analysis: Analysis) -> Iterator[Gallery]:
    """The first figure: of the generative terms or, in a study with none, of the settings."""
    if (terms := analysis.terms(analysis.main)).empty:
        yield from of_settings(analysis)
        return
    terms = terms.dropna(subset="low")
    subject = "What each term adds to its twins, the same settings without it"
    if terms["dataset"].nunique() == 1:
        panels = {terms["dataset"].iloc[0]: terms.assign(label=terms["method"])}
    else:
        labelled = terms.assign(label=terms["dataset"].replace("", MEAN_OVER_DATA))
        panels = dict(iter(labelled.groupby("method", sort=False)))
    slugs = file_names(panels)
    pictures = [
        _picture(analysis, f"term-{slugs[t]}", t, rows, "the twins") for t, rows in panels.items()
    ]
    yield from _gallery(analysis, subject, pictures)


def of_settings(analysis: Analysis) -> Iterator[Gallery]:
    metric, slugs, pictures = analysis.main, file_names(analysis.results.datasets), []
    differences = analysis.differences(metric).dropna(subset="low")
    for dataset, rows in differences.groupby("dataset", sort=False):
        best_first = rows.sort_values("difference", ascending=not metric.higher_is_better)
        shown = best_first.assign(label=rows["setting"]).iloc[evenly_spaced(len(rows), MOST_ROWS)]
        title, against = dataset, "the baseline"
        if len(shown) < len(rows):
            title += f": {len(shown)} of {len(rows)}, from best to worst"
        if rows["baseline"].nunique() == 1:
            against = short(rows["baseline"].iloc[0], 24)
        pictures.append(_picture(analysis, f"differences-{slugs[dataset]}", title, shown, against))
    yield from _gallery(analysis, "Each setting against its baseline", pictures)
