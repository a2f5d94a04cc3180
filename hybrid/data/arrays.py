"""What an estimator is handed in Python: lists of arrays, labels, groups and weights."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from hybrid.data.bags import Bags
from hybrid.data.limits import MAX_CLASSES
from hybrid.data.source import BagSource
from hybrid.errors import InputError, Notice, listing
from hybrid.tasks.classification import UNLABELLED
from hybrid.types import Array

BagList = BagSource | Iterable[Any]


def training_bags(bags: BagList) -> tuple[BagSource, list[str] | None]:
    """With the features' names, if the bags are DataFrames."""
    if isinstance(bags, BagSource):
        return bags, None
    bags = list(bags)
    named = bags and isinstance(bags[0], pd.DataFrame)
    names = [str(column) for column in bags[0].columns] if named else None
    return Bags.from_arrays(_aligned(bags, names)), names


def bags_like(bags: BagList, names: list[str] | None, features: int) -> BagSource:
    """New bags for a model that was trained on these features."""
    if not isinstance(bags, BagSource):
        bags = Bags.from_arrays(_aligned(bags, names), features)
    if bags.features != features:
        raise InputError(
            f"the bags have {bags.features} features, but the model was trained on {features}. "
            "Give it the same features."
        )
    return bags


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


def _one_per_bag(values: Iterable[Any], bags: int, name: str) -> Array:
    """A single column counts as a vector."""
    found = np.array(values if hasattr(values, "shape") else list(values), dtype=object)
    if found.shape not in ((bags,), (bags, 1)):
        raise InputError(
            f"there are {bags} bags, but {name} has the shape {found.shape}. Give one per bag."
        )
    return found.ravel()


def encoded_labels(y: Iterable[Any], bags: int) -> tuple[Array, Array]:
    """Each bag's class number, and the classes."""
    labels = _one_per_bag(y, bags, "y")
    known = ~pd.isna(labels)
    classes, numbers = np.unique(np.array(labels[known].tolist()), return_inverse=True)
    if not 2 <= len(classes) <= MAX_CLASSES:
        found = "only one class" if len(classes) == 1 else f"{len(classes)} classes"
        raise InputError(f"y has {found}. Give labels of 2 to {MAX_CLASSES} classes.")
    if classes[:3].tolist() == [UNLABELLED, 0, 1]:
        warnings.warn(
            "−1 in y is taken as a class. If it marks unlabelled bags, use None or NaN, as a data "
            "set's `y` does.",
            Notice,
            stacklevel=3,
        )
    encoded = np.full(bags, UNLABELLED)
    encoded[known] = numbers
    return encoded, classes


def encoded_groups(groups: Iterable[Any], bags: int) -> Array:
    return np.asarray(pd.factorize(_one_per_bag(groups, bags, "groups"), use_na_sentinel=False)[0])


def checked_weights(weights: Iterable[float], labels: Array) -> Array:
    found = pd.to_numeric(_one_per_bag(weights, len(labels), "sample_weight"), errors="coerce")
    if not (np.isfinite(found) & (found >= 0)).all():
        raise InputError("sample_weight must hold finite numbers from 0 up.")
    if len(set(labels[found > 0]) - {UNLABELLED}) < 2:
        raise InputError("sample_weight leaves fewer than two classes. Give more bags a weight.")
    return np.asarray(found, dtype=float)


def class_weights(weights: Mapping[Any, float], classes: Array) -> Array:
    if not set(weights) <= set(classes.tolist()) or not all(
        0 < w < np.inf for w in weights.values()
    ):
        raise InputError(
            f"class_weight must give positive weights to classes among {listing(classes)}."
        )
    return np.array([weights.get(label, 1.0) for label in classes.tolist()], dtype=float)
