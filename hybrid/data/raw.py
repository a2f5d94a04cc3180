"""What every reader returns, and the options that readers take."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import Field

from hybrid.options import Options
from hybrid.types import Array

PATH_OPTIONS = ("labels",)  # those that name files


class Expected(Options):
    """The columns that a model was trained with. When these are given, labels are not read."""

    features: list[str]  # empty if the model's features have no names
    bag: str | None
    others: list[str]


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
    sheet: str | None = Field(None, description="the name of the workbook's sheet to read")
    decimal: Literal[".", ","] | None = Field(None, description="the decimal mark, . or ,")
    expected: Expected | None = Field(None, description="left to `predict`")


@dataclass
class Annotation:
    """Text about bags. A bag may be named any number of times, as once for each instance."""

    owners: Array  # [entry]: bag numbers
    texts: Array  # [entry]: strings, empty where nothing is said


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
