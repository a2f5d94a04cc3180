"""Figures of the other tasks: predicted against true, Kaplan–Meier curves and AUC by label."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from hybrid.tasks import Multilabel
from hybrid.tasks.multilabel import BY_LABEL
from hybrid.tasks.survival import life_table
from hybrid.types import Array
from sweeps.report.canvas import COLOURS, picture, short
from sweeps.report.score_figures import Drawn, Scores, Subject

_MOST_LABELS = 40


def of_numbers(shown: dict[str, Scores], about: Subject) -> Drawn:
    pictures = [
        picture(
            f"{kind}-{about.slug}", f"{about.dataset}: {name}", partial(_draw_fit, scores=own), 4
        )
        for kind, (name, own) in zip(
            ("predicted", "predicted-baseline"), shown.items(), strict=False
        )
    ]
    return pictures, (
        "Each point is a bag, with the prediction of the first trial that tested it. A perfect "
        "model would lie on the dotted line."
    )


def _draw_fit(axes: Axes, scores: Scores) -> None:
    # A mean over trials would be an ensemble, and look better than the setting is.
    first = np.unique(scores.bags, return_index=True)[1]
    true, predicted = scores.labels[first], scores.logits[first, 0]
    ends = [min(true.min(), predicted.min()), max(true.max(), predicted.max())]
    axes.plot(ends, ends, ":", color="grey", linewidth=1)
    axes.scatter(true, predicted, s=9, alpha=0.6, linewidths=0, rasterized=len(true) > 5000)
    axes.set(xlabel="true", ylabel="predicted", aspect="equal")


def risk_groups(scores: Scores) -> dict[str, Array]:
    """The targets of each group. A bag is in the one that most of its trials put it into."""
    above = scores.logits[:, 0] > np.repeat(scores.thresholds, scores.sizes)
    _, first, bag = np.unique(scores.bags, return_index=True, return_inverse=True)
    votes = np.bincount(bag, np.where(above, 1, -1))
    is_high = np.where(votes == 0, above[first], votes > 0)
    return {"low risk": scores.labels[first][~is_high], "high risk": scores.labels[first][is_high]}


def kaplan_meier(targets: Array) -> tuple[Array, Array]:
    """From time 0, the distinct times and the share that has had no event after each."""
    times, events, at_risk = life_table(targets)
    return np.append(0, times), np.append(1, np.cumprod(1 - events / at_risk))


def of_survival(shown: dict[str, Scores], about: Subject) -> Drawn:
    kinds = ("kaplan-meier", "kaplan-meier-baseline")
    pictures = [
        picture(
            f"{kind}-{about.slug}", f"{about.dataset}: {name}", partial(_draw_survival, scores=own)
        )
        for kind, (name, own) in zip(kinds, shown.items(), strict=False)
    ]
    return pictures, (
        "Kaplan–Meier curves of the test bags. A trial calls a bag high-risk if its risk is above "
        "the median of that trial's training bags. Each bag counts once, in the group that most of "
        "its trials gave it. Ticks mark censoring."
    )


def _draw_survival(axes: Axes, scores: Scores) -> None:
    for colour, (name, targets) in zip(COLOURS, risk_groups(scores).items(), strict=False):
        if len(targets):
            times, shares = kaplan_meier(targets)
            label = f"{name}: {len(targets):,} bags, {targets[:, 1].sum():,.0f} events"
            axes.step(times, shares, where="post", color=colour, label=label)
            censored = targets[targets[:, 1] == 0, 0]
            heights = shares[np.searchsorted(times, censored, "right") - 1]
            axes.plot(censored, heights, "|", color=colour, markersize=4, markeredgewidth=0.6)
    axes.set(xlabel="time", ylabel="share with no event", xlim=(0, None), ylim=(0, 1.02))


def of_labels(shown: dict[str, Scores], about: Subject) -> Drawn:
    task = Multilabel(tuple(about.outputs))
    areas = pd.DataFrame({name: _mean_areas(task, own) for name, own in shown.items()}, task.labels)
    areas = areas.dropna(how="all").sort_values(areas.columns[0])
    chosen = areas.iloc[np.unique(np.linspace(0, len(areas) - 1, _MOST_LABELS).round().astype(int))]
    title = f"{about.dataset}: AUC by label" + f", {len(chosen)} of {len(areas)}" * (
        len(chosen) < len(areas)
    )
    draw = partial(_draw_areas, areas=100 * chosen)
    return [picture(f"auc-by-label-{about.slug}", title, draw, 1.2 + 0.17 * len(chosen))], (
        "Each label's AUC is the mean over the trials whose test bags define it."
    )


def _mean_areas(task: Multilabel, scores: Scores) -> Array:
    cuts = np.cumsum(scores.sizes)[:-1]
    trials = zip(np.split(scores.logits, cuts), np.split(scores.labels, cuts), strict=True)
    each = pd.DataFrame([task.evaluate(*trial)[BY_LABEL] for trial in trials], dtype=float)
    return np.asarray(each.mean())


def _draw_areas(axes: Axes, areas: pd.DataFrame) -> None:
    axes.axvline(50, linestyle=":", color="grey", linewidth=1)
    for marker, (name, own) in zip("ox", areas.items(), strict=False):
        axes.plot(own.to_numpy(), range(len(own)), marker, markersize=4, label=short(name, 60))
    axes.set_yticks(range(len(areas)), [short(name[:24]) for name in areas.index], fontsize=8)
    axes.set(xlabel="test AUC in %", xlim=(None, 101), ylim=(-0.7, len(areas) - 0.3))
    axes.grid(axis="y", color="#eef0f3")
