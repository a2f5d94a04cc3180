"""From a source and its recipe to a data set. Nothing here guesses what a column is for."""

from contextlib import nullcontext
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import sparse

from hybrid.errors import InputError, inside, listing
from hybrid.notices import notify
from hybrid.reading.bag_rows import FORMAT_S_LABEL, BagRows
from hybrid.reading.dataset import Dataset
from hybrid.reading.ids import bags_named
from hybrid.reading.long_table import read_long_table
from hybrid.reading.recipe import Recipe
from hybrid.reading.source import FILE_COLUMN, Annotation, Instances, MatrixFiles, Source
from hybrid.reading.tables.table import Table
from hybrid.samples import Bags, Dense, Numbers, limits
from hybrid.samples.files.leaf import InFiles
from hybrid.samples.origin import as_float32, origin_of
from hybrid.samples.sparse import Sparse
from hybrid.spelling import MISSING
from hybrid.tasks.class_names import rows_of_classes
from hybrid.tasks.targets import Targets
from hybrid.types import Array


@dataclass
class _Parts:
    """All that is said of the bags, which stays in step as they are merged or dropped."""

    instances: Instances
    rows: BagRows | None = None  # that give the target
    label: str | None = None  # their column of labels
    columns: dict[str, Annotation] = field(default_factory=dict)
    groups: Annotation | None = None
    files: Annotation | None = None
    unread: dict[str, InputError] = field(default_factory=dict)

    def renumber(self, numbers: Array, bag_ids: list[str]) -> None:
        self.instances = self.instances.renumbered(numbers, bag_ids)
        self.rows = self.rows and self.rows.renumbered(numbers, bag_ids)
        self.columns = {name: column.renumbered(numbers) for name, column in self.columns.items()}
        self.groups = self.groups and self.groups.renumbered(numbers)
        self.files = self.files and self.files.renumbered(numbers)


def read(source: Source, recipe: Recipe, credit: str = "") -> Dataset:
    """Of a folder that stays on disk, only the headers are read."""
    parts = _parts_of(source.content, recipe)
    in_labels = (
        nullcontext()
        if recipe.labels_name is None
        else inside(f"the table of labels {recipe.labels_name}")
    )
    with in_labels:
        if source.label_table:
            _add_label_table(parts, source.label_table, recipe)
        if recipe.classes:
            _keep_classes(parts, recipe)
        targets = _targets(parts, recipe)
    instances = parts.instances
    bags = _bags(instances, recipe, None if isinstance(source.content, Table) else recipe.features)
    if parts.unread:
        assert isinstance(source.content, Table) and recipe.features
        names = source.content.names
        recipe = recipe.amended(
            features=[n for n in recipe.features if names[n] not in parts.unread]
        )
    groups, group_names = _groups(parts.groups, instances.bag_ids)
    return Dataset(
        bags,
        tuple(instances.bag_ids),
        recipe.task_type.with_outputs(targets.names),
        targets.values,
        tuple(targets.names),
        recipe,
        groups=groups,
        group_names=group_names,
        columns={name: column.distinct() for name, column in parts.columns.items()},
        files=parts.files,
        stored=instances.stored,
        instance_columns=_instance_columns(instances, recipe),
        doubts=targets.doubts,
        unread=parts.unread,
        label_may_be_last=instances.label_may_be_last,
        credit=credit,
    )


def _parts_of(content: Table | Instances, recipe: Recipe) -> _Parts:
    if isinstance(content, Instances):
        if not (min(content.values.shape) if content.stored is None else content.stored.width):
            raise InputError(
                "there are no instances with features. Check that the export finished."
            )
        if content.labels is None:
            return _Parts(content)
        return _Parts(content, BagRows.of_labels(content.labels, content.bag_ids), FORMAT_S_LABEL)
    instances, rows, columns, unread = read_long_table(content, recipe)
    groups = columns[recipe.group] if recipe.group and recipe.labels_group is None else None
    return _Parts(instances, rows, recipe.label, columns, groups, unread=unread)


def _add_label_table(parts: _Parts, table: Table, recipe: Recipe) -> None:
    assert recipe.labels_key is not None
    ids, bag_ids = table.bag_ids(recipe.labels_key), parts.instances.bag_ids
    rows = BagRows(table, bags_named(ids, bag_ids), bag_ids, recipe.decimal)
    if not len(rows.owners):
        raise InputError(
            f"no id in column {table.names[recipe.labels_key]!r} ({listing(ids, 3)}) is that of a "
            f"bag ({listing(bag_ids, 3)}). Spell them alike."
        )
    if len(absent := ids[rows.bag_of_row < 0]):
        notify(
            f"{recipe.labels_name} labels {len(absent):,} bags that are not in the data: "
            f"{listing(absent, 5)}."
        )
    parts.rows, parts.label = rows, recipe.label
    for place, name in enumerate(table.names):
        if name and table.holds_scalars(place):
            parts.columns[name] = rows.annotation(place)
    if recipe.labels_group is not None:
        parts.groups = rows.annotation(recipe.labels_group)
    if recipe.labels_bag is not None:
        _merge_files(parts, rows.annotation(recipe.labels_bag), table.names[recipe.labels_bag])


def _merge_files(parts: _Parts, bags: Annotation, column: str) -> None:
    """Files that share a value of `column` become one bag. Any other stays a bag of its own."""
    ids, bags = np.array(parts.instances.bag_ids, dtype=object), bags.distinct()
    if len(twice := np.flatnonzero(np.bincount(bags.owners) > 1)):
        raise InputError(f"the file {ids[twice[0]]!r} has two values of {column!r}. Keep one.")
    parts.files = Annotation(np.arange(len(ids)), ids.copy())
    ids[bags.owners] = bags.texts
    numbers, distinct = pd.factorize(ids)
    notify(f"The {len(ids):,} files form {len(distinct):,} bags, one for each {column!r}.")
    parts.renumber(numbers, list(distinct))


