"""The critical-difference diagram over data sets (Demšar 2006)."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats

from hybrid.types import Array
from sweeps.report.canvas import COLOURS, picture, short
from sweeps.report.document import Gallery
from sweeps.report.results import Results
from sweeps.report.tables import comparable_means
from sweeps.report.wording import confidence

_FEWEST_SETS, _MOST_SETTINGS = 3, 20


def critical_difference(settings: int, data_sets: int, level: float) -> float:
    """Return Nemenyi's least difference between two average ranks that chance doesn't explain."""
    reach = stats.studentized_range.ppf(1 - level, settings, np.inf) / math.sqrt(2)
    return float(reach * math.sqrt(settings * (settings + 1) / (6 * data_sets)))


def cliques(ranks: Array, difference: float) -> list[tuple[int, int]]:
    """List the first and last place of each longest run of sorted ranks that lie that close."""
    lasts = np.searchsorted(ranks, ranks + difference, "right") - 1
    return [(n, int(last)) for n, last in enumerate(lasts) if last > n and last not in lasts[:n]]


def gallery(results: Results, summary: pd.DataFrame) -> Iterator[Gallery]:
    means, metric = comparable_means(results, summary), results.main_metric
    shares = means.index.map(results.labelled_fraction)
    means = means[shares == shares.max()] if len(means) else means
    if not 2 <= len(means) <= _MOST_SETTINGS or means.shape[1] < _FEWEST_SETS:
        return
    ranks = means.rank(ascending=not metric.higher_is_better).mean(axis=1).sort_values()
    difference = critical_difference(len(means), means.shape[1], results.options.level)
    labels = [f"{short(results.names[text], 30)} ({rank:.2f})" for text, rank in ranks.items()]

    def draw(axes: Axes) -> None:
        bars = cliques(ranks.to_numpy(), difference)
        for number, (first, last) in enumerate(bars):
            ends = [ranks.iloc[first] - 0.03, ranks.iloc[last] + 0.03]
            axes.plot(ends, [-1 - number / 2] * 2, color="black", linewidth=3)
        top, places = -1 - len(bars) / 2, np.arange(len(ranks))
        axes.vlines(ranks, top, places, color=COLOURS[0], linewidth=0.8)
        axes.hlines(places, 0.9, ranks, color=COLOURS[0], linewidth=0.8)
        axes.set(xlim=(0.9, len(ranks) + 0.1), ylim=(len(ranks) - 0.5, top))
        axes.set_yticks(places, labels, fontsize=8)
        axes.xaxis.tick_top()
        axes.set_xticks(np.arange(1, len(ranks) + 1, 1 + len(ranks) // 11))
        axes.spines[["bottom", "left"]].set_visible(False)
        axes.spines["top"].set_visible(True)

    lines = sum(label.count("\n") + 1 for label in labels)
    title = f"Average rank (critical difference {difference:.2f})"
    yield Gallery(
        f"Each setting's average rank by {metric.title} over the {means.shape[1]} data sets, where "
        "1 is best. A bar joins settings that Nemenyi's test can't tell apart at "
        f"{confidence(results.options.level)} confidence. It takes the data sets as independent, "
        "and needs many of them.",
        [picture("critical-difference", title, draw, 1.3 + 0.24 * lines)],
    )
