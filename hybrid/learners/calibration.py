"""Weigh models, and turn their scores into probabilities, by held-out training bags."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from hybrid.notices import notify
from hybrid.seeds import derive_seed
from hybrid.splits import Split
from hybrid.tasks.blending import HeldOut, Weights, softened
from hybrid.tasks.metrics import log_softmax
from hybrid.training.blend import Blend
from hybrid.training.job import Job
from hybrid.training.model import Model
from hybrid.types import Array

FOLDS = 5
_TEMPERATURES = (1e-2, 1e3)


@dataclass(frozen=True)
class Validated:
    """A model, and what models like it said of training bags that they had not seen."""

    model: Model
    held_out: Array  # [bag, output] over all of the job's bags; NaN where there is no such score


def calibration_folds(job: Job) -> list[Split]:
    return job.inner_folds(FOLDS, derive_seed("calibration", job.seed, job.init))


def no_scores(job: Job) -> Array:
    return np.full((len(job.bags), job.outputs), np.nan)


def telling(held_out: Array, job: Job) -> Array:
    """Without the scores of bags whose class their fold never saw, which point the wrong way."""
    if not job.task.targets_are_classes:
        return held_out
    kept, rows = np.full_like(held_out, np.nan), _telling_rows(job)
    kept[rows] = held_out[rows]
    return kept


def _telling_rows(job: Job) -> Array:
    each = [
        f.test[np.isin(job.labels[f.test], job.labels[f.train])] for f in calibration_folds(job)
    ]
    rows = np.concatenate([job.rows[:0], *each])
    return rows if len(np.unique(job.labels[rows])) > 1 else rows[:0]


def check_calibration(job: Job) -> None:
    if job.task.targets_are_classes and not len(_telling_rows(job)):
        units = "bags" if job.groups is None else "groups"
        notify(
            f"Fewer than two classes have two training {units} each, so no model can be checked "
            f"on held-out {units}, and probabilities are not calibrated.",
            is_caution=True,
        )


def calibrated_blend(parts: list[Validated], job: Job, prior: Array | None = None) -> Blend:
    """Weigh the parts so that their held-out scores have the least loss.

    The weights are positive, and are drawn towards the proportions `prior`, or else equal ones.
    """
    prior = np.ones(len(parts)) if prior is None else prior
    scores = telling(np.stack([part.held_out for part in parts], axis=-1), job)
    shares, bias = _weights(scores, job, prior / prior.sum())
    return Blend(parts=[part.model for part in parts], shares=shares, bias=bias)


def calibrated_loss(held_out: Array, job: Job) -> float:
    """Of one model's held-out scores, once they are calibrated. Zero if there are none."""
    held_out = telling(held_out, job)
    shares, bias = _weights(held_out[..., None], job, np.ones(1))
    rows = np.intersect1d(job.labelled_rows, np.flatnonzero(np.isfinite(held_out).all(axis=1)))
    outputs = np.vecdot(held_out[rows, :, None], shares) + bias
    return (job.task.validation_loss(outputs, job.labels[rows]) or 0.0) if len(rows) else 0.0


def fitted_temperature(held_out: Array, job: Job) -> float:
    """The divisor of a classifier's held-out logits that gives them the least cross-entropy."""
    scored = np.flatnonzero(np.isfinite(telling(held_out, job)).all(axis=1))
    if not len(rows := np.intersect1d(job.labelled_rows, scored)):
        return 1.0
    targets = job.bag_weights()[rows, None] * softened(job.labels[rows], job.class_counts())

    def loss(log_temperature: float) -> float:
        return float(-(targets * log_softmax(held_out[rows] / np.exp(log_temperature))).sum())

    return float(np.exp(minimize_scalar(loss, bounds=np.log(_TEMPERATURES)).x))


def _weights(scores: Array, job: Job, prior: Array) -> Weights:
    """`scores` are [bag, output, part]."""
    if job.task.task_of_a_label:
        pairs = zip(scores.swapaxes(0, 1), job.of_each_label(), strict=True)
        each = [
            _weights(np.stack([0 * odds, odds], 1), of_label, prior) for odds, of_label in pairs
        ]
        return Weights(
            np.array([w.shares for w in each]), np.array([w.bias[1] - w.bias[0] for w in each])
        )
    rows = np.intersect1d(job.rows, np.flatnonzero(np.isfinite(scores).all(axis=(1, 2))))
    if not len(rows):
        return Weights(prior, np.zeros(job.outputs))
    counts = job.task.class_counts(job.labels[job.rows])
    held_out = HeldOut(
        scores[rows], job.labels[rows], job.bag_weights()[rows], counts, job.weights is not None
    )
    return job.task.blend_weights(held_out, prior)
