"""Support vector machines on three views of a bag, each relative to the training bags.

miles       closeness to each training instance (after Chen, Bi and Wang 2006)
mind        the mean-minimum distance to each training bag (Cheplygina, Tax and Loog 2015)
set_kernel  the normalised sum of Gaussian similarities (Gärtner, Flach, Kowalczyk and Smola 2002)
"""

from dataclasses import dataclass

import numpy as np

from hybrid.data.bags import Bags
from hybrid.data.source import size_cap
from hybrid.learners.calibration import Validated, calibrated_blend, calibration_folds, no_scores
from hybrid.learners.classic import distances, refuse_survival
from hybrid.learners.in_memory import IN_MEMORY_OPTIONS, InMemoryLearner
from hybrid.options import Options, number
from hybrid.seeds import stream
from hybrid.storage.kinds import Storable
from hybrid.tasks import Multilabel, Regression, Task
from hybrid.training.job import Compute, Job
from hybrid.training.model import Model
from hybrid.training.scaling import Scaler, Scaling
from hybrid.training.settings import Settings
from hybrid.types import Array

MOST_BAGS = 2000
MOST_INSTANCES = 4000
_LARGEST_BAG = 1000
_WIDTH = 0.25  # of the set kernel, as a share of the mean squared distance
_CHUNK = 2000
_TUBE = 0.1  # errors within this many of the target's standard deviations cost nothing


@dataclass(frozen=True, eq=False)
class View(Storable, kind="view"):
    kind: str
    scaler: Scaler
    reference: Bags  # scaled and thinned training bags
    cap: int  # the most instances that a reference bag kept
    spread: float  # the mean squared distance between reference instances

    def embed(self, bags: Bags) -> Array:
        """[bag, column], from raw bags."""
        scaled = (self.scaler.transform(chunk) for chunk in bags.chunks(_CHUNK))
        if self.kind == "miles":
            nearest = [distances.nearest_to_instances(chunk, self.reference) for chunk in scaled]
            return np.exp(-np.sqrt(np.concatenate(nearest, dtype=np.float64) / self.spread))
        if self.kind == "mind":
            means = [distances.mean_nearest_to_bags(chunk, self.reference) for chunk in scaled]
            return np.asarray(np.sqrt(np.concatenate(means) / self.spread))
        width = self.spread * _WIDTH
        thinned = (distances.thin(chunk, self.cap) for chunk in scaled)
        rows = [
            distances.set_kernel(t, self.reference, width) / distances.set_norms(t, width)[:, None]
            for t in thinned
        ]
        return np.asarray(np.concatenate(rows) / distances.set_norms(self.reference, width))

    @property
    def column_owners(self) -> Array:
        """The reference bag behind each column."""
        return self.reference.owners if self.kind == "miles" else np.arange(len(self.reference))


@dataclass(frozen=True, eq=False)
class Svm(Storable, kind="svm"):
    """One machine an output: a class against the rest, a label, or a number."""

    centre: Array  # [column]; this and the next two are empty when the view is itself the kernel
    scale: Array
    support: Array  # [training bag, column], standardised
    coefficients: Array  # [training bag, output]
    intercepts: Array  # [output]

    def kernel(self, embedded: Array) -> Array:
        if not self.centre.size:
            return embedded
        standard = (embedded - self.centre) / self.scale
        squares = distances.squared_distances(standard, self.support.astype(np.float64))
        return np.asarray(np.exp(-squares / len(self.centre)))

    def scores(self, embedded: Array) -> Array:
        return np.asarray(self.kernel(embedded) @ self.coefficients + self.intercepts)

    def slopes(self, embedded: Array) -> Array:
        """The gradient of one bag's scores, [column] → [column, class]."""
        pulls = self.kernel(embedded[None]).T * self.coefficients
        towards = self.support - (embedded - self.centre) / self.scale
        return np.asarray(2 / len(self.centre) * (towards / self.scale).T @ pulls)


