"""What the methods share that can't read bags on demand."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from hybrid.learners.calibration import check_calibration
from hybrid.notices import notify
from hybrid.options import Options
from hybrid.progress import tracked
from hybrid.training.job import Compute, Job
from hybrid.training.learner import LabelOptions, Learner, SampleOptions, SharingOptions
from hybrid.training.model import Model
from hybrid.training.sampled import fit_in_memory, sample_size
from hybrid.training.settings import Settings
from hybrid.training.size import DataSize

IN_MEMORY_OPTIONS = (SharingOptions, SampleOptions, LabelOptions)


class InMemoryLearner(Learner):
    option_groups: ClassVar[tuple[type[Options], ...]] = IN_MEMORY_OPTIONS
    diagnostics: ClassVar = {"sampled_instances": float}
    calibrates: ClassVar[bool] = True

    @abstractmethod
    def fit_one(self, job: Job, compute: Compute) -> Model:
        """The job's bags are in memory."""

    def fit(self, jobs: Sequence[Job], compute: Compute) -> list[Model]:
        fit_one = partial(self.fit_one, compute=compute)
        return [fit_in_memory(job, fit_one) for job in tracked("Training", jobs, len(jobs))]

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
