"""How often verdicts are false, and how often they find a true gain, in simulated data sets."""

import argparse
import re
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measure import print_header, print_row
from benchmarks.simulation import LEVEL, Case, simulation_of
from hybrid import Splits, allowance
from hybrid.tasks import Multilabel, Regression, Survival
from hybrid.tasks.classification import CROSS_ENTROPY
from sweeps.statistics import intervals

_FEWER_FOR_NETWORKS = 4  # times as few worlds


def cases() -> Iterator[Case]:
    no_signal, unlike = Case("Own, no signal"), Case("Own, shift 0.5", (0.5, 0.5))
    siblings = Case("Siblings, shift 0.5", (0.5, 0.5), shared=0.5)
    gain = Case("Siblings, shift 1.3 against 0.5", (1.3, 0.5), shared=0.5)
    larger_gain = Case("Siblings, shift 3 against 0.5", (3.0, 0.5), shared=0.25)
    weak, unrelated = (
        Case("Own, shift 0.2", (0.2, 0.2)),
        Case("Own, shift 1.0 against 0.5", (1.0, 0.5)),
    )
    yield from (no_signal, weak, unlike, siblings, Case("Siblings, no signal", shared=0.0))
    yield replace(unlike, name="Own, kernel, 50 splits", kernel=True, splits=Splits(repeats=50))
    yield from (unrelated, gain)
    variations: dict[str, dict[str, Any]] = {
        "10×10 folds": _folds(10, 10),
        "4×5 folds": _folds(4, 5),
        "2×5 folds": _folds(2, 5),
        "1×10 folds": _folds(1, 10),
        "10 splits": {"splits": Splits()},
        "40 samples": {"samples": 40},
        "15% positives": {"positives": 0.15},
        "50 groups of 4": {"samples": 200, "group_size": 4},
        "uneven sites": {"samples": 200, "sites": (80, 50, 25, 15, 12, 10, 8)},
        "three classes": {"classes": 3, "samples": 120},
        "cross-entropy": {"metric": CROSS_ENTROPY},
        **dict(_of_other_tasks()),
    }
    for name, changes in variations.items():
        # These tasks' targets are noisier, so it takes a stronger feature to gain as much.
        for base in (no_signal, unlike, siblings, larger_gain if "task" in changes else gain):
            yield replace(base, name=f"{base.name}; {name}", **changes)
    for name in ("4×5 folds", "2×5 folds", "1×10 folds"):
        yield replace(unrelated, name=f"{unrelated.name}; {name}", **variations[name])
    yield replace(weak, name=f"{weak.name}; 10×5 folds", **_folds(10, 5))
    for base in (no_signal, weak, unlike, siblings, unrelated, gain):
        outside: dict[str, Any] = {"samples": 200, "external": 0.5} | _folds(4, 5)
        yield replace(base, name=f"{base.name}; an external set", **outside)
    for base in (no_signal, unlike, siblings, gain):
        yield replace(base, name=f"{base.name}; real networks", network=True, **_folds(2, 5))
    many: dict[str, Any] = {"samples": 3000, "splits": Splits(repeats=5)}
    yield replace(siblings, name=f"{siblings.name}; 3,000 samples, 5 splits", **many)
    yield replace(no_signal, name="Own, no signal; any of 10 comparisons", shifts=(0.0,) * 11)
    yield replace(siblings, name=f"{siblings.name}; any of 10 comparisons", shifts=(0.5,) * 11)
    for base in (no_signal, siblings):
        name = f"{base.name}; a headline over 4 weights"
        yield replace(
            base, name=name, shifts=base.shifts[:1] * 5, splits=Splits(repeats=20), averaged=True
        )


def _folds(repeats: int, folds: int) -> dict[str, Any]:
    return {"splits": Splits(kind="kfold", folds=folds, repeats=repeats)}


def _of_other_tasks() -> Iterator[tuple[str, dict[str, Any]]]:
    folds = _folds(2, 5)
    for task in (Regression, Survival, Multilabel):
        changes = {"task": task.name, "metric": task.main_metric, "splits": Splits(repeats=50)}
        yield task.name, changes
        yield f"{task.name}, 2×5 folds", changes | folds
        if task is Regression:
            yield f"{task.name}, heavy tails", changes | {"heavy_tails": True}
            yield from (
                (f"{task.name}, {m.title}", changes | {"metric": m}) for m in task.metrics[1:]
            )
        if task is Survival:
            yield f"{task.name}, 20% events", changes | {"positives": 0.2}


