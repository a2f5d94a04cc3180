"""What every reader returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from hybrid.errors import InputError
from hybrid.samples.bags import Bags
from hybrid.samples.files.leaf import BagFile, InFiles
from hybrid.samples.files.location import Folder
from hybrid.types import Array

if TYPE_CHECKING:
    import pandas as pd

FILE_COLUMN = "file"  # of an instance, where a bag has several


@dataclass
class Annotation:
    """Text about bags. A bag may be named any number of times, as once for each instance."""

    owners: Array  # [entry]: bag numbers
    texts: Array  # [entry]: strings, empty where nothing is said; of a target, [entry, column]

    def renumbered(self, numbers: Array) -> "Annotation":
        """`numbers` are the bags' new ones, and negative for those that go."""
        owners = numbers[self.owners]
        return Annotation(owners[owners >= 0], self.texts[owners >= 0])


@dataclass(frozen=True)
class FolderBags:
    folder: Folder
    files: tuple[tuple[BagFile, ...], ...]
    width: int
    key: str | None

    def regrouped(self, numbers: Array, count: int) -> "FolderBags":
        files: list[tuple[BagFile, ...]] = [()] * count
        for number, own in zip(numbers, self.files, strict=True):
            if number >= 0:
                files[number] += own
        return FolderBags(self.folder, tuple(files), self.width, self.key)

    def bags(self) -> Bags:
        filled = tuple(file for own in self.files for file in own if file.header.rows)
        sizes = np.array([sum(file.header.rows for file in own) for own in self.files], np.int64)
        return Bags(InFiles(self.folder, filled, self.width, self.key), sizes)


@dataclass
class Raw:
    values: Any  # [instance, feature], in the file's order: an array, or a sparse one
    owners: Array  # [instance]: an index into bag_ids
    bag_ids: list[str]
    labels: Annotation | None = None
    groups: Annotation | None = None
    feature_names: list[str] | None = None
    roles: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, Annotation] = field(default_factory=dict)  # those that are no features
    files: Annotation | None = None  # the names of a bag's files, where it has several
    origin: Array | None = None  # [feature]: what the reader has subtracted from `values`
    # Columns of text with one value a bag, each with the error that it is unless it names patients.
    unread: dict[str, InputError] = field(default_factory=dict)
    label_may_be_last: bool = False  # among the features, as this format's files often have it
    stored: FolderBags | None = None  # in place of the rows of `values` and `owners`
    instance_columns: "pd.DataFrame | None" = None  # as text, with the rows of `values`
    targets: Annotation | None = None  # as numbers, for any task but classification

    def renumber(self, numbers: Array, bag_ids: list[str]) -> None:
        """Merge or drop bags. `numbers` are their new ones, and negative for those that go."""
        owners = numbers[self.owners]
        if (owners < 0).any():
            if self.instance_columns is not None:
                self.instance_columns = self.instance_columns[owners >= 0]
            self.values, owners = self.values[owners >= 0], owners[owners >= 0]
        if self.stored is not None:
            self.stored = self.stored.regrouped(numbers, len(bag_ids))
        self.owners, self.bag_ids = owners, bag_ids
        about_bags = (self.labels, self.groups, self.files, self.targets)
        self.labels, self.groups, self.files, self.targets = (
            one and one.renumbered(numbers) for one in about_bags
        )
        self.columns = {name: one.renumbered(numbers) for name, one in self.columns.items()}
