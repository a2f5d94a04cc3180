"""One network, ready to train: its scaled batches, first weights and random streams."""

import heapq
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from hybrid.bags import Array, Bags
from hybrid.dataset import UNLABELLED
from hybrid.jobs import Compute, Job
from hybrid.network.classifier import new_classifier, pooled_width
from hybrid.network.layers import Weights
from hybrid.network.vae import new_vae
from hybrid.scaling import Scaler
from hybrid.seeds import derive_seed, stream
from hybrid.splits import Splits


@dataclass(frozen=True)
class Batch:
    """Scaled bags, and how much of each loss term each bag adds. All arrays are [bag]."""

    bags: Bags
    labels: Array  # 0 for an unlabelled bag, whose label weights are zero
    label_weights: Array  # of the cross-entropy; they sum to 1 over a full batch
    bound_weights: Array  # of J at the bag's label
    posterior_weights: Array  # of U


class Member:
    def __init__(self, job: Job, replica: int, compute: Compute) -> None:
        """`replica` numbers the networks of an ensemble."""
        self.settings, self.compute = job.settings, compute
        self._key = (job.seed, job.init, replica)
        self._generators: dict[str, torch.Generator] = {}
        self.scaler = Scaler.fit(job.settings.scaling, job.bags.take(job.rows).instances)
        self.validation_rows = np.empty(0, dtype=int)
        if job.settings.validation_fraction:
            splits = Splits(test_fraction=max(job.settings.validation_fraction, 0.01))
            split = job.inner_split(splits, derive_seed("validation", *self._key))
            if (job.labels[split.train] != UNLABELLED).any():
                job, self.validation_rows = replace(job, rows=split.train), split.test
        self.job = job

    @cached_property
    def log_prior(self) -> Array:
        counts = np.maximum(self.job.class_counts(), 1)
        return np.asarray(np.log(counts / counts.sum()))

    def first_weights(self) -> Weights:
        """The classifier's depend on the seed and its shape alone, so methods start alike."""
        shape = (self.settings, self.job.bags.features, self.job.classes)
        weights = new_classifier(*shape, stream("classifier", *self._key))
        if self.settings.traits.has_vae:
            weights.update(new_vae(*shape, stream("vae", *self._key)))
        return {name: array.astype(self.compute.dtype) for name, array in weights.items()}

    @cached_property
    def batch_rows(self) -> list[Array]:
        """The bags of each batch. Step t trains on batch t modulo their number."""
        rows, sizes = self.job.rows, self.job.bags.sizes
        count = min(math.ceil(sizes[rows].sum() / self.settings.batch_instances), len(rows))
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

    def batch(self, number: int) -> Batch:
        job, rows = self.job, self.batch_rows[number]
        # Each batch stands for all the bags, so ν and the weight decay keep their meaning.
        scale = float(len(self.batch_rows))
        labelled = job.labels[rows] != UNLABELLED
        on_label, on_posterior = labelled, ~labelled
        if self.settings.method == "hybrid_vae":
            on_label = labelled & (self.settings.weighting == "equations")
            on_posterior = labelled
        return Batch(
            self.scaler.transform(job.bags.take(rows)),
            np.maximum(job.labels[rows], 0),
            scale * job.bag_weights()[rows] / len(job.labelled_rows),
            scale * on_label,
            scale * on_posterior,
        )

    @property
    def classifier_decay(self) -> float:
        """The L2 penalty joins the cross-entropy under ν, so a large ν still gives D."""
        settings = self.settings
        factor = settings.discriminative_weight if settings.traits.has_vae else 1.0
        return factor * settings.weight_decay

    def draw_noise(self, instances: int) -> Tensor:
        """ε of the reparameterised sample, [latent, instance]."""
        shape, generator = (self.settings.latent, instances), self._generator("noise")
        return torch.randn(shape, generator=generator, device=self.compute.device)

    def draw_keep(self, bags: int) -> Tensor:
        """The dropout mask of the pooled vector, [pooled unit, bag]."""
        shape, rate = (pooled_width(self.settings), bags), self.settings.dropout
        draws = torch.rand(shape, generator=self._generator("dropout"), device=self.compute.device)
        return (draws >= rate) / (1 - rate)

    def draw_rivals(self, bags: int) -> Tensor:
        """The M bags in the contrastive term's softmax, as a mask [bag]."""
        order = torch.randperm(
            bags, generator=self._generator("rivals"), device=self.compute.device
        )
        return order < (self.settings.contrast_bags or bags)

    def _generator(self, purpose: str) -> torch.Generator:
        if purpose not in self._generators:
            device = self.compute.device if self.compute.device.startswith("cuda") else "cpu"
            seed = derive_seed(purpose, *self._key)
            self._generators[purpose] = torch.Generator(device).manual_seed(seed)
        return self._generators[purpose]