@dataclass(eq=False, kw_only=True)
class KernelMachine(Model, kind="kernel_machine"):
    view: View
    svm: Svm

    def logits(self, bags: Bags) -> Array:
        return np.concatenate(
            [self.svm.scores(self.view.embed(c)) for c in bags.counted_chunks(_CHUNK)]
        )

    def instance_logits(self, bags: Bags) -> Array:
        """A lone instance is far from every bag that MILES has seen, where its kernel says nothing.

        So the machine is linearised at the instance's bag.
        """
        if self.view.kind != "miles":
            return super().instance_logits(bags)
        logits = [np.empty((0, len(self.svm.intercepts)))]
        for bag in (Bags(array, np.array([len(array)])) for array in bags if len(array)):
            whole = self.view.embed(bag)
            score, slopes = self.svm.scores(whole), self.svm.slopes(whole[0])
            alone = bag.singletons().chunks(_CHUNK)
            logits += [score + (self.view.embed(chunk) - whole) @ slopes for chunk in alone]
        return np.concatenate(logits)


def _fit_svm(embedded: Array, rows: Array, job: Job, settings: Settings) -> Svm:
    from sklearn.svm import SVC, SVR  # slow to import, and predictions don't need it

    centre = scale = support = np.empty(0)
    if settings.method != "set_kernel":
        centre, scale = embedded.mean(axis=0), np.maximum(embedded.std(axis=0), 1e-6)
        support = ((embedded - centre) / scale).astype(np.float32)
    svm = Svm(centre, scale, support, np.zeros((len(rows), job.outputs)), np.zeros(job.outputs))
    gram, cost = svm.kernel(embedded), settings["cost"]
    if isinstance(job.task, Regression):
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
    if isinstance(job.task, Multilabel):
        return [(label, own, 1) for label, own in enumerate(job.of_each_label())]
    return [(c, job, c) for c in ([1] if job.outputs == 2 else range(job.outputs))]


def _reference_rows(job: Job) -> Array:
    """All training bags or, of very many, a sample in which rare classes come first."""
    if len(job.rows) <= MOST_BAGS:
        return job.rows
    order = stream("reference", job.seed, job.init).permutation(job.rows)
    if not job.task.has_classes:
        return np.sort(order[:MOST_BAGS])
    strata = job.task.strata(job.labels[order])
    most = size_cap(np.bincount(strata), MOST_BAGS)
    return np.sort(np.concatenate([order[strata == one][:most] for one in np.unique(strata)]))


def validated_machine(job: Job, settings: Settings) -> Validated:
    rows = _reference_rows(job)
    scaler = Scaler.fit(settings["scaling"], job.bags, rows)
    cap = min(size_cap(job.bags.sizes[rows], MOST_INSTANCES), _LARGEST_BAG)
    thinned = (distances.thin(scaler.transform(p.in_memory()), cap) for p in job.bags.parts(rows))
    reference = Bags(
        np.concatenate([p.instances for p in thinned]), job.bags.sizes[rows].clip(max=cap)
    )
    spread = 2 * float(reference.instances.var(axis=0, dtype=np.float64).sum()) or 1.0
    view = View(settings.method, scaler, reference, cap, spread)
    embedded = np.concatenate([view.embed(part.in_memory()) for part in job.bags.parts(rows)])
    held_out = no_scores(job)
    for fold in calibration_folds(job):
        train, test = np.isin(rows, fold.train), np.isin(rows, fold.test)
        # A held-out bag must not find itself among the references.
        columns = embedded[:, train[view.column_owners]]
        if columns.size:
            svm = _fit_svm(columns[train], rows[train], job, settings)
            held_out[rows[test]] = svm.scores(columns[test])
    return Validated(
        KernelMachine(view=view, svm=_fit_svm(embedded, rows, job, settings)), held_out
    )


class MachineOptions(Options):
    scaling: Scaling = "standard"
    cost: float = number(10.0, 1e-6, 1e6, "C, the SVM's cost of a violated margin.")


class Machine(InMemoryLearner):
    option_groups = (MachineOptions, *IN_MEMORY_OPTIONS)

    def check_task(self, settings: Settings, task: Task) -> None:
        refuse_survival(self.name, task)
        super().check_task(settings, task)

    def fit_one(self, job: Job, compute: Compute) -> Model:
        return calibrated_blend([validated_machine(job, job.settings)], job)


class Miles(Machine):
    name = "miles"
    about = "A support vector machine on a bag's closeness to each training instance."


class Mind(Machine):
    name = "mind"
    about = "A support vector machine on a bag's mean-minimum distance to each training bag."


class SetKernel(Machine):
    name = "set_kernel"
    about = "A support vector machine on the summed similarity of two bags' instances."
