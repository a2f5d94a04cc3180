"""Every method as one scikit-learn classifier over a list of 2-D arrays."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, check_random_state

from hybrid import metrics, model_file
from hybrid.bags import Array, Bags
from hybrid.dataset import UNLABELLED
from hybrid.ensemble import Blend
from hybrid.errors import InputError, listing
from hybrid.jobs import Compute, Job, Model, fit_pack
from hybrid.limits import MAX_CLASSES
from hybrid.network.model import GenerativeNetwork
from hybrid.settings import Settings

BagList = Bags | Iterable[Any]


class BagClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of bags. The arguments are a study's grid keys; docs/studies.md lists them.

    A method ignores the arguments that it doesn't read. `class_weight` may also be a dictionary
    from class to weight. `random_state` and `init` are a trial's columns `seed` and `init`.
    """

    def __init__(
        self,
        method: str = "hdgm",
        *,
        alpha: float = 0.5,
        contrast_bags: int = 0,
        nu: float = 1e5,
        weighting: str = "equations",
        beta: float = 1.0,
        hidden: int = 20,
        latent: int = 10,
        xi: int = 10,
        steps: int = 1000,
        scaling: str = "standard",
        pooling: str = "mean_max",
        pool_power: float = 3.0,
        activation: str = "tanh",
        depth: int = 1,
        dropout: float = 0.0,
        weight_decay: float = 0.0,
        learning_rate: float = 1e-3,
        validation_fraction: float = 0.0,
        patience: int = 100,
        ensemble: int = 1,
        batch_instances: int = 100_000,
        trees: int = 300,
        cost: float = 10.0,
        labelled_fraction: float = 1.0,
        class_weight: str | Mapping[Any, float] | None = None,
        candidates: Sequence[Mapping[str, Any]] = (),
        inner_folds: int = 3,
        inner_repeats: int = 1,
        halving: int = 1,
        random_state: int | None = 0,
        init: int = 0,
        device: str = "cpu",
    ) -> None:
        # scikit-learn asks only that each argument is stored, unchanged, under its own name.
        arguments = dict(locals())
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: BagList, y: Iterable[Any], groups: Iterable[Any] | None = None) -> Self:
        """A label of None or NaN marks an unlabelled bag. Inner splits don't cut `groups`."""
        parameters = {
            k: v.item() if isinstance(v, np.generic) else v for k, v in self.get_params().items()
        }
        seed, init, device = (parameters.pop(key) for key in ("random_state", "init", "device"))
        weights = parameters["class_weight"]
        if weights is None or isinstance(weights, Mapping):
            parameters["class_weight"] = "none"
        settings = Settings.resolve(parameters)
        names, X = _column_names(X)
        bags = X if isinstance(X, Bags) else Bags.from_arrays(_aligned(X, names))
        labels, classes = _encode_labels(y, len(bags))
        job = Job(
            settings,
            bags,
            labels,
            np.arange(len(bags)),
            len(classes),
            _seed(seed),
            init,
            None if groups is None else _encode_groups(groups, len(bags)),
            _class_weights(weights, classes) if isinstance(weights, Mapping) else None,
        )
        (model,) = fit_pack([job], Compute(device))
        if not np.isfinite(model.logits(bags.take(job.rows[:10]))).all():
            raise InputError("training diverged. Lower learning_rate, or scale the features.")
        self.model_: Model = model
        self.classes_: Array = classes
        self.n_features_in_: int = bags.features
        self.feature_names_: list[str] | None = names
        self.read_options_: dict[str, Any] = {}
        return self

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
        return np.split(
            self._narrow(metrics.log_odds(self.model_.instance_logits(bags))), bags.offsets[1:-1]
        )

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
        return self._vae().anomaly_scores(self._bags(X))

    def save(self, path: str | os.PathLike[str]) -> None:
        check_is_fitted(self)
        parameters = {**self.get_params(), "device": "cpu"}
        if isinstance(parameters["class_weight"], Mapping):
            parameters["class_weight"] = list(parameters["class_weight"].items())
        if isinstance(parameters["random_state"], np.random.RandomState):
            parameters["random_state"] = None
        content = {
            "parameters": parameters,
            "model": self.model_,
            "classes": self.classes_.tolist(),
            "features": self.n_features_in_,
            "feature_names": self.feature_names_,
            "read_options": self.read_options_,
        }
        model_file.write(path, content)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        content = model_file.read(path)
        parameters = content["parameters"]
        if isinstance(parameters["class_weight"], list):
            parameters["class_weight"] = dict(parameters["class_weight"])
        loaded = cls(**parameters)
        loaded.model_, loaded.classes_ = content["model"], np.array(content["classes"])
        loaded.n_features_in_, loaded.feature_names_ = content["features"], content["feature_names"]
        loaded.read_options_ = content["read_options"]
        return loaded

    def _bags(self, X: BagList) -> Bags:
        check_is_fitted(self)
        if not isinstance(X, Bags):
            X = Bags.from_arrays(_aligned(X, self.feature_names_), self.n_features_in_)
        if X.features != self.n_features_in_:
            raise InputError(
                f"the bags have {X.features} features, but the model was trained on "
                f"{self.n_features_in_}. Give it the same features."
            )
        return X

    def _logits(self, X: BagList) -> Array:
        bags = self._bags(X)
        return self.model_.logits(bags)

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


