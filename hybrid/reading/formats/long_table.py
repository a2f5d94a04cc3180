"""A table with one instance a row."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.reading.options import Expected, ReadOptions
from hybrid.reading.raw import Annotation, Raw
from hybrid.reading.rows import number_bags
from hybrid.reading.tables import names, numbers
from hybrid.reading.tables.instance_columns import instance_columns
from hybrid.reading.tables.roles import find_roles, matching, named
from hybrid.reading.tables.table import Table
from hybrid.reading.tables.targets import attach_targets
from hybrid.samples.limits import SPARSE_SHARE, check_size
from hybrid.samples.origin import as_float32, origin_of
from hybrid.types import Array

_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")
_OF_SPLITS = "named like a split"
_HEAD = 200  # rows, which rule most columns out
_WIDE = 1e-2  # a feature that varies by this share of its size is safe in float32
_FEWEST_RISING = 20  # rows
_FEWEST_RUNNING = 8  # rows; fewer consecutive numbers may be chance


def read_long_table(table: Table, options: ReadOptions) -> Raw:
    check_size(len(table.rows), len(table.names))
    if options.expected and table.has_header:
        options = _as_in_training(table, options, options.expected)
    if absent := [name for name in options.feature_columns if not matching(table, name)]:
        raise InputError(
            f"the features {listing(absent)} are missing. The columns are {listing(table.names)}. "
            "Add or rename them."
        )
    chosen = [named(table, name, "a feature") for name in options.feature_columns]
    ignored = {named(table, name, "`ignore_columns`") for name in options.ignore_columns}
    of_splits = (
        names.split_columns(options.split_column, table.names) if options.split_column else []
    )
    of_splits += [options.leave_out] if options.leave_out else []
    splitting = {n for name in of_splits for n in matching(table, name)}
    of_target = _target_places(table, options, chosen)
    # The named label and group may be in the table of labels instead.
    group_is_elsewhere = bool(
        options.labels and options.group_column and not matching(table, options.group_column)
    )
    if options.labels:
        group = "none" if group_is_elsewhere else options.group_column
        options = options.model_copy(update={"label_column": None, "group_column": group})
    roles = find_roles(table, options, {*chosen, *ignored, *splitting, *of_target})
    if options.labels and roles.label is not None:
        notify(f"Column {table.names[roles.label]!r} gives way to the table of labels.")
    ids = bag_ids_of(table, roles.bag)
    owners, bag_ids = number_bags(ids)

    ignored -= roles.taken() | of_target
    reserved = roles.taken() | ignored | splitting | of_target
    others = [n for n in range(len(table.names)) if n not in reserved]
    left_out = {table.names[n]: "ignored on request" for n in sorted(ignored)}
    left_out |= {table.names[n]: "gives the splits" for n in sorted(splitting)}
    left_out |= {table.names[n]: "of the target" for n in sorted(of_target - roles.taken())}
    if roles.bag in of_target:
        raise InputError(f"{table.names[roles.bag]!r} can't be both the bag and the target.")
    if roles.label is not None and not options.needs_a_label:
        left_out[name := table.names[roles.label]] = "named like a label"
        notify(f"Column {name!r} is left out: it is named like a label.")
        roles = replace(roles, label=None)
    if group_is_elsewhere and not chosen:
        for column in [n for n in others if names.is_group(table.names[n])]:
            others.remove(column)
            ignored.add(column)
            left_out[name := table.names[column]] = "named like a group"
            notify(f"Column {name!r} is left out: it is named like a group.")
    decimal = numbers.decimal_mark(table, chosen or others, options.decimal)
    if chosen:
        unused = sorted(set(others) - set(chosen))
        left_out |= {table.names[n]: "not among the features" for n in unused}
        if options.expected:
            new = [n for n in unused if table.names[n] not in options.expected.others]
            _refuse_new_features(table, new, decimal, owners)
    features, columns, origins, of_bags, unread = [], [], [], [], {}
    first_rows = np.unique(owners, return_index=True)[1][owners]
    for column in chosen or others:
        name = table.names[column]
        values, wrong = numbers.parse_column(table, column, decimal)
        if reason := None if chosen else _why_no_feature(table, column, values, wrong, owners):
            left_out[name] = reason
            remedy = " Set `split_column` to use it, or list it in `feature_columns`."
            notify(f"Column {name!r} is left out: it is {reason}.{remedy * (reason == _OF_SPLITS)}")
            continue
        try:
            numbers.check_column(table, column, values, wrong, ids)
        except InputError as error:
            if chosen or not len(wrong) or not _is_of_bags(table, column, first_rows):
                raise
            unread[name] = error
            of_bags.append(column)
            continue
        if not chosen and _may_number_bags(values, first_rows):
            of_bags.append(column)
        origin = _origin(values, options)
        features.append(name)
        origins.append(0.0 if origin is None else origin[0])
        columns.append(_compact(as_float32(values, origin)))
    if not features and unread:
        raise next(iter(unread.values()))
    if not features:
        raise InputError("no column is left as a feature. Add columns of numbers.")
    if repeated := [name for name, count in Counter(features).items() if count > 1]:
        raise InputError(f"several columns are called {listing(repeated)}. Rename or remove them.")
    values, filled = _without_blank_rows(_side_by_side(columns), table)

    def annotation(column: int | None) -> Annotation | None:
        return None if column is None else Annotation(owners, table.texts(column))

    about_bags = [
        *ignored,
        *(n for n in others if chosen and n not in chosen and _is_of_bags(table, n, first_rows)),
        *splitting,
        *of_target,
        *of_bags,
        *(n for n in others if left_out.get(table.names[n]) == _OF_SPLITS),
    ]
    about_bags += [n for n in (roles.label, roles.group) if n is not None]
    about_bags = [n for n in about_bags if not pa.types.is_nested(table.columns[n].type)]
    unused = [n for n, name in enumerate(table.names) if name in left_out and n not in of_target]
    described = {role: None if n is None else table.names[n] for role, n in vars(roles).items()}
    raw = Raw(
        values,
        owners[filled],
        bag_ids,
        annotation(roles.label),
        annotation(roles.group),
        features if table.has_header else None,
        {**described, "features": features, "left_out": left_out},
        {table.names[n]: Annotation(owners, table.texts(n)) for n in about_bags},
        origin=np.array(origins) if any(origins) else None,
        unread=unread,
        instance_columns=instance_columns(table, unused, options)[filled]
        if options.expected
        else None,
    )
    if not options.labels:
        as_features = options.model_copy(update={"decimal": decimal})
        attach_targets(raw, table, owners, as_features, roles.label)
    return raw


def _target_places(table: Table, options: ReadOptions, features: list[int]) -> set[int]:
    """Even where a table of labels gives the target, a copy of it here is no feature."""
    if options.labels and not table.has_header:  # the numbers are those of the other table
        return set()
    places = {n for name in options.target_columns for n in matching(table, name)}
    if both := sorted(places.intersection(features)):
        raise InputError(
            f"{table.names[both[0]]!r} is a part of the target, so it can't be a feature. Take it "
            "out of `feature_columns`."
        )
    return places


def _is_of_bags(table: Table, column: int, first_rows: Array) -> bool:
    """`first_rows` has the first row of each row's bag."""
    cells = table.columns[column]
    return not pa.types.is_nested(cells.type) and bool(cells.equals(cells.take(first_rows)))


