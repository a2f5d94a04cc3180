"""What the methods share that can't read bags on demand."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from hybrid.learners.calibration import check_calibration
from hybrid.notices import notify
from hybrid.options import Options
from hybrid.progress import tracked
from hybrid.samples.bags import Bags
from hybrid.training.job import Compute, Job
from hybrid.training.learner import LabelOptions, Learner, SampleOptions, SharingOptions
from hybrid.training.model import Model
from hybrid.training.settings import Settings
from hybrid.training.size import DataSize
from hybrid.types import Array


class InMemoryLearner(Learner):
    option_groups: ClassVar[tuple[type[Options], ...]] = (
        SharingOptions,
        SampleOptions,
        LabelOptions,
    )
    diagnostics: ClassVar = {"sampled_instances": float}
    calibrates: ClassVar[bool] = True

    @abstractmethod
    def fit_one(self, job: Job, compute: Compute) -> Model:
        """Train on a job whose bags are in memory."""

    def fit(self, jobs: Sequence[Job], compute: Compute) -> list[Model]:
        return [self._fit_sample(job, compute) for job in tracked("Training", jobs, len(jobs))]

    def _fit_sample(self, job: Job, compute: Compute) -> Model:
        most, model = sample_size(job), self.fit_one(in_memory(job), compute)
        if most is None:
            return model
        diagnostics = model.diagnostics | {"sampled_instances": float(most)}
        return Sampled(model=model, most=most, threshold=model.threshold, diagnostics=diagnostics)

    def check_job(self, job: Job) -> None:
        if self.calibrates:
            check_calibration(job)
        if not job.settings["max_instances"] and (most := sample_size(job)):
            megabytes = 4 * len(job.rows) * job.bags.features * 1000 / 1e6
            notify(
                f"{self.name} needs its bags in memory, so it sees about {most:,} instances of "
                "each, evenly spaced. The setting max_instances changes that; 1,000 instances of "
                f"each bag take {megabytes:,.0f} MB.",
                is_caution=True,
            )

    def peak_bytes(self, settings: Settings, size: DataSize) -> int:
        return super().peak_bytes(settings, size.sampled(settings["max_instances"]))

    def seconds(self, settings: Settings, size: DataSize) -> float:
        return super().seconds(settings, size.sampled(settings["max_instances"]))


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
