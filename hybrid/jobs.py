"""What goes into training, what comes out, and the one door to every method."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, Literal

import numpy as np

from hybrid.bags import Array, Bags
from hybrid.dataset import UNLABELLED
from hybrid.seeds import stream
from hybrid.settings import Settings
from hybrid.splits import Split, Splits


@dataclass(frozen=True)
class Compute:
    """How to compute. None of it changes the mathematics."""

    device: str = "cpu"
    dtype: Literal["float32", "float64"] = "float32"
    fused: bool = True  # use the compiled kernels where they apply


@dataclass(frozen=True, eq=False)
class Job:
    """One model to train on the bags `rows`. The jobs of a pack share `bags` without copying."""

    settings: Settings
    bags: Bags
    labels: Array  # [bag]
    rows: Array
    classes: int
    seed: int = 0
    init: int = 0
    groups: Array | None = None  # [bag]
    class_weights: Array | None = None  # [class]; overrides the setting class_weight

    @property
    def labelled_rows(self) -> Array:
        return np.asarray(self.rows[self.labels[self.rows] != UNLABELLED])

    def class_counts(self) -> Array:
        return np.bincount(self.labels[self.labelled_rows], minlength=self.classes)

    def bag_weights(self) -> Array:
        """The weight of each bag's label, [bag]: zero if it has none, and 1 on average."""
        counts, weights = self.class_counts(), self.class_weights
        if weights is None:
            balanced = self.settings.class_weight == "balanced"
            weights = 1 / np.maximum(counts, 1) if balanced else np.ones(self.classes)
        weights = weights * counts.sum() / (weights @ counts)
        return np.where(self.labels == UNLABELLED, 0.0, weights[self.labels])

    def visible(self) -> "Job":
        """The job as its method sees it: no label outside `rows`, and `labelled_fraction` applied.

        Which labels are hidden depends on the seed alone, so it is the same for every method, and a
        larger fraction only adds labels.
        """
        labels = np.full(len(self.labels), UNLABELLED)
        order = self.labelled_rows
        if self.settings.labelled_fraction < 1:
            order = stream("labels", self.seed).permutation(order)
        for label in range(self.classes):
            members = order[self.labels[order] == label]
            labels[members[: max(1, round(self.settings.labelled_fraction * len(members)))]] = label
        settings = self.settings.model_copy(update={"labelled_fraction": 1.0})
        job = replace(self, settings=settings, labels=labels)
        return job if settings.traits.uses_unlabelled else replace(job, rows=job.labelled_rows)

    def inner_split(self, splits: Splits, seed: int, fold: int = 0) -> Split:
        """A split of the training bags."""
        groups = None if self.groups is None else self.groups[self.rows]
        split = splits.split(self.labels[self.rows], seed, fold, groups)
        return Split(self.rows[split.train], self.rows[split.test])

    def inner_folds(self, folds: int, seed: int) -> list[Split]:
        """Up to `folds` stratified folds; fewer where the bags or groups don't fill them."""
        splits = Splits(kind="kfold", folds=folds)
        found = (self.inner_split(splits, seed, fold) for fold in range(folds))
        return [s for s in found if len(s.test) and (self.labels[s.train] != UNLABELLED).any()]


@dataclass(eq=False, kw_only=True)
class Model(ABC):
    """A trained classifier. Its fields hold only arrays, plain values and other models."""

    threshold: float = 0.0  # the log-odds above which the second of two classes is predicted
    diagnostics: dict[str, Any] = field(default_factory=dict)

    @abstractmethod
    def logits(self, bags: Bags) -> Array:
        """[bag, class] in float64, from raw features. A bag's logits depend on no other bag."""

    def instance_logits(self, bags: Bags) -> Array:
        """[instance, class]: the logits of a bag that holds that instance alone."""
        return self.logits(bags.singletons())


def fit_pack(jobs: Sequence[Job], compute: Compute | None = None) -> list[Model]:
    """Train every job. Each model is the one that its job would give alone."""
    by_fitter = defaultdict(list)
    for number, job in enumerate(jobs):
        by_fitter[job.settings.traits.fitter].append(number)
    models: dict[int, Model] = {}
    for fitter, numbers in by_fitter.items():
        fitted = import_module(fitter).fit(
            [jobs[n].visible() for n in numbers], compute or Compute()
        )
        models.update(zip(numbers, fitted, strict=True))
    return [models[number] for number in range(len(jobs))]
