"""What each column of a table with one instance a row is for."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from hybrid.errors import InputError, listing
from hybrid.notices import collected, notify
from hybrid.reading.infer.roles import asked_for, column_for
from hybrid.reading.recipe import REPLACED_LABEL, UNUSED_LABEL, Recipe
from hybrid.reading.tables import names, numbers
from hybrid.reading.tables.table import HEAD, Table
from hybrid.spelling import key
from hybrid.types import Array

_MOST_GUESSED_CLASSES = 20
_FEWEST_RISING = 20  # rows
_FEWEST_RUNNING = 8  # rows; fewer consecutive numbers may be chance
_OF_SPLITS = "named like a split"


class _Roles(NamedTuple):
    bag: int
    label: int | None
    group: int | None


def with_columns_inferred(table: Table, hints: Recipe, has_label_table: bool) -> Recipe:
    hints = hints.amended(**table.conventions)
    chosen = _chosen_features(table, hints)
    reserved = _reserved(table, hints, chosen, has_label_table)
    # With a table of labels, the named group may be there.
    group = hints.group_column
    group_is_elsewhere = bool(has_label_table and group and not table.matching(group))
    asked = {role: asked_for(role, table, hints) for role in _Roles._fields}
    if has_label_table or not hints.reads_label:
        asked["label"] = None if has_label_table else hints.label_column
        asked["group"] = "none" if group_is_elsewhere else group
    roles = _roles(table, asked, {*chosen, *reserved})
    if reserved.get(roles.bag) == "of the target":
        raise InputError(f"{table.names[roles.bag]!r} can't be both the bag and the target.")
    left_out = {n: reason for n, reason in sorted(reserved.items()) if n not in roles}

    def leave_out(column: int, reason: str) -> None:
        left_out[column] = reason
        remedy = " Set `split_column` to use it, or list it in `feature_columns`."
        text = f"Column {table.names[column]!r} is left out: it is {reason}."
        notify(text + remedy if reason == _OF_SPLITS else text)

    if roles.label is not None and (has_label_table or not hints.needs_a_label):
        leave_out(roles.label, REPLACED_LABEL if has_label_table else UNUSED_LABEL)
        roles = roles._replace(label=None)
    others = [n for n in range(len(table.names)) if n not in roles and n not in left_out]
    for column in others if group_is_elsewhere and not chosen else ():
        if names.is_group(table.names[column]):
            leave_out(column, "named like a group")
    others = [n for n in others if n not in left_out and n not in chosen]
    mark = numbers.decimal_mark(table, chosen or others, hints.decimal)
    judge = _Judge(table, mark, table.bags_by(roles.bag)[0])
    if chosen:
        left_out |= dict.fromkeys(others, "not among the features")
        if hints.like:
            _refuse_new_features(table, others, hints.like, judge)
    else:
        for column in others:
            if reason := judge.why_no_feature(column):
                leave_out(column, reason)
    features = chosen or [n for n in others if n not in left_out]
    bag, label, group = (None if n is None else table.names[n] for n in roles)
    if (like := hints.like) and not chosen:  # the table or the model has no names to match
        has_its_label = label == like.label or like.label not in table.names
        is_laid_out_alike = (len(table.names), bag) == (like.table_width, like.bag)
        if (
            is_laid_out_alike
            and has_its_label
            and like.features
            and {*like.features} <= {*features}
        ):
            unused = sorted({*features} - {*like.features})
            left_out |= dict.fromkeys(unused, "not among the features")
            features = like.features
        else:
            like.require_features_in_their_order()
    _check_features(table, features)
    if table.labels and label and hints.task_type.targets_are_classes and hints.reads_label:
        notify(
            f"There are {len(table.labels)} labels: {listing(table.labels)}. None is a feature, "
            f"and {label!r} is the one that is predicted. To predict them all, set `task` to "
            "multilabel."
        )
    return hints.amended(
        bag=bag,
        label=label,
        group=group,
        features=features,
        table_width=len(table.names),
        left_out={table.names[n]: reason for n, reason in left_out.items()},
        decimal_mark=mark,
        all_labels=table.labels,
    )


def _chosen_features(table: Table, hints: Recipe) -> list[int]:
    wanted = hints.feature_columns
    if hints.like and table.has_header:
        wanted = hints.like.feature_names or wanted
    if absent := [name for name in wanted if not table.matching(name)]:
        raise InputError(
            f"the features {listing(absent)} are missing. The columns are {listing(table.names)}. "
            "Add or rename them."
        )
    return [table.named(name, "a feature") for name in wanted]


def _reserved(
    table: Table, hints: Recipe, features: list[int], has_label_table: bool
) -> dict[int, str]:
    """The columns that are known to be no features, and why. Guessing passes over them."""
    reserved = {}
    if hints.like and table.has_header:
        for name in set(hints.like.other_columns) - set(hints.like.feature_names):
            # Scores count groups, so a column that may hold them stays in view.
            if len(table.matching(name)) == 1 and not (hints.reads_label and names.is_group(name)):
                reserved[table.matching(name)[0]] = "no feature of the model"
    for name in hints.ignore_columns:
        columns = table.matching(name) or [table.named(name, "`ignore_columns`")]
        reserved |= dict.fromkeys(columns, "ignored on request")
    labels = {table.named(name, "a label") for name in table.labels}
    reserved |= dict.fromkeys(labels - set(features), "a label")
    of_splits = names.split_columns(hints.split_column, table.names) if hints.split_column else []
    for name in filter(None, [*of_splits, hints.leave_out]):
        reserved |= dict.fromkeys(table.matching(name), "gives the splits")
    # Even where a table of labels gives the target, a copy of it here is no feature. But without a
    # header, the names are places in that other table.
    for name in () if has_label_table and not table.has_header else hints.target_columns:
        reserved |= dict.fromkeys(table.matching(name), "of the target")
    if both := [n for n in features if reserved.get(n) == "of the target"]:
        raise InputError(
            f"{table.names[both[0]]!r} is a part of the target, so it can't be a feature. Take it "
            "out of `feature_columns`."
        )
    return reserved


def _roles(table: Table, asked: dict[str, str | None], reserved: set[int]) -> _Roles:
    if not table.has_header and asked["bag"] is None and asked["label"] is None:
        asked["bag"], asked["label"] = _guess_positions(table)
    taken: list[int | None] = [*reserved]
    taken += [n for name in asked.values() if name for n in table.matching(name)]
    bag = column_for("bag", table, asked["bag"], taken)
    if bag is None:
        raise InputError(
            f"no column says which bag a row belongs to. The columns are {listing(table.names)}. "
            "Name it with `bag_column`."
        )
    label = column_for("label", table, asked["label"], [*taken, bag])
    group = column_for("group", table, asked["group"], [*taken, bag, label])
    if label == bag:
        raise InputError(f"{table.names[bag]!r} can't be both the bag and the label. Name another.")
    return _Roles(bag, label, group)


def _guess_positions(table: Table) -> tuple[str, str]:
    """The layouts: label, bag, …; bag, label, …; bag, …, label; and instance, bag, label, …."""
    last, fitting = len(table.names) - 1, []
    layouts = [(1, 0), (0, 1), (0, last)]
    if last > 2 and len(set(table.texts(0))) == len(table.rows):
        layouts.append((1, 2))
    for bag, label in dict.fromkeys(layouts):
        pairs = pd.DataFrame({"bag": table.texts(bag), "label": table.texts(label)})
        bags, labels = pairs["bag"].nunique(), pairs["label"].nunique()
        one_label_a_bag = len(pairs.drop_duplicates()) == bags
        if one_label_a_bag and labels <= min(bags - 1, _MOST_GUESSED_CLASSES) and bags < len(pairs):
            fitting.append((bag, label))
    # A constant column fits as a label of anything.
    fitting = [layout for layout in fitting if len(set(table.texts(layout[1]))) > 1] or fitting
    if len(fitting) != 1:
        raise InputError(
            "the table has no header, and its layout is not clear. Add a header, or give the "
            "columns' numbers, as in `bag_column` 2 and `label_column` 1."
        )
    bag, label = fitting[0]
    notify(
        f"There is no header. Column {bag + 1} is read as the bag, and column {label + 1} as "
        "the label."
    )
    return table.names[bag], table.names[label]


class _Judge:
    """Tells features from ids, row numbers and remarks, by a column's name and its cells."""

    def __init__(self, table: Table, decimal: str | None, owners: Array) -> None:
        self.table, self.decimal = table, decimal
        self.places_in_bags = pd.Series(owners).groupby(owners).cumcount().to_numpy()

    def why_no_feature(self, column: int) -> str | None:
        name = key(self.table.names[column])
        if name in names.INSTANCE_LABEL:
            return "the instances' labels"
        has_telling_name = names.is_split(name) or name in names.INSTANCE_ID | names.REMARKS
        if not has_telling_name and self._starts_as_a_feature(column):
            return None
        values, wrong = numbers.parse_column(self.table, column, self.decimal)
        if names.is_split(name) and not (values % 1 > 0).any():
            return _OF_SPLITS
        if not name and not len(wrong) and np.isnan(values).all():
            return "empty"
        if name in names.REMARKS and np.isnan(values).all():
            return "free text"
        if len(wrong) > len(values) / 2:
            texts = pd.Series(self.table.texts(column))
            # Text that starts like a number is more likely a measurement with a unit than a name.
            are_names = texts.is_unique and not texts.str.fullmatch(r"\W*[\d.,\s]+\D*").all()
            is_id = name in names.INSTANCE_ID or (are_names and len(values) > 1)
            return "an instance id" if is_id else None
        if len(wrong) or not (values == np.floor(values)).all() or np.isinf(values).any():
            return None
        return "an instance id" if name in names.INSTANCE_ID else self._how_it_runs(values)

    def _starts_as_a_feature(self, column: int) -> bool:
        """The first rows settle it for nearly every column, which is then parsed only once."""
        with collected():
            values, wrong = numbers.parse_column(self.table.head(column), 0, self.decimal)
        if len(wrong) or (values % 1 > 0).any():
            return not len(wrong)
        follows_bags = (values - self.places_in_bags[:HEAD] == values[0]).all()
        return not follows_bags and len(set(values.tolist())) < len(values)

    def _how_it_runs(self, values: Array) -> str | None:
        count, places = len(values), self.places_in_bags
        if count < _FEWEST_RUNNING:
            return None
        if np.ptp(values) == count - 1 and len(np.unique(values)) == count:
            return "a running row number"
        if count >= _FEWEST_RISING and (values[1:] > values[:-1]).all():
            return "a number that rises with every row"
        if values[0] in (0, 1) and (values - places == values[0]).all() and places.max() > 1:
            return "a running number within each bag"
        return None


def _refuse_new_features(table: Table, unused: list[int], like: Recipe, judge: _Judge) -> None:
    new = [n for n in unused if table.names[n] not in like.other_columns]
    if new := [n for n in new if not judge.why_no_feature(n)]:
        raise InputError(
            f"the model was not trained on the columns {listing(table.names[n] for n in new)}. "
            "If they don't matter, leave them out with `ignore_columns`."
        )


def _check_features(table: Table, features: list[int]) -> None:
    if not features:
        raise InputError("no column is left as a feature. Add columns of numbers.")
    counts = Counter(table.names[n] for n in features)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(f"several columns are called {listing(repeated)}. Rename or remove them.")
