"""From what a reader found to a checked data set."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from hybrid.data import checks
from hybrid.data.bags import Bags
from hybrid.data.dataset import Dataset
from hybrid.data.features import chosen_features, column_names
from hybrid.data.folders.bags import FolderBags
from hybrid.data.labels import in_model_s_order, of_classes, resolve_labels
from hybrid.data.limits import RESIDENT_VALUES, check_size
from hybrid.data.raw import FILE_COLUMN, Annotation, Raw
from hybrid.data.read_options import ReadOptions
from hybrid.data.sparse import SparseBags
from hybrid.data.targets import targets_of, task_read
from hybrid.data.value_checks import AnyBags, missing_notices, value_cautions
from hybrid.errors import InputError, listing
from hybrid.tasks import Classification, Multilabel
from hybrid.tasks.task import UNLABELLED
from hybrid.types import Array


def assemble(raw: Raw, options: ReadOptions, credit: str = "", survey: bool = True) -> Dataset:
    """Without `survey`, the values of a folder that stays on disk are neither read nor checked."""
    if not (min(raw.values.shape) if raw.stored is None else raw.stored.width):
        raise InputError("there are no instances with features. Check that the export finished.")
    if "label_columns" in raw.roles.get("target", {}):  # a file may say so itself
        options = options.model_copy(update={"task": Multilabel.name})
    _keep_classes(raw, options)
    cautions: list[str] = []
    if options.is_of_classes:
        (labels, classes), other_task = _labels(raw, options), None
    else:
        other_task, classes = task_read(raw, options), ()
        labels, cautions = targets_of(raw, options, other_task)
    task = other_task or Classification(len(classes))
    bags, names = _bags(raw, options), column_names(raw)
    coarse = (
        {names[c] for c in checks.coarse_features(raw.exact)} if raw.exact is not None else set()
    )
    if "bag" not in raw.roles:  # a table's reader has chosen its own
        kept = chosen_features(raw, bags, labels, options)
        if kept != list(range(bags.features)):
            bags, names = _with_columns(bags, kept), [names[c] for c in kept]
    if survey or not isinstance(bags, FolderBags):
        bags = bags.surveyed() if isinstance(bags, FolderBags) else bags
        raw.notices += missing_notices(bags, raw.bag_ids, names)
        cautions += value_cautions(bags, task, labels, names, coarse)
    _check_labels(labels, classes, raw.notices)
    groups, group_names = _groups(raw.groups, raw.bag_ids, raw.notices)
    return Dataset(
        bags,
        labels,
        classes,
        tuple(raw.bag_ids),
        feature_names=tuple(names) if raw.feature_names else None,
        groups=groups,
        roles=raw.roles,
        notices=(*raw.notices, *cautions),
        credit=credit,
        cautions=tuple(cautions),
        group_names=group_names,
        columns={name: _distinct(column) for name, column in raw.columns.items()},
        files=raw.files,
        stored=raw.stored,
        instance_columns=_instance_columns(raw),
        other_task=other_task,
    )


def _bags(raw: Raw, options: ReadOptions) -> AnyBags:
    if raw.stored is not None:
        instances = int(raw.stored.sizes.sum())
        if instances * raw.stored.width > RESIDENT_VALUES and not options.in_memory:
            return raw.stored
        check_size(instances, raw.stored.width)
        raw.exact = raw.stored.exact_rows()
        return raw.stored.in_memory()
    sizes = np.bincount(raw.owners, minlength=len(raw.bag_ids))
    if sparse.issparse(raw.values):
        bags = SparseBags.of(raw.values[np.argsort(raw.owners, kind="stable")], sizes)
        check_size(len(raw.owners) * options.in_memory, bags.features)
        task = options.task or Classification.name
        return bags.in_memory() if options.in_memory else bags.for_task(task)
    check_size(*raw.values.shape)
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(raw.values, dtype=np.float32)
    if (np.diff(raw.owners) < 0).any():
        values = values[np.argsort(raw.owners, kind="stable")]
    return Bags(values, sizes)


def _with_columns(bags: AnyBags, columns: list[int]) -> AnyBags:
    if isinstance(bags, FolderBags):
        return replace(bags, columns=tuple(columns))
    if isinstance(bags, SparseBags):
        return SparseBags.of(bags.matrix[:, columns], bags.sizes)
    return Bags(bags.instances.take(columns, axis=1), bags.sizes)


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
        raw.notices.append(f"{(~kept).sum():,} bags of other classes, or of none, are left out.")
        raw.renumber(np.where(kept, np.cumsum(kept) - 1, -1), np.array(raw.bag_ids)[kept].tolist())


def _labels(raw: Raw, options: ReadOptions) -> tuple[Array, tuple[str, ...]]:
    if raw.labels is None or not options.reads_labels:
        return np.full(len(raw.bag_ids), UNLABELLED), ()
    of_model = options.expected.classes if options.expected else []
    positive = None if of_model else options.positive_class
    labels, classes = resolve_labels(raw.labels, raw.bag_ids, positive, raw.notices, of_model)
    return in_model_s_order(labels, classes, of_model) if of_model else (labels, classes)


def _check_labels(labels: Array, classes: tuple[str, ...], notices: list[str]) -> None:
    if len(classes) == 1:
        notices.append(f"There is only one class, {classes[0]!r}. Training needs at least two.")
    if classes and (labels == UNLABELLED).any():
        notices.append(
            f"{(labels == UNLABELLED).sum()} of the bags have no label. They are never tested on, "
            "and only the method semi_supervised trains on them."
        )


def _distinct(column: Annotation) -> Annotation:
    pairs = pd.DataFrame({"bag": column.owners, "text": column.texts}).drop_duplicates()
    pairs = pairs[pairs["text"] != ""]
    return Annotation(pairs["bag"].to_numpy(), pairs["text"].to_numpy(dtype=object))


def _groups(
    groups: Annotation | None, bag_ids: list[str], notices: list[str]
) -> tuple[Array | None, tuple[str, ...] | None]:
    """Each bag's group as a number, and as it is written."""
    if groups is None:
        return None, None
    groups = _distinct(groups)
    if len(repeated := np.flatnonzero(np.bincount(groups.owners) > 1)):
        raise InputError(
            f"bag {bag_ids[repeated[0]]!r} is in the groups "
            f"{listing(groups.texts[groups.owners == repeated[0]])}. Give each bag one group, or "
            "set `group_column` to none."
        )
    numbers, names = -1 - np.arange(len(bag_ids)), np.full(len(bag_ids), "", dtype=object)
    numbers[groups.owners], names[groups.owners] = pd.factorize(groups.texts)[0], groups.texts
    if len(groups.owners) < len(bag_ids):
        notices.append(
            f"{len(bag_ids) - len(groups.owners)} of the bags have no group. Each forms its own."
        )
    return np.asarray(pd.factorize(numbers)[0]), tuple(names)
