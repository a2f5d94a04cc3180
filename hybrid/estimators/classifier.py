"""The estimator of classes, and of several labels."""

from typing import Any

import numpy as np
from scipy.special import log_expit
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from hybrid.engines.model import GenerativeNetwork
from hybrid.errors import InputError, listing
from hybrid.estimators.base import BagEstimator
from hybrid.reading import arrays
from hybrid.reading.arrays import BagList
from hybrid.tasks import Classification, Multilabel, Task, metrics
from hybrid.training.blend import Blend
from hybrid.types import Array


class BagClassifier(ClassifierMixin, BagEstimator):
    """A classifier of bags. The arguments are a study's grid keys; docs/studies.md lists them.

    A plug-in's parameters are arguments too. A method ignores the arguments that it doesn't read.
    `class_weight` may also be a dictionary from class to weight. `random_state` and `init` are a
    trial's columns `seed` and `init`.

    With several columns of 1, 0 or NaN, `y` holds several labels. `classes_` then names those, and
    every prediction has a column for each.
    """

    tasks = (Classification, Multilabel)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _encoded(self, y: Any, bags: int) -> tuple[Task, Array, Array]:
        y = arrays.label_table(y)
        if y.ndim == 2 and y.shape[1] > 1:
            labels, names = arrays.encoded_label_columns(y, bags)
            return Multilabel(tuple(map(str, names))), labels, names
        labels, classes = arrays.encoded_labels(y, bags)
        return Classification(len(classes)), labels, classes

    @property
    def _has_labels(self) -> bool:
        return isinstance(self.task_, Multilabel)

    def scores_from(self, outputs: Array) -> Array:
        if self._has_labels:
            return outputs
        odds = metrics.log_odds(outputs)
        return odds[:, 1] if len(self.classes_) == 2 else odds

    def decision_function(self, X: BagList) -> Array:
        """Log-odds against the other classes: [bag] for two classes, else [bag, class]."""
        return self.scores_from(self.outputs(X))

    def predict_log_proba(self, X: BagList) -> Array:
        logits = self.outputs(X)
        return np.asarray(log_expit(logits)) if self._has_labels else metrics.log_softmax(logits)

    def predict_proba(self, X: BagList) -> Array:
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: BagList) -> Array:
        logits = self.outputs(X)
        if self._has_labels:
            return (logits > 0).astype(np.int64)
        return self.classes_[metrics.decide(logits, self.model_.threshold)]

    def score(self, X: BagList, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. With several labels, a bag counts if all its known ones are right."""
        if not self._has_labels:
            return float(super().score(X, y, sample_weight))
        found = self.predict(X)
        labels, names = arrays.encoded_label_columns(arrays.label_table(y), len(found))
        if set(names) == set(self.classes_):
            labels = labels[:, [names.tolist().index(name) for name in self.classes_]]
        weights = self.task_.known(labels) * np.asarray(
            1 if sample_weight is None else sample_weight
        )
        return float(np.average((labels != 1 - found).all(axis=1), weights=weights))

    def sample_instances(self, label: Any, count: int, random_state: int | None = None) -> Array:
        """New instances of a class, in the training data's units. Needs a method with a VAE."""
        random = np.random.default_rng(random_state)
        return self._as_given(
            self._vae().sample_instances(self._class_number(label), count, random)
        )

    def sample_bags(self, label: Any, count: int, random_state: int | None = None) -> list[Array]:
        """New bags of a class, with sizes like that class's. Needs a method with a VAE."""
        random = np.random.default_rng(random_state)
        bags = self._vae().sample_bags(self._class_number(label), count, random)
        return list(map(self._as_given, bags))

    def anomaly_scores(self, X: BagList) -> Array:
        """How unusual each bag is: higher is more so. Needs a method with a VAE."""
        model, parts = self._vae(), self._bags(X).parts()
        return np.concatenate([model.anomaly_scores(part.in_memory()) for part in parts])

    def _as_given(self, instances: Array) -> Array:
        return instances if self.origin_ is None else instances + self.origin_

    def _class_number(self, label: Any) -> int:
        if label not in self.classes_.tolist():
            raise InputError(f"{label!r} is not one of the classes, {listing(self.classes_)}.")
        number = int(self.classes_.tolist().index(label))
        return 2 * number + 1 if self._has_labels else number  # that label's positive class

    def _vae(self) -> GenerativeNetwork:
        check_is_fitted(self)
        model = self.model_.parts[0] if isinstance(self.model_, Blend) else self.model_
        if not isinstance(model, GenerativeNetwork):
            raise InputError(
                "this model has no VAE. Use hybrid_vae, separate_vae or semi_supervised."
            )
        return model
