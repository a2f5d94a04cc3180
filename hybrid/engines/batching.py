"""Which bags, and which of their instances, each step of training takes. Loads without torch."""

import heapq
import math
from collections.abc import Hashable
from functools import cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from hybrid.networks.options import BatchOptions
from hybrid.samples.bags import Bags
from hybrid.samples.limits import UNLIMITED
from hybrid.seeds import stream
from hybrid.training.job import Job
from hybrid.training.settings import Settings
from hybrid.types import Array

_FEW_VALUES = 2**23  # so few take too little memory to matter
# Of the values that a leaf may make dense, up to which dense batches train faster than its own.
_DENSE_SHARE = 0.25


class Pace(NamedTuple):
    batches: int  # in one pass over the training bags
    steps: int


def pace(settings: Settings, bags: int, instances: int, most_dense: int = UNLIMITED) -> Pace:
    """Count the batches and the steps, for as many `instances` as the steps take of these bags.

    `most_dense` is the number of instances that may be made dense at once.
    """
    if wanted := settings["batch_bags"]:
        # A last batch of one bag would have no other to be contrasted with.
        batches = min(math.ceil(bags / wanted), bags // min(wanted, 2))
    else:
        most = settings["batch_instances"]
        if settings.needs_dense_bags:
            most = min(most, most_dense)
        batches = min(math.ceil(instances / most), bags)
    batches = max(batches, 1)
    if not settings["epochs"]:
        return Pace(batches, settings["steps"])
    epochs = max(settings["epochs"], math.ceil(settings["min_steps"] / batches))
    return Pace(batches, epochs * batches)


def rate_factor(schedule: str, step: int, steps: int) -> float:
    """Return the share of the learning rate at this step, which counts from 0."""
    return {"constant": 1.0, "cosine": 0.5 * (1 + math.cos(math.pi * step / steps))}[schedule]


class _Sample:
    """Which instances of a long bag one pass takes: those with the lowest of a row of draws."""

    def __init__(self, key: tuple[int, ...], count: int, longest: int) -> None:
        self.key, self.count = key, count
        self._draws = stream("instances", *key).rand(longest)  # more would begin the same
        self._by_size: dict[int, Array] = {}

    def of(self, size: int) -> Array:
        if size <= self.count:
            return np.arange(size)
        if size not in self._by_size:
            lowest = np.argpartition(self._draws[:size], self.count)[: self.count]
            self._by_size[size] = np.sort(lowest)
        return self._by_size[size]


_SAMPLES: WeakValueDictionary[Hashable, _Sample] = WeakValueDictionary()


class Batching:
    """A job's batches. They follow from its seed and training bags, whatever the objective.

    `key` is the seed, the initialisation and the place in an ensemble. The instances that a pass
    takes of a long bag don't depend on the seed, so that all splits can share one read of them.
    """

    def __init__(self, job: Job, key: tuple[int, ...]) -> None:
        self.source, self.training, self.settings, self.key = job.bags, job.rows, job.settings, key
        most = job.settings["max_instances"]
        self.sizes = np.minimum(job.bags.sizes, most) if most else job.bags.sizes  # in a step
        self.instances = int(self.sizes[job.rows].sum())
        most_dense = job.bags.numbers.footprint.most_dense // job.bags.features
        self.count, self.steps = pace(job.settings, len(job.rows), self.instances, most_dense)
        is_small = self.instances <= _DENSE_SHARE * most_dense
        self.is_dense = is_small or job.settings.needs_dense_bags
        self.samples = self.instances < job.bags.sizes[job.rows].sum()
        self.shuffles = bool(job.settings["batch_bags"]) and self.count > 1
        self._shuffled: tuple[int, list[Array]] = (-1, [])
        self._sample: _Sample | None = None  # the latest, which is thus kept for others

    @property
    def is_kept(self) -> bool:
        """Whether the batches are made once and kept, which is faster, or made step by step."""
        if self.samples or self.shuffles:
            return False
        values = self.instances * self.source.features
        # Whoever lowers batch_instances wants to save memory.
        is_lowered = self.settings["batch_instances"] < BatchOptions.defaults()["batch_instances"]
        outgrows_leaf = self.is_dense and values > self.source.numbers.footprint.held
        return self.count == 1 or values <= _FEW_VALUES or not (is_lowered or outgrows_leaf)

    @property
    def has_lone_bags(self) -> bool:
        """Whether most bags fill a batch alone."""
        if self.shuffles or self.count == 1:
            return self.shuffles and self.settings["batch_bags"] == 1
        return 2 * sum(len(rows) == 1 for rows in self.partition) > len(self.training)

    @property
    def identity(self) -> Hashable:
        """A key that is equal for batchings that take the same instances at every step."""
        choices = (self.settings[key] for key in ("batch_bags", "max_instances"))
        rows = self.training.tobytes()
        key = self.key if self.count > 1 else self.sampling
        return id(self.source), rows, key, self.count, *choices

    @property
    def sampling(self) -> Hashable:
        """A key that is equal for batchings that take the same instances of a bag in each pass."""
        return (self.key[1:], self.settings["max_instances"]) if self.samples else None

    def rows(self, step: int) -> Array:
        """Return the rows of the bags that this step takes."""
        epoch, number = divmod(step, self.count)
        if not self.shuffles:
            return self.partition[number]
        shuffled = self._shuffled  # read once, as another thread may be an epoch ahead
        if shuffled[0] != epoch:
            order = stream("epoch", *self.key, epoch).permutation(self.training)
            self._shuffled = shuffled = epoch, np.array_split(order, self.count)
        return shuffled[1][number]

    def instance_rows(self, step: int, bags: Array | None = None) -> Array:
        """Return the rows of the instances that this step takes of its bags, or of these bags."""
        spans = self.source.spans(self.rows(step) if bags is None else bags)
        if not self.samples or not len(spans):
            return spans.rows()
        sample = self._sample_of(step // self.count)
        picks = list(map(sample.of, spans.sizes.tolist()))
        return np.concatenate(picks) + np.repeat(spans.starts, spans.sizes.clip(max=sample.count))

    def _sample_of(self, epoch: int) -> _Sample:
        key, sample = (*self.key[1:], epoch), self._sample
        if sample is None or sample.key != key:
            recipe = key, self.settings["max_instances"], int(self.source.sizes.max())
            sample = self._sample = _SAMPLES.get(recipe) or _Sample(*recipe)
            _SAMPLES[recipe] = sample
        return sample

    def take(self, step: int) -> Bags:
        """Copy this step's instances, not yet scaled."""
        leaf = self.source.numbers.take(self.instance_rows(step))
        return Bags(leaf.in_memory() if self.is_dense else leaf, self.sizes[self.rows(step)])

    @cached_property
    def partition(self) -> list[Array]:
        """Fixed batches of whole bags, with about equally many instances."""
        if self.count == 1:
            return [self.training]
        shuffled = stream("batches", *self.key).permutation(self.training)
        batches: list[list[int]] = [[] for _ in range(self.count)]
        loads = [(0, number) for number in range(self.count)]
        for row in shuffled[np.argsort(-self.sizes[shuffled], kind="stable")]:
            load, lightest = loads[0]
            batches[lightest].append(row)
            heapq.heapreplace(loads, (load + self.sizes[row] + 1, lightest))
        return [np.sort(batch) for batch in batches]
