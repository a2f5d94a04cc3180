"""How often verdicts are false, and how often they find a true gain, in simulated data sets."""

import argparse
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmarks.measure import print_header, print_row
from benchmarks.simulation import LEVEL, Case, simulation_of
from hybrid import Splits
from hybrid.tasks import Multilabel, Regression, Survival
from hybrid.tasks.classification import CROSS_ENTROPY
from sweeps.statistics import intervals


def cases() -> Iterator[Case]:
    no_signal, own = Case("Own, no signal"), Case("Own, shift 0.5", (0.5, 0.5))
    siblings = Case("Siblings, shift 0.5", (0.5, 0.5), shared=0.5)
    gain = Case("Siblings, shift 1.3 against 0.5", (1.3, 0.5), shared=0.5)
    larger_gain = Case("Siblings, shift 3 against 0.5", (3.0, 0.5), shared=0.25)
    yield from (no_signal, own, siblings, Case("Siblings, no signal", shared=0.0))
    yield replace(own, name="Own, kernel, 50 splits", kernel=True, splits=Splits(repeats=50))
    yield from (Case("Own, shift 1.0 against 0.5", (1.0, 0.5)), gain)
    variations: dict[str, dict[str, Any]] = {
        "10×10 folds": {"splits": Splits(kind="kfold")},
        "4×5 folds": {"splits": Splits(kind="kfold", folds=5, repeats=4)},
        "10 splits": {"splits": Splits()},
        "40 samples": {"samples": 40},
        "15% positives": {"positives": 0.15},
        "50 groups of 4": {"samples": 200, "group_size": 4},
        "three classes": {"classes": 3, "samples": 120},
        "cross-entropy": {"metric": CROSS_ENTROPY},
        **dict(_of_other_tasks()),
    }
    for name, changes in variations.items():
        # These tasks' targets are noisier, so it takes a stronger feature to gain as much.
        for base in (no_signal, own, siblings, larger_gain if "task" in changes else gain):
            yield replace(base, name=f"{base.name}; {name}", **changes)
    many = {"samples": 3000, "splits": Splits(repeats=5)}
    yield replace(siblings, name=f"{siblings.name}; 3,000 samples, 5 splits", **many)  # type: ignore[arg-type]
    yield replace(no_signal, name="Own, no signal; any of 10 comparisons", shifts=(0.0,) * 11)
    yield replace(siblings, name=f"{siblings.name}; any of 10 comparisons", shifts=(0.5,) * 11)
    for base in (no_signal, siblings):
        name = f"{base.name}; a headline over 4 weights"
        yield replace(
            base, name=name, shifts=base.shifts[:1] * 5, splits=Splits(repeats=20), averaged=True
        )


def _of_other_tasks() -> Iterator[tuple[str, dict[str, Any]]]:
    folds = {"splits": Splits(kind="kfold", folds=5, repeats=2)}
    for task in (Regression, Survival, Multilabel):
        own = {"task": task.name, "metric": task.main_metric, "splits": Splits(repeats=50)}
        yield task.name, own
        yield f"{task.name}, 2×5 folds", own | folds
        if task is Regression:
            yield f"{task.name}, heavy tails", own | {"heavy_tails": True}
            yield from ((f"{task.name}, {m.title}", own | {"metric": m}) for m in task.metrics[1:])
        if task is Survival:
            yield f"{task.name}, 20% events", own | {"positives": 0.2}


@dataclass(frozen=True)
class Rates:
    gain: float  # the true one: the mean over all worlds
    different: float  # some verdict is better or worse
    better: float
    equivalent: float  # with the margin set to the true gain


def rates(case: Case, worlds: int) -> Rates:
    simulation, random, found = simulation_of(case), np.random.default_rng(0), []
    for _ in range(worlds):
        estimates = simulation.world(random)
        found.append(intervals.intervals(estimates, intervals.simultaneous_level(estimates, LEVEL)))
    together = intervals.Intervals(*map(np.array, zip(*found, strict=True)))
    gain = case.metric.sign * float(together.value.mean())
    verdicts = intervals.verdicts(together, abs(gain), case.metric.sign)
    different = np.isin(verdicts, [intervals.BETTER, intervals.WORSE]).any(axis=1)
    shares = ((verdicts == one).mean() for one in (intervals.BETTER, intervals.EQUIVALENT))
    return Rates(gain, float(different.mean()), *shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=2000, help="simulated data sets per row")
    parser.add_argument("--only", default="", help="a pattern that the names of cases must match")
    arguments = parser.parse_args()
    print_header("Case", "True gain", "False verdicts", "Power", "False equivalent")
    for case in (one for one in cases() if re.search(arguments.only, one.name)):
        found = rates(case, arguments.worlds)
        if case.shifts[0] == case.shifts[-1]:
            print_row([case.name, 0, f"{found.different:.1%}", "", ""])
        else:
            cells = (found.different - found.better, found.better, found.equivalent)
            print_row([case.name, case.metric.show(found.gain), *(f"{c:.1%}" for c in cells)])


if __name__ == "__main__":
    main()
