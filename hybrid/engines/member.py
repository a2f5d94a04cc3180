"""One network, ready to train: its modules, scaled batches and random streams."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from hybrid.conversion import copy_converted
from hybrid.engines.batching import Batching
from hybrid.networks import vae
from hybrid.networks.architectures import has_padded_module, new_classifier, running
from hybrid.networks.batches import Draws, Streams
from hybrid.networks.classifiers import Classifier
from hybrid.networks.layers import Weights, drawn_weights, set_dtype
from hybrid.networks.objectives import Objective
from hybrid.networks.rehearsal import rehearse
from hybrid.samples.bags import Bags
from hybrid.samples.scaling import Scaler
from hybrid.seeds import derive_seed, stream
from hybrid.splits import Splits
from hybrid.training.job import Compute, Job
from hybrid.training.settings import Settings
from hybrid.types import Array

CLASSIFIER = ""
Modules = dict[str, Any]  # by the prefix of their weights' names
_STREAMS = {CLASSIFIER: "classifier", vae.PREFIX: "vae"}


def _modules(
    settings: Settings, features: int, outputs: int, dtype: str, vae_classes: int
) -> Modules:
    """Build the classifier, and a VAE if `vae_classes` is above zero."""
    modules: Modules = {CLASSIFIER: new_classifier(settings, features, outputs)}
    if vae_classes:
        modules[vae.PREFIX] = vae.Vae(settings, features, vae_classes)
    for module in modules.values():
        set_dtype(module, dtype)
    return modules


# The kernels need only the modules' shapes, and building those costs many of their steps.
_blank_modules = lru_cache(maxsize=8)(_modules)


class Targets(NamedTuple):
    """Each is [bag, ...], and means what it does in `batches.Batch`."""

    labels: Array
    label_weights: Array
    labelled: Array
    unlabelled: Array


@dataclass(frozen=True)
class ScaledBags:
    """One batch in NumPy. The arrays mean what they do in `batches.Batch`."""

    bags: Bags
    whole_sizes: Array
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
        self.rewind()
        self.behaviour = rehearse(job)
        self.scaler = Scaler.fit(job.settings["scaling"], job.bags, job.rows)
        self.validation_rows = np.empty(0, dtype=int)
        fraction = job.settings["validation_fraction"]
        if fraction and len(job.validation):
            self.validation_rows = job.validation
        elif fraction:
            splits = Splits(test_fraction=max(fraction, 0.01))
            split = job.inner_split(splits, derive_seed("validation", *self._key))
            if job.task.known(job.labels[split.train]).any():
                job, self.validation_rows = replace(job, rows=split.train), split.test
        self.job, self.batching = job, Batching(job, self._key)
        objective.name_loss(in_one_batch=self.batching.count == 1)
        self._bag_weights, self._known = job.bag_weights(), job.task.known_terms(job.labels)
        self._known_count = int(self._known[job.rows].sum())
        self._targets = job.task.encoded(job.labels, job.labelled_rows)
        self.shift, self.scale = job.task.output_scale(job.labels[job.labelled_rows])

    def rewind(self) -> None:
        """Start its random numbers again, as for another try at training."""
        self.streams = Streams(self._key, self.compute.device)

    def new_modules(self) -> Modules:
        """Build its modules, whose `Dense` layers are yet to get their first weights."""
        with running(self.settings, self.seed):
            return _modules(*self._shape)

    def first_weights(self) -> Weights:
        """Draw the weights. The classifier's follow from the seed and its shape alone."""
        modules = self.new_modules() if has_padded_module(self.settings) else self._blank
        weights: Weights = {}
        for prefix, module in modules.items():
            weights |= drawn_weights(module, stream(_STREAMS[prefix], *self._key), prefix)
        return weights

    @cached_property
    def _blank(self) -> Modules:
        return _blank_modules(*self._shape)

    @property
    def _shape(self) -> tuple[Settings, int, int, str, int]:
        job, dtype = self.job, self.compute.dtype
        classes = len(self.log_prior) if self.objective.has_vae else 0
        return self.settings, job.bags.features, job.outputs, dtype, classes

    @cached_property
    def log_prior(self) -> Array:
        """The log of each class's share of the training labels, label after label."""
        counts = np.maximum(self.job.task.class_counts(self.job.labels[self.job.rows]), 1)
        return np.asarray(np.log(counts / counts.sum(axis=1, keepdims=True)).ravel())

    def scaled(self, step: int, pieces: Sequence[Array] | None = None) -> Bags:
        """Scale this step's instances. `pieces` hold them end to end, if they have been read."""
        if pieces is None and not self.batching.is_dense:
            return self.scaler.transform(self.batching.take(step), overwrite=True)
        pieces = pieces or [self.batching.take(step).instances]
        sizes, start = self.batching.sizes[self.batching.rows(step)], 0
        values = np.empty((sizes.sum(), self.job.bags.features), self.compute.dtype)
        for piece in pieces:  # each is scaled while it is in the processor's cache
            place = values[start : (start := start + len(piece))]
            copy_converted(piece, place)
            scaled = self.scaler.transform(Bags.of(place, np.array([len(place)])), overwrite=True)
            if scaled.instances is not place:
                place[:] = scaled.instances
        return Bags.of(values, sizes)

    def targets(self, rows: Array) -> Targets:
        """Return the labels of these bags, and what each weighs in a step."""
        # Each batch stands for all the bags, so ν and the weight decay keep their meaning.
        scale, known = float(self.batching.count), self._known[rows]
        unlabelled = ~known & self.settings.uses_unlabelled
        label_weights = scale * self._bag_weights[rows] / self._known_count
        return Targets(self._targets[rows], label_weights, scale * known, scale * unlabelled)

    def batch(self, step: int, pieces: Sequence[Array] | None = None) -> ScaledBags:
        """Make this step's batch. `pieces` are as for `scaled`."""
        rows = self.batching.rows(step)
        return ScaledBags(self.scaled(step, pieces), self.job.bags.sizes[rows], *self.targets(rows))

    def draw(self, sizes: Array, classifier: Classifier | None = None) -> Draws:
        """Draw the random numbers of one step, on bags of these sizes."""
        module = classifier or self._blank[CLASSIFIER]
        return module.draw(self.streams, len(sizes)) | self.objective.draw(self.streams, sizes)
