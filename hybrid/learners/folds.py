"""A network for each fold. They give the held-out scores, and can then serve as an ensemble."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from hybrid.learners.calibration import Validated, calibration_folds, no_scores
from hybrid.seeds import derive_seed
from hybrid.splits import Split
from hybrid.training.blend import average
from hybrid.training.job import Compute, Job
from hybrid.training.learner import fit_pack
from hybrid.training.model import logits_of
from hybrid.training.settings import Settings


def network_fits(job: Job, settings: Settings, compute: Compute) -> list[Callable[[], Validated]]:
    settings = settings.with_values(class_weight=job.settings["class_weight"])

    def fit(number: int, fold: Split) -> Validated:
        seed, held_out = derive_seed("auto", job.seed, number), no_scores(job)
        fold_job = replace(job, settings=settings, rows=fold.train, seed=seed)
        (network,) = fit_pack([fold_job], compute)
        if len(fold.test):
            # Risks have no zero of their own, so each network's are taken from its training median.
            centre = network.threshold if job.task.cuts_on_training else 0.0
            held_out[fold.test] = logits_of([network], job.bags, fold.test)[0] - centre
        return Validated(network, held_out)

    folds = calibration_folds(job) or [Split(job.rows, job.rows[:0])]
    return [partial(fit, number, fold) for number, fold in enumerate(folds)]


def ensemble(folds: list[Validated]) -> Validated:
    held_out = np.fmax.reduce([fold.held_out for fold in folds])
    return Validated(average([fold.model for fold in folds], held_out.shape[1]), held_out)
