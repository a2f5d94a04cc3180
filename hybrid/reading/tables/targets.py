"""A target's columns as numbers, or an error that names the cell."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from hybrid.errors import InputError
from hybrid.reading.labels import spelling
from hybrid.reading.options import TARGET_OPTIONS, ReadOptions
from hybrid.reading.raw import Annotation, Raw
from hybrid.reading.tables import numbers
from hybrid.reading.tables.roles import named
from hybrid.reading.tables.table import Table
from hybrid.tasks import Multilabel, Regression
from hybrid.types import Array

_FLAGS = {"": np.nan, "1": 1.0, "true": 1.0, "yes": 1.0, "0": 0.0, "false": 0.0, "no": 0.0}


def attach_targets(
    raw: Raw, table: Table, owners: Array, options: ReadOptions, label: int | None
) -> None:
    """`owners` are the rows' bags, and negative for none. `label` is the column named like one."""
    if options.is_of_classes or (options.expected and not options.expected.scored):
        return
    used = np.flatnonzero(owners >= 0)
    if len(used) < len(owners):  # a long table has no other rows, and is too large to copy
        table = replace(table, columns=[c.take(used) for c in table.columns], rows=table.rows[used])
    if options.task == Regression.name:
        if label is None:
            trained = options.expected and options.expected.label
            absent = f"there is no column {trained!r}, and " * bool(trained)
            raise InputError(
                f"{absent}no column looks like the target. Name it with `label_column`."
            )
        columns = [_numbers(table, label, options)]
    elif options.task == Multilabel.name:
        if not options.label_columns:
            raise InputError("multilabel needs the labels' columns. List them as `label_column`.")
        places = (named(table, name, "`label_column`") for name in options.label_columns)
        columns = [_flags(table, n, "1 if the label applies and 0 if not") for n in places]
    else:
        columns = [_times(table, options), _events(table, options)]
    raw.targets = Annotation(owners[used], np.stack(columns, axis=1))
    raw.roles["target"] = options.model_dump(include=set(TARGET_OPTIONS), exclude_defaults=True)


def labels_as_targets(raw: Raw, options: ReadOptions) -> None:
    """For a format that has one label and no named columns."""
    assert raw.labels is not None
    cells = pa.chunked_array([list(map(str, raw.labels.texts))], pa.string())
    table = Table(["label"], [cells], np.arange(1, len(cells) + 1))
    attach_targets(raw, table, raw.labels.owners, options, 0)


def _numbers(table: Table, column: int, options: ReadOptions) -> Array:
    decimal = numbers.decimal_mark(table, [column], options.decimal)
    values, wrong = numbers.parse_column(table, column, decimal)
    if len(wrong):
        is_limit = table.texts(column)[wrong[0]][:1] in "<>≤≥"
        remedy = "It is only a limit, so give a number for it" if is_limit else "Correct it"
        raise InputError(
            f"{numbers.cell(table, column, wrong[0])}, which is not a number. {remedy}, or empty "
            "the cell if the value is unknown."
        )
    if len(infinite := np.flatnonzero(np.isinf(values))):
        raise InputError(
            f"{numbers.cell(table, column, infinite[0])}. Give a finite number, or empty the cell."
        )
    return values


def _times(table: Table, options: ReadOptions) -> Array:
    column = named(table, str(options.time_column), "`time_column`")
    times = _numbers(table, column, options)
    if len(negative := np.flatnonzero(times < 0)):
        raise InputError(
            f"{numbers.cell(table, column, negative[0])}, but a time can't be negative. Correct "
            "it, or empty the cell if the time is unknown."
        )
    return times


def _events(table: Table, options: ReadOptions) -> Array:
    if options.event_column:
        column = named(table, options.event_column, "`event_column`")
        return _flags(table, column, "1 for an event and 0 for censoring")
    column = named(table, str(options.censored_column), "`censored_column`")
    return 1 - _flags(table, column, "1 for censoring and 0 for an event")


def _flags(table: Table, column: int, meaning: str) -> Array:
    written, codes = np.unique(table.texts(column), return_inverse=True)
    words = np.array([spelling(text).casefold() for text in written])
    if len(wrong := np.flatnonzero(~np.isin(words, list(_FLAGS))[codes])):
        raise InputError(
            f"{numbers.cell(table, column, wrong[0])}. Write {meaning}, or empty the cell if that "
            "is unknown."
        )
    return np.asarray(np.array([_FLAGS[word] for word in words])[codes])
