"""Support vector machines on three views of a bag, each relative to the training bags.

miles       closeness to each training instance (after Chen, Bi and Wang 2006)
mind        the mean-minimum distance to each training bag (Cheplygina, Tax and Loog 2015)
set_kernel  the normalised sum of Gaussian similarities (Gärtner, Flach, Kowalczyk and Smola 2002)
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hybrid.data.bags import Bags
from hybrid.data.source import size_cap
from hybrid.learners.calibration import Validated, calibrated_blend, calibration_folds, no_scores
from hybrid.learners.classic import distances, refuse_survival
from hybrid.learners.classic.svm import Svm, fit_svm, reference_rows
from hybrid.learners.in_memory import IN_MEMORY_OPTIONS, InMemoryLearner
from hybrid.options import Options, number
from hybrid.storage.kinds import Storable
from hybrid.tasks import Task
from hybrid.training.job import Compute, Job
from hybrid.training.model import Model
from hybrid.training.scaling import Scaler, Scaling
from hybrid.training.settings import Settings
from hybrid.types import Array

_MOST_BAGS = 2000
_MOST_INSTANCES = 4000
_LARGEST_BAG = 1000
_WIDTH = 0.25  # of the set kernel, as a share of the mean squared distance
_CHUNK = 2000


@dataclass(frozen=True, eq=False)
class View(Storable, kind="view"):
    kind: str
    scaler: Scaler
    reference: Bags  # scaled and thinned training bags
    cap: int  # the most instances that a reference bag kept
    spread: float  # the mean squared distance between reference instances

    def is_sound(self) -> bool:
        return bool(np.isclose(self.spread, distances.spread_of(self.reference), rtol=1e-4))

    def embed(self, bags: Bags) -> Array:
        """[bag, column], from raw bags."""
        scaled = (self.scaler.transform(chunk) for chunk in bags.chunks(_CHUNK))
        if self.kind == "miles":
            nearest = [distances.nearest_to_instances(chunk, self.reference) for chunk in scaled]
            return np.exp(-np.sqrt(np.concatenate(nearest, dtype=np.float64) / self.spread))
        if self.kind == "mind":
            means = [distances.mean_nearest_to_bags(chunk, self.reference) for chunk in scaled]
            return np.asarray(np.sqrt(np.concatenate(means) / self.spread))
        width = self.spread * _WIDTH
        thinned = (distances.thin(chunk, self.cap) for chunk in scaled)
        rows = [
            distances.set_kernel(t, self.reference, width) / distances.set_norms(t, width)[:, None]
            for t in thinned
        ]
        return np.asarray(np.concatenate(rows) / distances.set_norms(self.reference, width))

    @property
    def column_owners(self) -> Array:
        """The reference bag behind each column."""
        return self.reference.owners if self.kind == "miles" else np.arange(len(self.reference))


@dataclass(eq=False, kw_only=True)
class KernelMachine(Model, kind="kernel_machine"):
    view: View
    svm: Svm

    holds_instances: ClassVar[bool] = True

    def logits(self, bags: Bags) -> Array:
        return np.concatenate(
            [self.svm.scores(self.view.embed(c)) for c in bags.counted_chunks(_CHUNK)]
        )

    def instance_logits(self, bags: Bags) -> Array:
        """A lone instance is far from every bag that MILES has seen, where its kernel says nothing.

        So the machine is linearised at the instance's bag.
        """
        if self.view.kind != "miles":
            return super().instance_logits(bags)
        logits = [np.empty((0, len(self.svm.intercepts)))]
        for chunk in bags.chunks(_CHUNK):
            whole = self.view.embed(chunk)
            for alone, owners in chunk.lone_instances(_CHUNK):
                logits.append(self.svm.linearised(whole, self.view.embed(alone), owners))
        return np.concatenate(logits)


def validated_machine(job: Job, settings: Settings) -> Validated:
    rows = reference_rows(job, _MOST_BAGS)
    scaler = Scaler.fit(settings["scaling"], job.bags, rows)
    cap = min(size_cap(job.bags.sizes[rows], _MOST_INSTANCES), _LARGEST_BAG)
    thinned = (distances.thin(scaler.transform(p.in_memory()), cap) for p in job.bags.parts(rows))
    reference = Bags(
        np.concatenate([p.instances for p in thinned]), job.bags.sizes[rows].clip(max=cap)
    )
    view = View(settings.method, scaler, reference, cap, distances.spread_of(reference))
    embedded = np.concatenate([view.embed(part.in_memory()) for part in job.bags.parts(rows)])
    held_out, cost = no_scores(job), settings["cost"]
    kept_as = None if settings.method == "set_kernel" else np.float32
    for fold in calibration_folds(job):
        train, test = np.isin(rows, fold.train), np.isin(rows, fold.test)
        # A held-out bag must not find itself among the references.
        columns = embedded[:, train[view.column_owners]]
        if columns.size:
            svm = fit_svm(columns[train], rows[train], job, cost, kept_as)
            held_out[rows[test]] = svm.scores(columns[test])
    return Validated(
        KernelMachine(view=view, svm=fit_svm(embedded, rows, job, cost, kept_as)), held_out
    )


class MachineOptions(Options):
    scaling: Scaling = "standard"
    cost: float = number(10.0, 1e-6, 1e6, "C, the SVM's cost of a violated margin.")


class Machine(InMemoryLearner):
    option_groups = (MachineOptions, *IN_MEMORY_OPTIONS)

    def check_task(self, settings: Settings, task: Task) -> None:
        refuse_survival(self.name, task)
        super().check_task(settings, task)

    def fit_one(self, job: Job, compute: Compute) -> Model:
        return calibrated_blend([validated_machine(job, job.settings)], job)


class Miles(Machine):
    name = "miles"
    about = "A support vector machine on a bag's closeness to each training instance."


class Mind(Machine):
    name = "mind"
    about = "A support vector machine on a bag's mean-minimum distance to each training bag."


class SetKernel(Machine):
    name = "set_kernel"
    about = "A support vector machine on the summed similarity of two bags' instances."
