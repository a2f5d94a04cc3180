"""A support vector machine on bags that are described by their likeness to training bags."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hybrid.learners.classic import distances
from hybrid.samples.spans import size_cap
from hybrid.seeds import stream
from hybrid.storage.kinds import Storable
from hybrid.training.job import Job
from hybrid.types import Array

COST = 10.0
LEAST_SCALE = 1e-6
_TUBE = 0.1  # errors within this many of the target's standard deviations cost nothing


@dataclass(frozen=True, eq=False)
class Svm(Storable, kind="svm"):
    """One machine an output: a class against the rest, a label, or a number."""

    centre: Array  # [column]; this and the next two are empty when the view is itself the kernel
    scale: Array
    support: Array  # [training bag, column], standardised
    coefficients: Array  # [training bag, output]
    intercepts: Array  # [output]

    def is_sound(self) -> bool:
        """A standardised column has a mean square of one."""
        varying = self.support.T[self.scale > LEAST_SCALE]
        is_standard = not varying.size or np.allclose((varying**2).mean(axis=1), 1, atol=1e-2)
        has_centre = not varying.size or self.centre.any()  # as no column is ever negative
        is_fitted = self.coefficients.any() or (abs(self.intercepts) == 1).any()
        return bool((self.scale > 0).all() and is_standard and has_centre and is_fitted)

    def kernel(self, embedded: Array) -> Array:
        if not self.centre.size:
            return embedded
        standard = (embedded - self.centre) / self.scale
        squares = distances.squared_distances(standard, self._support)
        return np.asarray(np.exp(-squares / len(self.centre)))

    def scores(self, embedded: Array) -> Array:
        return np.asarray(self.kernel(embedded) @ self.coefficients + self.intercepts)

    def linearised(self, at: Array, embedded: Array, owners: Array) -> Array:
        """The scores of `embedded`, each row's by the tangent at the row `owners` of `at`."""
        kernel, standard = self.kernel(at), (at - self.centre) / self.scale
        steps = (embedded - at[owners]) / self.scale
        scores = (kernel @ self.coefficients + self.intercepts)[owners]
        for output in np.flatnonzero(self.coefficients.any(axis=0)):
            pulls = kernel * self.coefficients[:, output].astype(kernel.dtype)
            slopes = pulls @ self._support - pulls.sum(axis=1, keepdims=True) * standard
            scores[:, output] += 2 / len(self.centre) * np.vecdot(steps, slopes[owners])
        return np.asarray(scores)

    @cached_property
    def _support(self) -> Array:
        return self.support.astype(self.centre.dtype)


def fit_svm(embedded: Array, rows: Array, job: Job, cost: float, kept_as: type | None) -> Svm:
    """`kept_as` is the type to keep the rows in, or None if they are the kernel itself."""
    from sklearn.svm import SVC, SVR  # slow to import, and predictions don't need it

    centre = scale = support = np.empty(0)
    if kept_as:
        centre, scale = embedded.mean(axis=0), np.maximum(embedded.std(axis=0), LEAST_SCALE)
        support = ((embedded - centre) / scale).astype(kept_as)
    svm = Svm(centre, scale, support, np.zeros((len(rows), job.outputs)), np.zeros(job.outputs))
    gram = svm.kernel(embedded)
    if not job.task.has_classes:
        mean, spread = job.task.output_scale(job.labels[rows])
        machine = SVR(C=cost, kernel="precomputed", epsilon=_TUBE)
        machine.fit(gram, (job.labels[rows] - mean) / spread, job.bag_weights()[rows])
        svm.coefficients[machine.support_, 0] = spread * machine.dual_coef_[0]
        svm.intercepts[0] = mean + spread * machine.intercept_[0]
        return svm
    for output, own, positive in _questions(job):
        known = np.flatnonzero(own.task.known(own.labels[rows]))
        member, weights = own.labels[rows[known]] == positive, own.bag_weights()[rows[known]]
        if member.all() or not member.any():
            svm.intercepts[output] = 1 if member.any() else -1
            continue
        machine = SVC(C=cost, kernel="precomputed").fit(gram[np.ix_(known, known)], member, weights)
        svm.coefficients[known[machine.support_], output] = machine.dual_coef_[0]
        svm.intercepts[output] = machine.intercept_[0]
    return svm


def _questions(job: Job) -> list[tuple[int, Job, int]]:
    """Each output that needs a machine, with its job and the class that it stands for."""
    if job.task.task_of_a_label:
        return [(label, own, 1) for label, own in enumerate(job.of_each_label())]
    return [(c, job, c) for c in ([1] if job.outputs == 2 else range(job.outputs))]


def reference_rows(job: Job, count: int) -> Array:
    """All training bags or, of very many, a sample in which rare classes come first."""
    if len(job.rows) <= count:
        return job.rows
    order = stream("reference", job.seed, job.init).permutation(job.rows)
    if not job.task.has_classes:
        return np.sort(order[:count])
    strata = job.task.strata(job.labels[order])
    most = size_cap(np.bincount(strata), count)
    return np.sort(np.concatenate([order[strata == one][:most] for one in np.unique(strata)]))