def contests() -> Iterator[Case]:
    """Of eight settings, from which the best is picked."""
    for case in (
        Case("Own, no signal", (0.0,) * 8),
        Case("Own, shift 0.3", (0.3,) * 8),
        Case("Siblings, shift 0.5", (0.5,) * 8, shared=0.5),
        Case("Own, one clearly best", (1.0, *(0.5,) * 7)),
    ):
        yield replace(case, name=f"{case.name}; the best of eight", **_folds(4, 5))


@dataclass(frozen=True)
class Rates:
    gain: float  # the true one: the mean over all worlds
    different: float  # some verdict is better or worse
    better: float
    equivalent: float  # with the margin set to the true gain


def rates(case: Case, worlds: int, of_methods: bool = True) -> Rates:
    """Without `of_methods`, the verdicts on an external set are about the trained models."""
    simulation, random, each = simulation_of(case), np.random.default_rng(0), []
    for _ in range(worlds):
        estimates = simulation.world(random)
        estimates = estimates.of_methods() if of_methods else estimates
        each.append(intervals.intervals(estimates, intervals.simultaneous_level(estimates, LEVEL)))
    together = intervals.Intervals(*map(np.array, zip(*each, strict=True)))
    gain = case.metric.sign * float(together.value.mean())
    verdicts = intervals.verdicts(together, abs(gain), case.metric.sign)
    different = np.isin(verdicts, [intervals.BETTER, intervals.WORSE]).any(axis=1)
    shares = ((verdicts == verdict).mean() for verdict in (intervals.BETTER, intervals.EQUIVALENT))
    return Rates(gain, float(different.mean()), *shares)


def biases(case: Case, worlds: int) -> tuple[float, float]:
    """Of the winner's plain and corrected score. A setting's truth is its mean over all worlds."""
    simulation, random = simulation_of(case), np.random.default_rng(0)
    scores, winners = [], []
    for _ in range(worlds):
        evidence = simulation.evidence(random)
        scores.append(evidence.scores.mean(axis=1))
        winners.append(evidence.winner(np.arange(len(case.shifts)), case.metric.sign))
    picked, plain, corrected = map(np.array, zip(*winners, strict=True))
    truth = np.mean(scores, axis=0)[picked]
    return float(np.mean(plain - truth)), float(np.mean(corrected - truth))


def _rows_of_rates(case: Case, worlds: int) -> list[list[object]]:
    worlds = worlds // _FEWER_FOR_NETWORKS if case.network else worlds
    claims = {case.name: True}
    if case.external:
        # The truth is that of the methods, and models of equal methods do differ.
        claims = {f"{case.name}, methods": True, f"{case.name}, models read as methods": False}
    rows: list[list[object]] = []
    for name, of_methods in claims.items():
        measured = rates(case, worlds, of_methods)
        if case.shifts[0] == case.shifts[-1]:
            error = np.sqrt(measured.different * (1 - measured.different) / worlds)
            rows.append([name, 0, f"{measured.different:.1%} ± {error:.1%}", "", ""])
        else:
            cells = (measured.different - measured.better, measured.better, measured.equivalent)
            rows.append([name, case.metric.show(measured.gain), *(f"{c:.1%}" for c in cells)])
    return rows


def _rows_of_biases(case: Case, worlds: int) -> list[list[object]]:
    return [[case.name, *(case.metric.show(bias, "+") for bias in biases(case, worlds))]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=2000, help="simulated data sets per row")
    parser.add_argument("--only", default="", help="a pattern that the names of cases must match")
    parser.add_argument("--processes", type=int, default=allowance.cores())
    arguments = parser.parse_args()
    tables = (
        (["True gain", "False verdicts", "Power", "False equivalent"], cases(), _rows_of_rates),
        (["Bias of the plain score", "Of the corrected score"], contests(), _rows_of_biases),
    )
    with ProcessPoolExecutor(
        arguments.processes, initializer=threadpool_limits, initargs=(1,)
    ) as pool:
        for header, every, rows_of in tables:
            print_header("Case", *header)
            chosen = [case for case in every if re.search(arguments.only, case.name)]
            for rows in pool.map(partial(rows_of, worlds=arguments.worlds), chosen):
                for row in rows:
                    print_row(row)


if __name__ == "__main__":
    main()
