"""What the methods share that can't read bags on demand."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from hybrid.learners.calibration import check_calibration
from hybrid.notices import notify
from hybrid.options import Options
from hybrid.progress import tracked
from hybrid.training.job import Compute, Job
from hybrid.training.learner import LabelOptions, Learner, SampleOptions, SharingOptions
from hybrid.training.model import Model
from hybrid.training.sampled import Sampled, in_memory, sample_size
from hybrid.training.settings import Settings
from hybrid.training.size import DataSize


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
