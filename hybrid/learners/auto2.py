"""`auto2`: a recipe for each task. Unlike models, blended on held-out training bags."""

from collections.abc import Callable
from functools import partial

from hybrid.data.limits import RESIDENT_VALUES
from hybrid.learners.auto import MACHINES, NETWORK, TREES, validated_network
from hybrid.learners.calibration import FOLDS, Validated, calibrated_blend
from hybrid.learners.classic.machines import MOST_INSTANCES, validated_machine
from hybrid.learners.classic.trees import BagTrees, validated_forest
from hybrid.learners.in_memory import InMemoryLearner
from hybrid.learners.networks.abmil import Abmil
from hybrid.progress import tracked
from hybrid.tasks import Classification, Multilabel, Regression, Survival
from hybrid.training.job import Compute, Job
from hybrid.training.learner import DataSize
from hybrid.training.model import Model
from hybrid.training.settings import Settings

NETWORKS = {
    Classification.name: [NETWORK],
    Multilabel.name: [NETWORK.with_values(weight_decay=0.001)],
    Regression.name: [NETWORK.with_values(weight_decay=0.01)],
    # Events are few, so most of these stop early.
    Survival.name: [
        NETWORK,
        NETWORK.with_values(steps=60, weight_decay=0.2),
        NETWORK.with_values(steps=15, pooling="mean"),
        Abmil().settings(epochs=6),
    ],
}


class Auto2(InMemoryLearner):
    name = "auto2"
    about = (
        "A blend for any task, weighed on held-out training bags: networks and, but for survival, "
        "extra trees and three support vector machines."
    )

    def fit_one(self, job: Job, compute: Compute) -> Model:
        fits: list[Callable[[], Validated]] = [
            partial(validated_network, job, one, compute) for one in NETWORKS[job.task.name]
        ]
        if not isinstance(job.task, Survival):
            fits.append(partial(validated_forest, job, TREES))
            # A machine holds its reference instances dense.
            if not job.bags.is_sparse or MOST_INSTANCES * job.bags.features <= RESIDENT_VALUES:
                fits += [partial(validated_machine, job, one) for one in MACHINES]
        return calibrated_blend([fit() for fit in tracked("Blending", fits, len(fits))], job)

    def seconds(self, settings: Settings, size: DataSize) -> float:
        held = size.sampled(settings["max_instances"])._replace(on_disk=False)
        networks = FOLDS * sum(one.learner.seconds(one, held) for one in NETWORKS[size.task])
        if size.task == Survival.name:
            return networks
        trees = BagTrees().seconds(BagTrees().settings(trees=TREES), held)
        return networks + trees + super().seconds(settings, size)