def _may_number_bags(values: Array, first_rows: Array) -> bool:
    """Whole numbers, of many values, with one for each bag. They could be patients' ids."""
    head = values[:_HEAD]
    if (head % 1 > 0).any() or not np.array_equal(head, values[first_rows[:_HEAD]], True):
        return False
    is_of_bags = np.array_equal(values, values[first_rows], equal_nan=True)
    return is_of_bags and np.nanmax(values, initial=0) >= _FEWEST_RUNNING - 1


def _origin(values: Array, options: ReadOptions) -> Array | None:
    head = values[:: len(values) // 8 + 1]
    if np.ptp(head) > _WIDE * abs(head[0]):  # as for nearly every column, and far quicker
        return None
    return origin_of(values[:, None], options.has_origin) if head.any() else None


def _compact(column: Array) -> Any:
    is_sparse = np.count_nonzero(column) < SPARSE_SHARE * len(column) and not np.isnan(column).any()
    return sparse.csc_array(column[:, None]) if is_sparse else column[:, None]


def _side_by_side(columns: list[Any]) -> Any:
    """Sparse, if that is what the table is as a whole."""
    if sum(column.size for column in columns) < SPARSE_SHARE * len(columns) * columns[0].shape[0]:
        return sparse.hstack(list(map(sparse.csc_array, columns)), "csc").tocsr()
    return np.hstack([c.toarray() if sparse.issparse(c) else c for c in columns])


def _as_in_training(table: Table, options: ReadOptions, expected: Expected) -> ReadOptions:
    roles = {}
    for role in ("bag", "label", "group") if options.reads_labels else ("bag",):
        trained = getattr(expected, role)
        as_trained = trained if trained and matching(table, trained) else None
        roles[f"{role}_column"] = getattr(options, f"{role}_column") or as_trained
    # Labels are scored by group, so a column that may hold the groups stays in view.
    groups = frozenset[str]().union(*names.GROUP) if options.reads_labels else frozenset()
    others = [
        name
        for name in expected.others
        if len(matching(table, name)) == 1
        and name not in roles.values()
        and names.key(name) not in groups
    ]
    ignored = [*options.ignore_columns, *(name for name in others if name not in expected.features)]
    return options.model_copy(
        update={"feature_columns": expected.features, "ignore_columns": ignored, **roles}
    )


def _refuse_new_features(
    table: Table, unused: list[int], decimal: str | None, owners: Array
) -> None:
    new = [
        table.names[column]
        for column in unused
        if not _why_no_feature(table, column, *numbers.parse_column(table, column, decimal), owners)
    ]
    if new:
        raise InputError(
            f"the model was not trained on the columns {listing(new)}. "
            "If they don't matter, leave them out with `ignore_columns`."
        )


def bag_ids_of(table: Table, column: int) -> Array:
    ids = table.texts(column)
    if len(blank := np.flatnonzero(ids == "")):
        raise InputError(
            f"row {table.rows[blank[0]]} has no bag in column {table.names[column]!r}. "
            "Fill it in, or remove the row."
        )
    if ids[-1].casefold().rstrip(":") in _SUMMARIES and len(ids) > 1 and ids[-1] not in ids[:-1]:
        raise InputError(
            f"row {table.rows[-1]} is called {ids[-1]!r}, and looks like a summary of the others. "
            "Remove it, or rename it if it is a bag."
        )
    return ids


def _why_no_feature(
    table: Table, column: int, values: Array, wrong: Array, owners: Array
) -> str | None:
    key, count = names.key(table.names[column]), len(values)
    if names.is_split(table.names[column]) and not (values % 1 > 0).any():
        return _OF_SPLITS
    if key in names.INSTANCE_LABEL:
        return "the instances' labels"
    if not key and not len(wrong) and np.isnan(values).all():
        return "empty"
    if key in names.REMARKS and np.isnan(values).all():
        return "free text"
    if len(wrong) > count / 2:
        texts = pd.Series(table.texts(column))
        # Text that starts like a number is more likely a measurement with a unit than a name.
        is_name = texts.is_unique and not texts.str.fullmatch(r"\W*[\d.,\s]+\D*").all()
        return "an instance id" if key in names.INSTANCE_ID or (is_name and count > 1) else None
    if len(wrong) or not (values == np.floor(values)).all() or np.isinf(values).any():
        return None
    if key in names.INSTANCE_ID:
        return "an instance id"
    if count >= _FEWEST_RUNNING:
        if np.ptp(values) == count - 1 and len(np.unique(values)) == count:
            return "a running row number"
        if count >= _FEWEST_RISING and (values[1:] > values[:-1]).all():
            return "a number that rises with every row"
        place = pd.Series(owners).groupby(owners).cumcount().to_numpy()
        if values[0] in (0, 1) and (values - place == values[0]).all() and place.max() > 1:
            return "a running number within each bag"
    return None


def _without_blank_rows(values: Any, table: Table) -> tuple[Any, Array]:
    if sparse.issparse(values):  # so some column has no gap
        return values, np.ones(values.shape[0], bool)
    filled = ~np.asarray(np.isnan(values).all(axis=1))
    if filled.all():
        return values, filled
    notify(
        f"Rows with a bag but no feature at all add no instance: {listing(table.rows[~filled], 5)}."
    )
    return values[filled], filled
