"""Differences with their intervals."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from hybrid.tasks import Metric
from sweeps.report.analysis import Analysis
from sweeps.report.canvas import COLOURS, file_names, picture, short
from sweeps.report.comparison_tables import MEAN_OVER_DATA
from sweeps.report.document import Gallery, Picture
from sweeps.report.wording import confidence
from sweeps.statistics.intervals import BETTER, EQUIVALENT, WORSE

MOST_ROWS = 16
_COLOURS = {BETTER: COLOURS[2], WORSE: COLOURS[1], EQUIVALENT: COLOURS[0]}


def draw_intervals(axes: Axes, rows: pd.DataFrame, metric: Metric, margin: float) -> None:
    """A line for each row, with its `label`. A mean over data sets gets a diamond."""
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


def _draw(axes: Axes, rows: pd.DataFrame, analysis: Analysis, against: str) -> None:
    metric, labels = analysis.results.main_metric, [short(name, 26) for name in rows["label"]]
    draw_intervals(axes, rows.assign(label=labels), metric, analysis.results.margin(metric))
    axes.set_xlabel(f"{metric.title}{metric.unit} against {against}")


def _picture(
    analysis: Analysis, name: str, title: str, rows: pd.DataFrame, against: str
) -> Picture:
    lines = len(rows) * max(short(label, 26).count("\n") + 1.8 for label in rows["label"])
    draw = partial(_draw, rows=rows, analysis=analysis, against=against)
    return picture(name, title, draw, 0.95 + 0.125 * lines)


def _gallery(analysis: Analysis, subject: str, pictures: list[Picture]) -> Iterator[Gallery]:
    if pictures:
        yield Gallery(
            f"{subject}, with {confidence(analysis.level)} intervals. The shaded strip is the "
            "margin. Two settings are equivalent if their interval lies inside it and spans zero.",
            pictures,
        )


def opening(analysis: Analysis) -> Iterator[Gallery]:
    """The generative terms or, in a study with none, the settings."""
    terms = analysis.terms(analysis.results.main_metric).dropna(subset="low")
    if analysis.terms(analysis.results.main_metric).empty:
        yield from of_settings(analysis)
        return
    subject = "What each generative term adds to its twins, the same settings without it"
    if terms["dataset"].nunique() == 1:
        panels = {terms["dataset"].iloc[0]: terms.assign(label=terms["method"])}
    else:
        labelled = terms.assign(label=terms["dataset"].replace("", MEAN_OVER_DATA))
        panels = dict(iter(labelled.groupby("method", sort=False)))
    slugs = file_names(list(panels))
    pictures = [
        _picture(analysis, f"term-{slugs[t]}", t, rows, "the twins") for t, rows in panels.items()
    ]
    yield from _gallery(analysis, subject, pictures)


def of_settings(analysis: Analysis) -> Iterator[Gallery]:
    results, pictures = analysis.results, []
    slugs, table = file_names(list(results.datasets)), analysis.differences(results.main_metric)
    for dataset, rows in table.dropna(subset="low").groupby("dataset", sort=False):
        spread = np.unique(np.linspace(0, len(rows) - 1, MOST_ROWS).round().astype(int))
        best_first = rows.sort_values(
            "difference", ascending=not results.main_metric.higher_is_better
        )
        shown = best_first.iloc[spread].assign(label=lambda own: own["setting"])
        title = dataset + f": {len(shown)} of {len(rows)}, from best to worst" * (
            len(shown) < len(rows)
        )
        against = (
            short(rows["baseline"].iloc[0], 24)
            if rows["baseline"].nunique() == 1
            else "the baseline"
        )
        pictures.append(_picture(analysis, f"differences-{slugs[dataset]}", title, shown, against))
    yield from _gallery(analysis, "Each setting against its baseline", pictures)