def _keep_classes(parts: _Parts, recipe: Recipe) -> None:
    """A bag stays if more of its rows are of the wanted classes than of others."""
    if parts.rows is None or parts.label is None:
        raise InputError("there are no labels, so `classes` can't be used. Give the labels.")
    rows, bag_ids = parts.rows, np.array(parts.instances.bag_ids)
    is_wanted, is_other = rows_of_classes(rows.texts(parts.label, "label_column"), recipe.classes)
    for_it, against = (
        np.bincount(rows.owners[some], minlength=len(bag_ids)) for some in (is_wanted, is_other)
    )
    bag_of_row = rows.bag_of_row.copy()
    bag_of_row[np.flatnonzero(bag_of_row >= 0)[is_other]] = -1
    parts.rows = replace(rows, bag_of_row=bag_of_row)
    if not (is_kept := for_it > against).all():
        notify(f"{(~is_kept).sum():,} bags of other classes, or of none, are left out.")
        parts.renumber(np.where(is_kept, np.cumsum(is_kept) - 1, -1), bag_ids[is_kept].tolist())


def _targets(parts: _Parts, recipe: Recipe) -> Targets:
    task, trained = recipe.task_type, recipe.like.output_names if recipe.like else []
    is_unlabelled = task.targets_are_classes and parts.label is None  # which `inspect` shows
    if not recipe.has_target or is_unlabelled:
        names = [] if task.targets_are_classes else trained
        return Targets(task.with_outputs(names).no_targets(len(parts.instances.bag_ids)), names)
    has_named_columns = recipe.bag is not None or recipe.labels_name is not None
    if parts.rows is None or not (has_named_columns or "label_column" in task.column_options):
        raise InputError(
            f"{task.name} needs a target for each bag, and this format has none. Give a table of "
            "them with `labels`."
        )
    if parts.label is None and "label_column" in task.column_options:
        before = recipe.like and recipe.like.label
        absent = f"there is no column {before!r}, and " if before else ""
        raise InputError(f"{absent}no column looks like the target. Name it with `label_column`.")
    return task.read(parts.rows, recipe.target_options | {"label_column": parts.label}, trained)


def _bags(instances: Instances, recipe: Recipe, features: list[int] | None) -> Bags:
    """`features` are the columns to keep, if not all."""
    of_constants = bool(recipe.like and recipe.like.has_origin)
    if instances.stored:
        bags = _from_files(instances.stored, of_constants)
        is_small = len(bags.child) * bags.features <= limits.RESIDENT_VALUES
    else:
        sizes = np.bincount(instances.owners, minlength=len(instances.bag_ids))
        bags, is_small = Bags(_from_values(instances, of_constants), sizes), False
    leaf = replace(bags.numbers, names=tuple(instances.names) if instances.names else None)
    if is_small or recipe.in_memory:
        limits.check_size(len(leaf), leaf.width)
        leaf = leaf.in_memory()
    return Bags(leaf if features is None else leaf.with_columns(np.array(features)), bags.sizes)


def _from_files(stored: MatrixFiles, of_constants: bool) -> Bags:
    filled = tuple(file for files in stored.files for file in files if file.header.rows)
    sizes = np.array([sum(file.header.rows for file in files) for files in stored.files], np.int64)
    leaf = InFiles(stored.folder, filled, stored.width, stored.key)
    exact = leaf.exact_rows()
    return Bags(leaf if exact is None else leaf.moved_to(origin_of(exact, of_constants)), sizes)


def _from_values(instances: Instances, of_constants: bool) -> Numbers:
    values, owners = instances.values, instances.owners
    order = np.argsort(owners, kind="stable") if (np.diff(owners) < 0).any() else slice(None)
    if sparse.issparse(values):
        if instances.origin is None:
            return Sparse.of_exact(values[order], of_constants)
        return Sparse.of(values[order], origin=instances.origin)
    limits.check_size(*values.shape)
    origin = origin_of(values, of_constants)
    return Dense(
        as_float32(values, origin)[order], origin=instances.origin if origin is None else origin
    )


def _instance_columns(instances: Instances, recipe: Recipe) -> pd.DataFrame | None:
    """In the order of the bags' instances."""
    if instances.other_columns is None:
        return None
    columns = instances.other_columns.iloc[np.argsort(instances.owners, kind="stable")]
    if recipe.bag is None and not recipe.merges_files:  # each bag is called as its file is
        columns = columns.drop(columns=FILE_COLUMN)
    return columns.reset_index(drop=True)


def _groups(
    groups: Annotation | None, bag_ids: list[str]
) -> tuple[Array | None, tuple[str, ...] | None]:
    """Each bag's group as a number, and as it is written."""
    if groups is None:
        return None, None
    groups = groups.distinct()
    is_named = np.array([text.casefold() not in MISSING for text in groups.texts], dtype=bool)
    owners, texts = groups.owners[is_named], groups.texts[is_named]
    if len(repeated := np.flatnonzero(np.bincount(owners) > 1)):
        raise InputError(
            f"bag {bag_ids[repeated[0]]!r} is in the groups {listing(texts[owners == repeated[0]])}"
            ". Give each bag one group, or set `group_column` to none."
        )
    numbers, names = -1 - np.arange(len(bag_ids)), np.full(len(bag_ids), "", dtype=object)
    numbers[owners], names[owners] = pd.factorize(texts)[0], texts
    if len(owners) < len(bag_ids):
        notify(f"{len(bag_ids) - len(owners)} of the bags have no group. Each forms its own.")
    return np.asarray(pd.factorize(numbers)[0]), tuple(names)
