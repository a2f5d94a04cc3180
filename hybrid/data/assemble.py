"""From what a reader found to a checked data set."""

import numpy as np
import pandas as pd

from hybrid.data.bags import Bags
from hybrid.data.dataset import Dataset
from hybrid.data.labels import resolve_labels
from hybrid.data.limits import check_size
from hybrid.data.raw import Annotation, Raw, ReadOptions
from hybrid.errors import InputError, listing
from hybrid.tasks.classification import UNLABELLED
from hybrid.types import Array


def number_bags(ids: Array) -> tuple[Array, list[str]]:
    """Each row's bag number, and the bags' ids, in the order of their first rows."""
    owners, distinct = pd.factorize(ids, use_na_sentinel=False)
    whole = distinct.dtype.kind == "f" and (distinct % 1 == 0).all()
    return owners, [str(name) for name in (distinct.astype(np.int64) if whole else distinct)]


def from_rows(values: Array, ids: Array, labels: Array | None) -> Raw:
    """For formats that give a bag id and a label with every instance."""
    if len(ids) != len(values) or (labels is not None and len(labels) != len(values)):
        raise InputError(
            f"there are {len(values):,} instances, but {len(ids):,} bag ids"
            + ("" if labels is None else f" and {len(labels):,} labels")
            + ". Give one of each for every instance."
        )
    owners, bag_ids = number_bags(ids)
    return Raw(values, owners, bag_ids, None if labels is None else Annotation(owners, labels))


def from_bags(arrays: list[Array], bag_ids: list[str], labels: Array | None) -> Raw:
    """For formats that give one matrix a bag."""
    for array, name in zip(arrays, bag_ids, strict=True):
        if array.ndim != 2 or array.dtype.kind not in "biuf":
            raise InputError(
                f"bag {name!r} holds {array.dtype} of shape {array.shape}. Each bag must be a "
                "matrix of numbers, instances × features."
            )
    filled = [(array, name) for array, name in zip(arrays, bag_ids, strict=True) if len(array)]
    if not filled:
        raise InputError("there are no instances. Check that the export finished.")
    width = filled[0][0].shape[1]
    for array, name in filled:
        if array.shape[1] != width:
            raise InputError(
                f"bag {name!r} has {array.shape[1]} features, but bag {filled[0][1]!r} has "
                f"{width}. Give every instance the same features."
            )
    numbers = np.arange(len(arrays))
    owners = np.repeat(numbers, [len(array) for array in arrays])
    check_size(len(owners), width)
    with np.errstate(over="ignore"):
        values = np.concatenate([array for array, _ in filled], dtype=np.float32)
    return Raw(values, owners, bag_ids, None if labels is None else Annotation(numbers, labels))


def assemble(raw: Raw, options: ReadOptions, credit: str = "") -> Dataset:
    if not raw.values.size:
        raise InputError("there are no instances with features. Check that the export finished.")
    check_size(*raw.values.shape)
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(raw.values, dtype=np.float32)
    if (np.diff(raw.owners) < 0).any():
        values = values[np.argsort(raw.owners, kind="stable")]
    bags = Bags(values, np.bincount(raw.owners, minlength=len(raw.bag_ids)))
    names = raw.feature_names or [str(number + 1) for number in range(bags.features)]
    notices = list(raw.notices)
    _check_values(bags, raw.bag_ids, names, notices)
    labels, classes = np.full(len(bags), UNLABELLED), tuple[str, ...]()
    if raw.labels is not None and not options.expected:
        labels, classes = resolve_labels(raw.labels, raw.bag_ids, options.positive_class, notices)
        _check_labels(bags, labels, classes, names, notices)
    return Dataset(
        bags,
        labels,
        classes,
        tuple(raw.bag_ids),
        feature_names=tuple(raw.feature_names) if raw.feature_names else None,
        groups=None if raw.groups is None else _groups(raw.groups, raw.bag_ids, notices),
        roles=raw.roles,
        notices=tuple(notices),
        credit=credit,
    )


def _check_values(bags: Bags, bag_ids: list[str], names: list[str], notices: list[str]) -> None:
    if np.isfinite(bags.instances).all():
        return
    infinite = np.argwhere(np.isinf(bags.instances))
    if len(infinite):
        row, column = infinite[0]
        bag = bags.owners[row]
        raise InputError(
            f"bag {bag_ids[bag]!r}, instance {row - bags.offsets[bag] + 1}, feature "
            f"{names[column]!r} is infinite or above 3e38. Give a finite number, or leave it empty."
        )
    missing = np.isnan(bags.instances).sum(axis=0)
    notices.append(
        f"{missing.sum():,} values are missing, in the features "
        f"{listing((names[c] for c in np.flatnonzero(missing)), 5)}. Each is imputed with its "
        "feature's mean over the training bags."
    )


def _check_labels(
    bags: Bags, labels: Array, classes: tuple[str, ...], names: list[str], notices: list[str]
) -> None:
    if len(classes) == 1:
        notices.append(f"There is only one class, {classes[0]!r}. Training needs at least two.")
    if classes and (labels == UNLABELLED).any():
        notices.append(
            f"{(labels == UNLABELLED).sum()} of the bags have no label. They are never tested on, "
            "and only the method semi_supervised trains on them."
        )
    for column in label_copies(bags, labels):
        notices.append(
            f"The feature {names[column]!r} equals the label, so every score will be too good. "
            "Leave it out, with `ignore_columns` or in the file."
        )


def label_copies(bags: Bags, labels: Array) -> list[int]:
    """Features that have one value in each class, and another in each other class."""
    of_instance = labels[bags.owners]
    rows = np.flatnonzero(of_instance != UNLABELLED)
    present, firsts, member = np.unique(of_instance[rows], return_index=True, return_inverse=True)
    if len(present) < 2 or len(rows) < 2 * len(present):
        return []
    expected = bags.instances[rows[firsts]]
    # A look at a few rows rules out nearly every column.
    few = slice(None, None, len(rows) // 100 + 1)
    suspects = np.flatnonzero((bags.instances[rows[few]] == expected[member[few]]).all(axis=0))
    return [
        int(column)
        for column in suspects
        if len(set(expected[:, column])) == len(present)
        and (bags.instances[rows, column] == expected[member, column]).all()
    ]


def _groups(groups: Annotation, bag_ids: list[str], notices: list[str]) -> Array:
    pairs = pd.DataFrame({"bag": groups.owners, "group": groups.texts}).drop_duplicates()
    pairs = pairs[pairs["group"] != ""]
    repeated = pairs["bag"][pairs["bag"].duplicated()]
    if len(repeated):
        bag = repeated.iloc[0]
        raise InputError(
            f"bag {bag_ids[bag]!r} is in the groups {listing(pairs['group'][pairs['bag'] == bag])}."
            " Give each bag one group, or set `group_column` to none."
        )
    numbers = -1 - np.arange(len(bag_ids))
    numbers[pairs["bag"]] = pd.factorize(pairs["group"])[0]
    if len(pairs) < len(bag_ids):
        notices.append(
            f"{len(bag_ids) - len(pairs)} of the bags have no group. Each forms its own."
        )
    return np.asarray(pd.factorize(numbers)[0])
