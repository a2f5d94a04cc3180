"""The rows of a table as statements about bags. A task reads its target from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from hybrid.errors import InputError
from hybrid.reading.source import Annotation
from hybrid.reading.tables import numbers
from hybrid.reading.tables.table import Table
from hybrid.spelling import spelling
from hybrid.types import Array

FORMAT_S_LABEL = "label"  # the column of a format that has one label and no named columns
_FLAGS = {"": np.nan, "1": 1.0, "true": 1.0, "yes": 1.0, "0": 0.0, "false": 0.0, "no": 0.0}


@dataclass(frozen=True)
class BagRows:
    """It provides `hybrid.tasks.targets.Rows`."""

    table: Table
    bag_of_row: Array  # negative for a row that speaks of no bag in use
    bag_ids: list[str]
    decimal: str | None = None

    @classmethod
    def of_labels(cls, labels: Annotation, bag_ids: list[str]) -> Self:
        codes, written = pd.factorize(labels.texts, use_na_sentinel=False)
        cells = pa.chunked_array([list(map(str, written))], pa.string()).take(codes)
        table = Table([FORMAT_S_LABEL], [cells], np.arange(1, len(cells) + 1))
        return cls(table, labels.owners, bag_ids)

    def renumbered(self, numbers: Array, bag_ids: list[str]) -> "BagRows":
        return replace(self, bag_of_row=np.append(numbers, -1)[self.bag_of_row], bag_ids=bag_ids)

    @property
    def owners(self) -> Array:
        return self.bag_of_row[self.bag_of_row >= 0]

    def annotation(self, place: int) -> Annotation:
        return Annotation(self.owners, self.table.texts(place)[self.bag_of_row >= 0])

    def has(self, name: str) -> bool:
        return bool(self.table.matching(name))

    def texts(self, name: str, option: str) -> Array:
        return self.annotation(self.table.named(name, f"`{option}`")).texts

    def numbers(self, name: str, option: str, is_time: bool = False) -> Array:
        column = self.column(name, option)
        values, wrong = numbers.parse_column(
            column, 0, numbers.decimal_mark(column, [0], self.decimal)
        )
        if len(wrong):
            is_limit = column.texts(0)[wrong[0]][:1] in "<>≤≥"
            remedy = "It is only a limit, so give a number for it" if is_limit else "Correct it"
            raise InputError(
                f"{numbers.cell(column, 0, wrong[0])}, which is not a number. {remedy}, or empty "
                "the cell if the value is unknown."
            )
        if len(infinite := np.flatnonzero(np.isinf(values))):
            raise InputError(
                f"{numbers.cell(column, 0, infinite[0])}. Give a finite number, or empty the cell."
            )
        if is_time and len(negative := np.flatnonzero(values < 0)):
            raise InputError(
                f"{numbers.cell(column, 0, negative[0])}, but a time can't be negative. Correct "
                "it, or empty the cell if the time is unknown."
            )
        return values

    def flags(
        self, name: str, option: str, meaning: str, said: Callable[[str], str] = str
    ) -> Array:
        column = self.column(name, option)
        codes, written = pd.factorize(column.texts(0))
        words = np.array([said(spelling(text).casefold()) for text in written])
        if len(wrong := np.flatnonzero(~np.isin(words, list(_FLAGS))[codes])):
            raise InputError(
                f"{numbers.cell(column, 0, wrong[0])}. Write {meaning}, or empty the cell if that "
                "is unknown."
            )
        return np.asarray(np.array([_FLAGS[word] for word in words])[codes])

    def column(self, name: str, option: str) -> Table:
        """A table of that column alone, in the rows that speak of a bag."""
        return self.table.part(
            self.table.named(name, f"`{option}`"), np.flatnonzero(self.bag_of_row >= 0)
        )
