"""`auto`: one recipe for every data set. Unlike models, blended and calibrated on training bags.

Results are stored under this method's name, so a different recipe needs a different name.
"""

from functools import partial

from hybrid.errors import InputError
from hybrid.learners.calibration import Validated, calibrated_blend
from hybrid.learners.classic.machines import Miles, Mind, SetKernel, validated_machine
from hybrid.learners.classic.trees import validated_forest
from hybrid.learners.folds import ensemble, network_fits
from hybrid.learners.in_memory import InMemoryLearner
from hybrid.learners.networks.discriminative import Discriminative
from hybrid.progress import tracked
from hybrid.tasks import Classification, Task
from hybrid.training.job import Compute, Job
from hybrid.training.model import Model
from hybrid.training.settings import Settings
from hybrid.training.size import DataSize

NETWORK = Discriminative().settings(
    xi=64,
    activation="relu",
    scaling="clipped",
    dropout=0.25,
    weight_decay=0.05,
    learning_rate=3e-3,
    steps=150,
)
MACHINES = tuple(machine().settings(scaling="clipped") for machine in (Miles, Mind, SetKernel))
TREES = 300


def validated_network(job: Job, settings: Settings, compute: Compute) -> Validated:
    return ensemble([fit() for fit in network_fits(job, settings, compute)])


class Auto(InMemoryLearner):
    name = "auto"
    about = "A calibrated blend of a network, extra trees and three support vector machines."

    def check_task(self, settings: Settings, task: Task) -> None:
        if not isinstance(task, Classification):
            raise InputError(f"auto is for classification. For {task.name}, set method to auto2.")

    def fit_one(self, job: Job, compute: Compute) -> Model:
        fits = [
            partial(validated_network, job, NETWORK, compute),
            partial(validated_forest, job, TREES),
            *(partial(validated_machine, job, settings) for settings in MACHINES),
        ]
        return calibrated_blend([fit() for fit in tracked("Blending", fits, len(fits))], job)

    def seconds(self, settings: Settings, size: DataSize) -> float:
        return 2.7 + super().seconds(settings, size)
