"""The figures of the main comparisons."""

import io
from typing import NamedTuple

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from hybrid.tasks import Metric
from hybrid.tasks.classification import AUC, CROSS_ENTROPY
from reports.scripts.comparisons import MEAN, WITHIN_BAGS
from reports.scripts.questions import Questions
from sweeps.report.canvas import STYLE
from sweeps.report.interval_figures import draw_intervals
from sweeps.store.manifest import ReportOptions

_GAIN = "AUC points, with the term minus without it"


class Panel(NamedTuple):
    title: str
    unit: str
    metric: Metric
    rows: pd.DataFrame


def _png(*panels: Panel) -> bytes:
    heights = [len(panel.rows) for panel in panels]
    with mpl.rc_context(STYLE):
        size = 7.8, 0.2 * sum(heights) + 0.85 * len(panels)
        figure = Figure(figsize=size, layout="constrained")
        every = figure.subplots(len(panels), height_ratios=heights, squeeze=False).flat
        for axes, (title, unit, metric, rows) in zip(every, panels, strict=True):
            draw_intervals(axes, rows, metric, ReportOptions().margin_of(metric))
            axes.set_title(title, loc="left", fontweight="bold", fontsize=10)
            axes.set_xlabel(unit)
        figure.savefig(png := io.BytesIO(), format="png", dpi=130)
    return png.getvalue()


def of_answers(questions: Questions) -> dict[str, bytes]:
    def gains(title: str, *families: str, metric: Metric = AUC, unit: str = _GAIN) -> Panel:
        rows = pd.concat([questions.of(family, metric) for family in families])
        return Panel(title, unit, metric, rows.assign(label=rows["dataset"] + ": " + rows["row"]))

    unlabelled = questions.of("unlabelled", AUC)
    remedies = questions.of("remedies, none", CROSS_ENTROPY).query(f"dataset == '{MEAN}'")
    on_slides = gains(
        "Does a generative term help on 875 breast cancer slides?", "terms", "networks"
    )
    return {
        "headline": _png(on_slides._replace(rows=_on_brca(on_slides.rows))),
        "answers": _png(
            gains("1. Does either term help on about 900 slides?", "terms"),
            Panel(
                "2. Does HDGM beat ordinary remedies for overfitting?",
                "Cross-entropy, HDGM minus the remedy (left of zero favours HDGM)",
                CROSS_ENTROPY,
                remedies.assign(label="HDGM against " + remedies["row"]),
            ),
            Panel(
                "3. Do unlabelled bags help when labels are few?",
                "AUC points, semi-supervised minus D",
                AUC,
                unlabelled.assign(label=unlabelled["dataset"]),
            ),
        ),
        "new-ground": _png(
            gains("Does a term help clam, transmil or hmil?", "networks", "nested"),
            gains("Does it help on hospitals that were left out?", "hospitals"),
            gains(
                "Does it give better explanations?",
                "explanations",
                metric=WITHIN_BAGS,
                unit=f"Instance scores within bags: {_GAIN}",
            ),
        ),
    }


def _on_brca(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(label=rows["row"]).query("dataset == 'BRCA'")
