"""The targets and scores in two tools' tables of predictions, brought onto one scale."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hybrid.errors import InputError, inside, listing
from hybrid.notices import collected
from hybrid.spelling import spelling
from hybrid.tasks import Metric, Task
from hybrid.tasks.class_names import check_not_measured, order_classes
from hybrid.types import Array
from sweeps.comparison.frames import joined, numbers_in, scores_in


class Paired(NamedTuple):
    """The rows of both tables, end to end."""

    task: Task
    rows: pd.DataFrame
    targets: Array
    scores: Array  # [row, output], as `Task.scores_from` gives them


def read_numbers(frames: list[pd.DataFrame], kind: type[Task], metric: Metric) -> Paired:
    """Read tables whose targets are numbers, or arrays of them."""
    targets, scores = [], []
    for side, frame in zip("ab", frames, strict=True):
        with inside(side):
            numbers = np.hstack([numbers_in(frame, column) for column in kind.target_columns])
            given = scores_in(frame, kind.score_columns)
            task = kind.with_outputs(list(map(str, range(given.values.shape[1]))))
            if not task.accepts_targets(numbers):
                raise task.unsound_rows()
            targets.append(numbers)
            scores.append(task.read_scores(given, metric))
    usual = pd.DataFrame(targets[0], frames[0]["bag"]).groupby(level=0).first()
    for frame, numbers in zip(frames, targets, strict=True):
        frame["label"] = _spelled(numbers, usual.reindex(frame["bag"]).to_numpy())
    rows = joined(frames)
    return Paired(task, rows, task.targets_from(np.concatenate(targets)), np.concatenate(scores))


def _spelled(targets: Array, usual: Array) -> list[str]:
    """The targets as text. One that differs from its bag's usual one by rounding counts as it."""
    if targets.shape == usual.shape:
        targets = np.where(np.isclose(targets, usual, rtol=1e-6, atol=0), usual, targets)
    return [", ".join(map(str, row)) for row in targets.tolist()]


def read_classes(
    frames: list[pd.DataFrame],
    kind: type[Task],
    metric: Metric,
    positive_class: Any,
    array_order: Sequence[Any] | None,
) -> Paired:
    """Read tables whose targets are classes, which each tool may spell and order in its own way."""
    orders = [_order_in_arrays(frame, array_order) for frame in frames]
    for frame in frames:
        written = frame["label"].astype(object)
        frame["label"] = written.map(lambda v: spelling(int(v) if isinstance(v, bool) else v))
    for study, other in ((0, 1), (1, 0)):  # a study's class numbers, against another tool's names
        names = frames[study].attrs.get("classes")
        if names and not set(frames[other]["label"]) <= set(map(str, range(len(names)))):
            orders[study] = words = [spelling(name) for name in names]
            frames[study]["label"] = frames[study]["label"].astype(int).map(words.__getitem__)
            positive_class = _positive_of_study(names, positive_class)
    rows = joined(frames)
    classes = _ordered_classes(rows, positive_class)
    task, scores = kind.with_outputs(classes), []
    for side, frame, order in zip("ab", frames, orders, strict=True):
        with inside(side):
            given = scores_in(frame, kind.score_columns)
            if order and len(order) == given.values.shape[1] and set(classes) <= set(order):
                given = given._replace(class_entries=[order.index(name) for name in classes])
            scores.append(task.read_scores(given, metric))
    return Paired(task, rows, pd.Index(classes).get_indexer(rows["label"]), np.concatenate(scores))


def _order_in_arrays(frame: pd.DataFrame, stated: Sequence[Any] | None) -> list[str] | None:
    """The classes in an array of scores, or None where the tool may have sorted words any way."""
    if "classes" in frame.attrs:
        return [str(number) for number in range(len(frame.attrs["classes"]))]
    if stated is not None:
        return [spelling(name) for name in stated]
    if pd.api.types.is_numeric_dtype(frame["label"]):
        return [spelling(number) for number in np.unique(frame["label"].astype(float))]
    return None


def _positive_of_study(classes: Sequence[str], asked: Any) -> str | None:
    if len(classes) != 2:
        return None
    if asked is not None and spelling(asked).casefold() != spelling(classes[1]).casefold():
        raise InputError(
            f"the study's scores are high for {classes[1]!r}, not for {asked!r}. Turn the other "
            "frame's scores around, so that they are too, and remove `positive_class`."
        )
    return classes[1]


def _ordered_classes(rows: pd.DataFrame, positive_class: Any) -> list[str]:
    labels = set(rows["label"])
    check_not_measured(labels, rows["bag"].nunique(), 'set metric to "rmse"')
    with collected() as guesses:
        classes = order_classes(labels, positive_class)
    if len(classes) < 2 or guesses:
        raise InputError(
            f"the labels are {listing(classes)}. There must be at least two, and of two "
            "words, `positive_class` must say which one a high score stands for."
        )
    return classes
