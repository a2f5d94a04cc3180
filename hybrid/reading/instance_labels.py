"""The instances' true labels, by which explanations are scored. No model ever sees them."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pandas as pd

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.reading.dataset import Dataset
from hybrid.reading.source import MatrixFiles
from hybrid.samples.files import matrices
from hybrid.samples.inputs import MAIN, inputs_of
from hybrid.samples.levels import is_nested
from hybrid.spelling import key, spelling
from hybrid.tasks.task import UNLABELLED
from hybrid.types import Array

_FLAGS = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0}
_ONE_SIDED = 4  # times as common in the bags of one class as in the other's


def with_instance_labels(data: Dataset) -> Dataset:
    if not (name := data.recipe.instance_label_column) or not data.recipe.has_target:
        return data
    main = inputs_of(data.samples).get(MAIN)
    if main is None or data.recipe.structure or is_nested(main) or data.task.task_of_a_label:
        raise InputError(
            "`instance_label_column` needs plain bags of instances, each with one target. "
            "Remove it."
        )
    cells = _in_files(data.stored, name) if data.stored else _in_columns(data.user_columns, name)
    codes, written = pd.factorize(cells)
    words = [spelling(cell).casefold() for cell in written]
    classes = [spelling(c).casefold() for c in data.classes]
    unknown = {"", "-1"} - {*classes}
    numbers = _numbers(set(words) - unknown, classes)
    labels = np.array([*(numbers.get(word, UNLABELLED) for word in words), UNLABELLED])[codes]
    if len(set(labels) - {UNLABELLED}) < 2:
        raise InputError(
            f"the instances' labels in {name!r} are {listing(written)}. Write at least two of the "
            "bags' classes, or 1 for a telling instance and 0 for any other."
        )
    if others := sorted(set(words) - {*unknown, *numbers}):
        notify(f"The instances labelled {listing(others, 5)} are of no class, and are not scored.")
    if numbers is _FLAGS and len(classes) == 2 and _mark_the_first_class(data, labels):
        notify(f"The instances flagged in {name!r} are taken to tell of {data.classes[0]}.")
        labels = np.where(labels == UNLABELLED, UNLABELLED, 1 - labels)
    return replace(data, instance_labels=labels)


def _mark_the_first_class(data: Dataset, flags: Array) -> bool:
    """Scores speak for the second class, but a telling instance may be one of the first."""
    of_bag = np.repeat(data.labels, data.bags.sizes)
    first, second = (flags[of_bag == label] == 1 for label in (0, 1))
    return bool(len(first) and len(second) and first.mean() > _ONE_SIDED * second.mean())


def _numbers(words: set[str], classes: list[str]) -> dict[str, int]:
    """Where only one of two classes is named, all else is the other."""
    named = {name: number for number, name in enumerate(classes) if name in words}
    if len(classes) <= 2 and words <= _FLAGS.keys() and (len(named) < 2 or "0" in words - {*named}):
        return _FLAGS
    if len(classes) == 2 and len(named) == 1:
        return dict.fromkeys(words, 1 - min(named.values())) | named
    return named


def _in_columns(columns: pd.DataFrame, name: str) -> pd.Series:
    for column in columns:
        if key(column) == key(name):
            return columns[column]
    raise InputError(f"the instances have no column {name!r}. Correct `instance_label_column`.")


def _in_files(stored: MatrixFiles, name: str) -> Array:
    """A file without that array has no known instance."""
    parts, is_anywhere = [], False
    for file in (file for of_bag in stored.files for file in of_bag):
        labels = np.full(file.header.rows, None, dtype=object)
        with matrices.blaming(file.name), ExitStack() as files:
            path, _ = files.enter_context(stored.folder.local(file.name, file.stamp))
            content = (
                None if file.name.endswith(".npy") else matrices.contents(path, file.name, files)
            )
            if isinstance(content, Mapping) and name in content:
                labels, is_anywhere = np.ravel(np.asarray(content[name])).astype(str), True
        if len(labels) != file.header.rows:
            raise InputError(
                f"{file.name} has {file.header.rows:,} instances, but {len(labels):,} in {name!r}. "
                "Give each instance one label."
            )
        parts.append(labels.astype(object))
    if not is_anywhere:
        raise InputError(f"no file has an array {name!r}. Correct `instance_label_column`.")
    return np.concatenate(parts)
