"""Turn scores on held-out training bags into probabilities."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from hybrid.bags import Array
from hybrid.ensemble import Blend
from hybrid.jobs import Job, Model
from hybrid.metrics import log_softmax
from hybrid.seeds import derive_seed
from hybrid.splits import Split

FOLDS = 5
_MIN_SLOPE = 0.02  # per standard deviation; a useless score keeps its order and little weight


@dataclass(frozen=True)
class Validated:
    """A model, and what models like it said of training bags that they had not seen."""

    model: Model
    held_out: Array  # [bag, class] over all of the job's bags; NaN where there is no such score


def calibration_folds(job: Job) -> list[Split]:
    return job.inner_folds(FOLDS, derive_seed("calibration", job.seed, job.init))


def no_scores(job: Job) -> Array:
    return np.full((len(job.bags), job.classes), np.nan)


def fit_scale(scores: Array, job: Job) -> tuple[float, Array]:
    """The slope and the class biases that give `scores` the least cross-entropy (Platt 1999)."""
    rows = np.flatnonzero(np.isfinite(scores).all(axis=1))
    if not len(rows):
        return 1.0, np.zeros(job.classes)
    scores, labels = scores[rows] - scores[rows].mean(axis=1, keepdims=True), job.labels[rows]
    centre = scores.mean(axis=0)
    spread = float((scores - centre).std()) or 1.0
    standard = (scores - centre) / spread
    # Platt's softened targets keep the slope finite when the classes separate.
    doubt = (1 / (job.class_counts()[labels] + 2))[:, None]
    targets = np.where(labels[:, None] == np.arange(job.classes), 1 - doubt, doubt / (job.classes - 1))
    weights = job.bag_weights()[rows, None] / len(rows)

    def loss(parameters: Array) -> tuple[float, Array]:
        log_p = log_softmax(parameters[0] * standard + parameters[1:])
        error = weights * (np.exp(log_p) - targets)
        return -(weights * targets * log_p).sum(), np.append((error * standard).sum(), error.sum(0))

    start, bounds = np.append(1.0, np.zeros(job.classes)), [(None, None)] * job.classes
    best = minimize(loss, start, jac=True, bounds=[(_MIN_SLOPE, None), *bounds]).x
    slope = float(best[0] / spread)
    return slope, best[1:] - slope * centre


def calibrated_blend(parts: list[Validated], job: Job) -> Blend:
    """Calibrate each part, add them up, and calibrate the sum.

    A weak part gets a small slope, and so little say. Unlike weights fitted jointly, these hardly
    overfit on a hundred bags.
    """
    slopes = np.array([fit_scale(part.held_out, job)[0] for part in parts])
    slope, bias = fit_scale(np.stack([part.held_out for part in parts], axis=-1) @ slopes, job)
    return Blend(parts=[part.model for part in parts], shares=slope * slopes, bias=bias)
