"""One network, ready to train: its modules, scaled batches and random streams."""

import heapq
import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch

from hybrid.data.bags import Bags
from hybrid.nn import vae
from hybrid.nn.architectures import Architecture, new_architecture, running
from hybrid.nn.draws import Draws, Streams
from hybrid.nn.layers import Weights, drawn_weights, load_weights
from hybrid.nn.objectives import Objective
from hybrid.nn.rehearsal import rehearse
from hybrid.seeds import derive_seed, stream
from hybrid.splits import Splits
from hybrid.training.job import Compute, Job
from hybrid.training.scaling import Scaler
from hybrid.training.settings import Settings
from hybrid.types import Array

CLASSIFIER = ""
Modules = dict[str, Any]  # by the prefix of their weights' names
_STREAMS = {CLASSIFIER: "classifier", vae.PREFIX: "vae"}


def _modules(settings: Settings, features: int, outputs: int, dtype: str, has_vae: bool) -> Modules:
    modules: Modules = {CLASSIFIER: new_architecture(settings, features, outputs, dtype)}
    if has_vae:
        modules[vae.PREFIX] = vae.Vae(settings, features, outputs).to(getattr(torch, dtype))
    return modules


# The kernels need only the modules' shapes, and building those costs many of their steps.
_blank_modules = lru_cache(maxsize=8)(_modules)


@dataclass(frozen=True)
class ScaledBags:
    """One batch in NumPy. The arrays are [bag], and mean what they do in `batches.Batch`."""

    bags: Bags
    labels: Array
    label_weights: Array
    labelled: Array
    unlabelled: Array


class Member:
    def __init__(self, job: Job, objective: Objective, replica: int, compute: Compute) -> None:
        """`replica` numbers the networks of an ensemble."""
        self.settings, self.objective, self.compute = job.settings, objective, compute
        self._key = (job.seed, job.init, replica)
        self.seed = derive_seed("plug-in", *self._key)
        self.streams = Streams(self._key, compute.device)
        self.habits = rehearse(job.settings, job.bags.features, job.outputs)
        self.scaler = Scaler.fit(job.settings["scaling"], job.bags.take(job.rows).instances)
        self.validation_rows = np.empty(0, dtype=int)
        fraction = job.settings["validation_fraction"]
        if fraction and len(job.validation):
            self.validation_rows = job.validation
        elif fraction:
            splits = Splits(test_fraction=max(fraction, 0.01))
            split = job.inner_split(splits, derive_seed("validation", *self._key))
            if job.task.known(job.labels[split.train]).any():
                job, self.validation_rows = replace(job, rows=split.train), split.test
        self.job = job

    def new_modules(self) -> Modules:
        """With their first weights."""
        with running(self.settings, self.seed):
            modules = _modules(*self._shape)
        weights = self.first_weights(modules)
        for prefix, module in modules.items():
            load_weights(module, weights, prefix)
        return modules

    def first_weights(self, modules: Modules | None = None) -> Weights:
        """The classifier's follow from the seed and its shape alone, whatever the objective."""
        weights: Weights = {}
        for prefix, module in (modules or _blank_modules(*self._shape)).items():
            weights |= drawn_weights(module, stream(_STREAMS[prefix], *self._key), prefix)
        return weights

    @property
    def _shape(self) -> tuple[Settings, int, int, str, bool]:
        job, dtype = self.job, self.compute.dtype
        return self.settings, job.bags.features, job.outputs, dtype, self.objective.has_vae

    @cached_property
    def log_prior(self) -> Array:
        counts = np.maximum(self.job.class_counts(), 1)
        return np.asarray(np.log(counts / counts.sum()))

    @cached_property
    def batch_rows(self) -> list[Array]:
        """The bags of each batch. Step t trains on batch t modulo their number."""
        rows, sizes = self.job.rows, self.job.bags.sizes
        count = min(math.ceil(sizes[rows].sum() / self.settings["batch_instances"]), len(rows))
        if count <= 1:
            return [rows]
        shuffled = stream("batches", *self._key).permutation(rows)
        batches: list[list[int]] = [[] for _ in range(count)]
        loads = [(0, number) for number in range(count)]
        for row in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
            load, lightest = loads[0]
            batches[lightest].append(row)
            heapq.heapreplace(loads, (load + sizes[row] + 1, lightest))
        return [np.sort(batch) for batch in batches]

    def batch(self, number: int) -> ScaledBags:
        job, rows = self.job, self.batch_rows[number]
        # Each batch stands for all the bags, so ν and the weight decay keep their meaning.
        scale = float(len(self.batch_rows))
        labelled = job.task.known(job.labels[rows])
        return ScaledBags(
            self.scaler.transform(job.bags.take(rows)),
            np.where(labelled, job.labels[rows], 0),
            scale * job.bag_weights()[rows] / len(job.labelled_rows),
            scale * labelled,
            scale * ~labelled,
        )

    def draw(self, sizes: Array, classifier: Architecture | None = None) -> Draws:
        """The random numbers of one step, on bags of these sizes."""
        module = classifier or _blank_modules(*self._shape)[CLASSIFIER]
        return module.draw(self.streams, len(sizes)) | self.objective.draw(self.streams, sizes)
