"""What the estimators of all tasks share: fitting, predicting and instance scores."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted, check_random_state

from hybrid.checks.sample import Sample
from hybrid.checks.seen import Marks
from hybrid.checks.shift import Familiar, Screening, notify_of_withheld
from hybrid.errors import InputError
from hybrid.estimators import saving
from hybrid.estimators.arguments import SettingsAsArguments
from hybrid.notices import collected
from hybrid.reading import arrays, remembered
from hybrid.reading.arrays import BagList
from hybrid.reading.dataset import Dataset
from hybrid.samples.bags import Bags, counted
from hybrid.tasks import Classification, Multilabel, Task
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
        settings, X = self._settings(), X if isinstance(X, Bags) else list(X)
        if not len(X):
            raise InputError("there are no instances. Give a list of 2-D arrays, one a bag.")
        task, labels, outputs = self._encoded(y, len(X))
        bags, names = arrays.training_bags(X)
        numbers = None if groups is None else arrays.encoded_groups(groups, len(bags))
        weights = (
            None if sample_weight is None else arrays.checked_weights(sample_weight, labels, task)
        )
        job = self._job(settings, bags, task, labels, outputs, numbers, weights)
        self._fit(job, outputs, names)
        self.read_options_: dict[str, Any] = {"task": task.name}
        if isinstance(task, Multilabel):
            self.read_options_["target"] = {"label_columns": list(task.labels)}
        return self

    def fit_dataset(self, data: Dataset, will_save: bool = False) -> Self:
        """Train on a data set, and keep its names of classes, features and columns.

        Of data with one given split, only the training part is trained on; with several, the bags
        that are in any. With `will_save`, a model that can't be saved is refused before it trains.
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
        self._fit(job, outputs, list(data.feature_names or ()) or None, data, will_save)
        self.read_options_ = remembered.reading_of(data)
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
        bags: Bags,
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

    def _fit(
        self,
        job: Job,
        outputs: Array,
        names: list[str] | None,
        data: Dataset | None = None,
        will_save: bool = False,
    ) -> None:
        if not len(targets := job.labels[job.labelled_rows]):
            raise InputError("no bag has a target. Give some, with a weight above 0.")
        job.task.check(targets)
        job.settings.learner.check_task(job.settings, job.task)
        if will_save and job.settings.learner.needs_instances(job.settings):
            saving.check_may_keep_instances(self, job.settings.method)
        with collected(pass_on=True):
            job.settings.learner.check_job(job.visible())
        job.settings.learner.rehearse(job, will_save)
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
        self.origin_: Array | None = job.bags.numbers.origin
        self.settings_: dict[str, Any] = job.settings.named
        self.prior_: Array = job.task.prior(targets) + model.threshold * job.task.cuts_on_training
        rows = np.union1d(job.visible().rows, job.validation)
        sample = Sample.of(job.bags, job.task.strata(job.labels), rows)
        self.familiar_: Familiar | None = Familiar.of(job.bags, rows, sample)
        # Or why a loaded model's file of marks can't be read, which only matters to `evaluate`.
        self.marks_: Marks | str | None = Marks.of(job.bags, rows, sample, data)

    @property
    def feature_names_in_(self) -> Array:
        """As in scikit-learn, there is no such attribute unless the features had names."""
        if not self.feature_names_:
            raise AttributeError("feature_names_in_")
        return np.array(self.feature_names_, dtype=object)

    def outputs(self, X: BagList) -> Array:
        """[bag, output]: the classes' logits, each label's log-odds, a number or a risk.

        A bag that `screen` withholds gets the prediction that ignores the bag.
        """
        bags = self._bags(X)
        screening = self._told(bags, "get the training bags' average as their prediction")
        return self.screened_outputs(bags, screening)

    def _told(self, bags: Bags, effect: str) -> Screening:
        """`screen`, with a notice of the bags that it withholds."""
        if any((screening := self.screen(bags)).withheld):
            notify_of_withheld(screening, [f"number {n + 1}" for n in range(len(bags))], effect)
        return screening

    def screen(self, X: BagList, allow_shift: bool = False) -> Screening:
        """Each bag's `novelty`, and why its prediction is `withheld`, if it is.

        Raises InputError if the bags as a whole are unlike the training bags.
        """
        bags = self._bags(X)
        if self.familiar_ is None:
            return Screening(np.full(len(bags), np.nan), np.full(len(bags), "", dtype=object))
        names = self.feature_names_ or [str(place + 1) for place in range(bags.features)]
        return self.familiar_.screen(bags, names, allow_shift or self.allow_shift)

    def screened_outputs(self, X: BagList, screening: Screening) -> Array:
        bags = self._bags(X)
        with np.errstate(all="ignore"):
            (outputs,) = logits_of([self.model_], bags)
        if any(screening.withheld):
            outputs[screening.withheld != ""] = self.prior_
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
        scores = self.screened_instance_scores(bags, self._told(bags, "get no instance scores"))
        return np.split(scores, bags.offsets[1:-1])

    def screened_instance_scores(self, bags: Bags, screening: Screening) -> Array:
        outputs = np.concatenate(
            list(map(self.model_.part_instance_logits, counted(bags.parts(), len(bags))))
        )
        return _blanked(self.scores_from(outputs), bags, screening)

    def attention_weights(self, X: BagList) -> list[Array]:
        """For each bag, its instances' weights, which sum to 1. Needs a model with attention."""
        bags, weights = self._bags(X), []
        screening = self._told(bags, "get no attention weights")
        for part in counted(bags.parts(), len(bags)):
            if (own := self.model_.attention(part)) is None:
                raise InputError(
                    'this model has no attention. Use abmil, or pooling = "attention".'
                )
            weights.append(own)
        return np.split(_blanked(np.concatenate(weights), bags, screening), bags.offsets[1:-1])

    def save(self, path: str | os.PathLike[str]) -> None:
        """The marks of the training bags go into a second file, whose name ends in .marks."""
        check_is_fitted(self)
        saving.write(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """A model of a plug-in needs that plug-in: import it, or call `load_plugins`, first."""

        def unfitted(task: Task, parameters: dict[str, Any]) -> Any:
            cls._check_serves(task, f"the model in {path}")
            return (cls.for_task(task) if cls is BagEstimator else cls)(**parameters)

        return cast(Self, saving.read(path, unfitted))

    def _bags(self, X: BagList) -> Bags:
        check_is_fitted(self)
        return arrays.bags_like(X, self.feature_names_, self.n_features_in_, self.origin_)


def _blanked(of_instances: Array, bags: Bags, screening: Screening) -> Array:
    of_instances[np.repeat(screening.withheld != "", bags.sizes)] = np.nan
    return of_instances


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
