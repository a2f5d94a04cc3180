"""The options that readers take."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from hybrid.errors import InputError, listing
from hybrid.options import Options
from hybrid.reading.tables import names
from hybrid.tasks import Classification, Multilabel, Regression, Survival

PATH_OPTIONS = ("labels", "file_table", "split_files")  # those that name files
SPLIT_OPTIONS = ("split_column", "split_files", "leave_out")
_OF_SURVIVAL = ("time_column", "event_column", "censored_column")
TARGET_OPTIONS = ("label_columns", *_OF_SURVIVAL)


class Expected(Options):
    """How the data that a model was trained on was read."""

    features: list[str]  # empty if the model's features have no names
    count: int  # of features
    bag: str | None = None
    label: str | None = None
    group: str | None = None
    patients: str | None = None  # where their names were found
    largest_patient: int = 0  # in bags
    others: list[str] = Field([])  # columns that were no features
    has_origin: bool = False  # whether any feature was too large for float32
    first_index: int | None = None  # of sparse text
    classes: list[str] = Field([])
    task: str = Classification.name
    target: dict[str, Any] = Field({})  # the options that named its columns
    scored: bool = False  # whether the target is read


class ReadOptions(Options):
    bag_column: str | None = Field(None, description="the name of the column of bag ids")
    label_column: str | None = Field(None, description="the name of the column of labels")
    task: Literal["classification", "multilabel", "regression", "survival"] | None = Field(
        None, description="classification, multilabel, regression or survival"
    )
    label_columns: list[str] = Field([], description="a list of the names of columns")
    time_column: str | None = Field(None, description="the name of the column of times")
    event_column: str | None = Field(None, description="the name of a column where 1 is an event")
    censored_column: str | None = Field(
        None, description="the name of a column where 1 is censored"
    )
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
    drop_overlap: bool = Field(True, description="true or false")
    group_copies: bool = Field(True, description="true or false")
    trust_columns: list[str] = Field([], description="a list of columns that no check may stop at")
    allow_shift: bool = Field(False, description="true or false")
    in_memory: bool = Field(False, description="true or false")
    expected: Expected | None = Field(None, description="left to a model")

    @model_validator(mode="before")
    @classmethod
    def _with_the_task_settled(cls, values: dict[str, Any]) -> dict[str, Any]:
        """A list as `label_column` becomes `label_columns`. Such columns imply their task."""
        values, expected = dict(values), values.get("expected")
        if expected and values.get("task") not in (None, expected.task):
            raise InputError(f"the model's task is {expected.task}. Remove `task`.")
        values |= {"task": expected.task} if expected else {}
        labels = values.get("label_column")
        if isinstance(labels, str) and values.get("task") == Multilabel.name:
            labels = [name.strip() for name in labels.split(",")]
        if isinstance(labels, list | tuple):
            is_one = len(labels) == 1 and values.get("task") != Multilabel.name
            values |= {"label_column": labels[0] if is_one else None}
            values |= {} if is_one else {"label_columns": list(labels)}
        if values.get("task") is None and any(map(values.get, TARGET_OPTIONS)):
            values["task"] = Multilabel.name if values.get("label_columns") else Survival.name
        for key, column in expected.target.items() if expected else ():
            rivals = _OF_SURVIVAL[1:] if key in _OF_SURVIVAL[1:] else [key]
            values |= {} if any(map(values.get, rivals)) else {key: column}
        return values

    @model_validator(mode="after")
    def _check_the_target(self) -> Self:
        if self.label_columns and self.task != Multilabel.name:
            raise InputError(
                f"{self.task} takes one `label_column`. Several need `task` multilabel."
            )
        if len(set(map(names.key, self.target_columns))) < len(self.target_columns):
            raise InputError(
                f"the target's columns, {listing(self.target_columns)}, name one twice."
            )
        given = [key for key in _OF_SURVIVAL if getattr(self, key)]
        if given and self.task != Survival.name:
            raise InputError(f"`{given[0]}` is for survival, and not for {self.task}. Remove it.")
        if (
            self.task == Survival.name
            and self.reads_labels
            and not (len(given) == 2 and self.time_column)
        ):
            raise InputError(
                "survival needs `time_column` and one of two more, as tools disagree on what 1 "
                "means: `event_column` if 1 is an event, or `censored_column` if 1 is censored."
            )
        if self.task == Survival.name and self.label_column and not self.classes:
            raise InputError("in survival, `label_column` only serves `classes`. Remove it.")
        if not self.is_of_classes and self.positive_class is not None:
            raise InputError(f"`positive_class` has no effect on {self.task}. Remove it.")
        if self.classes and self.task in (Regression.name, Multilabel.name):
            raise InputError(f"`classes` has no effect on {self.task}. Remove it.")
        return self

    @property
    def is_of_classes(self) -> bool:
        return self.task in (None, Classification.name)

    @property
    def needs_a_label(self) -> bool:
        """Whether one column of labels has a use. The other tasks name their own columns."""
        return self.task not in (Multilabel.name, Survival.name) or bool(self.classes)

    @property
    def target_columns(self) -> list[str]:
        """Those that are named, of any task but classification."""
        number = self.label_column if self.task == Regression.name else None
        named = (number, *self.label_columns, *(getattr(self, key) for key in _OF_SURVIVAL))
        return [name for name in named if name]

    @property
    def has_origin(self) -> bool:
        return bool(self.expected and self.expected.has_origin)

    @property
    def reads_labels(self) -> bool:
        return not self.expected or self.expected.scored or bool(self.classes)
