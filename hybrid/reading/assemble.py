"""From what a reader found to a data set."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.reading.dataset import Dataset
from hybrid.reading.features import chosen_features, column_names
from hybrid.reading.labels import MISSING, in_model_s_order, of_classes, resolve_labels
from hybrid.reading.options import ReadOptions
from hybrid.reading.raw import FILE_COLUMN, Annotation, Raw
from hybrid.reading.targets import targets_of, task_read
from hybrid.samples.bags import Bags
from hybrid.samples.limits import RESIDENT_VALUES, check_size
from hybrid.samples.numbers import Dense
from hybrid.samples.origin import as_float32, origin_of
from hybrid.samples.sparse import Sparse
from hybrid.tasks import Multilabel
from hybrid.tasks.task import UNLABELLED
from hybrid.types import Array


def assemble(raw: Raw, options: ReadOptions, credit: str = "", survey: bool = True) -> Dataset:
    """Without `survey`, the values of a folder that stays on disk are neither read nor checked."""
    if not (min(raw.values.shape) if raw.stored is None else raw.stored.width):
        raise InputError("there are no instances with features. Check that the export finished.")
    if "label_columns" in raw.roles.get("target", {}):  # a file may say so itself
        options = options.model_copy(update={"task": Multilabel.name})
    _keep_classes(raw, options)
    if options.is_of_classes:
        (labels, classes), other_task = _labels(raw, options), None
    else:
        other_task, classes = task_read(raw, options), ()
        labels = targets_of(raw, options, other_task)
    bags, names = _bags(raw, options), column_names(raw)
    if "bag" not in raw.roles:  # a table's reader has chosen its own
        kept = chosen_features(raw, options)
        if kept != list(range(bags.features)):
            bags, names = (
                Bags(bags.numbers.with_columns(np.array(kept)), bags.sizes),
                [names[c] for c in kept],
            )
    if survey:
        bags = Bags(bags.numbers.read_through(), bags.sizes)
    _check_labels(labels, classes)
    groups, group_names = _groups(raw.groups, raw.bag_ids)
    return Dataset(
        bags,
        labels,
        classes,
        tuple(raw.bag_ids),
        feature_names=tuple(names) if raw.feature_names else None,
        groups=groups,
        roles=raw.roles,
        credit=credit,
        group_names=group_names,
        columns={name: _distinct(column) for name, column in raw.columns.items()},
        files=raw.files,
        stored=raw.stored,
        instance_columns=_instance_columns(raw),
        other_task=other_task,
    )


def _bags(raw: Raw, options: ReadOptions) -> Bags:
    if raw.stored is not None:
        stored = raw.stored.bags()
        leaf: Any = stored.numbers
        if (exact := leaf.exact_rows()) is not None:
            stored = Bags(leaf.moved_to(origin_of(exact, options.has_origin)), stored.sizes)
        instances = int(stored.sizes.sum())
        if instances * leaf.file_width > RESIDENT_VALUES and not options.in_memory:
            return stored
        check_size(instances, leaf.file_width)
        return stored.in_memory()
    sizes = np.bincount(raw.owners, minlength=len(raw.bag_ids))
    if sparse.issparse(raw.values):
        matrix = raw.values[np.argsort(raw.owners, kind="stable")]
        if raw.origin is None:
            bags = Bags(Sparse.of_exact(matrix, options.has_origin), sizes)
        else:
            bags = Bags(Sparse.of(matrix, origin=raw.origin), sizes)
        check_size(len(raw.owners) * options.in_memory, bags.features)
        return bags.in_memory() if options.in_memory else bags
    check_size(*raw.values.shape)
    origin = origin_of(raw.values, options.has_origin)
    values = as_float32(raw.values, origin)
    if (np.diff(raw.owners) < 0).any():
        values = values[np.argsort(raw.owners, kind="stable")]
    return Bags(Dense(values, origin=raw.origin if origin is None else origin), sizes)


def _instance_columns(raw: Raw) -> pd.DataFrame | None:
    """In the order of the bags' instances."""
    if raw.instance_columns is None:
        return None
    columns = raw.instance_columns.iloc[np.argsort(raw.owners, kind="stable")]
    if "bag" not in raw.roles and raw.files is None:  # each bag is called as its file is
        columns = columns.drop(columns=FILE_COLUMN)
    return columns.reset_index(drop=True)


def _keep_classes(raw: Raw, options: ReadOptions) -> None:
    if not options.classes:
        return
    if raw.labels is None:
        raise InputError("there are no labels, so `classes` can't be used. Give the labels.")
    raw.labels, kept = of_classes(raw.labels, raw.bag_ids, options.classes)
    if not kept.all():
        notify(f"{(~kept).sum():,} bags of other classes, or of none, are left out.")
        raw.renumber(np.where(kept, np.cumsum(kept) - 1, -1), np.array(raw.bag_ids)[kept].tolist())


def _labels(raw: Raw, options: ReadOptions) -> tuple[Array, tuple[str, ...]]:
    if raw.labels is None or not options.reads_labels:
        return np.full(len(raw.bag_ids), UNLABELLED), ()
    of_model = options.expected.classes if options.expected else []
    positive = None if of_model else options.positive_class
    labels, classes = resolve_labels(raw.labels, raw.bag_ids, positive, of_model)
    return in_model_s_order(labels, classes, of_model) if of_model else (labels, classes)


def _check_labels(labels: Array, classes: tuple[str, ...]) -> None:
    if len(classes) == 1:
        notify(f"There is only one class, {classes[0]!r}. Training needs at least two.")
    if classes and (labels == UNLABELLED).any():
        notify(
            f"{(labels == UNLABELLED).sum()} of the bags have no label. They are never tested on, "
            "and only the method semi_supervised trains on them."
        )


def _distinct(column: Annotation) -> Annotation:
    """Each bag's different texts, without the empty one."""
    owners, texts = column.owners, column.texts
    if np.bincount(owners, minlength=1).max() > 1:
        codes, written = pd.factorize(texts)
        owners, codes = np.divmod(pd.unique(owners * len(written) + codes), len(written))
        texts = np.asarray(written, dtype=object)[codes]
    return Annotation(owners[texts != ""], texts[texts != ""])


def _groups(
    groups: Annotation | None, bag_ids: list[str]
) -> tuple[Array | None, tuple[str, ...] | None]:
    """Each bag's group as a number, and as it is written."""
    if groups is None:
        return None, None
    groups = _distinct(groups)
    is_named = np.array([text.casefold() not in MISSING for text in groups.texts], dtype=bool)
    groups = Annotation(groups.owners[is_named], groups.texts[is_named])
    if len(repeated := np.flatnonzero(np.bincount(groups.owners) > 1)):
        raise InputError(
            f"bag {bag_ids[repeated[0]]!r} is in the groups "
            f"{listing(groups.texts[groups.owners == repeated[0]])}. Give each bag one group, or "
            "set `group_column` to none."
        )
    numbers, names = -1 - np.arange(len(bag_ids)), np.full(len(bag_ids), "", dtype=object)
    numbers[groups.owners], names[groups.owners] = pd.factorize(groups.texts)[0], groups.texts
    if len(groups.owners) < len(bag_ids):
        notify(
            f"{len(bag_ids) - len(groups.owners)} of the bags have no group. Each forms its own."
        )
    return np.asarray(pd.factorize(numbers)[0]), tuple(names)
