"""A kernel machine that keeps no training bag, by random Fourier features (Rahimi and Recht 2007).

The inner product of two vectors' features is about exp(−‖x − y‖² / width). So a support vector
machine on them is one weight for each feature.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hybrid.learners.classic.svm import COST, LEAST_SCALE, fit_svm
from hybrid.seeds import stream
from hybrid.storage.kinds import Storable
from hybrid.training.job import Job
from hybrid.types import Array

FREQUENCIES = 4096  # saved models rest on this number, and on the stream below
_DRAWN_TOGETHER = 256


@lru_cache(maxsize=4)
def _drawn(rows: int) -> Array:
    return stream("fourier").randn(rows, FREQUENCIES).astype(np.float32)


def _frequencies(inputs: int) -> Array:
    return _drawn(-(-inputs // _DRAWN_TOGETHER) * _DRAWN_TOGETHER)[:inputs]


def fourier_features(x: Array, width: float) -> Array:
    """[row, input] → [row, 2·FREQUENCIES], each of length 1."""
    phases = (x * np.sqrt(2 / width)).astype(np.float32) @ _frequencies(x.shape[1])
    features = np.empty((len(x), 2, FREQUENCIES), np.float32)
    np.cos(phases, out=features[:, 0])
    np.sin(phases, out=features[:, 1])
    features *= np.float32(FREQUENCIES**-0.5)
    return features.reshape(len(x), 2 * FREQUENCIES)


@dataclass(frozen=True, eq=False)
class FourierSvm(Storable, kind="fourier_svm"):
    """As `Svm`. Without a centre and a scale, what it is given are already the features."""

    centre: Array  # [column]
    scale: Array
    coefficients: Array  # [feature, output]
    intercepts: Array  # [output]

    def features(self, embedded: Array) -> Array:
        if not self.centre.size:
            return embedded
        return fourier_features((embedded - self.centre) / self.scale, len(self.centre))

    def scores(self, embedded: Array) -> Array:
        return np.asarray(self.features(embedded) @ self.coefficients + self.intercepts)

    def linearised(self, at: Array, embedded: Array, owners: Array) -> Array:
        """The scores of `embedded`, each row's by the tangent at the row `owners` of `at`."""
        features, width = self.features(at), len(self.centre)
        cosines, sines = np.hsplit(features, 2)
        steps = (embedded - at[owners]) / self.scale * np.sqrt(2 / width)
        scores = (features @ self.coefficients + self.intercepts)[owners]
        for output in np.flatnonzero(self.coefficients.any(axis=0)):
            of_cosines, of_sines = np.split(self.coefficients[:, output].astype(np.float32), 2)
            slopes = (cosines * of_sines - sines * of_cosines) @ _frequencies(width).T
            scores[:, output] += np.vecdot(steps, slopes[owners])
        return np.asarray(scores)


def fit_fourier_svm(embedded: Array, rows: Array, job: Job, are_features: bool) -> FourierSvm:
    none = np.empty(0, np.float32)
    centre, scale = none, none
    if not are_features:
        centre, scale = embedded.mean(axis=0), np.maximum(embedded.std(axis=0), LEAST_SCALE)
    features = FourierSvm(centre, scale, none, none).features(embedded)
    dual = fit_svm(features @ features.T, rows, job, COST, None)
    return FourierSvm(centre, scale, features.T @ dual.coefficients, dual.intercepts)
