"""A linear model on each feature's mean in a bag, under the task's own loss and a ridge penalty."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from hybrid.learners.calibration import (
    Validated,
    calibrated_loss,
    calibration_folds,
    no_scores,
)
from hybrid.learners.classic.base import SummaryLearner
from hybrid.samples.bags import Bags
from hybrid.samples.moments import Moments, pooled
from hybrid.samples.numbers import Numbers
from hybrid.samples.scaling import Scaler
from hybrid.samples.spans import Spans
from hybrid.samples.views import summaries
from hybrid.tasks.task import OWN_LOSS
from hybrid.training.job import Job
from hybrid.training.model import Model
from hybrid.training.settings import Settings
from hybrid.training.size import FLOPS, READ_VALUES, DataSize
from hybrid.types import Array

PENALTIES = (1e4, 1e3, 100.0, 10.0, 1.0)  # beside the loss's sum, so each is 1 / C
LINEAR = "linear"  # as shared work
_SEARCH = {"maxiter": 100, "ftol": 1e-7}


@dataclass(eq=False, kw_only=True)
class Linear(Model, kind="linear"):
    imputer: Scaler
    weights: Array  # [feature, output], of the unscaled means
    bias: Array  # [output]

    def logits(self, bags: Bags) -> Array:
        return np.asarray(_Means(bags, self.imputer).matrix @ self.weights + self.bias)


class _Means:
    """Among the bags' means an empty bag counts as an average instance, as zero may lie far off."""

    def __init__(self, bags: Bags, imputer: Scaler, rows: Array | None = None) -> None:
        columns = np.arange(2 * bags.features, 3 * bags.features)
        self._leaf: Numbers = summaries(bags, imputer.mean, rows).with_columns(columns)
        self._is_empty, self._average = bags.sizes == 0, imputer.mean
        self.matrix: Any = self._leaf.operand()  # [bag, feature]
        if self._is_empty.any():
            is_empty = sparse.csr_array(self._is_empty[:, None])
            self.matrix = self.matrix + is_empty @ sparse.csr_array(imputer.mean[None])

    def moments(self, rows: Array) -> Moments:
        filled = rows[~self._is_empty[rows]]
        of_empty = Moments(np.array(len(rows) - len(filled)), self._average, np.zeros(1))
        of_filled = self._leaf.moments(Spans(filled, np.ones(len(filled), int)))
        return pooled([of_filled, of_empty], len(self._average))


def validated_linear(job: Job, is_uniform: bool = False) -> Validated:
    """Train with the best penalty on held-out bags. `is_uniform` scales all features alike."""
    return job.once((LINEAR, is_uniform), lambda: _validated_linear(job, is_uniform))


def _validated_linear(job: Job, is_uniform: bool) -> Validated:
    imputer = Scaler.fit("none", job.bags, job.rows)
    means = _Means(job.bags, imputer, job.rows)
    held_out = {penalty: no_scores(job) for penalty in PENALTIES}
    for fold in calibration_folds(job):
        fitted = _ridge_path(means, fold.train, job, PENALTIES, is_uniform)
        for scores, (weights, bias) in zip(held_out.values(), fitted, strict=True):
            scores[fold.test] = means.matrix[fold.test] @ weights + bias
    losses = {penalty: calibrated_loss(scores, job) for penalty, scores in held_out.items()}
    best = min(losses, key=losses.__getitem__) if any(losses.values()) else min(PENALTIES)
    penalties = [penalty for penalty in PENALTIES if penalty >= best]
    weights, bias = _ridge_path(means, job.rows, job, penalties, is_uniform)[-1]
    return Validated(Linear(imputer=imputer, weights=weights, bias=bias), held_out[best])


def _ridge_path(
    means: _Means, rows: Array, job: Job, penalties: Sequence[float], is_uniform: bool
) -> list[tuple[Array, Array]]:
    """Fit the weights and the bias at each penalty. Each search starts where the last ended."""
    # Slow to import, and predictions don't need them.
    import torch
    from scipy.optimize import minimize

    task, x = job.task, means.matrix[rows].astype(np.float64)
    _, centre, spread = means.moments(rows)
    if is_uniform:
        spread = np.full_like(spread, np.sqrt(np.mean(spread**2)))
    spread[spread <= np.maximum(1e-7 * abs(centre), 1e-30)] = np.inf  # which leaves a feature out
    targets = torch.from_numpy(task.encoded(job.labels, rows)[rows])
    bag_weights, name = torch.from_numpy(job.bag_weights()[rows]), task.loss_named(OWN_LOSS, True)

    def unscaled(flat: Array) -> tuple[Array, Array]:
        table = flat.reshape(-1, job.outputs)
        weights = table[:-1] / spread[:, None]
        return weights, table[-1] - centre @ weights

    def loss(flat: Array, penalty: float) -> tuple[float, Array]:
        weights, bias = unscaled(flat)
        outputs = torch.tensor(x @ weights + bias, requires_grad=True)
        with torch.enable_grad():  # whatever the caller has set
            value = task.loss(outputs, targets, bag_weights, name)
        error, penalised = torch.autograd.grad(value, outputs)[0].numpy(), flat[: -job.outputs]
        slopes = (x.T @ error - np.outer(centre, error.sum(axis=0))) / spread[:, None]
        gradient = np.append(slopes.ravel() + penalty * penalised, error.sum(axis=0))
        return float(value.item() + penalty / 2 * penalised @ penalised), gradient

    flat, path = np.zeros((len(centre) + 1) * job.outputs), []
    shift, scale = task.output_scale(job.labels[rows])
    for penalty in penalties:
        flat = minimize(loss, flat, (penalty,), "L-BFGS-B", True, options=_SEARCH).x
        weights, bias = unscaled(flat)
        path.append((scale * weights, shift + scale * bias))
    return path


class BagLinear(SummaryLearner):
    name = "bag_linear"
    about = (
        "A linear model on each feature's mean in a bag: logistic, ridge or Cox regression, with "
        "the penalty that does best on held-out training bags."
    )
    shared_work = frozenset([LINEAR])

    def uncalibrated(self, job: Job) -> Validated:
        return validated_linear(job)

    def seconds(self, settings: Settings, size: DataSize) -> float:
        step = 3e-4 + 40 * size.bags * size.features * size.outputs / FLOPS
        return float(1000 * step + 6 * size.values / READ_VALUES)
