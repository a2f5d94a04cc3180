"""`auto`: one recipe for every data set. Unlike models, blended and calibrated on training bags.

Results are stored under this method's name, so a different recipe needs a different name.
"""

from collections.abc import Sequence
from dataclasses import replace

from hybrid.calibration import Validated, calibrated_blend, calibration_folds, no_scores
from hybrid.classic.machines import validated_machine
from hybrid.classic.trees import validated_forest
from hybrid.ensemble import average
from hybrid.jobs import Compute, Job, Model, fit_pack
from hybrid.seeds import derive_seed
from hybrid.settings import Settings

NETWORK = Settings(
    method="discriminative",
    xi=64,
    activation="relu",
    scaling="clipped",
    dropout=0.25,
    weight_decay=0.05,
    learning_rate=3e-3,
    steps=150,
)
MACHINES = tuple(
    Settings(method=view, scaling="clipped") for view in ("miles", "mind", "set_kernel")
)
TREES = 300


def validated_network(job: Job, settings: Settings, compute: Compute) -> Validated:
    """The folds' networks serve twice: for the held-out scores, and as the ensemble."""
    folds = calibration_folds(job)
    settings = settings.model_copy(update={"class_weight": job.settings.class_weight})
    jobs = [
        replace(job, settings=settings, rows=rows, seed=derive_seed("auto", job.seed, number))
        for number, rows in enumerate([fold.train for fold in folds] or [job.rows])
    ]
    networks, held_out = fit_pack(jobs, compute), no_scores(job)
    for fold, network in zip(folds, networks, strict=False):
        held_out[fold.test] = network.logits(job.bags.take(fold.test))
    return Validated(average(networks, job.classes), held_out)


def fit(jobs: Sequence[Job], compute: Compute) -> list[Model]:
    return [
        calibrated_blend(
            [
                validated_network(job, NETWORK, compute),
                validated_forest(job, TREES),
                *(validated_machine(job, settings) for settings in MACHINES),
            ],
            job,
        )
        for job in jobs
    ]
