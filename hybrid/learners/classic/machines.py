"""The machines of `matching` as methods of their own."""

from hybrid.learners.calibration import calibrated_blend
from hybrid.learners.classic import check_has_classic_form
from hybrid.learners.classic.matching import validated_machines
from hybrid.learners.classic.svm import COST
from hybrid.learners.in_memory import IN_MEMORY_OPTIONS, InMemoryLearner
from hybrid.options import Options, number
from hybrid.samples.scaling import Scaling
from hybrid.tasks import Task
from hybrid.training.blend import Constant
from hybrid.training.job import Compute, Job
from hybrid.training.model import Model
from hybrid.training.settings import Settings


class MachineOptions(Options):
    scaling: Scaling = "standard"
    cost: float = number(COST, 1e-6, 1e6, "C, the SVM's cost of a violated margin.")


class Machine(InMemoryLearner):
    option_groups = (MachineOptions, *IN_MEMORY_OPTIONS)

    def check_task(self, settings: Settings, task: Task) -> None:
        check_has_classic_form(self.name, task)
        super().check_task(settings, task)

    def fit_one(self, job: Job, compute: Compute) -> Model:
        if not job.bags.sizes[job.rows].any():
            return Constant(outputs=job.task.prior(job.labels[job.rows]))
        scaling, cost = job.settings["scaling"], job.settings["cost"]
        machines = validated_machines(job, scaling, views=[self.name], cost=cost)
        return calibrated_blend([machines[self.name]], job)

    def needs_instances(self, settings: Settings) -> bool:
        return True


class Miles(Machine):
    name = "miles"
    about = "A support vector machine on a bag's closeness to each training instance."


class Mind(Machine):
    name = "mind"
    about = "A support vector machine on a bag's mean-minimum distance to each training bag."


class SetKernel(Machine):
    name = "set_kernel"
    about = "A support vector machine on the summed similarity of two bags' instances."
