"""What several commands have in common."""

import csv
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from typing import Any, cast

from pydantic.fields import FieldInfo

from hybrid.errors import InputError, listing
from hybrid.reading.options import ReadOptions

COMPLETE, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130

DATA = "a built-in data set's name, a file, a folder or an s3:// address of one"
STORE = "the store: what you gave to `run` as --out"


def add_data_dir(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data-dir", metavar="DIR", help="a folder of benchmark sets (default: $HYBRID_MIL_DATA)"
    )


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        default="cpu",
        choices=("cpu", "cuda", "mps"),
        help="where to train networks: the CPU (the default), an NVIDIA card, or a Mac's GPU",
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
    for key, field in flagged_options().items():
        flag = cast(dict[str, Any], field.json_schema_extra)
        kind: dict[str, Any] = {"metavar": flag["placeholder"]}
        if flag.get("repeats"):
            kind["action"] = "append"
        elif field.default is True:
            kind = {"action": BooleanOptionalAction}
        elif field.default is False:
            kind = {"action": "store_const", "const": True}
        elif isinstance(field.default, int | float):
            kind["type"] = type(field.default)
        group.add_argument(
            f"--{flag.get('name', key).replace('_', '-')}", dest=key, help=field.title, **kind
        )


def flagged_options() -> dict[str, FieldInfo]:
    """The reading options that have a flag."""
    return {key: field for key, field in ReadOptions.model_fields.items() if field.title}


def read_options(arguments: Namespace) -> dict[str, Any]:
    return {
        key: _value_of(value, field)
        for key, field in flagged_options().items()
        if (value := getattr(arguments, key)) is not None
    }


def _value_of(given: Any, field: FieldInfo) -> Any:
    if isinstance(field.default, dict):
        pairs = [text.partition("=") for text in given]
        named = {name: path for name, _, path in pairs if name and path}
        if len(named) < len(pairs):
            raise InputError(f"--input takes NAME=PATH, with each name once, not {listing(given)}.")
        return named
    if isinstance(given, list):
        return given if len(given) > 1 else given[0]
    if isinstance(field.default, list):  # a name with a comma goes in double quotes
        return next(csv.reader([given.replace("\n", " ")]))
    return given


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
