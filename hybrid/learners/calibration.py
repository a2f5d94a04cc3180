"""Turn scores on held-out training bags into probabilities."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from hybrid.seeds import derive_seed
from hybrid.splits import Split
from hybrid.tasks.metrics import log_softmax
from hybrid.training.blend import Blend
from hybrid.training.job import Job
from hybrid.training.model import Model
from hybrid.types import Array

FOLDS = 5
_MIN_SLOPE = 0.005  # per standard deviation; a useless score keeps its order and little weight
_MIN_SPREAD = 1e-3  # so that a score that hardly varies isn't blown up
_PULL = 4.0


@dataclass(frozen=True)
class Validated:
    """A model, and what models like it said of training bags that they had not seen."""

    model: Model
    held_out: Array  # [bag, class] over all of the job's bags; NaN where there is no such score


def calibration_folds(job: Job) -> list[Split]:
    return job.inner_folds(FOLDS, derive_seed("calibration", job.seed, job.init))


def no_scores(job: Job) -> Array:
    return np.full((len(job.bags), job.outputs), np.nan)


def calibrated_blend(parts: list[Validated], job: Job) -> Blend:
    """Weigh the parts so that their held-out scores have the least cross-entropy.

    For one part this is Platt's (1999) scaling. For several, the weights are positive and drawn
    towards each other, as a hundred bags can't fix them freely.
    """
    models, scores = [part.model for part in parts], np.stack([p.held_out for p in parts], axis=-1)
    rows = np.flatnonzero(np.isfinite(scores).all(axis=(1, 2)))
    if not len(rows):
        return Blend(
            parts=models, shares=np.full(len(parts), 1 / len(parts)), bias=np.zeros(job.outputs)
        )
    scores = scores[rows] - scores[rows].mean(axis=1, keepdims=True)  # [bag, class, part]
    centre = scores.mean(axis=0)
    spread = np.maximum((scores - centre).std(axis=(0, 1)), _MIN_SPREAD)
    slopes, bias = _fit_softmax((scores - centre) / spread, rows, job)
    return Blend(parts=models, shares=slopes / spread, bias=bias - centre @ (slopes / spread))


def _fit_softmax(scores: Array, rows: Array, job: Job) -> tuple[Array, Array]:
    labels, weights, count = job.labels[rows], job.bag_weights()[rows, None], scores.shape[-1]
    # Platt's softened targets keep the slopes finite when the classes separate.
    doubt = (1 / (job.class_counts()[labels] + 2))[:, None]
    targets = np.where(
        labels[:, None] == np.arange(job.outputs), 1 - doubt, doubt / (job.outputs - 1)
    )

    def loss(parameters: Array) -> tuple[float, Array]:
        slopes, bias = parameters[:count], parameters[count:]
        log_p, apart = log_softmax(scores @ slopes + bias), slopes - slopes.mean()
        error = weights * (np.exp(log_p) - targets)
        value = _PULL * apart @ apart - (weights * targets * log_p).sum()
        return value, np.append(
            np.tensordot(error, scores, 2) + 2 * _PULL * apart, error.sum(axis=0)
        )

    start = np.append(np.full(count, 1 / count), np.zeros(job.outputs))
    bounds = [(_MIN_SLOPE, None)] * count + [(None, None)] * job.outputs
    best = minimize(loss, start, jac=True, bounds=bounds).x
    return best[:count], best[count:]
