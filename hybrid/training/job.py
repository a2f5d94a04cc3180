"""What goes into training."""

import time
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeVar, cast

import numpy as np

from hybrid.errors import InputError, listing
from hybrid.samples.bags import Bags
from hybrid.samples.nodes import Node
from hybrid.seeds import stream
from hybrid.splits import Split, Splits
from hybrid.splits.plan import no_bags
from hybrid.tasks import Task
from hybrid.training.settings import Settings
from hybrid.types import Array

T = TypeVar("T")
_SPARED = "spared seconds"
DEVICES = ("cpu", "cuda", "mps")
SPEEDUPS = ("bf16", "graphs", "compile")


@dataclass(frozen=True)
class Compute:
    """These choices change how a model is computed, but never its mathematics."""

    device: str = "cpu"
    dtype: Literal["float32", "float64"] = "float32"
    fused: bool = True  # use the compiled kernels where they apply
    speedups: frozenset[str] = frozenset()  # of the torch engine

    @classmethod
    def checked(cls, device: str, speedups: Iterable[str] = ()) -> Self:
        """Make it of a user's values."""
        compute = cls(str(device), speedups=frozenset(speedups))
        if compute.device_kind not in DEVICES:
            raise InputError(f"`device` must be cpu, cuda or mps, not {device!r}.")
        if unknown := sorted(compute.speedups - set(SPEEDUPS)):
            raise InputError(f"`speedups` are among {listing(SPEEDUPS)}, not {listing(unknown)}.")
        if compute.speedups and compute.device_kind != "cuda":
            raise InputError("`speedups` are for NVIDIA's cards. Set `device` to cuda.")
        return compute

    @property
    def device_kind(self) -> str:
        return self.device.partition(":")[0]


@dataclass(frozen=True, eq=False)
class Job:
    """A job trains one model on the bags `rows`. The jobs of a pack share their `bags`."""

    settings: Settings
    bags: Bags
    labels: Array  # [bag, ...]: the task's targets
    rows: Array
    task: Task
    seed: int = 0
    init: int = 0
    groups: Array | None = None  # [bag]
    weights: Array | None = None  # [bag], positive; they multiply those of class_weight
    validation: Array = field(default_factory=no_bags)  # for early stopping and the threshold
    samples: Node | None = None  # if they are more than `bags`, which is then one view of them
    shared: dict[Hashable, Any] | None = None  # with other jobs, as `once` keeps it

    @property
    def source(self) -> Node:
        """What the job's model predicts from."""
        return self.bags if self.samples is None else self.samples

    @property
    def outputs(self) -> int:
        return self.task.outputs

    @property
    def labelled_rows(self) -> Array:
        return np.asarray(self.rows[self.task.known(self.labels[self.rows])])

    @property
    def identity(self) -> Hashable:
        """A key that is equal for jobs that differ in nothing but their method."""
        arrays = self.rows, self.labels, self.bag_weights()
        return id(self.bags), id(self.groups), self.seed, self.init, *(a.tobytes() for a in arrays)

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        """Do some work, unless a job with the same `identity` has done it under this key."""
        if self.shared is None:
            return work()
        if (key := (key, self.identity)) not in self.shared:
            started = self.clock()
            self.shared[key] = work(), self.clock() - started
        else:
            self.count_spared(self.shared[key][1])
        return cast(T, self.shared[key][0])

    def count_spared(self, seconds: float) -> None:
        """Put on the `clock` the time of work that another job did for this one."""
        if self.shared is not None:
            self.shared[_SPARED] = self.shared.get(_SPARED, 0.0) + seconds

    def clock(self) -> float:
        """Count the seconds as they would pass if no work were shared."""
        return time.perf_counter() + (self.shared or {}).get(_SPARED, 0.0)

    def class_counts(self) -> Array:
        """Count the training bags of each class, in a job that has one label."""
        return np.asarray(self.task.class_counts(self.labels[self.rows])[0])

    def of_each_label(self) -> list["Job"]:
        """Return a job for each of several labels, without the bags that lack it, or this job."""
        if not (task := self.task.task_of_a_label):
            return [self]
        return [
            replace(self, task=task, labels=labels, rows=self.rows[labels[self.rows] >= 0])
            for labels in self.task.class_numbers(self.labels).T
        ]

    def bag_weights(self) -> Array:
        """Weigh each term of the loss, as [bag] or [bag, label]. The weights are 1 on average.

        A term with no target weighs nothing.
        """
        known = self.task.known_terms(self.labels)
        weights = known.astype(float)
        if self.settings["class_weight"] == "balanced":
            counts = self.task.class_counts(self.labels[self.rows])
            of_class = 1 / np.maximum(counts, 1)
            total = np.maximum(np.vecdot(of_class, counts), 1e-9)
            of_class = of_class * counts.sum(axis=1)[:, None] / total[:, None]
            of_term = of_class[np.arange(len(counts)), self.task.class_numbers(self.labels)]
            weights *= of_term.reshape(known.shape)
        if self.weights is not None:
            weights = (weights.T * self.weights).T
            weights /= weights[self.rows][known[self.rows]].mean()
        return weights

    def visible(self) -> "Job":
        """Hide from the method the test bags' labels, and those beyond `labelled_fraction`.

        Which labels are hidden depends on the seed alone, so it is the same for every method, and a
        larger fraction only adds labels.
        """
        fraction, order = self.settings["labelled_fraction"], self.labelled_rows
        if fraction < 1:
            order = stream("labels", self.seed).permutation(order)
        strata = self.task.strata(self.labels[order])
        labels = np.full_like(self.labels, self.task.unknown)
        for stratum in np.unique(strata):
            members = order[strata == stratum]
            shown = members[: max(1, round(fraction * len(members)))]
            labels[shown] = self.labels[shown]
        labels[self.validation] = self.labels[self.validation]
        job = replace(
            self, settings=self.settings.with_values(labelled_fraction=1.0), labels=labels
        )
        return job if self.settings.uses_unlabelled else replace(job, rows=job.labelled_rows)

    def inner_split(self, splits: Splits, seed: int, fold: int = 0) -> Split:
        """Split the training bags, with their strata and groups."""
        groups = None if self.groups is None else self.groups[self.rows]
        split = splits.split(self.task.strata(self.labels[self.rows]), seed, fold, groups)
        return Split(self.rows[split.train], self.rows[split.test])

    def inner_folds(self, folds: int, seed: int) -> list[Split]:
        """Return `folds` stratified folds, or fewer where the bags or groups don't fill them."""
        splits = Splits(kind="kfold", folds=folds)
        drawn = (self.inner_split(splits, seed, fold) for fold in range(folds))
        return [s for s in drawn if len(s.test) and self.task.known(self.labels[s.train]).any()]
