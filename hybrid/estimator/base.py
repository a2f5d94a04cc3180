"""What the estimators of all tasks share: fitting, instance scores, saving and loading."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, check_random_state

from hybrid.arguments import SettingsAsArguments, stored_settings
from hybrid.data import arrays, remembered
from hybrid.data.arrays import BagList
from hybrid.data.bags import Bags
from hybrid.data.dataset import Dataset
from hybrid.data.source import BagSource
from hybrid.errors import InputError, Notice
from hybrid.learners.plugins import catalogue
from hybrid.storage import model_file
from hybrid.tasks import Classification, Multilabel, Task, task_named
from hybrid.training.job import Compute, Job
from hybrid.training.learner import fit_pack
from hybrid.training.model import Model, logits_of
from hybrid.training.settings import Settings
from hybrid.types import Array

_BY_TASK: dict[str, type["BagEstimator"]] = {}
NO_NAMES = np.empty(0, str)


class BagEstimator(SettingsAsArguments):
    tasks: ClassVar[tuple[type[Task], ...]]

    def __init_subclass__(cls, **arguments: Any) -> None:
        super().__init_subclass__(**arguments)
        for task in cls.tasks:
            _BY_TASK.setdefault(task.name, cls)

    @staticmethod
    def for_task(task: Task) -> type["BagEstimator"]:
        return _BY_TASK[task.name]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.input_tags.allow_nan = True
        return tags

    def _encoded(self, y: Any, bags: int) -> tuple[Task, Array, Array]:
        """The task, its targets, and the names of its classes or labels."""
        raise NotImplementedError

    def fit(
        self,
        X: BagList,
        y: Any,
        groups: Iterable[Any] | None = None,
        sample_weight: Iterable[float] | None = None,
    ) -> Self:
        """A target of None or NaN marks an unlabelled bag. Inner splits don't cut `groups`.

        `sample_weight` weighs each bag's target, and a bag of weight 0 is left out.
        """
        settings, X = self._settings(), X if isinstance(X, BagSource) else list(X)
        if not len(X):
            raise InputError("there are no instances. Give a list of 2-D arrays, one a bag.")
        task, labels, outputs = self._encoded(y, len(X))
        bags, names = arrays.training_bags(X, task.name)
        numbers = None if groups is None else arrays.encoded_groups(groups, len(bags))
        weights = (
            None if sample_weight is None else arrays.checked_weights(sample_weight, labels, task)
        )
        job = self._job(settings, bags, task, labels, outputs, numbers, weights)
        self._fit(job, outputs, names)
        self.read_options_: dict[str, Any] = {"task": task.name}
        if isinstance(task, Multilabel):
            self.read_options_["target"] = {"label_columns": list(task.labels)}
        self.training_marks_: dict[str, Array] | None = {"bags": bags.digests()[job.rows]}
        return self

    def fit_dataset(self, data: Dataset, saving: bool = False) -> Self:
        """Train on a data set, and keep its names of classes, features and columns.

        Of data with one given split, only the training part is trained on; with several, the bags
        that are in any. With `saving`, a plug-in that can't be saved is refused before it trains.
        """
        self._check_serves(data.task, "this data")
        data.require_targets()
        task, labels, outputs = _targets_of(data)
        job = self._job(self._settings(), data.bags, task, labels, outputs, data.groups)
        if data.splits and len(data.splits.folds) == 1:
            data.check_plan(data.splits)
            (split,) = data.splits.folds.values()
            job = replace(job, rows=split.train, validation=split.validation)
        elif data.splits:
            job = replace(job, rows=np.intersect1d(job.rows, data.splits.bags))
        self._fit(job, outputs, list(data.feature_names or ()) or None, saving)
        self.read_options_ = remembered.reading_of(data)
        self.training_marks_ = remembered.marks_of(data, np.r_[job.rows, job.validation])
        return self

    @classmethod
    def _check_serves(cls, task: Task, subject: str) -> None:
        if not isinstance(task, getattr(cls, "tasks", Task)):
            raise InputError(
                f"{subject} is for {task.name}, which {cls.__name__} doesn't do. Use "
                f"{cls.for_task(task).__name__}."
            )

    def _job(
        self,
        settings: Settings,
        bags: BagSource,
        task: Task,
        labels: Array,
        outputs: Array,
        groups: Array | None,
        weights: Array | None = None,
    ) -> Job:
        if not isinstance(self.class_weight, str | None):
            if not isinstance(task, Classification):
                raise InputError(f"class_weight can't be a dictionary for {task.name}. Remove it.")
            of_class = arrays.class_weights(self.class_weight, outputs)[labels]
            weights = of_class if weights is None else of_class * weights
        rows = np.arange(len(bags)) if weights is None else np.flatnonzero(weights)
        seed = _seed(self.random_state)
        return Job(settings, bags, labels, rows, task, seed, self.init, groups, weights)

    def _fit(self, job: Job, outputs: Array, names: list[str] | None, saving: bool = False) -> None:
        if not len(targets := job.labels[job.labelled_rows]):
            raise InputError("no bag has a target. Give some, with a weight above 0.")
        job.task.check(targets)
        job.settings.learner.check_task(job.settings, job.task)
        for caution in dict.fromkeys(job.settings.learner.cautions(job.visible())):
            warnings.warn(caution, Notice, stacklevel=3)
        job.settings.learner.rehearse(job, saving)
        (model,) = fit_pack([job], Compute(self.device))
        if model.diverged or not np.isfinite(logits_of([model], job.bags, job.rows[:10])[0]).all():
            raise InputError("training diverged. Lower learning_rate, or scale the features.")
        self.model_: Model = model
        self.task_: Task = job.task
        self.target_scale_: tuple[float, float] = job.task.output_scale(targets)
        if job.task.has_classes:
            self.classes_: Array = outputs
        self.n_features_in_: int = job.bags.features
        self.feature_names_: list[str] | None = names

    @property
    def feature_names_in_(self) -> Array:
        """As in scikit-learn, there is no such attribute unless the features had names."""
        if not self.feature_names_:
            raise AttributeError("feature_names_in_")
        return np.array(self.feature_names_, dtype=object)

    def outputs(self, X: BagList) -> Array:
        """[bag, output]: the classes' logits, each label's log-odds, a number or a risk."""
        bags = self._bags(X)
        (outputs,) = logits_of([self.model_], bags)
        if len(broken := np.flatnonzero(~np.isfinite(outputs).all(axis=1))):
            raise InputError(
                f"the model gives no finite output for {len(broken):,} of the {len(bags):,} bags, "
                f"the first being number {broken[0] + 1:,}. Check that their features are in the "
                "units that it was trained on."
            )
        return outputs

    def scores_from(self, outputs: Array) -> Array:
        """One number for each row, or one for each class or label."""
        return outputs[:, 0]

    def instance_scores(self, X: BagList) -> list[Array]:
        """For each bag, what the model says of each of its instances alone."""
        bags = self._bags(X)
        outputs = np.concatenate(list(map(self.model_.part_instance_logits, bags.counted_parts())))
        return np.split(self.scores_from(outputs), bags.offsets[1:-1])

    def attention_weights(self, X: BagList) -> list[Array]:
        """For each bag, its instances' weights, which sum to 1. Needs a model with attention."""
        bags, weights = self._bags(X), []
        for part in bags.counted_parts():
            if (own := self.model_.attention(part)) is None:
                raise InputError(
                    'this model has no attention. Use abmil, or pooling = "attention".'
                )
            weights.append(own)
        return np.split(np.concatenate(weights), bags.offsets[1:-1])

    def save(self, path: str | os.PathLike[str]) -> None:
        check_is_fitted(self)
        parameters = self._given() | {"device": "cpu"}
        if isinstance(self.class_weight, Mapping):
            parameters["class_weight"] = list(self.class_weight.items())
        if isinstance(self.random_state, np.random.RandomState):
            parameters["random_state"] = None
        content = {
            "parameters": parameters,
            "model": self.model_,
            "task": self.task_.name,
            "target_scale": self.target_scale_,
            "classes": getattr(self, "classes_", NO_NAMES).tolist(),
            "features": self.n_features_in_,
            "feature_names": self.feature_names_,
            "read_options": self.read_options_,
            "training_marks": self.training_marks_,
        }
        model_file.write(path, content)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """A model of a plug-in needs that plug-in: import it, or call `load_plugins`, first."""
        catalogue.refresh()
        return model_file.read(path, partial(cls._restored, path), stored_settings)

    @classmethod
    def _restored(cls, path: object, content: dict[str, Any], has_checksum: bool) -> Self:
        parameters = content["parameters"]
        if isinstance(parameters.get("class_weight"), list):
            parameters["class_weight"] = dict(parameters["class_weight"])
        names = list(map(str, content["classes"]))
        task = task_named(content.get("task", Classification.name), names)
        cls._check_serves(task, f"the model in {path}")
        loaded: Any = (cls.for_task(task) if cls is BagEstimator else cls)(**parameters)
        loaded.model_, loaded.task_ = content["model"], task
        loaded.target_scale_ = tuple(content.get("target_scale", (0.0, 1.0)))
        if task.has_classes:
            loaded.classes_ = np.array(content["classes"])
        loaded.n_features_in_, loaded.feature_names_ = content["features"], content["feature_names"]
        loaded.read_options_ = content["read_options"]
        loaded.training_marks_ = content.get("training_marks")
        if not has_checksum:
            probe = np.full((2, 3, loaded.n_features_in_), np.nan)  # read as the training mean
            outputs = loaded.model_.logits(Bags.from_arrays(probe))
            model_file.require(outputs.shape == (2, task.outputs) and np.isfinite(outputs).all())
        return loaded

    def _bags(self, X: BagList) -> BagSource:
        check_is_fitted(self)
        return arrays.bags_like(X, self.feature_names_, self.n_features_in_, self.task_.name)


def _targets_of(data: Dataset) -> tuple[Task, Array, Array]:
    """As `BagEstimator._encoded`. A class that no bag has is dropped."""
    if task := data.other_task:
        return (
            task,
            data.labels,
            np.array(task.labels) if isinstance(task, Multilabel) else NO_NAMES,
        )
    present = np.flatnonzero(data.class_counts())
    labels = np.where(data.task.known(data.labels), np.searchsorted(present, data.labels), -1)
    return Classification(len(present)), labels, np.array(data.classes)[present]


def _seed(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))
