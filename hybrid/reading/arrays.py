"""What an estimator is handed in Python: lists of arrays, labels, groups and weights."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.reading.labels import check_not_measured, spelling
from hybrid.reading.tables.names import LIKE_CENSORING
from hybrid.samples.arrays import bags_of
from hybrid.samples.bags import Bags
from hybrid.samples.limits import MAX_CLASSES
from hybrid.samples.schema import BagsSchema, NumbersSchema
from hybrid.tasks import Classification, Task
from hybrid.tasks.task import UNLABELLED
from hybrid.types import Array

BagList = Bags | Iterable[Any]


def training_bags(bags: BagList) -> tuple[Bags, list[str] | None]:
    if isinstance(bags, Bags):
        return bags, None
    joined = bags_of(bags)
    return joined, list(joined.numbers.names or ()) or None


def bags_like(bags: BagList, names: list[str] | None, features: int, origin: Array | None) -> Any:
    schema = BagsSchema(NumbersSchema(features, tuple(names or ()) or None, origin))
    return schema.matched(bags if isinstance(bags, Bags) else bags_of(bags, schema.blank().numbers))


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
    check_not_measured(set(map(spelling, classes)), known.sum(), "use BagRegressor")
    if not 2 <= len(classes) <= MAX_CLASSES:
        found = "only one class" if len(classes) == 1 else f"{len(classes)} classes"
        raise InputError(f"y has {found}. Give labels of 2 to {MAX_CLASSES} classes.")
    if classes[:3].tolist() == [UNLABELLED, 0, 1]:
        notify("−1 in y is a class like any other. Only None or NaN marks an unlabelled bag.")
    encoded = np.full(bags, UNLABELLED)
    encoded[known] = numbers
    return encoded, classes


def _floats(values: Any, name: str) -> Array:
    """None counts as missing."""
    try:
        found = np.where(pd.isna(values), np.nan, values).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers, or NaN for none: {error}.") from None
    if np.isinf(found).any():
        raise InputError(f"{name} holds an infinite value. Give a finite number, or NaN for none.")
    return found


def _flags(values: Any, name: str) -> Array:
    found = _floats(values, name)
    if len(odd := found[(found != 0) & (found != 1) & ~np.isnan(found)]):
        raise InputError(f"{name} holds {odd[0]:g}. It must hold 1 or 0, or NaN for unknown.")
    return found


def encoded_numbers(y: Iterable[Any], bags: int) -> Array:
    return _floats(_one_per_bag(y, bags, "y"), "y")


def label_table(y: Any) -> Any:
    """`y` as something with a shape, which has several columns if it holds several labels."""
    if sparse.issparse(y):
        return y.toarray()
    table = y if hasattr(y, "shape") else np.array(list(y), dtype=object)
    if table.ndim == 1 and any(isinstance(one, set | frozenset | list | tuple) for one in table):
        raise InputError(
            "y holds a collection for each bag. Give several labels as columns of 1 and 0, as "
            "scikit-learn's MultiLabelBinarizer makes them."
        )
    return table


def encoded_label_columns(y: Any, bags: int) -> tuple[Array, Array]:
    """[bag, label], and the labels: a DataFrame's columns, or else their numbers."""
    if len(y) != bags:
        raise InputError(f"there are {bags} bags, but y has {len(y)} rows. Give one per bag.")
    names = np.array(list(map(str, y))) if isinstance(y, pd.DataFrame) else np.arange(y.shape[1])
    if len(set(names)) < len(names):
        raise InputError(f"the labels {listing(names)} name one twice. Rename it.")
    return _flags(np.asarray(y, dtype=object), "y, with several labels,"), names


def encoded_survival(y: Any, bags: int) -> Array:
    """[bag, 2]: the time, and 1 for an event."""
    records = list(getattr(getattr(y, "dtype", None), "names", None) or ())
    fields = list(y) if isinstance(y, Mapping | pd.DataFrame) else records
    flags = [name for name in ("event", "censored") if name in fields]
    time = "time"
    # By scikit-survival's convention the event comes first, under any name.
    is_conventional = len(records) == 2 and y.dtype[0].kind == "b" and not flags
    if is_conventional and not LIKE_CENSORING.search(records[0].lower()):
        flags, time = [records[0]], records[1]
    if len(flags) != 1 or time not in fields:
        raise InputError(
            "y must say what 1 means, as tools disagree. Give a DataFrame with the columns time "
            "and either event or censored, or one of scikit-survival's structured arrays."
        )
    times = _floats(_one_per_bag(y[time], bags, time), time)
    events = _flags(_one_per_bag(y[flags[0]], bags, flags[0]), flags[0])
    if len(negative := np.flatnonzero(times < 0)):
        raise InputError(
            f"bag {negative[0]} has the time {times[negative[0]]:g}, but a time can't be negative. "
            "Correct it, or give NaN if it is unknown."
        )
    if flags[0] not in ("event", "censored"):
        notify(f"True in {flags[0]!r} is read as an event, which gives {events.sum():,.0f} events.")
    targets = np.c_[times, 1 - events if flags == ["censored"] else events]
    return np.where(np.isnan(targets).any(axis=1, keepdims=True), np.nan, targets)


def encoded_groups(groups: Iterable[Any], bags: int) -> Array:
    return np.asarray(pd.factorize(_one_per_bag(groups, bags, "groups"), use_na_sentinel=False)[0])


def checked_weights(weights: Iterable[float], labels: Array, task: Task) -> Array:
    found = pd.to_numeric(_one_per_bag(weights, len(labels), "sample_weight"), errors="coerce")
    if not (np.isfinite(found) & (found >= 0)).all():
        raise InputError("sample_weight must hold finite numbers from 0 up.")
    if isinstance(task, Classification) and len(set(labels[found > 0]) - {UNLABELLED}) < 2:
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
