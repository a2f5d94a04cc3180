"""One network, ready to train: its modules, scaled batches and random streams."""

import heapq
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from hybrid.data.bags import Bags
from hybrid.nn import vae
from hybrid.nn.architectures import new_architecture, running
from hybrid.nn.draws import Draws, Streams
from hybrid.nn.layers import Weights, draw_weights, weights_of
from hybrid.nn.objectives import Objective
from hybrid.nn.rehearsal import rehearse
from hybrid.seeds import derive_seed, stream
from hybrid.splits import Splits
from hybrid.training.job import Compute, Job
from hybrid.training.scaling import Scaler
from hybrid.types import Array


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
        if fraction := job.settings["validation_fraction"]:
            splits = Splits(test_fraction=max(fraction, 0.01))
            split = job.inner_split(splits, derive_seed("validation", *self._key))
            if job.task.known(job.labels[split.train]).any():
                job, self.validation_rows = replace(job, rows=split.train), split.test
        self.job = job

    @cached_property
    def modules(self) -> torch.nn.ModuleDict:
        """The classifier starts from its seed and its shape alone, whatever the objective."""
        shape = (self.settings, self.job.bags.features, self.job.outputs)
        with running(self.settings, self.seed):
            parts = {"classifier": new_architecture(*shape, self.compute.dtype)}
        modules = torch.nn.ModuleDict(parts)
        if self.objective.has_vae:
            modules["vae"] = vae.Vae(*shape).to(getattr(torch, self.compute.dtype))
        for name, module in modules.items():
            draw_weights(module, stream(name, *self._key))
        return modules

    def weights(self) -> Weights:
        """A copy of what the modules hold now."""
        weights = weights_of(self.modules["classifier"])
        if self.objective.has_vae:
            weights |= weights_of(self.modules["vae"], vae.PREFIX)
        return weights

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

    def draw(self, number: int) -> Draws:
        """The random numbers of one step on that batch."""
        sizes = self.job.bags.sizes[self.batch_rows[number]]
        own = self.modules["classifier"].draw(self.streams, len(sizes))  # type: ignore[operator]
        return own | self.objective.draw(self.streams, sizes)
