"""Cut the default study to a time, or fill that time."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hybrid.errors import InputError
from hybrid.learners.registry import resolve
from hybrid.notices import collected, notify
from hybrid.plurals import quantity
from hybrid.progress import tracked
from hybrid.reading.dataset import Dataset
from hybrid.splits import Splits
from hybrid.types import Array
from sweeps import console
from sweeps.plan.default_study import further_grids
from sweeps.plan.grid import crossed, twins_and_controls

Grid = dict[str, Any]
Comparison = list[Grid]  # settings that are only of use together, each as a grid

_AIM = 0.9  # of the time that is left
_PROBE_SHARE, _PROBE_SECONDS = 0.01, (0.5, 10.0)  # of the budget for each probe, and its bounds
_RAY_SECONDS, _CLOSING_SECONDS = 12.0, 2.0
_ENOUGH_RUNS = 10  # of all splits, after which further settings come first
_MOST_RUNS = 1000


def seconds_in(budget: str | float) -> float:
    """Read a time such as 90s, 10m or 1h30m. A number counts seconds."""
    try:
        seconds = pd.Timedelta(budget, None if isinstance(budget, str) else "s").total_seconds()
    except (ValueError, OverflowError):
        seconds = math.nan
    if not seconds >= 1:
        raise InputError(f"`budget` must be a time such as 90s, 10m or 2h, not {budget!r}.")
    return float(seconds)


def description(budget: float) -> str:
    """Say what a study was sized to. A later run knows the study again by this."""
    return f"The default study, sized to {budget:g} seconds."


def sized(
    study: Mapping[str, Any], data: Dataset, budget: float, workers: int, began: float
) -> dict[str, Any]:
    """Choose the settings and the number of splits that `workers` finish within the budget.

    `study` is the default one, whose first grid is a plain network's. The budget's seconds count
    from the `time.monotonic` that is `began`. With no workers, this process trains.
    """
    from sweeps.plan.probe import Probe  # importing numba takes a moment

    first, further = _by_priority(study["grid"], further_grids(data))
    every = [list(map(resolve, comparison)) for comparison in (*first, *further)]
    for settings in every:  # a term brings its controls, and its twin is the first setting
        settings += [control for one in settings for control in twins_and_controls(one)[1:]]
    splits = data.splits or Splits.parse(study["splits"])
    allowed = float(np.clip(_PROBE_SHARE * budget, *_PROBE_SECONDS))
    with collected():  # the study gives any notices again
        place, strata = splits.places(1)[0], data.task.strata(data.labels)
        training = splits.split(strata, place.split_seed, place.fold, data.groups).train
        probe = Probe(data, training, allowed, every[0][0])
        each = [list(map(probe.seconds, some)) for some in tracked("Timing", every, len(every))]
    seconds, slowest = np.array(list(map(sum, each))), np.array(list(map(max, each)))
    fixed = _CLOSING_SECONDS + (_RAY_SECONDS * probe.slowness if workers else 0)
    spent, folds = time.monotonic() - began, len(splits.places(1))

    def duration(chosen: Array, runs: int) -> float:
        """The longest trials go first, so only they can leave the other workers idle."""
        cores, longest = max(workers, 1), slowest[chosen].max()
        even = runs * folds * seconds[chosen].sum() / cores
        return float(fixed + max(even, longest * math.ceil(runs * folds / cores)))

    def fits(chosen: Array, runs: int) -> bool:
        return duration(chosen, runs) <= _AIM * (budget - spent)

    def with_more(chosen: Array, runs: int, numbers: range) -> Array:
        for number in numbers:
            chosen = more if fits(more := np.append(chosen, number), runs) else chosen
        return chosen

    def most_runs(chosen: Array, limit: int) -> int:
        return max(runs for runs in range(1, limit + 1) if fits(chosen, runs))

    none, of_first = np.empty(0, int), range(len(first))
    # One run of drawn folds decides little, so two come before a third method does.
    runs = 2 if not data.splits and fits(np.arange(min(2, len(first))), 2) else 1
    if not len(chosen := with_more(none, runs, of_first)):
        least = spent + min(duration(np.array([number]), 1) for number in of_first) / _AIM
        raise InputError(
            f"even the quickest method needs about {console.duration(least)} here, with reading "
            f"the data and starting. Raise `budget`{', or set `workers` to 0' if workers else ''}."
        )
    chosen = with_more(chosen, most_runs(chosen, _ENOUGH_RUNS), range(len(first), len(every)))
    runs = most_runs(chosen, _MOST_RUNS)

    grids = [grid for number in chosen for grid in [*first, *further][number]]
    left_out = dict.fromkeys(every[n][0].info.title for n in of_first if n not in chosen)
    notify(
        f"The budget allows {quantity(sum(len(every[n]) for n in chosen), 'setting')} with "
        f"{quantity(runs * folds, 'trial')} each, which should take about "
        f"{console.duration(spent + duration(chosen, runs))} in all."
        + (f" There is no time for {', '.join(left_out)}." if left_out else "")
    )
    return {
        **study,
        "description": description(budget),
        "splits": study["splits"] | {"inits" if data.splits else "repeats": runs},
        "grid": grids,
    }


def _by_priority(
    usual: Sequence[Grid], more: Sequence[Grid]
) -> tuple[list[Comparison], list[Comparison]]:
    """The middle one of each usual grid comes first."""
    first, further = [], []
    for grid in usual:
        each = _comparisons(grid)
        first.append(each.pop(len(each) // 2))
        further += each
    for comparison in (comparison for grid in more for comparison in _comparisons(grid)):
        known = [resolve(grid) for other in first + further for grid in other]
        if new := [grid for grid in comparison if resolve(grid) not in known]:
            further.append(new)
    return first, further


def _comparisons(grid: Grid) -> list[Comparison]:
    """A grid that lists methods or inputs needs them all."""
    compared = {key: grid[key] for key in ("method", "use") if key in grid}
    rest = {key: value for key, value in grid.items() if key not in compared}
    return [crossed(compared | single) for single in crossed(rest)]
