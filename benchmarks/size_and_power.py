"""How often verdicts are false, and how often they find a true gain, in simulated data sets.

The methods are centroid classifiers, or kernel ones. "Own" methods each see five features of their
own. "Siblings" share ten features and have one each, and their weights get noise in every split, as
a network's do from its initialisation. A shift is the distance between the classes in a feature.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.measure import print_header, print_row
from hybrid import Splits
from hybrid.tasks import Classification, Metric
from hybrid.tasks.classification import AUC, CROSS_ENTROPY
from hybrid.tasks.metrics import log_odds
from hybrid.tasks.shares import Tested
from hybrid.types import Array
from sweeps.statistics import intervals
from sweeps.statistics.estimates import Design, Estimates, Evidence
from sweeps.statistics.weights import kept_weights

LEVEL = 0.05


@dataclass(frozen=True)
class Case:
    name: str
    shifts: tuple[float, ...] = (
        0.0,
        0.0,
    )  # of each method's own features; the last is the baseline
    shared: float | None = None  # the shift of the siblings' common features
    samples: int = 100
    positives: float = 0.5
    classes: int = 2
    group_size: int = 1  # bags of a group share their class and most of their noise
    kernel: bool = False
    noise: float = 0.5  # of siblings' weights
    splits: Splits = field(default_factory=lambda: Splits(repeats=100))
    metric: Metric = AUC
    averaged: bool = False  # as a headline, over the methods that don't look ruinous


def cases() -> Iterator[Case]:
    no_signal, own = Case("Own, no signal"), Case("Own, shift 0.5", (0.5, 0.5))
    siblings = Case("Siblings, shift 0.5", (0.5, 0.5), shared=0.5)
    gain = Case("Siblings, shift 1.3 against 0.5", (1.3, 0.5), shared=0.5)
    yield from (no_signal, own, siblings, Case("Siblings, no signal", shared=0.0))
    yield replace(own, name="Own, kernel, 50 splits", kernel=True, splits=Splits(repeats=50))
    yield from (Case("Own, shift 1.0 against 0.5", (1.0, 0.5)), gain)
    variations = {
        "10×10 folds": {"splits": Splits(kind="kfold")},
        "4×5 folds": {"splits": Splits(kind="kfold", folds=5, repeats=4)},
        "10 splits": {"splits": Splits()},
        "40 samples": {"samples": 40},
        "15% positives": {"positives": 0.15},
        "50 groups of 4": {"samples": 200, "group_size": 4},
        "three classes": {"classes": 3, "samples": 120},
        "cross-entropy": {"metric": CROSS_ENTROPY},
    }
    for name, changes in variations.items():
        for base in (no_signal, own, siblings, gain):
            yield replace(base, name=f"{base.name}; {name}", **changes)  # type: ignore[arg-type]
    many = {"samples": 3000, "splits": Splits(repeats=5)}
    yield replace(siblings, name=f"{siblings.name}; 3,000 samples, 5 splits", **many)  # type: ignore[arg-type]
    yield replace(no_signal, name="Own, no signal; any of 10 comparisons", shifts=(0.0,) * 11)
    yield replace(siblings, name=f"{siblings.name}; any of 10 comparisons", shifts=(0.5,) * 11)
    for base in (no_signal, siblings):
        name = f"{base.name}; a headline over 4 weights"
        yield replace(
            base, name=name, shifts=base.shifts[:1] * 5, splits=Splits(repeats=20), averaged=True
        )


class Simulation:
    """The labels and the splits are fixed. Each world draws new features."""

    def __init__(self, case: Case) -> None:
        self.case, self.task = case, Classification(case.classes)
        self.groups = np.arange(case.samples) // case.group_size
        place = self.groups / (self.groups.max() + 1)
        two = place >= 1 - case.positives - 1e-9
        self.labels = (two if case.classes == 2 else place * case.classes + 1e-9).astype(int)
        groups = self.groups if case.group_size > 1 else None
        places = case.splits.places(case.splits.repeats)
        tests = [case.splits.split(self.labels, *place[:2], groups).test for place in places]
        self.split_of_row = np.repeat(np.arange(len(tests)), list(map(len, tests)))
        self.bag_of_row = np.concatenate(tests)
        training = np.ones((len(tests), case.samples), dtype=bool)
        training[self.split_of_row, self.bag_of_row] = False
        members = training[:, None] & (self.labels == np.arange(case.classes)[:, None])
        self.means = members / members.sum(axis=2, keepdims=True)  # [split, class, bag]

    def _features(self, count: int, shift: float, random: np.random.Generator) -> Array:
        common = 0.75 * (self.case.group_size > 1)
        of_group = random.standard_normal((self.groups.max() + 1, count))[self.groups]
        own = random.standard_normal((self.case.samples, count))
        signal = shift * (self.labels - (self.case.classes - 1) / 2)
        return np.sqrt(common) * of_group + np.sqrt(1 - common) * own + signal[:, None]

    def _logits(self, x: Array, random: np.random.Generator) -> Array:
        """[row, class], each from a model of the training bags of that row's split."""
        case, split, bag = self.case, self.split_of_row, self.bag_of_row
        if case.kernel:
            return (self.means @ np.exp(-cdist(x, x, "sqeuclidean") / x.shape[1]))[split, :, bag]
        centroids = self.means @ x
        weights = centroids
        if case.shared is not None:  # the difference between two classes' weights gets σ = noise
            weights = centroids + case.noise / np.sqrt(2) * random.standard_normal(centroids.shape)
        offsets = 0.5 * (centroids**2).sum(axis=2)
        return np.einsum("rcf,rf->rc", weights[split], x[bag]) - offsets[split]

    def world(self, random: np.random.Generator) -> Estimates:
        """Each method against the last."""
        case, count, splits = self.case, len(self.case.shifts), len(self.means)
        siblings = case.shared is not None
        shared = self._features(10 * siblings, case.shared or 0.0, random)
        own = (self._features(1 if siblings else 5, shift, random) for shift in case.shifts)
        logits = np.concatenate([self._logits(np.c_[shared, x], random) for x in own])
        trial = (splits * np.arange(count)[:, None] + self.split_of_row).ravel()
        bags = np.tile(self.bag_of_row, count)
        tested = Tested(trial, self.labels[bags], log_odds(logits))
        setting, split = np.divmod(np.arange(count * splits), splits)
        design = Design.of(tested, self.groups[bags], count, setting, split, 0 * split)
        evidence = Evidence(design, tested, self.task.shares(case.metric, tested))
        pairs = np.c_[np.arange(count - 1), np.full(count - 1, count - 1)]
        each = evidence.differences(pairs)
        if not case.averaged:
            return each
        high = intervals.intervals(each, intervals.simultaneous_level(each, LEVEL)).high
        kept = kept_weights(each.value, high < 0, margin=0.02)
        return evidence.differences(pairs, [np.flatnonzero(kept)])


@dataclass(frozen=True)
class Rates:
    gain: float  # the true one: the mean over all worlds
    different: float  # some verdict is better or worse
    better: float
    equivalent: float  # with the margin set to the true gain


def rates(case: Case, worlds: int) -> Rates:
    simulation, random, found = Simulation(case), np.random.default_rng(0), []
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
    worlds = parser.parse_args().worlds
    print_header("Case", "True gain", "False verdicts", "Power", "False equivalent")
    for case in cases():
        found = rates(case, worlds)
        if case.shifts[0] == case.shifts[-1]:
            print_row([case.name, 0, f"{found.different:.1%}", "", ""])
        else:
            cells = (found.different - found.better, found.better, found.equivalent)
            print_row([case.name, case.metric.show(found.gain), *(f"{c:.1%}" for c in cells)])


if __name__ == "__main__":
    main()
