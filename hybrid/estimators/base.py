"""What the estimators of all tasks share: fitting, predicting and instance scores."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_random_state

from hybrid.checks.excerpt import Excerpt
from hybrid.checks.screening import familiar_inputs
from hybrid.checks.seen import Marks
from hybrid.checks.shift import Screening, notify_of_withheld
from hybrid.errors import InputError, listing
from hybrid.estimators.saving import SavedEstimator
from hybrid.learners.fusion import fit_samples, flat_jobs, needs_coords
from hybrid.notices import collected
from hybrid.reading.dataset import Dataset
from hybrid.reading.in_memory import samples_of
from hybrid.reading.places import with_coords
from hybrid.reading.recipe import Recipe
from hybrid.samples import Node, views
from hybrid.samples.bags import counted
from hybrid.samples.inputs import is_flat, lead_of, only
from hybrid.samples.schema import schema_of
from hybrid.seeds import derive_seed
from hybrid.splits import Split
from hybrid.tasks import Task
from hybrid.tasks.targets import Targets, vector
from hybrid.trained import BagList, blanked
from hybrid.training.blend import FoldAverage
from hybrid.training.job import Compute, Job
from hybrid.training.model import Model, logits_of
from hybrid.types import Array

_MOST_FOLDS = 100


class BagEstimator(SavedEstimator):
    """The base of the three public estimators, and itself the estimator of any other task."""

    tasks: ClassVar[tuple[type[Task], ...]] = ()

    @staticmethod
    def for_task(task: Task) -> type["BagEstimator"]:
        serving = (kind for kind in BagEstimator.__subclasses__() if isinstance(task, kind.tasks))
        return next(serving, BagEstimator)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.input_tags.allow_nan = True
        return tags

    # Fitting

    def fit(
        self,
        X: BagList,
        y: Any,
        groups: Iterable[Any] | None = None,
        sample_weight: Iterable[float] | None = None,
    ) -> Self:
        """Train on these bags.

        Parameters
        ----------
        X : list of arrays [instance, feature]
            One for each bag. They may also be sparse arrays, or DataFrames, whose columns are then
            matched by name. A data set's `bags` can stand for the list. NaN is a missing value.
            A bag may also be a dictionary of inputs and covariates, or of nested data, and a data
            set's `samples` can stand for those.
        y : array [bag], or as the class's own description says
            The targets. None or NaN marks an unlabelled bag.
        groups : array [bag], optional
            Bags with the same value stay on one side of every inner split.
        sample_weight : array [bag], optional
            The weight of each bag's target. A bag of weight 0 is left out.

        Returns
        -------
        self
        """
        self._settings()  # so that a wrong argument shows before any data is converted
        X = X if isinstance(X, Node | Mapping) else list(X)
        if not len(X):
            raise InputError("there are no instances. Give a list of 2-D arrays, one a bag.")
        X, recipe = (X, Recipe()) if isinstance(X, Node) else samples_of(X, None, Recipe())
        task, targets = self._targets(y, len(X))
        if groups is not None:
            groups = pd.factorize(vector(groups, len(X), "groups"), use_na_sentinel=False)[0]
        weights = None if sample_weight is None else _checked_weights(sample_weight, task, targets)
        self._fit(X, task, targets, cast(Array, groups), weights)
        self.recipe_, self.cautions_ = recipe.for_a_model() | {"task": task.name}, []
        if "label_columns" in task.options:
            self.recipe_["label_columns"] = list(map(str, targets.names))
        return self

    def _targets(self, y: Any, bags: int) -> tuple[Task, Targets]:
        if not self.tasks:
            raise InputError("this estimator knows no task. Train it with fit_dataset.")
        y = y if hasattr(y, "shape") or isinstance(y, Mapping) else list(y)
        kind = next((task for task in self.tasks[1:] if task.is_form_of(y)), self.tasks[0])
        targets = kind.from_y(y, bags)
        return kind.with_outputs(list(map(str, targets.names))), targets

    def fit_dataset(
        self, data: Dataset, will_save: bool = False, folds: int = 1, all_parts: bool = False
    ) -> Self:
        """Train on a data set, and keep its names of classes, features and columns.

        Parameters
        ----------
        data : Dataset
            From `load_dataset`. If it has one given split, only the training part is trained on.
            If it has several, the bags that are in any of them are.
        will_save : bool
            Refuse a model that can't be saved before it is trained.
        folds : int
            Above 1, the model averages this many, each of which lacks one fold of the bags.
        all_parts : bool
            Train on the validation and test parts of a single split too.

        Returns
        -------
        self
        """
        self._check_serves(data.task, "this data")
        data.require_targets()
        split = None
        if data.splits and len(data.splits.folds) == 1 and not all_parts:
            data.check_plan(data.splits)
            (split,) = data.splits.folds.values()
        elif data.splits:
            split = Split(data.splits.bags, data.splits.bags[:0])
        targets = Targets(data.labels, data.output_names)
        if data.classes:  # one that no bag has is dropped
            present = np.flatnonzero(data.class_counts())
            labels = np.where(data.task.known(data.labels), present.searchsorted(data.labels), -1)
            targets = Targets(labels, [data.classes[number] for number in present])
        task = data.task.with_outputs(targets.names)
        if needs_coords(self._settings(), data.bags.features, task.outputs):
            data = with_coords(data)
        self._fit(data.samples, task, targets, data.groups, None, split, data, will_save, folds)
        self.recipe_, self.cautions_ = data.recipe.for_a_model(), list(data.cautions)
        return self

    @classmethod
    def _check_serves(cls, task: Task, subject: str) -> None:
        if cls.tasks and not isinstance(task, cls.tasks):
            raise InputError(
                f"{subject} is for {task.name}, which {cls.__name__} doesn't do. Use "
                f"{cls.for_task(task).__name__}."
            )

    def _fit(
        self,
        samples: Node,
        task: Task,
        targets: Targets,
        groups: Array | None,
        weights: Array | None,
        split: Split | None = None,
        data: Dataset | None = None,
        will_save: bool = False,
        folds: int = 1,
    ) -> None:
        if not isinstance(self.class_weight, str | None):
            of_classes = _class_weights(self.class_weight, task, targets.names)[targets.values]
            weights = of_classes if weights is None else of_classes * weights
        rows = np.arange(len(samples)) if split is None else split.train
        rows = rows if weights is None else rows[weights[rows] > 0]
        settings, seed = self._settings(), _seed(self.random_state)
        samples = only(samples, settings["use"])
        schema = schema_of(samples, rows)
        samples = schema.matched(samples)
        bags = views.instances(lead_of(samples)[1])
        job = Job(settings, bags, targets.values, rows, task, seed, self.init, groups, weights)
        job = job if is_flat(samples) else replace(job, samples=samples)
        job = job if split is None else replace(job, validation=split.validation)
        self._check_job(job, will_save)
        model = _trained(job, folds, Compute.checked(self.device))
        if model.diverged or not np.isfinite(logits_of([model], samples, rows[:10])[0]).all():
            raise InputError("training diverged. Lower learning_rate, or scale the features.")
        self.model_, self.task_, self.schema_ = model, task, schema
        self.settings_ = job.settings.named
        if task.has_classes:
            self.classes_ = np.array(targets.names)
        known = job.labels[job.labelled_rows]
        self.target_scale_ = task.output_scale(known)
        self.prior_ = task.prior(known) + (model.threshold if task.cuts_on_training else 0)
        self.baseline_ = None
        if task.cuts_on_training:
            self.baseline_ = task.baseline(logits_of([model], samples, job.labelled_rows)[0], known)
        seen = np.union1d(job.visible().rows, job.validation)
        excerpt = Excerpt.of(bags, task.strata(job.labels), seen)
        self.familiar_ = familiar_inputs(samples, seen, task.strata(job.labels))
        self.marks_ = Marks.of(bags, seen, excerpt, data)

    def _check_job(self, job: Job, will_save: bool) -> None:
        settings, learner = job.settings, job.settings.learner
        if not len(job.labelled_rows):
            raise InputError("no bag has a target. Give some, with a weight above 0.")
        job.task.check(job.labels[job.labelled_rows])
        learner.check_task(settings, job.task)
        if will_save and learner.needs_instances(settings):
            self._check_may_keep_instances(settings.method)
        with collected(pass_on=True):
            for flat in flat_jobs(job):
                flat.settings.learner.check_job(flat.visible())
                flat.settings.learner.rehearse(flat, will_save)

    @classmethod
    def _unfitted(cls, task: Task, parameters: dict[str, Any], path: object) -> Any:
        cls._check_serves(task, f"the model in {path}")
        return (cls.for_task(task) if cls is BagEstimator else cls)(**parameters)

    @property
    def n_features_in_(self) -> int:
        return self.features.width

    @property
    def feature_names_in_(self) -> Array:
        """As in scikit-learn, there is no such attribute unless the features had names."""
        if not self.features.names:
            raise AttributeError("feature_names_in_")
        return np.array(self.features.names, dtype=object)

    # Predicting

    def outputs(self, X: BagList) -> Array:
        """The model's raw outputs. A bag that `screen` withholds gets those that ignore the bag.

        Parameters
        ----------
        X : list of arrays [instance, feature]

        Returns
        -------
        array [bag, output]
            The classes' logits, each label's log-odds, a number or a risk.
        """
        bags = self.matched(X)
        screening = self._screened(bags, "get the training bags' average as their prediction")
        return self.screened_outputs(bags, screening)

    def predict(self, X: BagList) -> Array:
        """A number for each bag. In survival it is a risk: the higher, the sooner the event.

        Parameters
        ----------
        X : list of arrays [instance, feature]

        Returns
        -------
        array [bag]
        """
        return self.scores_from(self.outputs(X))

    def score(self, X: BagList, y: Any) -> float:
        """The task's main metric, such as Harrell's C-index, over the bags that have a target.

        Parameters
        ----------
        X : list of arrays [instance, feature]
        y : as for `fit`

        Returns
        -------
        float
            NaN if these bags don't define the metric.
        """
        outputs, task = self.outputs(X), self.task_
        known = task.known(targets := task.from_y(y, len(outputs)).values)
        score = task.score(task.main_metric, outputs[known], targets[known])
        return math.nan if score is None else score

    def _screened(self, bags: Node, effect: str) -> Screening:
        """With a notice of the bags that are withheld."""
        if any((screening := self.screening_of(bags)).withheld):
            notify_of_withheld(screening, [f"number {n + 1}" for n in range(len(bags))], effect)
        return screening

    def instance_scores(self, X: BagList) -> list[Array]:
        """What the model says of each instance, as if it were a bag alone.

        Parameters
        ----------
        X : list of arrays [instance, feature]

        Returns
        -------
        list of arrays [instance], or [instance, class] for more than two classes or for labels
            One for each bag. A bag that `screen` withholds gets NaN.
        """
        samples = self.matched(X)
        ends = self.of_instances(samples)[1].offsets[1:-1]
        screening = self._screened(samples, "get no instance scores")
        return np.split(self.screened_instance_scores(samples, screening), ends)

    def attention_weights(self, X: BagList) -> list[Array]:
        """How much each instance counts in its bag. It needs a model with attention.

        Parameters
        ----------
        X : list of arrays [instance, feature]

        Returns
        -------
        list of arrays [instance]
            One for each bag, which sums to 1. A bag that `screen` withholds gets NaN.
        """
        samples, weights = self.matched(X), []
        model, bags = self.of_instances(samples)
        screening = self._screened(samples, "get no attention weights")
        for part in counted(bags.parts(), len(bags)):
            if (attention := model.attention(part)) is None:
                raise InputError(
                    'this model has no attention. Use abmil, or pooling = "attention".'
                )
            weights.append(attention)
        return np.split(blanked(np.concatenate(weights), bags, screening), bags.offsets[1:-1])


def _trained(job: Job, folds: int, compute: Compute) -> Model:
    if folds == 1:
        return fit_samples([job], compute)[0]
    if not 1 <= folds <= _MOST_FOLDS:
        raise InputError(f"`folds` must be a whole number from 1 to {_MOST_FOLDS}, not {folds}.")
    splits = job.inner_folds(folds, derive_seed("folds", job.seed, job.init))
    classes = {len(set(job.task.strata(job.labels)[split.train])) for split in splits}
    if len(splits) < folds or len(classes) > 1:
        raise InputError(f"there are too few bags or groups for {folds} folds. Lower `folds`.")
    jobs = [replace(job, rows=s.train, init=folds * job.init + n) for n, s in enumerate(splits)]
    return FoldAverage.of(fit_samples(jobs, compute), job.outputs)


def _checked_weights(given: Iterable[float], task: Task, targets: Targets) -> Array:
    labels = targets.values
    weights = pd.to_numeric(vector(given, len(labels), "sample_weight"), errors="coerce")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must hold finite numbers from 0 up.")
    if task.targets_are_classes and np.count_nonzero(task.class_counts(labels[weights > 0])) < 2:
        raise InputError("sample_weight leaves fewer than two classes. Give more bags a weight.")
    return np.asarray(weights, dtype=float)


def _class_weights(weights: Mapping[Any, float], task: Task, classes: Iterable[Any]) -> Array:
    if not task.targets_are_classes:
        raise InputError(f"class_weight can't be a dictionary for {task.name}. Remove it.")
    if not set(weights) <= set(classes) or not all(0 < w < np.inf for w in weights.values()):
        raise InputError(
            f"class_weight must give positive weights to classes among {listing(classes)}."
        )
    return np.array([weights.get(label, 1.0) for label in classes], dtype=float)


def _seed(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))
