"""A support vector machine on each view of `references`: the model, its training and methods."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hybrid.learners.calibration import Validated, calibrated_blend, calibration_folds, no_scores
from hybrid.learners.classic.base import check_has_classic_form
from hybrid.learners.classic.references import (
    CHUNK,
    KERNELS,
    MOST_BAGS,
    MOST_INSTANCES,
    VIEWS,
    Described,
    References,
    lone_instances,
    training_references,
)
from hybrid.learners.classic.svm import COST, Machine, fit_svm
from hybrid.learners.in_memory import InMemoryLearner
from hybrid.numerics import blocks
from hybrid.options import Options, number
from hybrid.progress import tracked
from hybrid.samples.bags import Bags, counted
from hybrid.samples.scaling import Scaling
from hybrid.tasks import Task
from hybrid.training.blend import Constant
from hybrid.training.job import Compute, Job
from hybrid.training.model import Model
from hybrid.training.settings import Settings
from hybrid.types import Array

# A fold's machines by view, and the function that describes held-out bags for them.
FittedFold = tuple[dict[str, Machine], Callable[[Array], Described]]


@dataclass(eq=False, kw_only=True)
class Matching(Model, kind="matching"):
    """This model's outputs are the sum of its machines' scores."""

    references: References
    machines: Mapping[str, Machine]  # by view

    # A lone instance is far from the bags that it knows, so it says less of it than a network.
    trust_in_instances = 0.3

    def reveals_instances(self) -> bool:
        return self.references.holds_instances

    def logits(self, bags: Bags) -> Array:
        chunks = counted(bags.chunks(CHUNK), len(bags))
        described = (self.references.describe(chunk, self.machines) for chunk in chunks)
        return np.concatenate(list(map(self._scores, described)))

    def instance_logits(self, bags: Bags) -> Array:
        """A lone instance is far from every bag that `miles` has seen, so it would say nothing.

        That machine is therefore linearised at the instance's bag.
        """
        miles, first = self.machines.get("miles"), next(iter(self.machines.values()))
        logits = [np.empty((0, len(first.intercepts)))]
        for chunk in bags.chunks(CHUNK):
            whole = self.references.describe(chunk, ["miles"] if miles else [])
            for instances, owners in lone_instances(chunk, 2 * CHUNK):
                lone = self.references.describe(instances, self.machines)
                scores = miles.linearised(whole["miles"], lone.pop("miles"), owners) if miles else 0
                logits.append(scores + self._scores(lone))
        return np.concatenate(logits)

    def _scores(self, described: Described) -> Array:
        return np.asarray(sum(self.machines[view].scores(described[view]) for view in described))


def weighted_sum(models: Sequence[Matching], shares: Sequence[Array]) -> Matching:
    """Add up models with the same references. A share is a number, or one for each output."""
    machines = {
        view: replace(svm, coefficients=share * svm.coefficients, intercepts=share * svm.intercepts)
        for model, share in zip(models, shares, strict=True)
        for view, svm in model.machines.items()
    }
    return Matching(references=models[0].references, machines=machines)


def held_out_scores(
    job: Job, rows: Array, views: Sequence[str], fit_fold: Callable[[Array], FittedFold]
) -> dict[str, Array]:
    """Cross-validate each view's machine, whose references are among the bags `rows`.

    `fit_fold` is told which of `rows` to train on. The bags that it must then describe together
    are either all among `rows`, or none.
    """
    held_out, folds = {view: no_scores(job) for view in views}, calibration_folds(job)
    for fold in tracked("Matching", folds, len(folds)):
        if not (is_trained := np.isin(rows, fold.train)).any():
            continue
        machines, describe = fit_fold(is_trained)
        # The references favour rare classes, so calibration needs the other bags too.
        others = blocks(np.setdiff1d(fold.test, rows), MOST_BAGS)
        for bags in filter(len, [rows[~is_trained], *others]):
            for view, columns in describe(bags).items():
                held_out[view][bags] = machines[view].scores(columns)
    return held_out


def validated_machines(
    job: Job,
    scaling: str,
    most_instances: int = MOST_INSTANCES,
    views: Sequence[str] = VIEWS,
    cost: float = COST,
) -> dict[str, Validated]:
    """Train and cross-validate a model for each view."""
    references, rows = training_references(job, scaling, most_instances)
    if "chamfer" in views:
        chunks = references.bags.chunks(CHUNK)
        apart = [references.match(chunk, {"chamfer"})["chamfer"] for chunk in chunks]
        references = replace(references, reach=float(np.median(np.concatenate(apart))) or 1.0)
    described = references.describe_rows(job.bags, rows, views)

    def fit(view: str, columns: Array, bags: Array) -> Machine:
        return fit_svm(columns, bags, job, cost, None if view in KERNELS else np.float16)

    def fit_fold(is_trained: Array) -> FittedFold:
        def describe(bags: Array) -> Described:
            if (is_asked := np.isin(rows, bags)).any():
                columns = {view: described[view][is_asked] for view in views}
            else:
                columns = references.describe_rows(job.bags, bags, views)
            # A held-out bag must not find itself among the references.
            return {view: columns[view][:, is_trained[references.owners(view)]] for view in views}

        trained = rows[is_trained]
        return {view: fit(view, x, trained) for view, x in describe(trained).items()}, describe

    held_out, validated = held_out_scores(job, rows, views, fit_fold), {}
    for view, columns in described.items():
        model = Matching(references=references, machines={view: fit(view, columns, rows)})
        validated[view] = Validated(model, held_out[view])
    return validated


class MachineOptions(Options):
    scaling: Scaling = "standard"
    cost: float = number(COST, 1e-6, 1e6, "C, the SVM's cost of a violated margin.")


class MatchingLearner(InMemoryLearner):
    """Such a method trains the machine of the view that it is named after."""

    option_groups = (MachineOptions, *InMemoryLearner.option_groups)

    def check_task(self, settings: Settings, task: Task) -> None:
        check_has_classic_form(self.name, task)
        super().check_task(settings, task)

    def fit_one(self, job: Job, compute: Compute) -> Model:
        if not job.bags.sizes[job.rows].any():
            return Constant(outputs=job.task.prior(job.labels[job.rows]))
        scaling, cost = job.settings["scaling"], job.settings["cost"]
        machines = validated_machines(job, scaling, views=[self.name], cost=cost)
        return calibrated_blend([machines[self.name]], job)

    def needs_instances(self, settings: Settings) -> bool:
        return True


class Miles(MatchingLearner):
    name = "miles"
    about = "A support vector machine on a bag's closeness to each training instance."


class Mind(MatchingLearner):
    name = "mind"
    about = "A support vector machine on a bag's mean-minimum distance to each training bag."


class SetKernel(MatchingLearner):
    name = "set_kernel"
    about = "A support vector machine on the summed similarity of two bags' instances."
