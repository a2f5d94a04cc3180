"""Support vector machines with a Gaussian kernel, on the columns that describe a bag.

`Svm` keeps a row for each training bag. `FourierSvm` keeps none: it has one weight for each of many
random features, whose inner products approximate that kernel (Rahimi and Recht 2007).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from hybrid.numerics import squared_distances
from hybrid.seeds import stream
from hybrid.storage.kinds import Storable
from hybrid.training.job import Job
from hybrid.types import Array

COST = 10.0
FREQUENCIES = 4096  # saved models rest on this number, and on the stream "fourier"
_DRAWN_TOGETHER = 256
_LEAST_SCALE = 1e-6
_TUBE = 0.1  # errors within this many of the target's standard deviations cost nothing


@dataclass(frozen=True, eq=False, kw_only=True)
class Machine(Storable, ABC):
    """Each output, such as a class against the rest, is a weighted sum of basis functions."""

    centre: Array  # [column]; this and the scale are empty if the columns are the basis already
    scale: Array
    coefficients: Array  # [basis function, output]
    intercepts: Array  # [output]

    @abstractmethod
    def _expand(self, standard: Array) -> Array:
        """Map standardised rows [bag, column] to [bag, basis function]."""

    @abstractmethod
    def _gradient(self, standard: Array, basis: Array, weights: Array) -> Array:
        """Differentiate `basis @ weights` by the standardised rows, as [bag, column]."""

    def basis(self, columns: Array) -> Array:
        return self._expand((columns - self.centre) / self.scale) if self.centre.size else columns

    def scores(self, columns: Array) -> Array:
        return np.asarray(self.basis(columns) @ self.coefficients + self.intercepts)

    def linearised(self, at: Array, columns: Array, owners: Array) -> Array:
        """Score each row of `columns` by the tangent at its row `owners` of `at`."""
        standard, steps = (at - self.centre) / self.scale, (columns - at[owners]) / self.scale
        basis = self._expand(standard)
        scores = (basis @ self.coefficients + self.intercepts)[owners]
        for output in np.flatnonzero(self.coefficients.any(axis=0)):
            weights = self.coefficients[:, output].astype(basis.dtype)
            scores[:, output] += np.vecdot(steps, self._gradient(standard, basis, weights)[owners])
        return np.asarray(scores)


@dataclass(frozen=True, eq=False, kw_only=True)
class Svm(Machine, kind="svm"):
    support: Array  # [training bag, column], standardised; empty if the columns are the kernel

    def is_sound(self) -> bool:
        """A standardised column has a mean square of one."""
        varying = self.support.T[self.scale > _LEAST_SCALE]
        is_standard = not varying.size or np.allclose((varying**2).mean(axis=1), 1, atol=1e-2)
        has_centre = not varying.size or self.centre.any()  # as no column is ever negative
        is_fitted = self.coefficients.any() or (abs(self.intercepts) == 1).any()
        return bool((self.scale > 0).all() and is_standard and has_centre and is_fitted)

    def _expand(self, standard: Array) -> Array:
        return _gaussian(standard, self._support)

    def _gradient(self, standard: Array, basis: Array, weights: Array) -> Array:
        pulls = basis * weights
        towards = pulls @ self._support - pulls.sum(axis=1, keepdims=True) * standard
        return np.asarray(2 / len(self.centre) * towards)

    @cached_property
    def _support(self) -> Array:
        return self.support.astype(self.centre.dtype)


@dataclass(frozen=True, eq=False, kw_only=True)
class FourierSvm(Machine, kind="fourier_svm"):
    def _expand(self, standard: Array) -> Array:
        return fourier_features(standard, len(self.centre))

    def _gradient(self, standard: Array, basis: Array, weights: Array) -> Array:
        (cosines, sines), (of_cosines, of_sines) = np.hsplit(basis, 2), np.split(weights, 2)
        by_phase, width = cosines * of_sines - sines * of_cosines, len(self.centre)
        return np.asarray(by_phase @ _frequencies(width).T * np.sqrt(2 / width))


def fourier_features(x: Array, width: float) -> Array:
    """Map rows to unit vectors whose inner products are about exp(−‖x − y‖² / width)."""
    phases = (x * np.sqrt(2 / width)).astype(np.float32) @ _frequencies(x.shape[1])
    features = np.empty((len(x), 2, FREQUENCIES), np.float32)
    np.cos(phases, out=features[:, 0])
    np.sin(phases, out=features[:, 1])
    features *= np.float32(FREQUENCIES**-0.5)
    return features.reshape(len(x), 2 * FREQUENCIES)


def _frequencies(inputs: int) -> Array:
    return _drawn(-(-inputs // _DRAWN_TOGETHER) * _DRAWN_TOGETHER)[:inputs]


@lru_cache(maxsize=4)
def _drawn(rows: int) -> Array:
    return stream("fourier").randn(rows, FREQUENCIES).astype(np.float32)


def fit_svm(columns: Array, rows: Array, job: Job, cost: float, kept_as: type | None) -> Svm:
    """Fit on the bags `rows`, and keep their columns as `kept_as`. With None they are a kernel."""
    centre = scale = support = np.empty(0)
    if kept_as:
        centre, scale = _centre_and_scale(columns)
        standard = (columns - centre) / scale
        support = standard.astype(kept_as)
        columns = _gaussian(standard, support.astype(centre.dtype))
    dual, intercepts = _solve(columns, rows, job, cost)
    return Svm(
        centre=centre, scale=scale, support=support, coefficients=dual, intercepts=intercepts
    )


def fit_fourier_svm(columns: Array, rows: Array, job: Job, are_features: bool) -> FourierSvm:
    centre = scale = np.empty(0, np.float32)
    if not are_features:
        centre, scale = _centre_and_scale(columns)
        columns = fourier_features((columns - centre) / scale, len(centre))
    dual, intercepts = _solve(columns @ columns.T, rows, job, COST)
    weights = columns.T @ dual
    return FourierSvm(centre=centre, scale=scale, coefficients=weights, intercepts=intercepts)


def _centre_and_scale(columns: Array) -> tuple[Array, Array]:
    return columns.mean(axis=0), np.maximum(columns.std(axis=0), _LEAST_SCALE)


def _gaussian(standard: Array, support: Array) -> Array:
    return np.asarray(np.exp(-squared_distances(standard, support) / standard.shape[1]))


def _solve(kernel: Array, rows: Array, job: Job, cost: float) -> tuple[Array, Array]:
    """Return the dual coefficients [bag, output] and the intercepts [output]."""
    from sklearn.svm import SVC, SVR  # slow to import, and predictions don't need it

    dual, intercepts = np.zeros((len(rows), job.outputs)), np.zeros(job.outputs)
    if not job.task.has_classes:
        mean, spread = job.task.output_scale(job.labels[rows])
        svr = SVR(C=cost, kernel="precomputed", epsilon=_TUBE)
        svr.fit(kernel, (job.labels[rows] - mean) / spread, job.bag_weights()[rows])
        dual[svr.support_, 0] = spread * svr.dual_coef_[0]
        return dual, mean + spread * svr.intercept_
    for output, question, positive in _questions(job):
        known = np.flatnonzero(question.task.known(question.labels[rows]))
        is_positive = question.labels[rows[known]] == positive
        if is_positive.all() or not is_positive.any():
            intercepts[output] = 1 if is_positive.any() else -1
            continue
        svc = SVC(C=cost, kernel="precomputed")
        svc.fit(kernel[np.ix_(known, known)], is_positive, question.bag_weights()[rows[known]])
        dual[known[svc.support_], output] = svc.dual_coef_[0]
        intercepts[output] = svc.intercept_[0]
    return dual, intercepts


def _questions(job: Job) -> list[tuple[int, Job, int]]:
    """List each output that needs a machine, with its job and the class that it stands for."""
    if job.task.task_of_a_label:
        return [(label, label_job, 1) for label, label_job in enumerate(job.of_each_label())]
    return [(c, job, c) for c in ([1] if job.outputs == 2 else range(job.outputs))]
