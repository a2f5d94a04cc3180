"""What several commands have in common."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from typing import Any

COMPLETE, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130

DATA = "a built-in data set's name, a file, a folder or an s3:// address of one"
STORE = "the store: what you gave to `run` as --out"
SWITCH = "on or off"
READ_OPTIONS = {
    "bag_column": ("NAME", "the column of bag ids"),
    "label_column": ("NAME", "the column to predict, or none; separate several with commas"),
    "task": (
        "TASK",
        "what to predict: classification (the default), multilabel, regression or survival",
    ),
    "time_column": ("NAME", "for survival: the column of times"),
    "event_column": ("NAME", "for survival: a column in which 1 is an event"),
    "censored_column": ("NAME", "for survival: a column in which 1 is censored"),
    "group_column": ("NAME", "the column of groups that no split cuts, or none"),
    "ignore_columns": ("NAMES", "columns that are not features, separated by commas"),
    "feature_columns": ("NAMES", "the only columns to train on, separated by commas"),
    "labels": ("FILE", "a second table that gives each bag's label"),
    "positive_class": ("NAME", "the positive one of two classes"),
    "sheet": ("NAME", "the sheet to read from a workbook"),
    "decimal": ("MARK", "the decimal mark, which is a point or a comma"),
    "classes": ("NAMES", "keep only the bags of these classes, separated by commas"),
    "file_column": ("NAME", "with a folder: the column that names files"),
    "file_table": ("FILE", "a table that joins files to the patients of --labels"),
    "features_key": ("NAME", "the array's name in .h5 and .pt files"),
    "split_column": ("NAME", "a column of train/val/test or of fold numbers"),
    "split_files": ("PATH", "a file, a folder or a pattern of split files"),
    "leave_out": ("NAME", "test on each value of this column in turn, such as each hospital"),
    "drop_overlap": (
        SWITCH,
        "never score a bag whose patient, or whose copy, was trained on (default: on)",
    ),
    "in_memory": ("", "hold a large folder, or sparse data, in memory as a dense array"),
    "group_copies": (SWITCH, "keep copies of a bag on one side of every split (default: on)"),
    "trust_columns": ("NAMES", "columns to use although a check finds fault with them"),
    "allow_shift": ("", "predict even for bags that are grossly unlike the training bags"),
}


def add_data_dir(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data-dir", metavar="DIR", help="a folder of benchmark sets (default: $HYBRID_MIL_DATA)"
    )


def add_plugins(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--plugin",
        dest="plugins",
        action="append",
        default=[],
        metavar="FILE",
        help="a Python file with poolings, networks or estimators of your own; may be repeated",
    )


def add_reading(parser: ArgumentParser) -> None:
    add_data_dir(parser)
    group = parser.add_argument_group(
        "reading data", "Columns with usual names are found by themselves."
    )
    for key, (metavar, description) in READ_OPTIONS.items():
        kind: dict[str, Any] = {"metavar": metavar}
        if metavar == SWITCH:
            kind = {"action": BooleanOptionalAction}
        elif not metavar:
            kind = {"action": "store_const", "const": True}
        group.add_argument(f"--{key.replace('_', '-')}", help=description, **kind)


def read_options(arguments: Namespace) -> dict[str, Any]:
    given = {key: getattr(arguments, key) for key in READ_OPTIONS}
    return {
        key: value.split(",") if READ_OPTIONS[key][0] == "NAMES" else value
        for key, value in given.items()
        if value is not None
    }


def picked(arguments: Namespace, *keys: str) -> dict[str, Any]:
    return {key: getattr(arguments, key) for key in keys}


def flags_of(parser: ArgumentParser) -> dict[str, str]:
    flags = {}
    for action in parser._actions:
        if isinstance(action, BooleanOptionalAction):
            flags[action.dest], flags[f"{action.dest} = false"] = action.option_strings
        elif action.option_strings:
            flags[action.dest] = action.option_strings[-1]
    return flags
