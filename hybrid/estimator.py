"""Every method as one scikit-learn classifier over a list of 2-D arrays."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted, check_random_state

from hybrid.arguments import SettingsAsArguments, stored_settings
from hybrid.data import arrays, remembered
from hybrid.data.arrays import BagList
from hybrid.data.dataset import Dataset
from hybrid.data.source import BagSource
from hybrid.errors import InputError, Notice, listing
from hybrid.learners.plugins import catalogue
from hybrid.nn.model import GenerativeNetwork
from hybrid.storage import model_file
from hybrid.tasks import Classification, metrics
from hybrid.training.blend import Blend
from hybrid.training.job import Compute, Job
from hybrid.training.learner import fit_pack
from hybrid.training.model import Model, logits_of
from hybrid.training.settings import Settings
from hybrid.types import Array


class BagClassifier(ClassifierMixin, SettingsAsArguments):
    """A classifier of bags. The arguments are a study's grid keys; docs/studies.md lists them.

    A plug-in's parameters are arguments too. A method ignores the arguments that it doesn't read.
    `class_weight` may also be a dictionary from class to weight. `random_state` and `init` are a
    trial's columns `seed` and `init`.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.input_tags.allow_nan = True
        return tags

    def fit(
        self,
        X: BagList,
        y: Iterable[Any],
        groups: Iterable[Any] | None = None,
        sample_weight: Iterable[float] | None = None,
    ) -> Self:
        """A label of None or NaN marks an unlabelled bag. Inner splits don't cut `groups`.

        `sample_weight` weighs each bag's label, and a bag of weight 0 is left out.
        """
        settings = self._settings()
        bags, names = arrays.training_bags(X)
        labels, classes = arrays.encoded_labels(y, len(bags))
        numbers = None if groups is None else arrays.encoded_groups(groups, len(bags))
        weights = None if sample_weight is None else arrays.checked_weights(sample_weight, labels)
        job = self._job(settings, bags, labels, classes, numbers, weights)
        self._fit(job, classes, names)
        self.read_options_: dict[str, Any] = {}
        self.training_marks_: dict[str, Array] | None = {"bags": bags.digests()[job.rows]}
        return self

    def fit_dataset(self, data: Dataset, saving: bool = False) -> Self:
        """Train on a data set, and keep its names of classes, features and columns.

        Of data with one given split, only the training part is trained on; with several, the bags
        that are in any. With `saving`, a plug-in that can't be saved is refused before it trains.
        """
        data.require_classes()
        present = np.flatnonzero(data.class_counts())
        labels = np.where(data.task.known(data.labels), np.searchsorted(present, data.labels), -1)
        classes = np.array(data.classes)[present]
        job = self._job(self._settings(), data.bags, labels, classes, data.groups)
        if data.splits and len(data.splits.folds) == 1:
            data.splits.check(labels)
            (split,) = data.splits.folds.values()
            job = replace(job, rows=split.train, validation=split.validation)
        elif data.splits:
            listed = [np.r_[s.train, s.validation, s.test] for s in data.splits.folds.values()]
            job = replace(job, rows=np.intersect1d(job.rows, np.concatenate(listed)))
        self._fit(job, classes, list(data.feature_names or ()) or None, saving)
        self.read_options_ = remembered.reading_of(data)
        self.training_marks_ = remembered.marks_of(data, np.r_[job.rows, job.validation])
        return self

    def _job(
        self,
        settings: Settings,
        bags: BagSource,
        labels: Array,
        classes: Array,
        groups: Array | None,
        weights: Array | None = None,
    ) -> Job:
        if not isinstance(self.class_weight, str | None):
            of_class = arrays.class_weights(self.class_weight, classes)[labels]
            weights = of_class if weights is None else of_class * weights
        rows = np.arange(len(bags)) if weights is None else np.flatnonzero(weights)
        task, seed = Classification(len(classes)), _seed(self.random_state)
        return Job(settings, bags, labels, rows, task, seed, self.init, groups, weights)

    def _fit(self, job: Job, classes: Array, names: list[str] | None, saving: bool = False) -> None:
        for caution in dict.fromkeys(job.settings.learner.cautions(job.visible())):
            warnings.warn(caution, Notice, stacklevel=3)
        job.settings.learner.rehearse(job, saving)
        (model,) = fit_pack([job], Compute(self.device))
        if model.diverged or not np.isfinite(logits_of([model], job.bags, job.rows[:10])[0]).all():
            raise InputError("training diverged. Lower learning_rate, or scale the features.")
        self.model_: Model = model
        self.classes_: Array = classes
        self.n_features_in_: int = job.bags.features
        self.feature_names_: list[str] | None = names

    @property
    def feature_names_in_(self) -> Array:
        """As in scikit-learn, there is no such attribute unless the features had names."""
        if not self.feature_names_:
            raise AttributeError("feature_names_in_")
        return np.array(self.feature_names_, dtype=object)

    def decision_function(self, X: BagList) -> Array:
        """Log-odds against the other classes: [bag] for two classes, else [bag, class]."""
        return self._narrow(metrics.log_odds(self._logits(X)))

    def predict_log_proba(self, X: BagList) -> Array:
        return metrics.log_softmax(self._logits(X))

    def predict_proba(self, X: BagList) -> Array:
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: BagList) -> Array:
        logits = self._logits(X)
        return self.classes_[metrics.decide(logits, self.model_.threshold)]

    def instance_scores(self, X: BagList) -> list[Array]:
        """For each bag, the `decision_function` of each of its instances alone."""
        bags = self._bags(X)
        logits = np.concatenate(list(map(self.model_.part_instance_logits, bags.counted_parts())))
        return np.split(self._narrow(metrics.log_odds(logits)), bags.offsets[1:-1])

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

    def sample_instances(self, label: Any, count: int, random_state: int | None = None) -> Array:
        """New instances of a class, in the training data's units. Needs a method with a VAE."""
        random = np.random.default_rng(random_state)
        return self._vae().sample_instances(self._class_number(label), count, random)

    def sample_bags(self, label: Any, count: int, random_state: int | None = None) -> list[Array]:
        """New bags of a class, with sizes like that class's. Needs a method with a VAE."""
        random = np.random.default_rng(random_state)
        return self._vae().sample_bags(self._class_number(label), count, random)

    def anomaly_scores(self, X: BagList) -> Array:
        """How unusual each bag is: higher is more so. Needs a method with a VAE."""
        model, parts = self._vae(), self._bags(X).counted_parts()
        return np.concatenate([model.anomaly_scores(part.in_memory()) for part in parts])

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
            "classes": self.classes_.tolist(),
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
        content = model_file.read(path, stored_settings)
        parameters = content["parameters"]
        if isinstance(parameters.get("class_weight"), list):
            parameters["class_weight"] = dict(parameters["class_weight"])
        loaded = cls(**parameters)
        loaded.model_, loaded.classes_ = content["model"], np.array(content["classes"])
        loaded.n_features_in_, loaded.feature_names_ = content["features"], content["feature_names"]
        loaded.read_options_ = content["read_options"]
        loaded.training_marks_ = content.get("training_marks")
        return loaded

    def _bags(self, X: BagList) -> BagSource:
        check_is_fitted(self)
        return arrays.bags_like(X, self.feature_names_, self.n_features_in_)

    def _logits(self, X: BagList) -> Array:
        bags = self._bags(X)
        return logits_of([self.model_], bags)[0]

    def _narrow(self, odds: Array) -> Array:
        return odds[:, 1] if len(self.classes_) == 2 else odds

    def _class_number(self, label: Any) -> int:
        if label not in self.classes_.tolist():
            raise InputError(f"{label!r} is not one of the classes, {listing(self.classes_)}.")
        return int(self.classes_.tolist().index(label))

    def _vae(self) -> GenerativeNetwork:
        check_is_fitted(self)
        model = self.model_.parts[0] if isinstance(self.model_, Blend) else self.model_
        if not isinstance(model, GenerativeNetwork):
            raise InputError(
                "this model has no VAE. Use hybrid_vae, separate_vae or semi_supervised."
            )
        return model


def _seed(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))
