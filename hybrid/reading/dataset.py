"""Bags with their labels and names."""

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
from hybrid.reading.raw import Annotation, FolderBags
from hybrid.reading.tables import names
from hybrid.samples.bags import Bags
from hybrid.splits import GivenSplits, SplitPlan
from hybrid.tasks import Survival, Task
from hybrid.tasks.classification import UNLABELLED, Classification
from hybrid.tasks.survival import as_records
from hybrid.types import Array


@dataclass(frozen=True, eq=False)
class Dataset:
    bags: Bags
    labels: Array  # [bag]: an index into `classes`, or UNLABELLED; or else `other_task`'s targets
    classes: tuple[str, ...]  # of two, the second is the positive one
    bag_ids: tuple[str, ...]
    feature_names: tuple[str, ...] | None = None  # None where the file names none
    groups: Array | None = None  # [bag]: bags with one number stay on one side of every split
    instance_labels: Array | None = None  # [instance], where the truth is known; never trained on
    roles: dict[str, Any] = field(default_factory=dict)  # how the file's columns were understood
    notices: tuple[str, ...] = ()
    credit: str = ""
    cautions: tuple[str, ...] = ()  # those notices that belong beside every score
    group_names: tuple[str, ...] | None = None  # [bag], as written
    patients: tuple[str, ...] | None = None  # [bag]: their names, or "" where unknown
    columns: dict[str, Annotation] = field(default_factory=dict)  # those that are no features
    files: Annotation | None = None  # the names of a bag's files, where it has several
    splits: GivenSplits | None = None
    stored: FolderBags | None = None  # the files of matrices that the bags come from
    # Each instance's text in the columns that are no features. Kept only when a model reads.
    instance_columns: pd.DataFrame | None = None
    other_task: Task | None = None  # than classification

    @property
    def is_read(self) -> bool:
        """False where only the headers of its files are."""
        return self.bags.numbers.is_read

    @property
    def bags_are_patients(self) -> bool:
        return self.files is not None or names.is_group(str(self.roles.get("bag", "")))

    @cached_property
    def fingerprint(self) -> str:
        """A checksum of all that can change a result, but for given splits: they have theirs."""
        shape = int(self.bags.sizes.sum()), self.bags.features
        digest = hashlib.sha256(json.dumps([shape, self.classes]).encode())
        digest.update(np.ascontiguousarray(self.bags.content, "<u8").data)
        labels = self.labels
        if self.other_task:
            digest.update(json.dumps([self.other_task.name, vars(self.other_task)]).encode())
            labels = np.nan_to_num(labels + 0.0, nan=np.inf).view(np.int64)  # one NaN, and one 0
        for numbers in (self.bags.sizes, labels):
            digest.update(np.ascontiguousarray(numbers, dtype="<i8").data)
        digest.update(np.ascontiguousarray([] if self.groups is None else self.groups, "<i8").data)
        return digest.hexdigest()

    @property
    def task(self) -> Task:
        return self.other_task or Classification(len(self.classes))

    @property
    def known_targets(self) -> Array:
        """With given splits, only of the bags that are in one."""
        targets = self.labels[self.splits.bags] if self.splits else self.labels
        return np.asarray(targets[self.task.known(targets)])

    @property
    def y(self) -> Array:
        """The targets as an estimator takes them: NaN, not −1, where a bag has no label."""
        if self.other_task:
            return as_records(self.labels) if isinstance(self.task, Survival) else self.labels
        known = self.labels != UNLABELLED
        return self.labels if known.all() else np.where(known, self.labels, np.nan)

    @cached_property
    def group_numbers(self) -> Array:
        """From 0, for a data set that has groups."""
        return np.unique(np.asarray(self.groups), return_inverse=True)[1]

    def class_counts(self) -> Array:
        return np.bincount(self.labels[self.labels != UNLABELLED], minlength=len(self.classes))

    def require_classes(self) -> None:
        if not self.classes:
            raise InputError(
                "no bag has a label. Name the label column with `label_column`, or give a table "
                "of labels with `labels`."
            )
        present = [self.classes[label] for label in np.flatnonzero(self.class_counts())]
        if len(present) == 1:
            raise InputError(
                f"there is only one class, {listing(present)}. Training needs bags of at "
                "least two; check the label column."
            )

    def require_targets(self) -> None:
        if not self.other_task:
            return self.require_classes()
        if not len(self.known_targets):
            raise InputError("no bag has a target. Fill in its columns, or name others.")
        return self.other_task.check(self.known_targets)

    def check_plan(self, plan: SplitPlan) -> None:
        """Refuse splits that this data can't fill."""
        if self.other_task:
            plan.check_sizes(self.task.known(self.labels), self.groups)
        else:
            plan.check(self.labels, self.groups, self.classes)

    def check_training(self, rows: Array, split: str) -> None:
        """Refuse a split whose training bags `rows` teach nothing. `split` is its name."""
        if not self.task.has_classes:  # one rare class or label doesn't stop the others
            with inside(f"the training set of split {split}"):
                self.task.check(self.labels[rows][self.task.known(self.labels[rows])])

    def column(self, name: str) -> Array:
        """Each bag's text in a column that is no feature, and "" where it has none."""
        found = [one for one in self.columns if names.key(one) == names.key(name)]
        if not found:
            raise InputError(
                f"there is no column {name!r}.{suggestion(name, self.columns)} Beside the features "
                f"there are {listing(self.columns) or 'none'}."
            )
        column = self.columns[name if name in found else found[0]]
        if len(mixed := np.flatnonzero(np.bincount(column.owners) > 1)):
            raise InputError(
                f"bag {self.bag_ids[mixed[0]]!r} has "
                f"{listing(column.texts[column.owners == mixed[0]])} in column {name!r}. Give each "
                "bag one value there."
            )
        texts = np.full(len(self.bags), "", dtype=object)
        texts[column.owners] = column.texts
        return texts

    @property
    def column_names(self) -> list[str]:
        """Of the features. Where the file names none, they are their places in it, from 1."""
        if self.feature_names:
            return list(self.feature_names)
        if chosen := self.roles.get("features"):
            return list(chosen)
        left_out = self.roles.get("left_out", {})
        places = map(str, range(1, self.bags.features + len(left_out) + 1))
        return [place for place in places if place not in left_out][: self.bags.features]

    def without_features(self, columns: Sequence[str], reason: str) -> "Dataset":
        """`reason` completes "it is …"."""
        if not columns:
            return self
        every = self.column_names
        kept = [place for place, name in enumerate(every) if name not in columns]
        if not kept:
            raise InputError(f"no column is left as a feature, as {listing(columns)} is {reason}.")
        for name in columns:
            notify(
                f"Column {name!r} is left out: it is {reason}. To train on it, list it in "
                "`trust_columns`."
            )
        names = tuple(every[place] for place in kept)
        roles = {"left_out": self.roles.get("left_out", {}) | dict.fromkeys(columns, reason)}
        return replace(
            self,
            bags=Bags(self.bags.numbers.with_columns(np.array(kept)), self.bags.sizes),
            feature_names=names if self.feature_names else None,
            roles=self.roles | roles | ({"features": [*names]} if "features" in self.roles else {}),
        )

    def without_targets(self, bags: Array) -> "Dataset":
        """So that these bags are not scored."""
        labels = self.labels.copy()
        labels[bags] = self.task.unknown
        return replace(self, labels=labels)

    def with_notices(self, notices: Sequence[Notice]) -> "Dataset":
        if not notices:
            return self  # with the checksum that it may have worked out
        return replace(
            self,
            notices=(*self.notices, *(notice.text for notice in notices)),
            cautions=(*self.cautions, *(notice.text for notice in notices if notice.is_caution)),
        )

    def summary(self) -> dict[str, Any]:
        sizes, known = self.bags.sizes, self.known_targets
        counts = self.class_counts().tolist() if self.classes else []
        return {
            "bags": len(self.bags),
            "instances": int(sizes.sum()),
            "features": self.bags.features,
            "task": self.task.name,
            "task_in_words": self.task.describe(known) if len(known) else "",
            **(self.task.facts(known) if len(known) else {}),
            "classes": dict(zip(self.classes, counts, strict=True)),
            "positive_class": self.classes[1] if len(self.classes) == 2 else None,
            "unlabelled": int((~self.task.known(self.labels)).sum()),
            "groups": None if self.groups is None else len(np.unique(self.groups)),
            "bag_sizes": {
                "min": int(sizes.min()),
                "median": float(np.median(sizes)),
                "max": int(sizes.max()),
            },
            "columns": self.roles,
            "warnings": list(self.notices),
            "cautions": list(self.cautions),
            "splits": self.splits and self.splits.to_json(),
            "checksum": self.fingerprint if self.is_read else None,
            **self.bags.numbers.facts(),
            "credit": self.credit,
        }
