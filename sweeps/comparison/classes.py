"""Two tools' predictions of classes, in one order of the classes and on one scale."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hybrid.errors import InputError, inside, listing
from hybrid.notices import collected
from hybrid.reading.labels import check_not_measured, order_classes, spelling
from hybrid.tasks import Metric
from hybrid.tasks.classification import AUC, PR_AUC
from hybrid.tasks.metrics import log_odds
from hybrid.types import Array
from sweeps.comparison.frames import check_not_probabilities, joined, scores_in

LEAST_PROBABILITY = 1e-15


def read_classes(
    frames: list[pd.DataFrame], metric: Metric, positive_class: Any, classes: Sequence[Any] | None
) -> tuple[pd.DataFrame, Array, Array]:
    """The rows of both, their class numbers, and their log-odds as [row, class]."""
    orders = [_order_in_arrays(frame, classes) for frame in frames]
    for frame in frames:
        written = frame["label"].astype(object)
        frame["label"] = written.map(lambda v: spelling(int(v) if isinstance(v, bool) else v))
    for own, other in ((0, 1), (1, 0)):  # a study's class numbers, against another tool's names
        named = frames[own].attrs.get("classes")
        if named and not set(frames[other]["label"]) <= set(map(str, range(len(named)))):
            orders[own] = words = [spelling(name) for name in named]
            frames[own]["label"] = frames[own]["label"].astype(int).map(words.__getitem__)
            positive_class = _positive_of_study(named, positive_class)
    rows = joined(frames)
    check_not_measured(set(rows["label"]), rows["bag"].nunique(), 'set metric to "rmse"')
    with collected() as guesses:
        found_classes = order_classes(set(rows["label"]), positive_class)
    if len(found_classes) < 2 or guesses:
        raise InputError(
            f"the labels are {listing(found_classes)}. There must be at least two, and of two "
            "words, `positive_class` must say which one a high score stands for."
        )
    scores = []
    for name, frame, order in zip("ab", frames, orders, strict=True):
        with inside(name):
            scores.append(_log_odds(frame, found_classes, order, metric not in (AUC, PR_AUC)))
    return rows, pd.Index(found_classes).get_indexer(rows["label"]), np.concatenate(scores)


def _positive_of_study(classes: Sequence[str], asked: Any) -> str | None:
    if len(classes) != 2:
        return None
    if asked is not None and spelling(asked).casefold() != spelling(classes[1]).casefold():
        raise InputError(
            f"the study's scores are high for {classes[1]!r}, not for {asked!r}. Turn the other "
            "frame's scores around, so that they are too, and remove `positive_class`."
        )
    return classes[1]


def _order_in_arrays(frame: pd.DataFrame, classes: Sequence[Any] | None) -> list[str] | None:
    """None where only the caller can know it: tools sort words in different ways."""
    if "classes" in frame.attrs:
        return [str(number) for number in range(len(frame.attrs["classes"]))]
    if classes is not None:
        return [spelling(name) for name in classes]
    is_numeric = pd.api.types.is_numeric_dtype(frame["label"])
    return [spelling(n) for n in np.unique(frame["label"].astype(float))] if is_numeric else None


def _log_odds(
    frame: pd.DataFrame, classes: list[str], order: list[str] | None, needs_scale: bool
) -> Array:
    """[row, class]. An area needs only the order of single scores, so those may be anything."""
    column, values = scores_in(frame, may_be_probabilities=True)
    if not np.isfinite(values).all() or (values.shape[1] == 1 and len(classes) > 2):
        each = "a number" if len(classes) == 2 else "an array with a number for each class"
        raise InputError(f"the column {column!r} must hold {each} in every row, and no infinity.")
    if values.shape[1] == 1 and not needs_scale:
        return np.c_[-values, values]
    check_not_probabilities(column, values)
    if values.shape[1] == 1:
        values, order = (
            np.c_[1 - values if column == "probability" else 0 * values, values],
            classes,
        )
    if order is None or len(order) != values.shape[1] or not set(classes) <= set(order):
        raise InputError(
            f"each row has {values.shape[1]} scores. Give `classes`, the labels in that order, "
            "such as a scikit-learn model's classes_."
        )
    logits = np.log(values.clip(LEAST_PROBABILITY)) if column == "probability" else values
    return log_odds(logits)[:, [order.index(name) for name in classes]]
