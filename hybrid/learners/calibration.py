"""Weigh models, and turn their scores into probabilities, by held-out training bags."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, runtime_checkable

import numpy as np

from hybrid.notices import notify
from hybrid.seeds import derive_seed
from hybrid.splits import Split
from hybrid.tasks.blending import HeldOut, Weights, softened
from hybrid.tasks.metrics import log_softmax
from hybrid.training.blend import Blend, average
from hybrid.training.job import Compute, Job
from hybrid.training.learner import fit_pack
from hybrid.training.model import Model, logits_of
from hybrid.training.settings import Settings
from hybrid.types import Array

FOLDS = 5
_TEMPERATURES = (1e-2, 1e3)


@dataclass(frozen=True)
class Validated:
    """A model comes with what models like it said of training bags that they had not seen."""

    model: Model
    held_out: Array  # [bag, output] over all of the job's bags; NaN where there is no such score


@runtime_checkable
class Validating(Protocol):
    """A learner whose training cross-validates anyway."""

    def validated(self, job: Job, compute: Compute) -> Validated: ...


def validated(job: Job, compute: Compute) -> Validated:
    """Train any method, with held-out scores. Most need a model for each fold to give those."""
    if isinstance(job.settings.learner, Validating):
        return job.settings.learner.validated(job, compute)
    (fit,) = fold_fits(job, job.settings, compute)
    return fit()


def calibration_folds(job: Job) -> list[Split]:
    return job.inner_folds(FOLDS, derive_seed("calibration", job.seed, job.init))


def no_scores(job: Job) -> Array:
    return np.full((len(job.bags), job.outputs), np.nan)


def telling(held_out: Array, job: Job) -> Array:
    """Blank the scores of bags whose class their fold never saw, as those point the wrong way."""
    if not job.task.targets_are_classes:
        return held_out
    kept, rows = np.full_like(held_out, np.nan), _telling_rows(job)
    kept[rows] = held_out[rows]
    return kept


def _telling_rows(job: Job) -> Array:
    folds = calibration_folds(job)
    by_fold = [fold.test[np.isin(job.labels[fold.test], job.labels[fold.train])] for fold in folds]
    rows = np.concatenate([job.rows[:0], *by_fold])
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
    """Return the loss of a model's held-out scores once calibrated, or zero if there are none."""
    held_out = telling(held_out, job)
    shares, bias = _weights(held_out[..., None], job, np.ones(1))
    rows = _scored(job.labelled_rows, held_out)
    outputs = np.vecdot(held_out[rows, :, None], shares) + bias
    return (job.task.validation_loss(outputs, job.labels[rows]) or 0.0) if len(rows) else 0.0


def gain_of(held_out: Array, job: Job) -> float:
    """Return how far the calibrated loss of held-out scores is below that of guessing."""
    return max(calibrated_loss(0 * held_out, job) - calibrated_loss(held_out, job), 1e-9)


def held_out_of(blend: Blend, parts: list[Validated], job: Job) -> Array:
    """Return the held-out scores of the `calibrated_blend` of these parts."""
    scores = telling(np.stack([part.held_out for part in parts], axis=-1), job)
    return np.asarray(np.vecdot(scores, blend.shares) + blend.bias)


def calibrated(part: Validated, job: Job) -> Validated:
    blend = calibrated_blend([part], job)
    return Validated(blend, held_out_of(blend, [part], job))


def mean_threshold(held_out: Array, job: Job) -> float:
    """A bag is called positive if its probability is above the held-out bags' mean.

    For calibrated scores that cut has the best balanced accuracy, and it is far steadier than the
    best cut of a few bags. Weights are meant to move the decisions, so with them it is one half.
    """
    is_weighted = np.ptp(job.bag_weights()[job.labelled_rows]) > 0
    logits = held_out[np.isfinite(held_out).all(axis=1)]
    if not (job.task.targets_are_classes and job.outputs == 2) or is_weighted or not len(logits):
        return 0.0
    negative, positive = np.logaddexp.reduce(log_softmax(logits), axis=0)
    return float(positive - negative)


def fitted_temperature(held_out: Array, job: Job) -> float:
    """Find the divisor of a classifier's held-out logits that gives the least cross-entropy."""
    from scipy.optimize import minimize_scalar  # slow to import, and predictions don't need it

    if not len(rows := _scored(job.labelled_rows, telling(held_out, job))):
        return 1.0
    targets = job.bag_weights()[rows, None] * softened(job.labels[rows], job.class_counts())

    def loss(log_temperature: float) -> float:
        return float(-(targets * log_softmax(held_out[rows] / np.exp(log_temperature))).sum())

    return float(np.exp(minimize_scalar(loss, bounds=np.log(_TEMPERATURES)).x))


def _scored(rows: Array, scores: Array) -> Array:
    has_all = np.isfinite(scores).reshape(len(scores), -1).all(axis=1)
    return np.intersect1d(rows, np.flatnonzero(has_all))


def _weights(scores: Array, job: Job, prior: Array) -> Weights:
    """Fit the shares and the bias of a blend to held-out `scores` [bag, output, part]."""
    if job.task.task_of_a_label:
        pairs = zip(scores.swapaxes(0, 1), job.of_each_label(), strict=True)
        fits = [_weights(np.stack([0 * odds, odds], 1), binary, prior) for odds, binary in pairs]
        biases = [fit.bias[1] - fit.bias[0] for fit in fits]
        return Weights(np.array([fit.shares for fit in fits]), np.array(biases))
    if not len(rows := _scored(job.rows, scores)):
        return Weights(prior, np.zeros(job.outputs))
    counts = job.task.class_counts(job.labels[job.rows])
    held_out = HeldOut(
        scores[rows], job.labels[rows], job.bag_weights()[rows], counts, job.weights is not None
    )
    return job.task.blend_weights(held_out, prior)


def fold_fits(
    job: Job, settings: Settings, compute: Compute, as_one_pack: bool = True
) -> list[Callable[[], Validated]]:
    """Give the fits whose `ensemble` has a model for each fold: one for all, or one for each.

    In one pack, networks form a stack or share their reads.
    """
    settings = settings.with_values(class_weight=job.settings["class_weight"])
    folds = calibration_folds(job) or [Split(job.rows, job.rows[:0])]

    def fit(numbers: Sequence[int]) -> Validated:
        jobs = [
            replace(
                job, settings=settings, rows=folds[n].train, seed=derive_seed("auto", job.seed, n)
            )
            for n in numbers
        ]
        models, held_out = fit_pack(jobs, compute), no_scores(job)
        for model, number in zip(models, numbers, strict=True):
            if len(test := folds[number].test):
                # Risks have no zero of their own, so they are taken from the training median.
                centre = model.threshold if job.task.cuts_on_training else 0.0
                held_out[test] = logits_of([model], job.bags, test)[0] - centre
        return Validated(average(models, job.outputs), held_out)

    every = range(len(folds))
    return [partial(fit, every)] if as_one_pack else [partial(fit, [number]) for number in every]


def ensemble(folds: list[Validated]) -> Validated:
    held_out = np.fmax.reduce([fold.held_out for fold in folds])
    return Validated(average([fold.model for fold in folds], held_out.shape[1]), held_out)
