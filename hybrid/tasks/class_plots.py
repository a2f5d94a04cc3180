"""The curves and the confusion matrix of classes."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import scipy  # which loads each of its parts, slowly, on first use

from hybrid.tasks.decisions import brier_shares, decided
from hybrid.tasks.presentation import GUIDE_LINE, LINE_STYLES, Shown
from hybrid.tasks.shares import Tested
from hybrid.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Curve = Callable[[Array, Array], Array]  # from the true and false positives at each cut, to [rate]
RATES = np.linspace(0, 1, 101)  # at which the trials' curves are averaged
_BINS = 10
_MOST_ANNOTATED = 10
_MOST_CURVES = 4000  # that are drawn for a band
_SQUARE = {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02)}


def _counts(tested: Tested, weights: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the true and false positives [resample, cut] of each trial and each scored class.

    `weights` are [resample, row].
    """
    for rows in tested.rows_by_trial():
        for label in tested.scored_classes:
            ranked = rows[np.argsort(-tested.scores[rows, label], kind="stable")]
            positive = tested.targets[ranked] == label
            is_cut = np.append(np.diff(tested.scores[ranked, label]) != 0, True)
            if positive.any() and not positive.all():
                sides = (weights[:, ranked] * side for side in (positive, ~positive))
                true, false = (side.cumsum(axis=1)[:, is_cut] for side in sides)
                yield true, false


def roc(true: Array, false: Array) -> Array:
    return np.interp(RATES, np.append(0, false / false[-1]), np.append(0, true / true[-1]))


def precision(true: Array, false: Array) -> Array:
    return np.asarray(true / (true + false))[np.searchsorted(true / true[-1], RATES - 1e-9)]


def mean_curves(tested: Tested, weights: Array, curve: Curve) -> Array:
    """Average the trials' curves over `RATES`, for each row of weights, as [resample, rate]."""
    return np.mean([list(map(curve, *counts)) for counts in _counts(tested, weights)], axis=0)


def band(setting: Shown, curve: Curve) -> Array:
    """Give half the width [rate] of a pointwise 95% band, by a Bayesian bootstrap of the units."""
    unit = np.unique(setting.units, return_inverse=True)[1]
    curves = len(setting.tested.sizes) * len(setting.tested.scored_classes)
    resamples = int(np.clip(_MOST_CURVES // curves, 20, 200))
    weights = np.random.default_rng(0).exponential(size=(resamples, unit.max() + 1))[:, unit]
    return np.asarray(1.96 * mean_curves(setting.tested, weights, curve).std(axis=0, ddof=1))


def reliability(tested: Tested) -> tuple[Array, Array]:
    """The mean predicted probability and the observed share, in each bin that holds any."""
    predicted = scipy.special.expit(tested.scores[:, tested.scored_classes]).ravel()
    observed = (tested.targets[:, None] == tested.scored_classes).ravel()
    bins = np.minimum((predicted * _BINS).astype(int), _BINS - 1)
    _, place, counts = np.unique(bins, return_inverse=True, return_counts=True)
    return np.bincount(place, predicted) / counts, np.bincount(place, observed) / counts


def confusion(tested: Tested) -> Array:
    """The counts of bags, [true class, predicted class]."""
    counts = np.zeros((tested.scores.shape[1],) * 2, dtype=int)
    np.add.at(counts, (tested.targets, decided(tested)), 1)
    return counts


def _draw_curves(axes: "Axes", shown: Sequence[Shown], curve: Curve, from_zero: bool) -> None:
    for setting, style in zip(shown, LINE_STYLES, strict=False):
        (mean,) = mean_curves(setting.tested, np.ones((1, len(setting.bags))), curve)
        points = (np.append(0, RATES), np.append(0, mean)) if from_zero else (RATES, mean)
        axes.plot(*points, linestyle=style, linewidth=1.3, label=setting.name)
        if setting is shown[0]:
            reach = band(setting, curve)
            ends = np.clip([mean - reach, mean + reach], 0, 1)
            axes.fill_between(RATES, *ends, color="C0", alpha=0.18, linewidth=0)
    axes.set(**_SQUARE)


def draw_roc(shown: Sequence[Shown], axes: "Axes") -> None:
    axes.plot([0, 1], [0, 1], **GUIDE_LINE)
    _draw_curves(axes, shown, roc, from_zero=True)
    axes.set(xlabel="1 − specificity", ylabel="sensitivity")


def draw_precision(shown: Sequence[Shown], axes: "Axes") -> None:
    _draw_curves(axes, shown, precision, from_zero=False)
    axes.set(xlabel="recall", ylabel="precision")


def draw_reliability(shown: Sequence[Shown], axes: "Axes") -> None:
    axes.plot([0, 1], [0, 1], **GUIDE_LINE)
    for setting, style, marker in zip(shown, LINE_STYLES, "os^v", strict=False):
        brier = brier_shares(setting.tested).value.sum() / len(setting.tested.sizes)
        label = f"{setting.name} (Brier {brier:.3f})"
        axes.plot(*reliability(setting.tested), ls=style, marker=marker, ms=3, lw=1.3, label=label)
    axes.set(xlabel="predicted probability", ylabel="observed share", **_SQUARE)


def draw_confusion(tested: Tested, names: Sequence[str], axes: "Axes") -> None:
    counts = confusion(tested)
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.set(xlabel="predicted", ylabel="true")
    if len(counts) > _MOST_ANNOTATED:
        return
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(range(len(counts)), [textwrap.fill(name[:200], 12) for name in names])
    for (row, column), fraction in np.ndenumerate(fractions):
        text = f"{fraction:.0%}"
        if len(counts) < 6:
            text += f"\n{counts[row, column]:,}"
        axes.text(column, row, text, ha="center", va="center", color="w" if fraction > 0.6 else "k")
