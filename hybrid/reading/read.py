"""From a source and its recipe to a data set. Nothing here guesses what a column is for."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from hybrid.errors import InputError, inside, listing
from hybrid.notices import about, notify
from hybrid.plurals import quantity
from hybrid.reading.bag_rows import FORMAT_S_LABEL, BagRows
from hybrid.reading.covariates import read_covariates
from hybrid.reading.dataset import Dataset
from hybrid.reading.further_inputs import members_of
from hybrid.reading.ids import bags_named, bare
from hybrid.reading.long_table import read_long_table
from hybrid.reading.nodes import node_of
from hybrid.reading.recipe import IN_SPLIT_FILES, Recipe
from hybrid.reading.source import FILE_COLUMN, Annotation, Instances, Source
from hybrid.reading.tables.table import Table
from hybrid.samples import Node
from hybrid.samples.inputs import COVARIATES, MAIN, joined
from hybrid.spelling import MISSING, spelling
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
    tables: list[BagRows] = field(default_factory=list)  # that may hold covariates
    inputs: dict[str, Instances] = field(default_factory=dict)  # the further ones
    left_out: list[tuple[str, int]] = field(default_factory=list)

    def renumber(self, numbers: Array, bag_ids: list[str]) -> None:
        self.instances = self.instances.renumbered(numbers, bag_ids)
        self.rows = self.rows and self.rows.renumbered(numbers, bag_ids)
        self.columns = {name: column.renumbered(numbers) for name, column in self.columns.items()}
        self.groups = self.groups and self.groups.renumbered(numbers)
        self.files = self.files and self.files.renumbered(numbers)
        self.tables = [rows.renumbered(numbers, bag_ids) for rows in self.tables]
        self.inputs = {n: other.renumbered(numbers, bag_ids) for n, other in self.inputs.items()}

    def keep(self, is_kept: Array, why_not: str) -> None:
        self.left_out.append((why_not, int((~is_kept).sum())))
        bag_ids = np.array(self.instances.bag_ids, object)[is_kept].tolist()
        self.renumber(np.where(is_kept, np.cumsum(is_kept) - 1, -1), bag_ids)


def read(source: Source, recipe: Recipe, credit: str = "") -> Dataset:
    """Of a folder that stays on disk, only the headers are read."""
    parts = _parts_of(source.content, recipe)
    with _in_labels(recipe):
        if source.label_table:
            _add_label_table(parts, source.label_table, recipe)
        if recipe.classes:
            _keep_classes(parts, recipe)
    lacking = _add_inputs(parts, source, recipe)
    with _in_labels(recipe):
        targets = _targets(parts, recipe)
    instances = parts.instances
    inputs: dict[str, Node] = {MAIN: node_of(instances, recipe)} if recipe.uses_bags else {}
    for name, other in parts.inputs.items():
        with inside(f"the input {name}"):
            inputs[name] = node_of(other, recipe.input_recipes[name])
    if recipe.covariates:
        are_beside = source.label_table and all(map(source.label_table.matching, recipe.covariates))
        with _in_labels(recipe) if are_beside else nullcontext():
            inputs[COVARIATES] = read_covariates(parts.tables, recipe)
    lead = instances if recipe.uses_bags else parts.inputs.get(min(parts.inputs, default=""))
    groups, group_names = _groups(parts.groups, instances.bag_ids)
    return Dataset(
        joined(inputs),
        tuple(instances.bag_ids),
        recipe.task_type.with_outputs(targets.names),
        targets.values,
        tuple(targets.names),
        recipe.amended(features=None) if recipe.structure or recipe.matrix_key else recipe,
        groups=groups,
        group_names=group_names,
        columns={name: column.distinct() for name, column in parts.columns.items()},
        files=parts.files,
        stored=lead.stored if lead else None,
        instance_columns=_instance_columns(instances, recipe) if recipe.uses_bags else None,
        lacking=lacking,
        left_out=tuple(parts.left_out),
        doubts=targets.doubts,
        label_may_be_last=instances.label_may_be_last,
        credit=credit,
    )


def _in_labels(recipe: Recipe) -> AbstractContextManager[None]:
    name = recipe.labels_name
    return nullcontext() if name is None else inside(f"the table of labels {name}")


def _parts_of(content: Table | Instances, recipe: Recipe) -> _Parts:
    if isinstance(content, Instances):
        if not (min(content.values.shape) if content.stored is None else content.stored.width):
            raise InputError(
                "there are no instances with features. Check that the export finished."
            )
        if content.labels is None:
            return _Parts(content)
        return _Parts(content, BagRows.of_labels(content.labels, content.bag_ids), FORMAT_S_LABEL)
    instances, rows, columns = read_long_table(content, recipe)
    groups = columns[recipe.group] if recipe.group and recipe.labels_group is None else None
    return _Parts(instances, rows, recipe.label, columns, groups, tables=[rows])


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
    if recipe.joined_on or recipe.labels_name == IN_SPLIT_FILES:
        _check_that_rows_agree(rows, recipe)
    parts.rows, parts.label, parts.tables = rows, recipe.label, [rows, *parts.tables]
    for place, name in enumerate(table.names):
        if name and table.holds_scalars(place):
            parts.columns[name] = rows.annotation(place)
    if recipe.labels_group is not None:
        parts.groups = rows.annotation(recipe.labels_group)
    if recipe.labels_bag is not None:
        _merge_files(parts, rows.annotation(recipe.labels_bag), table.names[recipe.labels_bag])


def _check_that_rows_agree(rows: BagRows, recipe: Recipe) -> None:
    """These rows are a patient's or a fold's, so they can't be the labels of a bag's instances."""
    if not (recipe.label and recipe.has_target and recipe.task_type.targets_are_classes):
        return
    texts = rows.texts(recipe.label, "label_column")
    words = np.array([spelling(text).casefold() for text in texts], dtype=object)
    if recipe.classes:
        words[~rows_of_classes(texts, recipe.classes)[0]] = ""
    labels = Annotation(rows.owners, words).distinct()
    for bag in np.flatnonzero(np.bincount(labels.owners, minlength=1) > 1)[:1]:
        raise InputError(
            f"the rows of {rows.bag_ids[bag]!r} have {listing(set(texts[rows.owners == bag]))} in "
            f"{recipe.label!r}. Keep the right one, or label each slide in a row of its own."
        )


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
        parts.keep(is_kept, "were of other classes, or of none")


def _add_inputs(parts: _Parts, source: Source, recipe: Recipe) -> dict[str, Array]:
    """Leave out the bags that lack a further input. In a model's new data, mark them instead."""
    bag_ids, lacking, files = parts.instances.bag_ids, {}, []
    if source.inputs and recipe.labels_bag is not None:  # these include another stain's files
        assert source.label_table and recipe.labels_key is not None
        owners = pd.Index(bag_ids).get_indexer(source.label_table.texts(recipe.labels_bag))
        listed = zip(source.label_table.texts(recipe.labels_key), owners.tolist(), strict=True)
        files = [(form, bag) for name, bag in listed if bag >= 0 for form in (name, bare(name))]
        files += (
            zip(parts.files.texts, parts.files.owners.tolist(), strict=True) if parts.files else ()
        )
    for name, (other, _) in source.inputs.items():
        with inside(f"the input {name}"), about(f"The input {name}"):
            instances = _parts_of(other.content, recipe.input_recipes[name]).instances
            groups = parts.groups and parts.groups.distinct()
            members = members_of(
                bag_ids, files, groups, instances.bag_ids, recipe.input_recipes[name]
            )
        parts.inputs[name] = instances.gathered(members, bag_ids)
        if (lacks := np.array([not of_bag for of_bag in members])).any():
            lacking[name] = lacks
    if recipe.like or not lacking:
        return lacking
    for name, lacks in lacking.items():
        notify(
            f"{quantity(lacks.sum(), 'bag lacks', 'bags lack')} the input {name}: "
            f"{listing(np.array(bag_ids)[lacks], 3)}. Such bags are left out, whatever a "
            "setting uses."
        )
    if not (is_kept := ~np.any(list(lacking.values()), axis=0)).any():
        raise InputError(f"no bag has all of the inputs {listing(source.inputs)}. Give fewer.")
    parts.keep(is_kept, "lacked an input")
    return {}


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
