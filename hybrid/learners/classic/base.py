"""What the classic methods share."""

from hybrid.errors import InputError
from hybrid.learners.calibration import check_calibration
from hybrid.tasks import Task
from hybrid.training.job import Job
from hybrid.training.learner import Learner
from hybrid.training.settings import Settings
from hybrid.training.size import DataSize


class SummaryLearner(Learner):
    """Such a method sees only each bag's row of summaries, so a folder can stay on disk."""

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