def _column_names(bags: BagList) -> tuple[list[str] | None, BagList]:
    if isinstance(bags, Bags):
        return None, bags
    bags = list(bags)
    named = bags and isinstance(bags[0], pd.DataFrame)
    return [str(column) for column in bags[0].columns] if named else None, bags


def _aligned(bags: Iterable[Any], names: list[str] | None) -> Iterable[Any]:
    """Bags that are DataFrames are matched by their columns' names."""
    for number, bag in enumerate(bags):
        if names is None or not isinstance(bag, pd.DataFrame):
            yield bag
        elif odd := sorted(set(names) ^ set(map(str, bag.columns))):
            raise InputError(
                f"bag {number} differs in the columns {listing(odd)}. Make them match."
            )
        else:
            yield bag.rename(columns=str)[names]


def _encode_labels(y: Iterable[Any], bags: int) -> tuple[Array, Array]:
    labels = np.array(list(y), dtype=object)
    if labels.shape != (bags,):
        raise InputError(
            f"there are {bags} bags, but y has the shape {labels.shape}. Give one label a bag."
        )
    known = ~pd.isna(labels)
    classes, numbers = np.unique(np.array(labels[known].tolist()), return_inverse=True)
    if not 2 <= len(classes) <= MAX_CLASSES:
        found = "only one class" if len(classes) == 1 else f"{len(classes)} classes"
        raise InputError(f"y has {found}. Give labels of 2 to {MAX_CLASSES} classes.")
    encoded = np.full(bags, UNLABELLED)
    encoded[known] = numbers
    return encoded, classes


def _encode_groups(groups: Iterable[Any], bags: int) -> Array:
    numbers = pd.factorize(np.array(list(groups), dtype=object), use_na_sentinel=False)[0]
    if len(numbers) != bags:
        raise InputError(f"there are {bags} bags, but {len(numbers)} groups. Give one a bag.")
    return np.asarray(numbers)


def _class_weights(weights: Mapping[Any, float], classes: Array) -> Array:
    if not set(weights) <= set(classes.tolist()) or not all(
        0 < w < np.inf for w in weights.values()
    ):
        raise InputError(
            f"class_weight must give positive weights to classes among {listing(classes)}."
        )
    return np.array([weights.get(label, 1.0) for label in classes.tolist()], dtype=float)


def _seed(random_state: Any) -> int:
    if isinstance(random_state, int):
        return random_state
    return int(check_random_state(random_state).randint(2**31))
