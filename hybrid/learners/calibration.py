"""Weigh models, and turn their scores into probabilities, by held-out training bags."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from hybrid.notices import notify
from hybrid.seeds import derive_seed
from hybrid.splits import Split
from hybrid.tasks import Classification, Multilabel, Regression, Survival, Task
from hybrid.tasks.metrics import log_softmax
from hybrid.training.blend import Blend
from hybrid.training.job import Job
from hybrid.training.model import Model
from hybrid.types import Array

FOLDS = 5
_MIN_SLOPE = 0.005  # per standard deviation; a useless score keeps its order and little weight
_MIN_SPREAD = 1e-3  # so that a score that hardly varies isn't blown up
_PULL = 4.0
_TEMPERATURES = (1e-2, 1e3)

Weights = tuple[Array, Array]  # a blend's shares and bias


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
    if not isinstance(job.task, Classification):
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
    if isinstance(job.task, Classification) and not len(_telling_rows(job)):
        units = "bags" if job.groups is None else "groups"
        notify(
            f"Fewer than two classes have two training {units} each, so no model can be checked "
            f"on held-out {units}, and probabilities are not calibrated.",
            is_caution=True,
        )


def calibrated_blend(parts: list[Validated], job: Job, prior: Array | None = None) -> Blend:
    """Weigh the parts so that their held-out scores have the least loss.

    For one classifier this is Platt's (1999) scaling. For several parts, the weights are positive
    and drawn towards the proportions `prior`, as a hundred bags can't fix them freely. The default
    is equal ones.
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
    targets = job.bag_weights()[rows, None] * _softened_targets(rows, job)

    def loss(log_temperature: float) -> float:
        return float(-(targets * log_softmax(held_out[rows] / np.exp(log_temperature))).sum())

    return float(np.exp(minimize_scalar(loss, bounds=np.log(_TEMPERATURES)).x))


def _weights(scores: Array, job: Job, prior: Array) -> Weights:
    """`scores` are [bag, output, part]."""
    if isinstance(job.task, Multilabel):
        return _of_labels(scores, job, prior)
    rows = np.intersect1d(job.rows, np.flatnonzero(np.isfinite(scores).all(axis=(1, 2))))
    if not len(rows):
        return prior, np.zeros(job.outputs)
    return _WEIGHTS[type(job.task)](scores[rows], rows, job, prior)


def _of_labels(scores: Array, job: Job, prior: Array) -> Weights:
    pairs = zip(scores.swapaxes(0, 1), job.of_each_label(), strict=True)
    each = [_weights(np.stack([0 * odds, odds], axis=1), own, prior) for odds, own in pairs]
    return np.array([shares for shares, _ in each]), np.array([b[1] - b[0] for _, b in each])


def _of_classes(scores: Array, rows: Array, job: Job, prior: Array) -> Weights:
    scores = scores - scores.mean(axis=1, keepdims=True)
    centre = scores.mean(axis=0)
    spread = np.maximum((scores - centre).std(axis=(0, 1)), _MIN_SPREAD)
    slopes, bias = _fit_softmax((scores - centre) / spread, rows, job, prior)
    return slopes / spread, bias - centre @ (slopes / spread)


def _of_numbers(scores: Array, rows: Array, job: Job, prior: Array) -> Weights:
    """The parts share one unit, so the weights are drawn to a weighted mean."""
    targets, count = job.labels[rows], scores.shape[-1]
    if job.weights is not None:  # a fit that ignores them would undo what they did to the parts
        return prior, np.zeros(1)
    centre, mean = scores.mean(axis=0), job.task.output_scale(targets)[0]

    def loss(shares: Array) -> float:
        misfit = job.task.validation_loss((scores - centre) @ shares + mean, targets) or 0.0
        return float(len(rows) * misfit + _PULL * count * np.sum((shares - prior) ** 2))

    shares = minimize(loss, prior, bounds=[(_MIN_SLOPE, None)] * count).x
    return shares, mean - centre @ shares


def _of_risks(scores: Array, rows: Array, job: Job, prior: Array) -> Weights:
    """An overfitted part has the widest risks, so all are first brought to one spread."""
    spread = np.maximum(scores.std(axis=(0, 1)), _MIN_SPREAD)
    shares, bias = _of_numbers(scores / spread, rows, job, prior)
    return shares / spread, bias


_WEIGHTS: dict[type[Task], Callable[[Array, Array, Job, Array], Weights]] = {
    Classification: _of_classes,
    Regression: _of_numbers,
    Survival: _of_risks,
}


def _softened_targets(rows: Array, job: Job) -> Array:
    """Platt's, [bag, class]. They keep a fit finite when the classes separate."""
    labels = job.labels[rows]
    doubt = (1 / (job.class_counts()[labels] + 2))[:, None]
    return np.where(labels[:, None] == np.arange(job.outputs), 1 - doubt, doubt / (job.outputs - 1))


def _fit_softmax(scores: Array, rows: Array, job: Job, prior: Array) -> tuple[Array, Array]:
    weights, count = job.bag_weights()[rows, None], scores.shape[-1]
    targets = _softened_targets(rows, job)

    def loss(parameters: Array) -> tuple[float, Array]:
        slopes, bias = parameters[:count], parameters[count:]
        log_p, apart = log_softmax(scores @ slopes + bias), slopes - prior * slopes.sum()
        error = weights * (np.exp(log_p) - targets)
        value = _PULL * apart @ apart - (weights * targets * log_p).sum()
        return value, np.append(
            np.tensordot(error, scores, 2) + 2 * _PULL * (apart - apart @ prior), error.sum(axis=0)
        )

    start = np.append(prior, np.zeros(job.outputs))
    bounds = [(_MIN_SLOPE, None)] * count + [(None, None)] * job.outputs
    best = minimize(loss, start, jac=True, bounds=bounds).x
    return best[:count], best[count:]
