"""A high-risk and a low-risk group of patients, and their Kaplan–Meier curves."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hybrid.tasks.curves import kaplan_meier
from hybrid.tasks.presentation import LINE_STYLES, Shown
from hybrid.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Patients(NamedTuple):
    targets: Array  # [patient, 2]
    excess: Array  # [patient]: the mean risk above the median of its models' training bags
    bags: Array  # [patient]: the position of one of its bags

    @property
    def is_high(self) -> Array:
        return self.excess > 0


def patients_of(setting: Shown) -> Patients:
    """A group's bags are one patient's only if they all have one target, as a ward's don't."""
    tested = setting.tested
    _, one_row, group = np.unique(setting.patients, return_index=True, return_inverse=True)
    is_mixed = np.bincount(group, (tested.targets != tested.targets[one_row[group]]).any(1)) > 0
    keys = np.where(is_mixed[group], len(one_row) + setting.bags, group)
    _, first, patient = np.unique(keys, return_index=True, return_inverse=True)
    excess = np.bincount(patient, tested.scores[:, 0] - tested.thresholds) / np.bincount(patient)
    return Patients(tested.targets[first], excess, setting.bags[first])


def draw_risk_groups(setting: Shown, axes: "Axes") -> None:
    patients = patients_of(setting)
    axes.set(xlim=(0, 1.03 * patients.targets[:, 0].max()), ylim=(0, 1.02))
    axes.locator_params(axis="x", nbins=6)
    axes.set(xlabel="time", ylabel="share with no event")
    ticks = [tick for tick in axes.get_xticks() if 0 <= tick <= axes.get_xlim()[1]]
    for number, name in enumerate(("low", "high")):
        targets, colour = patients.targets[patients.is_high == number], f"C{number}"
        if not len(targets):
            continue
        times, surviving = kaplan_meier(targets)
        label = f"{name} risk: {targets[:, 1].sum():,.0f} events"
        axes.step(times, surviving, where="post", c=colour, ls=LINE_STYLES[number], label=label)
        censored = targets[targets[:, 1] == 0, 0]
        heights = surviving[np.searchsorted(times, censored, "right") - 1]
        axes.plot(censored, heights, "|", color=colour, markersize=4, markeredgewidth=0.6)
        _write_below(axes, number + 1, name, {t: f"{(targets[:, 0] >= t).sum():,}" for t in ticks})
    _write_below(axes, 0, "At risk", {})


def _write_below(axes: "Axes", line: int, title: str, texts: dict[float, str]) -> None:
    place = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
    down = -38 - 11 * line
    axes.annotate(title, (0, 0), (-14, down), ha="right", fontsize=8, **place)  # type: ignore[arg-type]
    for time, text in texts.items():
        axes.annotate(text, (time, 0), (0, down), ha="center", fontsize=8, **place)  # type: ignore[arg-type]
