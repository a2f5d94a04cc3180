"""What the classic methods share."""

from abc import abstractmethod
from collections.abc import Sequence

from hybrid.errors import InputError
from hybrid.learners.calibration import Validated, calibrated, check_calibration
from hybrid.samples.levels import is_nested
from hybrid.samples.nodes import Node
from hybrid.tasks import Task
from hybrid.training.job import Compute, Job
from hybrid.training.learner import Learner
from hybrid.training.model import Model
from hybrid.training.settings import Settings
from hybrid.training.size import DataSize
from hybrid.training.viewed import ViewKind


class SummaryLearner(Learner):
    """Such a method sees only each bag's row of summaries, so a folder can stay on disk."""

    suits_tables = True

    @abstractmethod
    def uncalibrated(self, job: Job) -> Validated: ...

    def validated(self, job: Job, compute: Compute) -> Validated:
        return calibrated(self.uncalibrated(job), job)

    def fit(self, jobs: Sequence[Job], compute: Compute) -> list[Model]:
        return [self.validated(job, compute).model for job in jobs]

    def views(self, settings: Settings, node: Node) -> tuple[ViewKind, ...]:
        return ("instances", "summaries") if is_nested(node) else ("instances",)

    def check_job(self, job: Job) -> None:
        check_calibration(job)

    def peak_bytes(self, settings: Settings, size: DataSize) -> int:
        summaries = min(size.bags * size.features, size.values)
        return 16 * size.working_values + 40 * summaries


def check_has_classic_form(method: str, task: Task) -> None:
    if not task.has_classic_methods:
        raise InputError(
            f"{method} can't learn {task.name}, as scikit-learn has no such form of it. Set "
            "method to bag_linear, discriminative, abmil or auto2, or plug in an estimator from "
            "scikit-survival."
        )
