"""Figures from the test bags' stored scores: ROC, precision-recall, calibration and confusion."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from hybrid.tasks import metrics
from hybrid.types import Array
from sweeps.report.canvas import picture, short
from sweeps.report.document import Picture

_GRID = np.linspace(0, 1, 101)
_BINS = 10
_MOST_ANNOTATED = 10


Drawn = tuple[list[Picture], str]  # with what a reader must know of them


class Subject(NamedTuple):
    dataset: str
    slug: str  # for files' names
    outputs: list[str]  # the names of its classes or labels


@dataclass(frozen=True)
class Scores:
    """The test bags of all of one setting's trials."""

    logits: Array
    labels: Array
    sizes: Array  # [trial]
    thresholds: Array  # [trial]
    bags: Array  # their positions in the data set

    @property
    def scored_classes(self) -> range:
        return range(self.logits.shape[1] == 2, self.logits.shape[1])

    def counts(self) -> Iterator[tuple[Array, Array]]:
        """True and false positives, for each trial and each class against the rest."""
        cuts = np.cumsum(self.sizes)[:-1]
        odds = np.split(metrics.log_odds(self.logits), cuts)
        for scores, labels in zip(odds, np.split(self.labels, cuts), strict=True):
            for label in self.scored_classes:
                if 0 < (labels == label).sum() < len(labels):
                    yield metrics.counts_above(scores[:, label], labels == label)[1:]


def mean_roc(scores: Scores) -> tuple[Array, Array]:
    curves = [
        np.interp(_GRID, np.append(0, f / f[-1]), np.append(0, t / t[-1]))
        for t, f in scores.counts()
    ]
    return np.append(0, _GRID), np.append(0, np.mean(curves, axis=0))


def mean_precision(scores: Scores) -> tuple[Array, Array]:
    recalls = _GRID[1:]
    curves = [(t / (t + f))[np.searchsorted(t / t[-1], recalls - 1e-9)] for t, f in scores.counts()]
    return recalls, np.mean(curves, axis=0)


def reliability(scores: Scores) -> tuple[Array, Array]:
    """The mean predicted probability and the observed share, in each bin that holds any."""
    classes = list(scores.scored_classes)
    predicted = np.exp(metrics.log_softmax(scores.logits))[:, classes].ravel()
    observed = (scores.labels[:, None] == classes).ravel()
    bins = np.minimum((predicted * _BINS).astype(int), _BINS - 1)
    counts = np.bincount(bins)
    filled = counts > 0
    return np.bincount(bins, predicted)[filled] / counts[filled], np.bincount(bins, observed)[
        filled
    ] / counts[filled]


def confusion(scores: Scores) -> Array:
    """Counts, [true class, predicted class]."""
    matrix = np.zeros((scores.logits.shape[1],) * 2, dtype=int)
    decided = metrics.decide(scores.logits, np.repeat(scores.thresholds, scores.sizes))
    np.add.at(matrix, (scores.labels, decided), 1)
    return matrix


_CURVES = {
    "roc": ("ROC", mean_roc, "false positive rate", "true positive rate"),
    "pr": ("precision and recall", mean_precision, "recall", "precision"),
    "calibration": ("calibration", reliability, "predicted probability", "observed share"),
}


def _draw_curves(axes: Axes, kind: str, shown: dict[str, Scores]) -> None:
    _, curve, across, up = _CURVES[kind]
    if kind != "pr":
        axes.plot([0, 1], [0, 1], ":", color="grey", linewidth=1)
    for name, scores in shown.items():
        axes.plot(
            *curve(scores),
            "o-" if kind == "calibration" else "-",
            markersize=3,
            label=short(name, 60),
        )
    axes.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))


def _draw_confusion(axes: Axes, matrix: Array, classes: list[str]) -> None:
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.set(xlabel="predicted", ylabel="true")
    if len(matrix) <= _MOST_ANNOTATED:
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(range(len(matrix)), [short(name, 12) for name in classes])
        for (row, column), share in np.ndenumerate(shares):
            text = f"{share:.0%}" + (f"\n{matrix[row, column]:,}" if len(matrix) < 6 else "")
            axes.text(
                column, row, text, ha="center", va="center", color="w" if share > 0.6 else "k"
            )


def of_classes(shown: dict[str, Scores], about: Subject) -> Drawn:
    pictures = [
        picture(
            f"{kind}-{about.slug}",
            f"{about.dataset}: {title}",
            partial(_draw_curves, kind=kind, shown=shown),
        )
        for kind, (title, *_) in _CURVES.items()
    ]
    best, classes = next(iter(shown)), about.outputs
    draw = partial(_draw_confusion, matrix=confusion(shown[best]), classes=classes)
    pictures.append(picture(f"confusion-{about.slug}", f"{about.dataset}: {best}", draw))
    positive = (
        f"The positive class is {classes[1]}."
        if len(classes) == 2
        else "Each class is set against the rest."
    )
    return pictures, (
        "Curves are means over trials; calibration and confusion count a bag once for each trial "
        f"that tested it. {positive}"
    )
