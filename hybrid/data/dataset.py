"""Bags with their labels and names."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from hybrid.data.bags import Bags
from hybrid.errors import InputError, listing
from hybrid.tasks import Task
from hybrid.tasks.classification import UNLABELLED, Classification
from hybrid.types import Array


@dataclass(frozen=True, eq=False)
class Dataset:
    bags: Bags
    labels: Array  # [bag]: an index into `classes`, or UNLABELLED
    classes: tuple[str, ...]  # of two, the second is the positive one
    bag_ids: tuple[str, ...]
    feature_names: tuple[str, ...] | None = None  # None where the file names none
    groups: Array | None = None  # [bag]: bags with one number stay on one side of every split
    instance_labels: Array | None = None  # [instance], where the truth is known; never trained on
    roles: dict[str, Any] = field(default_factory=dict)  # how the file's columns were understood
    notices: tuple[str, ...] = ()
    credit: str = ""

    @cached_property
    def fingerprint(self) -> str:
        """A checksum of everything that can change a result."""
        groups = np.empty(0) if self.groups is None else self.groups
        shape = int(self.bags.sizes.sum()), self.bags.features
        digest = hashlib.sha256(json.dumps([shape, self.classes]).encode())
        for part in self.bags.content():
            digest.update(part)
        for numbers in (self.bags.sizes, self.labels, groups):
            digest.update(np.ascontiguousarray(numbers, dtype="<i8").data)
        return digest.hexdigest()

    @property
    def task(self) -> Task:
        return Classification(len(self.classes))

    @property
    def y(self) -> Array:
        """The class numbers as an estimator takes them: NaN, not −1, where a bag has no label."""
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

    def columns_to_remember(self) -> dict[str, Any]:
        """What a model keeps of the file's columns, to read new files in the same way."""
        return {
            "bag_column": self.roles.get("bag") if self.feature_names else None,
            "other_columns": [
                *filter(None, map(self.roles.get, ("label", "group"))),
                *self.roles.get("left_out", {}),
            ],
        }

    def summary(self) -> dict[str, Any]:
        sizes = self.bags.sizes
        return {
            "bags": len(self.bags),
            "instances": int(sizes.sum()),
            "features": self.bags.features,
            "classes": dict(zip(self.classes, self.class_counts().tolist(), strict=True)),
            "positive_class": self.classes[1] if len(self.classes) == 2 else None,
            "unlabelled": int((self.labels == UNLABELLED).sum()),
            "groups": None if self.groups is None else len(np.unique(self.groups)),
            "bag_sizes": {
                "min": int(sizes.min()),
                "median": float(np.median(sizes)),
                "max": int(sizes.max()),
            },
            "columns": self.roles,
            "warnings": list(self.notices),
            "checksum": self.fingerprint,
            "credit": self.credit,
        }
