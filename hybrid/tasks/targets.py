"""What tasks share in reading their targets: from a table's rows, and from Python's `y`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from hybrid.errors import InputError
from hybrid.types import Array


class Rows(Protocol):
    """The rows of a table that speak of bags. `option` is the one that named the column."""

    @property
    def bag_ids(self) -> Sequence[str]: ...

    @property
    def owners(self) -> Array:
        """The bag of each row."""

    def has(self, name: str) -> bool: ...

    def texts(self, name: str, option: str) -> Array: ...

    def numbers(self, name: str, option: str, is_time: bool = False) -> Array:
        """Finite, or NaN for an empty cell. A time is never negative."""

    def flags(
        self, name: str, option: str, meaning: str, said: Callable[[str], str] = str
    ) -> Array:
        """1, 0 or NaN. `meaning` says what to write, for the message about any other cell.

        `said` turns a cell in lower case into "1", "0" or "", if it can.
        """


class Doubt(NamedTuple):
    """A reason to stop, unless the user lists the column in `trust_columns`."""

    column: str
    fault: str  # completes "the column 'x' …"
    remedy: str


class Targets(NamedTuple):
    values: Array  # [bag, ...]
    names: Sequence[Any] = ()  # of the classes or the labels
    doubts: Sequence[Doubt] = ()


def extremes(rows: Rows, columns: Sequence[Array]) -> tuple[Array, Array]:
    """Each bag's lowest and highest value, both [bag, column], and NaN where it has none."""
    low, high = np.full((2, len(rows.bag_ids), len(columns)), np.nan)
    values = np.stack(columns, axis=1)
    np.fmin.at(low, rows.owners, values)
    np.fmax.at(high, rows.owners, values)
    return low, high


def one_for_each_bag(rows: Rows, **columns: Array) -> Array:
    """[bag, column]. A bag's rows must agree, and a keyword is the column's name in the message."""
    low, high = extremes(rows, list(columns.values()))
    for bag, column in np.argwhere(high > low)[:1]:
        raise InputError(
            f"bag {rows.bag_ids[bag]!r} has both {low[bag, column]:.15g} and "
            f"{high[bag, column]:.15g} as its {list(columns)[column]}. Give each bag one value, "
            "such as the mean of repeated measurements."
        )
    return high


def vector(values: Iterable[Any], bags: int, name: str) -> Array:
    """An argument with one entry a bag, as an array of objects. A single column counts too."""
    array = np.array(values if hasattr(values, "shape") else list(values), dtype=object)
    if array.shape not in ((bags,), (bags, 1)):
        raise InputError(
            f"there are {bags} bags, but {name} has the shape {array.shape}. Give one per bag."
        )
    return array.ravel()


def as_floats(values: Any, name: str) -> Array:
    """None counts as missing."""
    try:
        floats = np.where(pd.isna(values), np.nan, values).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers, or NaN for none: {error}.") from None
    if np.isinf(floats).any():
        raise InputError(f"{name} holds an infinite value. Give a finite number, or NaN for none.")
    return floats


def as_flags(values: Any, name: str) -> Array:
    flags = as_floats(values, name)
    if len(odd := flags[(flags != 0) & (flags != 1) & ~np.isnan(flags)]):
        raise InputError(f"{name} holds {odd[0]:g}. It must hold 1 or 0, or NaN for unknown.")
    return flags
