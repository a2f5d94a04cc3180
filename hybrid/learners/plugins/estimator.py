"""A user's scikit-learn estimator as a method."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hybrid.errors import InputError
from hybrid.learners.calibration import Validated, calibrated_blend, calibration_folds, no_scores
from hybrid.learners.in_memory import InMemoryLearner, in_memory
from hybrid.learners.plugins.estimator_state import EstimatorArchive
from hybrid.learners.plugins.held_instances import holds_instances
from hybrid.samples.bags import Bags
from hybrid.samples.scaling import Scaler
from hybrid.seeds import derive_seed
from hybrid.training.blend import Constant, EachLabel
from hybrid.training.job import Compute, Job
from hybrid.training.model import Model, logits_of
from hybrid.training.plugin import Plugin
from hybrid.training.settings import Settings
from hybrid.types import Array

_LEAST_PROBABILITY = 1e-15  # keeps a logit finite
_ROUNDING = 1e-3
_REHEARSED_BAGS = 20  # of each class


@dataclass(eq=False, kw_only=True)
class FittedEstimator(Model, kind="estimator"):
    settings: Settings
    imputer: Scaler
    estimator: Any
    classes: Array  # those that it was trained on; none where it predicts a number
    outputs: int
    seed: int
    keeps_instances: bool = False

    def reveals_instances(self) -> bool:
        return self.keeps_instances

    @property
    def plugin(self) -> Plugin:
        assert self.settings.plugin is not None
        return self.settings.plugin

    @property
    def gives_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    def logits(self, bags: Bags) -> Array:
        arrays = _as_arrays(bags, self.imputer)
        if not len(self.classes):
            return self._numbers(arrays)
        with self.plugin.running(self.seed):
            name = "predict_proba" if self.gives_probabilities else "decision_function"
            scores = np.asarray(getattr(self.estimator, name)(arrays), dtype=np.float64)
        if not self.gives_probabilities and scores.ndim == 1:
            scores = np.stack([-scores, scores], axis=1) / 2
        if scores.shape != (len(bags), len(self.classes)):
            raise InputError(
                f"{name} of {self.plugin} returned the shape {list(scores.shape)}. It must have a "
                f"row for each bag and a column for each class: {[len(bags), len(self.classes)]}."
            )
        if self.gives_probabilities:
            _check_probabilities(scores, self.plugin)
            scores = np.log(np.maximum(scores, _LEAST_PROBABILITY))
        logits = np.full((len(bags), self.outputs), np.log(_LEAST_PROBABILITY))
        logits[:, self.classes] = scores
        return logits

    def _numbers(self, arrays: Sequence[Array]) -> Array:
        with self.plugin.running(self.seed):
            numbers = np.asarray(self.estimator.predict(arrays), dtype=np.float64)
        if numbers.shape not in ((len(arrays),), (len(arrays), 1)):
            raise InputError(
                f"predict of {self.plugin} returned the shape {list(numbers.shape)}. It must have "
                f"one number for each bag: {[len(arrays)]}."
            )
        return numbers.reshape(-1, 1)

    def stored_fields(self) -> dict[str, Any]:
        archive = _archive(self.settings, self.seed).write(self.estimator)
        return super().stored_fields() | {"estimator": archive}

    @classmethod
    def restore(cls, fields: dict[str, Any]) -> Self:
        estimator = _archive(fields["settings"], fields["seed"]).read(fields["estimator"])
        return cls(**fields | {"estimator": estimator})


def _check_probabilities(scores: Array, plugin: Plugin) -> None:
    if (scores < -_ROUNDING).any() or (abs(scores.sum(axis=1) - 1) > _ROUNDING).any():
        raise InputError(
            f"predict_proba of {plugin} returned numbers that are no probabilities: each row must "
            "lie from 0 to 1 and sum to 1. Return raw scores from decision_function instead."
        )


def _archive(settings: Settings, seed: int) -> EstimatorArchive:
    assert settings.plugin is not None
    return EstimatorArchive(settings.plugin, _new_estimator(settings, seed))


class _DenseOnDemand(Sequence[Array]):
    """Makes each bag dense as it is read, where all of them together would be too large."""

    def __init__(self, bags: Bags, imputer: Scaler) -> None:
        self.bags, self.imputer = bags, imputer

    def __len__(self) -> int:
        return len(self.bags)

    def __getitem__(self, place: Any) -> Any:
        chosen = range(len(self))[place]
        arrays = _as_arrays(
            self.bags.take(np.array(chosen, int, ndmin=1)).in_memory(), self.imputer
        )
        return arrays if isinstance(place, slice) else arrays[0]


def _as_arrays(bags: Bags, imputer: Scaler) -> Sequence[Array]:
    """Return a copy of each bag with no missing value. An empty bag gets one average instance."""
    if len(bags.child) * bags.features > bags.numbers.footprint.most_dense:
        return _DenseOnDemand(bags, imputer)
    imputed = imputer.transform(bags.in_memory())
    return [bag.copy() if len(bag) else imputer.mean[None].copy() for bag in imputed]


def _check_methods(estimator: Any, job: Job) -> None:
    made = f"{job.settings.plugin} made {type(estimator).__name__}"
    is_fittable = hasattr(estimator, "fit") and not isinstance(estimator, type)
    wanted = ("predict_proba", "decision_function") if job.task.has_classes else ("predict",)
    if not is_fittable or not any(hasattr(estimator, name) for name in wanted):
        raise InputError(
            f"{made}. It must return an estimator with fit, and with {' or '.join(wanted)}."
        )
    from sklearn.base import BaseEstimator, is_classifier  # slow to import

    if (
        not job.task.has_classes
        and isinstance(estimator, BaseEstimator)
        and is_classifier(estimator)
    ):
        raise InputError(f"{made}, a classifier. For {job.task.name}, it must predict a number.")


def _new_estimator(settings: Settings, seed: int) -> Any:
    plugin = settings.plugin
    assert plugin is not None
    with plugin.running(seed):
        # A copy, or trials that share a part would see each other's test bags.
        estimator = copy.deepcopy(plugin.factory(**settings.plugin_arguments))
        if hasattr(estimator, "get_params") and not isinstance(estimator, type):
            given = estimator.get_params()
            unseeded = [k for k in given if k.endswith("random_state") and given[k] is None]
            estimator.set_params(**dict.fromkeys(unseeded, seed))
    return estimator


def _weight_argument(estimator: Any, plugin: Plugin) -> str:
    from sklearn.pipeline import Pipeline  # slow to import
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_argument(last, plugin)}"
    if not has_fit_parameter(estimator, "sample_weight"):
        raise InputError(
            f"{plugin} can't weigh classes or bags, as its fit takes no sample_weight. Add that "
            "argument, or leave the weights out."
        )
    return "sample_weight"


class EstimatorLearner(InMemoryLearner):
    about = "A plug-in estimator."
    calibrates = False  # unless it gives no probabilities, which only fitting shows

    def __init__(self, plugin: Plugin) -> None:
        self.plugin, self.name = plugin, plugin.name

    def plugin_in(self, values: Mapping[str, Any]) -> Plugin:
        return self.plugin

    def fit_one(self, job: Job, compute: Compute) -> Model:
        """Fit the estimator. A decision function is calibrated, and probabilities are not."""
        if job.task.task_of_a_label:
            return EachLabel(
                parts=[self._of_label(label, compute) for label in job.of_each_label()]
            )
        model = self._fit(job)
        model.keeps_instances = holds_instances(model.estimator, job.bags.take(job.rows))
        if model.gives_probabilities or not job.task.has_classes:
            return model
        held_out = no_scores(job)
        for fold in calibration_folds(job):
            if len(np.unique(job.labels[fold.train])) > 1:
                part = self._fit(replace(job, rows=fold.train))
                held_out[fold.test] = logits_of([part], job.bags, fold.test)[0]
        return calibrated_blend([Validated(model, held_out)], job)

    def _of_label(self, job: Job, compute: Compute) -> Model:
        """Fit one label. If it has only one class, which few estimators accept, use a constant."""
        counts = job.class_counts()
        if not counts.all():
            return Constant(outputs=np.log(counts + 0.5))
        return self.fit_one(job, compute)

    def _fit(self, job: Job) -> FittedEstimator:
        seed, bags = derive_seed("plug-in", job.seed, job.init), job.bags.take(job.rows)
        estimator = _new_estimator(job.settings, seed)
        imputer = Scaler.fit("none", job.bags, job.rows)
        _check_methods(estimator, job)
        labels, weights = job.labels[job.rows], {}
        y = job.task.as_y(labels).copy()
        if job.weights is not None or job.settings["class_weight"] != "none":
            weights[_weight_argument(estimator, self.plugin)] = job.bag_weights()[job.rows]
        with self.plugin.running(seed):
            estimator.fit(_as_arrays(bags, imputer), y, **weights)
        return FittedEstimator(
            settings=job.settings,
            imputer=imputer,
            estimator=estimator,
            classes=np.unique(labels) if job.task.has_classes else np.empty(0, np.int64),
            outputs=job.outputs,
            seed=seed,
        )

    def rehearse(self, job: Job, saving: bool = False) -> None:
        """Fit the estimator on a few bags, and refuse it if its results could not be trusted."""
        if job.task.task_of_a_label:
            job = max(job.of_each_label(), key=lambda label: label.class_counts().min())
        job = in_memory(job)
        rows = job.labelled_rows
        strata = job.task.strata(job.labels[rows])
        few = np.concatenate(
            [rows[strata == stratum][:_REHEARSED_BAGS] for stratum in np.unique(strata)]
        )
        trained_on = np.sort(few)
        try:
            model = self._fit(replace(job, rows=trained_on))
        except InputError:
            if len(few) == len(rows):
                raise
            trained_on = rows  # it may only need more bags, as PCA does
            model = self._fit(replace(job, rows=trained_on))
        bags = job.bags.take(few)
        together, alone = model.logits(bags), model.logits(bags.take(np.arange(1)))
        if not np.isfinite(together).all():
            raise InputError(
                f"{self.plugin} gives NaN or infinity. Check its features and its fit."
            )
        swapped = job.labels.copy()
        swapped[few] = job.labels[few[::-1]]
        self._fit(replace(job, rows=trained_on, labels=swapped))
        if not np.allclose(model.logits(bags), together):
            raise InputError(
                f"{self.plugin} predicts differently once another copy of it is fitted, so "
                "trials would share their bags. Keep what fit learns in self, not in globals."
            )
        repeats = np.array_equal(together, replace(model, seed=model.seed ^ 1).logits(bags))
        if repeats and not np.allclose(together[:1], alone, rtol=1e-3, atol=1e-3):
            raise InputError(
                f"{self.plugin} scores a bag differently beside other bags, so test bags would "
                "inform each other. Learn any scaling or statistic in fit, and only apply it later."
            )
        if saving and not np.allclose(
            FittedEstimator.restore(model.stored_fields()).logits(bags), together
        ):
            raise InputError(
                f"{self.plugin} can't be saved: it predicts differently from its attributes alone. "
                "Keep all that fit learns in attributes of the estimator."
            )
