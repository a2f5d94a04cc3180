"""The reading options. Each one's flag, key, argument and row in the manual come from here."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from hybrid.errors import InputError, listing
from hybrid.options import Options
from hybrid.samples.inputs import ALL, COVARIATES, MAIN
from hybrid.spelling import key
from hybrid.tasks import DEFAULT_TASK, TASKS, Task, task_type

_PATH_OPTIONS = ("labels", "file_table", "split_files")  # beside `inputs`
SPLIT_OPTIONS = ("split_column", "split_files", "leave_out")
TARGET_OPTIONS = tuple(dict.fromkeys(option for task in TASKS for option in task.options))

# What a further input may set for itself.
_OF_AN_INPUT = (
    *("path", "bag_column", "features_key", "sheet", "decimal"),
    *("feature_columns", "ignore_columns", "categories"),
)
_TASK_NAMES = ", ".join(task.name for task in TASKS)


def _option(default: Any, placeholder: str, allowed: str, about: str | None, **flag: Any) -> Any:
    """`placeholder` stands for its value in a command's help. Without `about` it has no flag.

    The `flag` may have a `name` of its own, and `repeats` if each use adds a value.
    """
    extra: Any = {"placeholder": placeholder, **flag}
    return Field(default, description=allowed, title=about, json_schema_extra=extra)


def _name(about: str) -> Any:
    return _option(None, "NAME", "a name", about)


def _names(about: str | None) -> Any:
    return _option([], "NAMES", "a list of names", about)


def _path(about: str, placeholder: str = "FILE") -> Any:
    return _option(None, placeholder, "a path", about)


def _switch(default: bool, about: str) -> Any:
    return _option(default, "", "true or false", about)


class ReadOptions(Options):
    bag_column: str | None = _name("the column of bag ids")
    label_column: str | None = _name("the column to predict, or none; separate several with commas")
    label_columns: list[str] = _names(None)  # where several in `label_column` go
    other_targets: list[str] = _names(None)  # the columns of a study's other targets
    task: str | None = _option(
        None, "TASK", "a name", f"what to predict: {_TASK_NAMES} (default: {DEFAULT_TASK.name})"
    )
    time_column: str | None = _name(
        "for survival: the column of times; of several, with commas, the first that is filled"
    )
    event_column: str | None = _name("for survival: a column in which 1, or Dead, is an event")
    censored_column: str | None = _name("for survival: a column in which 1 is censored")
    group_column: str | None = _name("the column of groups that no split cuts, or none")
    ignore_columns: list[str] = _names("columns that are not features, separated by commas")
    feature_columns: list[str] = _names("the only columns to train on, separated by commas")
    labels: str | list[str] | None = _option(
        None,
        "FILE",
        "a path, or a list of paths",
        "a second table that gives each bag's label or covariates; may be repeated",
        repeats=True,
    )
    covariates: list[str] = _names("columns with one value for each bag, such as age and stage")
    categories: list[str] = _names("columns whose values are codes, and not quantities")
    inputs: dict[str, str | dict[str, Any]] = _option(
        {},
        "NAME=PATH",
        'a table of names and paths, such as { conch = "conch" }',
        "a further source for the same bags, such as another encoder's folder; may be repeated",
        name="input",
        repeats=True,
    )
    instance_label_column: str | None = _name(
        "the column, or the array in each file, of the instances' true labels; never trained on"
    )
    positive_class: str | int | None = _name("the positive one of two classes")
    sheet: str | None = _name("the sheet to read from a workbook")
    decimal: Literal[".", ","] | None = _option(
        None, "MARK", "the decimal mark, . or ,", "the decimal mark, which is a point or a comma"
    )
    classes: list[str | int] = _names("keep only the bags of these classes, separated by commas")
    file_column: str | None = _name("with a folder: the column that names files")
    file_table: str | None = _path("a table that joins files to the patients of --labels")
    features_key: str | None = _name(
        "the array's name in .h5 and .pt files, or a layer or a key of obsm in AnnData"
    )
    coords: str | None = _path("a folder of the patches' coordinates, or none", "DIR")
    split_column: str | None = _name("a column of train/val/test or of fold numbers")
    split_files: str | None = _path("a file, a folder or a pattern of split files", "PATH")
    leave_out: str | None = _name(
        "test on each value of this column in turn, such as each hospital"
    )
    drop_overlap: bool = _switch(
        True, "never score a bag whose patient, or whose copy, was trained on (default: on)"
    )
    in_memory: bool = _switch(
        False, "hold a large folder, or sparse data, in memory as a dense array"
    )
    group_copies: bool = _switch(
        True, "keep copies of a bag on one side of every split (default: on)"
    )
    trust_columns: list[str] = _names("columns to use although a check finds fault with them")
    allow_shift: bool = _switch(
        False, "predict even for bags that are grossly unlike the training bags"
    )

    @model_validator(mode="before")
    @classmethod
    def _with_the_task_settled(cls, values: dict[str, Any]) -> dict[str, Any]:
        """A list as `label_column` becomes `label_columns`. A task's own options imply it."""
        values, labels = dict(values), values.get("label_column")
        name = values.get("task")
        for option in (option for task in TASKS for option in task.listing_options):
            if isinstance(values.get(option), list | tuple):
                values[option] = ",".join(map(str, values[option]))
        takes_several = isinstance(name, str) and "label_columns" in task_type(name).options
        if isinstance(labels, str) and takes_several:
            labels = [label.strip() for label in labels.split(",")]
        if isinstance(labels, list | tuple):
            if len(labels) == 1 and not takes_several:
                values["label_column"] = labels[0]
            else:
                values |= {"label_column": None, "label_columns": list(labels)}
        implying = [o for o in TARGET_OPTIONS if values.get(o) and o not in DEFAULT_TASK.options]
        if name is None and implying:
            values["task"] = _first_task_with(implying[0]).name
        return values

    @model_validator(mode="after")
    def _check_the_target(self) -> Self:
        task = self.task_type
        for option in self.target_options.keys() - set(task.options):
            other = _first_task_with(option).name
            if option == "label_columns":
                raise InputError(
                    f"{task.name} takes one `label_column`. Several need `task` {other}."
                )
            raise InputError(
                f"`{option}` is for {other}, and has no effect on {task.name}. Remove it."
            )
        if len(set(map(key, self.target_columns))) < len(self.target_columns):
            raise InputError(
                f"the target's columns, {listing(self.target_columns)}, name one twice."
            )
        return self

    @model_validator(mode="after")
    def _check_the_inputs(self) -> Self:
        for name, entry in self.input_entries.items():
            if name in (MAIN, COVARIATES, ALL) or not re.fullmatch(r"\w[\w.-]*", name):
                raise InputError(
                    f"an input can't be called {name!r}. Give it a name of letters and digits, "
                    f"other than {MAIN}, {COVARIATES} and {ALL}."
                )
            if entry.keys() - set(_OF_AN_INPUT) or not isinstance(entry.get("path"), str):
                raise InputError(
                    f"the input {name} needs a path, and may have {listing(_OF_AN_INPUT[1:])}. "
                    f"It has {listing(entry)}."
                )
        if len(set(map(key, self.covariates))) < len(self.covariates):
            raise InputError(f"`covariates`, {listing(self.covariates)}, name a column twice.")
        return self

    @property
    def input_entries(self) -> dict[str, dict[str, Any]]:
        """Each further input's path, with any options of its own."""
        return {n: e if isinstance(e, dict) else {"path": e} for n, e in self.inputs.items()}

    @property
    def label_paths(self) -> list[str]:
        return [self.labels] if isinstance(self.labels, str) else self.labels or []

    @property
    def task_type(self) -> type[Task]:
        return DEFAULT_TASK if self.task is None else task_type(self.task)

    @property
    def target_options(self) -> dict[str, Any]:
        """Those that are given, of the options that tasks read."""
        values = {option: getattr(self, option) for option in TARGET_OPTIONS}
        return {option: value for option, value in values.items() if value not in (None, [])}

    @property
    def target_columns(self) -> list[str]:
        """The columns that these options name as the target's, unless that is a class."""
        task, names = self.task_type, list[str]()
        for option in task.column_options:
            value = getattr(self, option)
            names += value if isinstance(value, list) else filter(None, [value])
            if option in task.listing_options and value and "," in value:
                names += map(str.strip, value.split(","))
        return [] if task.targets_are_classes else names

    @property
    def secret_columns(self) -> list[str]:
        """The columns that are never features, as they hold a target or the instances' labels."""
        of_instances = filter(None, [self.instance_label_column])
        return [*self.target_columns, *self.other_targets, *of_instances]

    @property
    def needs_a_label(self) -> bool:
        """Whether one column of labels has a use. Some tasks name their own columns instead."""
        return "label_column" in self.task_type.column_options or bool(self.classes)


def _first_task_with(option: str) -> type[Task]:
    return next(task for task in TASKS if option in task.options)


def with_paths(options: Mapping[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    """Convert each path among reading options, which need not be valid yet."""

    def converted(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(converted, value))
        if isinstance(value, Mapping) and "path" in value:
            return {**value, "path": converted(value["path"])}
        return convert(value) if isinstance(value, str | os.PathLike) else value

    changed = {option: converted(options[option]) for option in _PATH_OPTIONS if option in options}
    if options.get("coords") not in (None, "none"):
        changed["coords"] = converted(options["coords"])
    if isinstance(inputs := options.get("inputs"), Mapping):
        changed["inputs"] = {name: converted(entry) for name, entry in inputs.items()}
    return {**options, **changed}


def paths_in(options: Mapping[str, Any]) -> list[Any]:
    paths: list[Any] = []
    with_paths(options, paths.append)
    return paths
