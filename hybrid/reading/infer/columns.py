"""What each column of a table with one instance a row is for."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from hybrid.errors import InputError, listing
from hybrid.notices import collected, notify
from hybrid.reading.infer.roles import asked_for, column_for
from hybrid.reading.recipe import (
    A_COVARIATE,
    IGNORED,
    NOT_NAMED,
    REPLACED_LABEL,
    UNUSED_LABEL,
    Recipe,
)
from hybrid.reading.source import CellTable
from hybrid.reading.tables import cells, names, numbers
from hybrid.reading.tables.table import HEAD, Table
from hybrid.spelling import key
from hybrid.types import Array

_MOST_GUESSED_CLASSES = 20
_OF_SPLITS = "named like a split"


class _Roles(NamedTuple):
    bag: int
    label: int | None
    group: int | None


def with_roles_inferred(
    table: Table, hints: Recipe, chosen: list[int], has_label_table: bool
) -> tuple[Recipe, list[int]]:
    """Find the bag, the label, the group and what is no feature. Also return the other columns.

    The columns `chosen` are known to be features.
    """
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
    if roles.label is not None and (has_label_table or not hints.needs_a_label):
        reason = REPLACED_LABEL if has_label_table else UNUSED_LABEL
        left_out[roles.label] = announced(table.names[roles.label], reason)
        roles = roles._replace(label=None)
    others = [n for n in range(len(table.names)) if n not in roles and n not in left_out]
    for column in others if group_is_elsewhere and not chosen else ():
        if names.is_group(table.names[column]):
            left_out[column] = announced(table.names[column], "named like a group")
    bag, label, group = (None if n is None else table.names[n] for n in roles)
    recipe = hints.amended(
        bag=bag,
        label=label,
        group=group,
        features=[],
        table_width=len(table.names),
        left_out={table.names[n]: reason for n, reason in left_out.items()},
    )
    return recipe, [n for n in others if n not in left_out and n not in chosen]


def announced(column: str, reason: str) -> str:
    """Say why a column is left out, and return that reason."""
    remedies = {
        _OF_SPLITS: " Set `split_column` to use it, or list it in `feature_columns`.",
        cells.AN_ID: " To train on it, list it in `categories`.",
    }
    notify(f"Column {column!r} is left out: it is {reason}.{remedies.get(reason, '')}")
    return reason


def with_columns_inferred(table: Table, hints: Recipe, has_label_table: bool) -> Recipe:
    hints = hints.amended(**table.conventions)
    chosen = _chosen_features(table, hints)
    recipe, others = with_roles_inferred(table, hints, chosen, has_label_table)
    if not hints.uses_bags:
        return recipe
    bag, label, left_out = recipe.bag, recipe.label, dict[int, str]()
    mark = numbers.decimal_mark(table, chosen or others, hints.decimal)
    judge = _Judge(table, mark, table.bags_by(table.named(str(bag), "`bag_column`"))[0])
    codes = [n for name in hints.categories for n in table.matching(name) if table.has_header]
    if chosen:
        left_out |= dict.fromkeys(others, "not among the features")
        if hints.like:
            _refuse_new_features(table, others, hints.like, judge)
    else:
        for column in others:
            if column not in codes and (reason := judge.why_no_feature(column)):
                left_out[column] = announced(table.names[column], reason)
    features = chosen or [n for n in others if n not in left_out]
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
    recipe = recipe.amended(
        left_out=recipe.left_out | {table.names[n]: reason for n, reason in left_out.items()},
        decimal_mark=mark,
        all_labels=table.labels,
    )
    return _with_features(table, recipe, features)


def with_cells_inferred(table: CellTable, hints: Recipe, has_label_table: bool) -> Recipe:
    """The matrix holds the features. A column of obs is one too only if it is named."""
    places, like = {name: place for place, name in enumerate(table.matrix_names)}, hints.like
    wanted = (like.feature_names if like else hints.feature_columns) if hints.uses_bags else []
    if like and not wanted and hints.uses_bags:  # whose features have no names
        wanted = table.matrix_names
    if absent := [name for name in wanted if name not in places and not table.matching(name)]:
        raise InputError(
            f"the features {listing(absent)} are missing. {table.matrix_key} has "
            f"{listing(places, 3)}, and obs has {listing(table.names)}. Check `features_key`."
        )
    chosen = [table.named(name, "a feature") for name in wanted if name not in places]
    ignored = dict.fromkeys(filter(places.__contains__, hints.ignore_columns), IGNORED)
    of_obs = [name for name in hints.ignore_columns if name not in ignored]
    recipe, others = with_roles_inferred(
        table, hints.amended(ignore_columns=of_obs), chosen, has_label_table
    )
    in_matrix = [name for name in wanted if name in places] or places
    recipe = recipe.amended(
        ignore_columns=hints.ignore_columns,
        left_out=recipe.left_out | ignored | {table.names[n]: NOT_NAMED for n in others},
        matrix_key=table.matrix_key,
        matrix_features=[places[name] for name in in_matrix if name not in ignored],
    )
    return _with_features(table, recipe, chosen)


def _with_features(table: Table, recipe: Recipe, features: list[int]) -> Recipe:
    """Find the categories among them, and put those last."""
    codes = [n for name in recipe.categories for n in table.matching(name) if table.has_header]
    words = [
        n for n in features if n not in codes and not recipe.like and cells.holds_words(table, n)
    ]
    if words:
        shown = listing((table.names[n] for n in words), 5)
        notify(f"Columns of text are read as categories: {shown}.")
    return recipe.amended(
        features=sorted(features, key=lambda n: n in codes or n in words),
        categories=[*recipe.categories, *(table.names[n] for n in words)],
    )


def _chosen_features(table: Table, hints: Recipe) -> list[int]:
    wanted = hints.feature_columns if hints.uses_bags else []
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
        reserved |= dict.fromkeys(columns, IGNORED)
    # A column that names the patients stays the group, even if it is a covariate too.
    for name in hints.covariates if table.has_header else ():
        reserved |= dict.fromkeys(
            () if names.is_patient(name) else table.matching(name), A_COVARIATE
        )
    if twice := [table.names[n] for n in features if reserved.get(n) == A_COVARIATE]:
        raise InputError(
            f"{listing(twice)} is in both `covariates` and `feature_columns`. Keep one."
        )
    labels = {table.named(name, "a label") for name in table.labels}
    reserved |= dict.fromkeys(labels - set(features), "a label")
    of_splits = names.split_columns(hints.split_column, table.names) if hints.split_column else []
    for name in filter(None, [*of_splits, hints.leave_out]):
        reserved |= dict.fromkeys(table.matching(name), "gives the splits")
    # Even where a table of labels gives the target, a copy of it here is no feature. But without a
    # header, the names are places in that other table.
    for name in () if has_label_table and not table.has_header else hints.secret_columns:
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
    if bag is None and (other := column_for("bag", table, None, ())) is not None:
        raise InputError(
            f"{table.names[other]!r} seems to name the bags, but another option takes it. Remove "
            "it there, or name the bags' column with `bag_column`."
        )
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
        self.table, self.decimal, self.owners = table, decimal, owners
        self.places_in_bags = pd.Series(owners).groupby(owners).cumcount().to_numpy()

    def why_no_feature(self, column: int) -> str | None:
        name = key(self.table.names[column])
        if name in names.INSTANCE_LABEL:
            return "the instances' labels"
        has_telling_name = names.is_split(name) or name in names.INSTANCE_ID | names.REMARKS
        if not has_telling_name and self._starts_as_a_feature(column):
            return None
        values, wrong = numbers.parse_column(self.table, column, self.decimal)
        if names.is_split(name) and not numbers.has_fractions(values):
            return _OF_SPLITS
        if not name and not len(wrong) and np.isnan(values).all():
            return "empty"
        if name in names.REMARKS and np.isnan(values).all():
            return cells.FREE_TEXT
        if len(wrong) > len(values) / 2:
            texts = pd.Series(self.table.texts(column))
            # Text that starts like a number is more likely a measurement with a unit than a name.
            are_names = texts.is_unique and not texts.str.fullmatch(r"\W*[\d.,\s]+\D*").all()
            is_id = name in names.INSTANCE_ID or (are_names and len(values) > 1)
            if is_id:
                return "an instance id"
        if len(wrong) and self.table.holds_scalars(column):
            texts = self.table.texts(column)
            reason = cells.why_no_category(texts, self.owners)
            names_bags = reason == cells.AN_ID and cells.name_bags(texts, self.owners)
            return reason if cells.are_words(texts) or names_bags else None
        if len(wrong) or not (values == np.floor(values)).all() or np.isinf(values).any():
            return None
        return (
            "an instance id"
            if name in names.INSTANCE_ID
            else cells.how_it_runs(values, self.places_in_bags)
        )

    def _starts_as_a_feature(self, column: int) -> bool:
        """The first rows settle it for nearly every column, which is then parsed only once."""
        with collected():
            values, wrong = numbers.parse_column(self.table.head(column), 0, self.decimal)
        if len(wrong) or numbers.has_fractions(values):
            return not len(wrong)
        follows_bags = (values - self.places_in_bags[:HEAD] == values[0]).all()
        return not follows_bags and len(set(values.tolist())) < len(values)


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
