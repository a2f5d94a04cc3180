"""What every reader returns, and the options that readers take."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from hybrid.data.folders.bags import FolderBags
from hybrid.options import Options
from hybrid.types import Array

if TYPE_CHECKING:
    import pandas as pd

FILE_COLUMN = "file"  # of an instance, where a bag has several
PATH_OPTIONS = ("labels", "file_table", "split_files")  # those that name files
SPLIT_OPTIONS = ("split_column", "split_files", "leave_out")


class Expected(Options):
    """How the data that a model was trained on was read."""

    features: list[str]  # empty if the model's features have no names
    count: int  # of features
    bag: str | None = None
    label: str | None = None
    group: str | None = None
    others: list[str] = Field([])  # columns that were no features
    first_index: int | None = None  # of sparse text
    classes: list[str] = Field([])  # if empty, labels are not read


class ReadOptions(Options):
    bag_column: str | None = Field(None, description="the name of the column of bag ids")
    label_column: str | None = Field(None, description="the name of the column of labels")
    group_column: str | None = Field(
        None, description="the name of the column of groups that no split cuts, or none"
    )
    ignore_columns: list[str] = Field([], description="a list of columns that are no features")
    feature_columns: list[str] = Field([], description="a list of the only columns to train on")
    labels: str | None = Field(None, description="the path of a table with each bag's label")
    positive_class: str | int | None = Field(None, description="the positive one of two classes")
    classes: list[str | int] = Field([], description="a list of the classes to keep")
    sheet: str | None = Field(None, description="the name of the workbook's sheet to read")
    decimal: Literal[".", ","] | None = Field(None, description="the decimal mark, . or ,")
    file_column: str | None = Field(None, description="the name of the column that names files")
    file_table: str | None = Field(None, description="the path of a table of files and patients")
    features_key: str | None = Field(None, description="the name of the array in each file")
    split_column: str | None = Field(None, description="the name of a column of splits or folds")
    split_files: str | None = Field(None, description="a file, a folder or a pattern of splits")
    leave_out: str | None = Field(None, description="the name of a column, such as the hospital")
    drop_overlap: bool = Field(False, description="true or false")
    group_copies: bool = Field(False, description="true or false")
    in_memory: bool = Field(False, description="true or false")
    expected: Expected | None = Field(None, description="left to a model")

    @property
    def reads_labels(self) -> bool:
        return not self.expected or bool(self.expected.classes or self.classes)


@dataclass
class Annotation:
    """Text about bags. A bag may be named any number of times, as once for each instance."""

    owners: Array  # [entry]: bag numbers
    texts: Array  # [entry]: strings, empty where nothing is said

    def renumbered(self, numbers: Array) -> "Annotation":
        """`numbers` are the bags' new ones, and negative for those that go."""
        owners = numbers[self.owners]
        return Annotation(owners[owners >= 0], self.texts[owners >= 0])


@dataclass
class Raw:
    values: Array  # [instance, feature], in the file's order
    owners: Array  # [instance]: an index into bag_ids
    bag_ids: list[str]
    labels: Annotation | None = None
    groups: Annotation | None = None
    feature_names: list[str] | None = None
    roles: dict[str, Any] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    columns: dict[str, Annotation] = field(default_factory=dict)  # those that are no features
    files: Annotation | None = None  # the names of a bag's files, where it has several
    exact: Array | None = None  # some rows of `values` before they were rounded to float32
    label_may_be_last: bool = False  # among the features, as this format's files often have it
    stored: FolderBags | None = None  # in place of the rows of `values` and `owners`
    instance_columns: "pd.DataFrame | None" = None  # as text, with the rows of `values`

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
        self.labels, self.groups, self.files = (
            one and one.renumbered(numbers) for one in (self.labels, self.groups, self.files)
        )
        self.columns = {name: one.renumbered(numbers) for name, one in self.columns.items()}
