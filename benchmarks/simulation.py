"""Simulated data sets, and simple methods on them whose true difference is known.

The methods are centroid classifiers or kernel ones, and ridge regressions for the other tasks.
"Own" methods each see five features of their own. "Siblings" share ten features and have one each,
and their weights get noise in every split, as a network's do from its initialisation. A shift is
the distance between the classes in a feature, or between targets two standard deviations apart.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from hybrid import Bags, Splits
from hybrid.learners.registry import resolve
from hybrid.tasks import Classification, Metric, Multilabel, Regression, Survival, Task
from hybrid.tasks.classification import AUC
from hybrid.tasks.task import UNLABELLED
from hybrid.training.job import Job
from hybrid.training.learner import fit_pack
from hybrid.types import Array
from sweeps.report.uneven import evidence_of
from sweeps.statistics import intervals
from sweeps.statistics.design import Design
from sweeps.statistics.estimates import Estimates
from sweeps.statistics.evidence import Evidence
from sweeps.statistics.intervals import kept_weights

LEVEL = 0.05
_PREVALENCES = (0.5, 0.3, 0.2, 0.1)  # of several labels, of which a tenth is missing
_BAG_SIZE, _INSTANCE_NOISE = 4, 0.5
_RIDGE, _RIDGE_NOISE = 10.0, 0.2


@dataclass(frozen=True)
class Case:
    name: str
    shifts: tuple[float, ...] = (
        0.0,
        0.0,
    )  # of each method's own features; the last is the baseline
    shared: float | None = None  # the shift of the siblings' common features
    samples: int = 100
    positives: float = 0.5  # in survival, the share of events
    classes: int = 2
    group_size: int = 1  # bags of a group share their class and most of their noise
    kernel: bool = False
    noise: float = 0.5  # of siblings' weights
    splits: Splits = field(default_factory=lambda: Splits(repeats=100))
    metric: Metric = AUC
    task: str = Classification.name
    heavy_tails: bool = False  # of a number's noise, which then follows Student's t with 3 degrees
    network: bool = False  # the methods are real networks, on bags of four instances
    external: float = 0.0  # the share of the bags that no model trains on, and that all score
    sites: tuple[int, ...] = ()  # the sizes of sites that are left out in turn, in place of splits
    averaged: bool = False  # as a headline, over the methods that don't look ruinous


class Simulation:
    """The labels and the splits are fixed. Each world draws new features."""

    def __init__(self, case: Case) -> None:
        self.case, self.groups = case, np.arange(case.samples) // case.group_size
        self.task, self.labels, self.signal = self._targets()
        groups = self.groups if case.group_size > 1 else None
        places = case.splits.places(case.splits.repeats)
        strata = self.task.strata(self.labels)
        outside = np.empty(0, int)
        if case.external:
            outside = Splits(test_fraction=case.external).split(strata, 0, 0, groups).test
            strata = np.where(np.isin(np.arange(case.samples), outside), UNLABELLED, strata)
        tests = [case.splits.split(strata, *place[:2], groups).test for place in places]
        if case.sites:
            shuffled = np.random.default_rng(0).permutation(case.samples)
            tests = np.split(shuffled, np.cumsum(case.sites)[:-1])
        self.training = np.ones((len(tests), case.samples), dtype=bool)  # [split, bag]
        for training, test in zip(self.training, tests, strict=True):
            training[test] = training[outside] = False
        self.trained_ratio = self.training.sum() / sum(map(len, tests))
        scored = [outside] * len(tests) if case.external else tests
        self.split_of_row = np.repeat(np.arange(len(scored)), list(map(len, scored)))
        self.bag_of_row = np.concatenate(scored)

    def _targets(self) -> tuple[Task, Array, Array]:
        """With what the features see of them, [bag, signal]."""
        case, place = self.case, self.groups / (self.groups.max() + 1)
        two = place >= 1 - case.positives - 1e-9
        labels = (two if case.classes == 2 else place * case.classes + 1e-9).astype(int)
        return Classification(case.classes), labels, labels[:, None] - (case.classes - 1) / 2

    @cached_property
    def means(self) -> Array:
        """[split, class, bag]."""
        members = self.training[:, None] & (self.labels == np.arange(self.case.classes)[:, None])
        return np.asarray(members / members.sum(axis=2, keepdims=True))

    def _features(self, count: int, shift: float, random: np.random.Generator) -> Array:
        common = 0.75 * (self.case.group_size > 1)
        of_group = random.standard_normal((self.groups.max() + 1, count))[self.groups]
        of_bag = random.standard_normal((self.case.samples, count))
        signal = shift * self.signal[:, np.arange(count) % self.signal.shape[1]]
        return np.sqrt(common) * of_group + np.sqrt(1 - common) * of_bag + signal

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

    def evidence(self, random: np.random.Generator) -> Evidence:
        """Of all methods, in a new world."""
        case, count, splits = self.case, len(self.case.shifts), len(self.training)
        siblings = case.shared is not None
        shared = self._features(10 * siblings, case.shared or 0.0, random)
        private = (self._features(1 if siblings else 5, shift, random) for shift in case.shifts)
        logits = np.concatenate([self._logits(np.c_[shared, x], random) for x in private])
        trial = (splits * np.arange(count)[:, None] + self.split_of_row).ravel()
        bags = np.tile(self.bag_of_row, count)
        tested = self.task.tested(trial, self.labels[bags], logits)
        setting, split = np.divmod(np.arange(count * splits), splits)
        design = Design.of(
            tested, self.groups[bags], count, setting, split, trained_ratio=self.trained_ratio
        )
        return evidence_of(design, self.task.metric_named(case.metric.key))

    def world(self, random: np.random.Generator) -> Estimates:
        """Each method against the last."""
        case, count, evidence = self.case, len(self.case.shifts), self.evidence(random)
        pairs = np.c_[np.arange(count - 1), np.full(count - 1, count - 1)]
        each = evidence.differences(pairs)
        if not case.averaged:
            return each
        high = intervals.intervals(each, intervals.simultaneous_level(each, LEVEL)).high
        kept = kept_weights(each.value, high < 0, margin=0.02)
        return evidence.differences(pairs, [np.flatnonzero(kept)])


class OtherTask(Simulation):
    """Each method is a ridge regression on the target, or on a martingale residual of survival."""

    def _targets(self) -> tuple[Task, Array, Array]:
        case, random = self.case, np.random.default_rng(1)
        hidden = random.standard_normal((self.groups.max() + 1, len(_PREVALENCES)))[self.groups]
        if case.task == Regression.name:
            noise = case.heavy_tails * random.standard_t(3, case.samples)
            return Regression(), hidden[:, 0] + noise, hidden[:, :1] / 2
        if case.task == Survival.name:
            times = np.log(random.exponential(size=(2, case.samples)))
            times[0] -= hidden[:, 0]
            times[1] += np.quantile(times[0] - times[1], case.positives)  # of censoring
            seen = np.exp(times.min(axis=0)).round(2)  # with some ties
            return Survival(), np.c_[seen, times[0] < times[1]], hidden[:, :1] / 2
        present = hidden > np.diag(np.quantile(hidden, 1 - np.array(_PREVALENCES), axis=0))
        labels = np.where(random.random(present.shape) < 0.1, np.nan, present)
        return Multilabel(tuple(map(str, _PREVALENCES))), labels, present - 0.5

    @cached_property
    def responses(self) -> Array:
        """[split, bag, output], from each split's training bags alone."""
        if self.case.task == Survival.name:
            each = [self.task.encoded(self.labels, np.flatnonzero(rows)) for rows in self.training]
            return 2 * np.array([encoded[:, [1]] - encoded[:, [2]] for encoded in each])
        values = self.labels.reshape(self.case.samples, -1) * (1 + self.task.has_classes)
        return np.array(
            [
                np.where(np.isnan(values), np.nanmean(values[rows], 0), values)
                for rows in self.training
            ]
        )

    def _logits(self, x: Array, random: np.random.Generator) -> Array:
        inputs = np.c_[x, np.ones(len(x))]
        seen = (self.training[:, :, None] * inputs).swapaxes(1, 2)  # [split, feature, bag]
        penalty = _RIDGE * np.diag([1] * x.shape[1] + [0])
        weights = np.linalg.solve(seen @ inputs + penalty, seen @ self.responses)
        if self.case.shared is not None:
            weights += _RIDGE_NOISE * self.case.noise * random.standard_normal(weights.shape)
        return np.einsum("rfo,rf->ro", weights[self.split_of_row], inputs[self.bag_of_row])


class Networks(Simulation):
    """Each method is the thesis's network, whose initialisation gives it training noise."""

    settings = resolve({"method": "discriminative", "steps": 100, "learning_rate": 0.005})

    def _logits(self, x: Array, random: np.random.Generator) -> Array:
        instances = np.repeat(x, _BAG_SIZE, axis=0)
        instances += _INSTANCE_NOISE * random.standard_normal(instances.shape)
        bags = Bags.of(instances.astype(np.float32), np.full(len(x), _BAG_SIZE))
        jobs = [
            Job(self.settings, bags, self.labels, np.flatnonzero(rows), self.task, int(seed))
            for rows, seed in zip(
                self.training, random.integers(2**31, size=len(self.training)), strict=True
            )
        ]
        logits = np.array([model.logits(bags) for model in fit_pack(jobs)])
        return logits[self.split_of_row, self.bag_of_row]


def simulation_of(case: Case) -> Simulation:
    if case.network:
        return Networks(case)
    return (Simulation if case.task == Classification.name else OtherTask)(case)
