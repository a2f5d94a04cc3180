"""The estimator of classes, and of several labels."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from hybrid.engines.model import GenerativeNetwork
from hybrid.errors import InputError, listing
from hybrid.estimators.base import BagEstimator
from hybrid.spelling import spelling
from hybrid.tasks import Classification, Multilabel, metrics
from hybrid.tasks.targets import vector
from hybrid.trained import BagList
from hybrid.training.blend import Blend
from hybrid.types import Array


class BagClassifier(ClassifierMixin, BagEstimator):
    """A classifier of bags, with scikit-learn's interface.

    Its `y` is an array [bag] of classes, or an array [bag, label] of 1, 0 or NaN for several
    labels. Every prediction then has a column for each label.

    Parameters
    ----------
    method : str, optional
        A built-in method or a plug-in estimator. The default is "auto2", but a network's settings
        alone give the plain network, and `alpha` gives HDGM.
    class_weight : "balanced" or dict, optional
        A dictionary gives each class's weight.
    random_state, init : int
        The seed of all random choices, and the number of the initialisation. They are a trial's
        columns `seed` and `init`.
    device : "cpu", "cuda" or "mps"
        Where networks train.
    allow_shift : bool
        Predict even for bags that are grossly unlike the training bags.
    **settings
        A study's grid keys, such as `xi` and `alpha`, which the manual lists, and a plug-in's
        parameters. A method ignores those that it doesn't read.

    Attributes
    ----------
    classes_ : array [class]
        The classes, or the labels.
    n_features_in_ : int
    feature_names_in_ : array [feature]
        Only where the features had names.
    """

    tasks = (Classification, Multilabel)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def decision_function(self, X: BagList) -> Array:
        """The log-odds of each class against the others, or of each label.

        Parameters
        ----------
        X : list of arrays [instance, feature]

        Returns
        -------
        array [bag] for the second of two classes, and otherwise [bag, class]
        """
        return self.scores_from(self.outputs(X))

    def predict_log_proba(self, X: BagList) -> Array:
        """The logarithm of `predict_proba`, [bag, class], for a list of arrays `X`."""
        outputs = self.outputs(X)
        if self.task_.targets_are_classes:
            return metrics.log_softmax(outputs)
        return np.asarray(-np.logaddexp(0, -outputs))

    def predict_proba(self, X: BagList) -> Array:
        """The probability of each class, or of each label.

        Parameters
        ----------
        X : list of arrays [instance, feature]

        Returns
        -------
        array [bag, class], in the order of `classes_`
        """
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: BagList) -> Array:
        """Each bag's class. Of two, the model's own threshold decides, which need not be one half.

        Parameters
        ----------
        X : list of arrays [instance, feature]

        Returns
        -------
        array [bag] of `classes_`, or [bag, label] of 1 and 0
        """
        outputs = self.outputs(X)
        if self.task_.targets_are_classes:
            return self.classes_[metrics.decide(outputs, self.model_.threshold)]
        return (outputs > 0).astype(np.int64)

    def score(self, X: BagList, y: Any, sample_weight: Any = None) -> float:
        """The accuracy over the labelled bags. With several labels, all known ones must be right.

        Parameters
        ----------
        X : list of arrays [instance, feature]
        y : array [bag] or [bag, label]
        sample_weight : array [bag], optional

        Returns
        -------
        float
        """
        predicted = self.predict(X)
        if self.task_.targets_are_classes:
            return self._accuracy(predicted, vector(y, len(predicted), "y"), sample_weight)
        labels, names, _ = self.task_.from_y(y, len(predicted))
        if set(names) == set(self.classes_):
            labels = labels[:, [names.index(name) for name in self.classes_]]
        weights = self.task_.known(labels) * np.asarray(
            1 if sample_weight is None else sample_weight
        )
        return float(np.average((labels != 1 - predicted).all(axis=1), weights=weights))

    def _accuracy(self, predicted: Array, labels: Array, weights: Any) -> float:
        """A data set's classes are text, so 1 and "1" are one class."""
        known = ~pd.isna(labels)
        true, said = (np.array(list(map(spelling, side[known]))) for side in (labels, predicted))
        if not set(true) & set(map(spelling, self.classes_)):
            raise InputError(f"y has none of the classes {listing(self.classes_)}. Give those.")
        weights = None if weights is None else np.asarray(weights)[known]
        return float(np.average(true == said, weights=weights))

    def sample_instances(self, label: Any, count: int, random_state: int | None = None) -> Array:
        """Draw new instances of a class. It needs a method with a VAE.

        Parameters
        ----------
        label : one of `classes_`
        count : int
            How many instances to draw.
        random_state : int, optional

        Returns
        -------
        array [instance, feature], in the training data's units
        """
        random = np.random.default_rng(random_state)
        return self._as_given(
            self._vae().sample_instances(self._class_number(label), count, random)
        )

    def sample_bags(self, label: Any, count: int, random_state: int | None = None) -> list[Array]:
        """Draw new bags of a class, with sizes like that class's. It needs a method with a VAE.

        Parameters
        ----------
        label : one of `classes_`
        count : int
            How many bags to draw.
        random_state : int, optional

        Returns
        -------
        list of arrays [instance, feature], in the training data's units
        """
        random = np.random.default_rng(random_state)
        bags = self._vae().sample_bags(self._class_number(label), count, random)
        return list(map(self._as_given, bags))

    def anomaly_scores(self, X: BagList) -> Array:
        """How unusual each bag is. It needs a method with a VAE.

        Parameters
        ----------
        X : list of arrays [instance, feature]

        Returns
        -------
        array [bag], which is higher for a more unusual bag
        """
        model, parts = self._vae(), self.of_instances(self.matched(X))[1].parts()
        return np.concatenate([model.anomaly_scores(part.in_memory()) for part in parts])

    def _as_given(self, instances: Array) -> Array:
        origin = self.features.origin
        return instances if origin is None else instances + origin

    def _class_number(self, label: Any) -> int:
        if label not in self.output_names:
            raise InputError(f"{label!r} is not one of the classes, {listing(self.classes_)}.")
        number = self.output_names.index(label)
        # Of several labels, each has a negative class and then a positive one.
        return number if self.task_.targets_are_classes else 2 * number + 1

    def _vae(self) -> GenerativeNetwork:
        check_is_fitted(self)
        model = self.of_instances(self.schema_.blank())[0]
        while isinstance(model, Blend):
            model = model.parts[0]
        if not isinstance(model, GenerativeNetwork):
            raise InputError(
                "this model has no VAE. Use hybrid_vae, separate_vae or semi_supervised."
            )
        return model
