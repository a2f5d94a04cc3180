"""Samples with their targets, and with all else that was read of them."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hybrid.errors import InputError, inside, listing, suggestion
from hybrid.notices import Notice, notify
from hybrid.reading.recipe import A_COVARIATE, Recipe
from hybrid.reading.source import Annotation, MatrixFiles
from hybrid.reading.tables import names
from hybrid.samples import Bags, Node, views
from hybrid.samples.inputs import MAIN, in_order, inputs_of, is_flat, joined, lead_of
from hybrid.samples.levels import is_nested, level_of
from hybrid.spelling import key
from hybrid.splits import GivenSplits, SplitPlan
from hybrid.tasks import Task
from hybrid.tasks.targets import Doubt
from hybrid.types import Array


@dataclass(frozen=True, eq=False)
class Dataset:
    """What `load_dataset` returns.

    Attributes
    ----------
    bags : Bags
        A sequence with one array [instance, feature] for each bag. A folder on disk stays there.
        It holds the main source alone, with a column for each level of a category.
    samples : Node
        All inputs, with the covariates and any nesting. An estimator takes it in place of `bags`.
    y : array, [bag] or [bag, label]
        The targets as an estimator takes them.
    groups : array of int, [bag], or None
        Bags with the same number stay on one side of every split.
    bag_ids : tuple of str
        The bags' names as they were written.
    classes : tuple of str
        The classes' names. Of two, the second is the positive one.
    feature_names : tuple of str, or None
        None where the file names no features.
    notices : tuple of str
        What was mended or left out. `cautions` are those that belong beside every score.
    """

    samples: Node
    bag_ids: tuple[str, ...]
    task: Task
    labels: Array  # [bag, ...]: the task's targets
    output_names: tuple[str, ...] = ()  # of the classes or the labels
    recipe: Recipe = field(default_factory=Recipe)
    groups: Array | None = None
    group_names: tuple[str, ...] | None = None  # [bag], as written
    patients: tuple[str, ...] | None = None  # [bag]: their names, or "" where unknown
    splits: GivenSplits | None = None
    external_bags: dict[str, Array] = field(default_factory=dict)  # that split files list, by name
    columns: dict[str, Annotation] = field(default_factory=dict)  # those that are no features
    files: Annotation | None = None  # the names of a bag's files, where it has several
    stored: MatrixFiles | None = None
    # Each instance's text in the columns that are no features. In training, only places.
    instance_columns: pd.DataFrame | None = None
    instance_labels: Array | None = None  # [instance], where the truth is known; never trained on
    # In a model's new data, the bags that a further input has nothing for, by its name.
    lacking: dict[str, Array] = field(default_factory=dict)
    left_out: tuple[tuple[str, int], ...] = ()  # why bags were dropped in reading, and how many
    unscored: tuple[tuple[str, int], ...] = ()  # the same for those that lost their targets
    notices: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    credit: str = ""

    # What reading leaves to the checks.
    doubts: Sequence[Doubt] = ()
    label_may_be_last: bool = False  # among the features, as this format's files often have it

    @cached_property
    def inputs(self) -> dict[str, Bags]:
        """Each input as flat bags."""
        nodes = inputs_of(self.samples)
        return {name: views.instances(nodes[name]) for name in in_order(nodes)}

    @property
    def bags(self) -> Bags:
        return next(iter(self.inputs.values()))

    @property
    def tree(self) -> Node | None:
        """The samples, if they are more than `bags`."""
        return None if is_flat(self.samples) else self.samples

    @property
    def coords(self) -> Array | None:
        """[instance, 2] of the main bags, once they have been read."""
        node = inputs_of(self.samples).get(MAIN)
        return node.coords if isinstance(node, Bags) else None

    @property
    def user_columns(self) -> pd.DataFrame:
        """The columns that are no features, such as ids, with a row for each instance."""
        if self.instance_columns is None:
            return pd.DataFrame(index=range(self.bags.sizes.sum()))
        return self.instance_columns

    @property
    def is_read(self) -> bool:
        return all(bags.numbers.is_read for bags in self.inputs.values())

    def with_input(self, name: str, node: Node) -> "Dataset":
        if node is (inputs := inputs_of(self.samples))[name]:
            return self
        return replace(self, samples=joined(inputs | {name: node}))

    def read_through(self) -> "Dataset":
        """The same data, once every value on disk has been seen and found sound."""
        data = self
        for name, bags in self.inputs.items():
            if (numbers := bags.numbers.read_through()) is not bags.numbers:
                data = data.with_input(name, Bags(numbers, bags.sizes))
        return data

    @property
    def classes(self) -> tuple[str, ...]:
        return self.output_names if self.task.targets_are_classes else ()

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.bags.numbers.names

    @property
    def column_names(self) -> list[str]:
        """Of the features. Where the file names none, they are their places in it, from 1."""
        places = self.recipe.features or range(self.bags.features)
        return list(self.feature_names or (str(place + 1) for place in places))

    @property
    def bags_are_patients(self) -> bool:
        return self.files is not None or names.is_group(self.recipe.bag or "")

    @cached_property
    def fingerprint(self) -> str:
        """A checksum of all that can change a result, but for given splits: they have theirs."""
        heading = [self.bags.features, self.task.name, self.output_names]
        digest = hashlib.sha256(json.dumps(heading).encode())
        targets = np.nan_to_num(self.labels + 0.0, nan=np.inf)  # one NaN, and one 0
        groups = np.empty(0) if self.groups is None else self.groups
        parts: tuple[Array, ...] = (*_content(self.bags), targets.view(np.int64), groups)
        if self.tree is not None:
            digest.update(json.dumps([*self.inputs]).encode())
            parts += tuple(
                part for node in inputs_of(self.tree).values() for part in _content(node)
            )
        for numbers in parts:
            digest.update(np.ascontiguousarray(numbers, "<i8").data)
        return digest.hexdigest()

    @property
    def known_targets(self) -> Array:
        """With given splits, only of the bags that are in one."""
        targets = self.labels[self.splits.bags] if self.splits else self.labels
        return np.asarray(targets[self.task.known(targets)])

    @property
    def y(self) -> Array:
        return self.task.as_y(self.labels)

    @cached_property
    def group_numbers(self) -> Array:
        """From 0, for a data set that has groups."""
        return np.unique(np.asarray(self.groups), return_inverse=True)[1]

    def class_counts(self) -> Array:
        """[class], or nothing where the targets are no classes."""
        return self.task.class_counts(self.labels)[0] if self.classes else np.empty(0, int)

    def require_targets(self) -> None:
        if not self.task.targets_are_classes:
            if not len(self.known_targets):
                raise InputError("no bag has a target. Fill in its columns, or name others.")
            self.task.check(self.known_targets)
        elif not self.classes:
            raise InputError(
                "no bag has a label. Name the label column with `label_column`, or give a table "
                "of labels with `labels`."
            )
        elif len(present := np.flatnonzero(self.class_counts())) == 1:
            raise InputError(
                f"there is only one class, {self.classes[present[0]]!r}. Training needs bags of at "
                "least two; check the label column."
            )

    def check_plan(self, plan: SplitPlan) -> None:
        """Refuse splits that this data can't fill."""
        plan.check(self.task.strata(self.labels), self.groups, self.classes)

    def check_training(self, rows: Array, split: str) -> None:
        """Refuse a split whose training bags `rows` teach nothing. `split` is its name."""
        if not self.task.has_classes:  # one rare class or label doesn't stop the others
            with inside(f"the training set of split {split}"):
                self.task.check(self.labels[rows][self.task.known(self.labels[rows])])

    def column(self, name: str) -> Array:
        """Each bag's text in a column that is no feature, and "" where it has none."""
        matching = [written for written in self.columns if key(written) == key(name)]
        if not matching:
            raise InputError(
                f"there is no column {name!r}.{suggestion(name, self.columns)} Beside the features "
                f"there are {listing(self.columns) or 'none'}."
            )
        column = self.columns[name if name in matching else matching[0]]
        if len(mixed := np.flatnonzero(np.bincount(column.owners) > 1)):
            raise InputError(
                f"bag {self.bag_ids[mixed[0]]!r} has "
                f"{listing(column.texts[column.owners == mixed[0]])} in column {name!r}. Give each "
                "bag one value there."
            )
        texts = np.full(len(self.bags), "", dtype=object)
        texts[column.owners] = column.texts
        return texts

    def without_features(self, columns: Sequence[str], reason: str) -> "Dataset":
        """This is for flat bags. `reason` completes "it is …"."""
        if not columns:
            return self
        kept = [place for place, name in enumerate(self.column_names) if name not in columns]
        if not kept:
            raise InputError(f"no column is left as a feature, as {listing(columns)} is {reason}.")
        for name in columns:
            notify(
                f"Column {name!r} is left out: it is {reason}. To train on it, list it in "
                "`trust_columns`."
            )
        places = self.recipe.features or range(self.bags.features)
        recipe = self.recipe.amended(
            features=[places[place] for place in kept],
            left_out=self.recipe.left_out | dict.fromkeys(columns, reason),
        )
        fewer = Bags(self.bags.numbers.with_columns(np.array(kept)), self.bags.sizes)
        return replace(self, samples=fewer, recipe=recipe)

    def without_targets(self, bags: Array, reason: str) -> "Dataset":
        """So that these bags are not scored. `reason` completes "they …"."""
        labels, step = self.labels.copy(), (reason, int(self.task.known(self.labels[bags]).sum()))
        labels[bags] = self.task.unknown
        return replace(self, labels=labels, unscored=(*self.unscored, step))

    def steps(self) -> list[tuple[str, int]]:
        """Count the bags that were found, those that each step took away, and those in use."""
        known = self.task.known(self.labels)
        steps = [
            ("were found", len(self.bags) + sum(count for _, count in self.left_out)),
            *self.left_out,
            ("had no target", int((~known).sum()) - sum(count for _, count in self.unscored)),
            *self.unscored,
            ("were in no split", int(known.sum()) - len(self.known_targets)),
        ]
        return [*(step for step in steps if step[1]), ("were used", len(self.known_targets))]

    def with_notices(self, notices: Sequence[Notice]) -> "Dataset":
        if not notices:
            return self  # with the checksum that it may have worked out
        return replace(
            self,
            notices=(*self.notices, *(notice.text for notice in notices)),
            cautions=(*self.cautions, *(notice.text for notice in notices if notice.is_caution)),
        )

    def summary(self) -> dict[str, Any]:
        """What `inspect` shows and a store keeps."""
        sizes, known = self.bags.sizes, self.known_targets
        return {
            "bags": len(self.bags),
            "instances": int(sizes.sum()),
            "features": self.bags.features,
            "task": self.task.name,
            "task_in_words": self.task.describe(known) if len(known) else "",
            **(self.task.facts(known) if len(known) else {}),
            "classes": dict(zip(self.classes, self.class_counts().tolist(), strict=True)),
            "positive_class": self.classes[1] if len(self.classes) == 2 else None,
            "unlabelled": int((~self.task.known(self.labels)).sum()),
            "groups": None if self.groups is None else len(np.unique(self.groups)),
            "bag_sizes": {
                "min": int(sizes.min()),
                "median": float(np.median(sizes)),
                "max": int(sizes.max()),
            },
            "columns": self._roles(),
            "warnings": list(self.notices),
            "cautions": list(self.cautions),
            "splits": self.splits and self.splits.to_json(),
            "checksum": self.fingerprint if self.is_read else None,
            **self.bags.numbers.facts(),
            "credit": self.credit,
        } | ({} if self.tree is None else {"inputs": self._inputs()})

    def _inputs(self) -> dict[str, dict[str, Any]]:
        return {
            name: {
                "instances": len(bags.child),
                "features": bags.features,
                "is_nested": is_nested(inputs_of(self.samples)[name]),
                "are_slides": name == MAIN and self.stored is not None,
                **bags.numbers.facts(),
            }
            for name, bags in self.inputs.items()
        }

    def _roles(self) -> dict[str, Any]:
        recipe, roles = self.recipe, dict[str, Any]()
        left_out = {name: why for name, why in recipe.left_out.items() if why != A_COVARIATE}
        if recipe.bag is not None:
            roles = {"bag": recipe.bag, "label": recipe.label, "group": recipe.group}
            fields = views.coded(lead_of(self.samples)[1].take(np.empty(0, int))).numbers.names
            roles |= {"features": list(fields or self.column_names), "left_out": left_out}
        if recipe.labels_name and recipe.label:
            roles["label"] = f"{recipe.label} in {recipe.labels_name}"
        if recipe.labels_group is not None:
            roles["group"] = f"{recipe.group} in {recipe.labels_name}"
        of_target = recipe.model_dump(include=set(self.task.column_options) - {"label_column"})
        levels = level_of(lead_of(self.samples)[1].take(np.empty(0, int))).walk()
        more = {
            "lists": [level.path for level in levels if level.path],
            "left_out": left_out,
            "covariates": recipe.covariates,
            "categories": [name for name in recipe.categories if name not in left_out],
            "metadata": recipe.metadata,
            "target": {option: name for option, name in of_target.items() if name},
            "labels": recipe.all_labels,
            "joined_on": recipe.joined_on,
            "patients": recipe.patients,
        }
        return roles | {role: value for role, value in more.items() if value}


def _content(node: Node) -> list[Array]:
    """Return whole numbers that stand for an input's values and its nesting."""
    if isinstance(node, Bags) and is_flat(node):
        return [node.content.view(np.int64), node.sizes]
    return [
        part
        for level in level_of(node).walk()
        for part in (
            *(c.leaf.digests(np.array([level.rows])).view(np.int64) for c in level.columns),
            *(sizes for sizes, _ in level.lists),
        )
    ]
