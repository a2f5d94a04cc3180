"""An even sample of each bag, for learners that need all their bags in memory."""

from dataclasses import dataclass, replace

import numpy as np

from hybrid.samples.bags import Bags
from hybrid.training.job import Job
from hybrid.training.model import Model
from hybrid.types import Array


@dataclass(eq=False, kw_only=True)
class Sampled(Model, kind="sampled"):
    """A new bag is thinned as the training bags were, so that it is like them."""

    model: Model
    most: int

    @property
    def inner_models(self) -> list[Model]:
        return [self.model]

    def logits(self, bags: Bags) -> Array:
        return self.model.logits(bags.thinned(np.arange(len(bags)), self.most))

    def instance_logits(self, bags: Bags) -> Array:
        return self.model.instance_logits(bags)


def sample_size(job: Job) -> int | None:
    """Return how many instances of each bag the job trains on, or None for all of them."""
    most = job.settings["max_instances"] or job.bags.sample_size(job.rows)
    return most if most < job.bags.sizes[job.rows].max() else None


def in_memory(job: Job) -> Job:
    most = sample_size(job)
    if most is None and not job.bags.numbers.footprint.reread:
        return job
    rows = np.union1d(job.rows, job.validation)
    kept = job.bags.take(rows) if most is None else job.bags.thinned(rows, most)
    sizes = np.zeros(len(job.bags), np.int64)  # other bags keep their numbers, and are empty
    sizes[rows] = kept.sizes
    return replace(job, bags=Bags(kept.child, sizes))
