"""What the methods share that see a bag only through its row of summaries."""

from hybrid.learners.calibration import check_calibration
from hybrid.training.job import Job
from hybrid.training.learner import Learner
from hybrid.training.settings import Settings
from hybrid.training.size import DataSize


class OnStatistics(Learner):
    """A method that reads each bag once, so a folder can stay on disk."""

    def check_job(self, job: Job) -> None:
        check_calibration(job)

    def peak_bytes(self, settings: Settings, size: DataSize) -> int:
        summaries = min(size.bags * size.features, size.values)
        return 16 * size.working_values + 40 * summaries
