"""What a format gives: a table whose columns have no roles yet, or instances in bags."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from hybrid.errors import InputError
from hybrid.reading.recipe import Recipe
from hybrid.reading.tables.table import Table
from hybrid.samples.files.leaf import BagFile
from hybrid.samples.files.location import Folder
from hybrid.samples.limits import check_size
from hybrid.samples.spans import Spans
from hybrid.types import Array

FILE_COLUMN = "file"  # of an instance, where a bag has several files


@dataclass(frozen=True)
class Annotation:
    """Text about bags. A bag may be named any number of times, as once for each instance."""

    owners: Array  # [entry]: bag numbers
    texts: Array  # [entry]: empty where nothing is said

    def renumbered(self, numbers: Array) -> "Annotation":
        """`numbers` are the bags' new ones, and negative for those that go."""
        owners = numbers[self.owners]
        return Annotation(owners[owners >= 0], self.texts[owners >= 0])

    def distinct(self) -> "Annotation":
        """Each bag's different texts, without the empty one."""
        owners, texts = self.owners, self.texts
        if np.bincount(owners, minlength=1).max() > 1:
            codes, written = pd.factorize(texts)
            owners, codes = np.divmod(pd.unique(owners * len(written) + codes), len(written))
            texts = np.asarray(written, dtype=object)[codes]
        return Annotation(owners[texts != ""], texts[texts != ""])


@dataclass(frozen=True)
class MatrixFiles:
    """The files of matrices that bags come from."""

    folder: Folder
    files: tuple[tuple[BagFile, ...], ...]  # of each bag
    width: int
    key: str | None  # of the matrix in each file

    def renumbered(self, numbers: Array, count: int) -> "MatrixFiles":
        files: list[tuple[BagFile, ...]] = [()] * count
        for number, of_bag in zip(numbers, self.files, strict=True):
            if number >= 0:
                files[number] += of_bag
        return replace(self, files=tuple(files))


@dataclass(frozen=True)
class Instances:
    values: Any  # [instance, column] in the file's order: an array, or a sparse one
    owners: Array  # [instance]: an index into `bag_ids`
    bag_ids: list[str]
    labels: Annotation | None = None
    names: list[str] | None = None  # of the columns
    origin: Array | None = None  # [column]: what has been subtracted from `values`
    stored: MatrixFiles | None = None  # in place of the rows of `values` and `owners`
    other_columns: pd.DataFrame | None = None  # that are no features, with the rows of `values`
    label_may_be_last: bool = False  # among the columns, as this format's files often have it
    first_index: int | None = None  # of sparse text
    # Of each column of categories, whose values are places in this list.
    levels: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def of_rows(cls, values: Any, ids: Array, labels: Array | None, **more: Any) -> Self:
        """For formats that give a bag id and a label with every instance."""
        count = values.shape[0]
        if len(ids) != count or (labels is not None and len(labels) != count):
            of_labels = "" if labels is None else f" and {len(labels):,} labels"
            raise InputError(
                f"there are {count:,} instances, but {len(ids):,} bag ids{of_labels}. Give one of "
                "each for every instance."
            )
        owners, bag_ids = number_bags(ids)
        known = None if labels is None else Annotation(owners, labels)
        return cls(values, owners, bag_ids, known, **more)

    @classmethod
    def of_bags(cls, arrays: list[Any], ids: list[str], labels: Array | None, **more: Any) -> Self:
        """For formats that give one matrix a bag."""
        for array, name in zip(arrays, ids, strict=True):
            if array.ndim != 2 or array.dtype.kind not in "biuf":
                raise InputError(
                    f"bag {name!r} holds {array.dtype} of shape {array.shape}. Each bag must be a "
                    "matrix of numbers, instances × features."
                )
        filled = {name: array for array, name in zip(arrays, ids, strict=True) if array.shape[0]}
        if not filled:
            raise InputError("there are no instances. Check that the export finished.")
        first = next(iter(filled))
        width = filled[first].shape[1]
        for name, array in filled.items():
            if array.shape[1] != width:
                raise InputError(
                    f"bag {name!r} has {array.shape[1]} features, but bag {first!r} has {width}. "
                    "Give every instance the same features."
                )
        numbers = np.arange(len(arrays))
        owners = np.repeat(numbers, [array.shape[0] for array in arrays])
        if any(map(sparse.issparse, arrays)):
            values = sparse.vstack(list(map(sparse.csr_array, filled.values())), "csr")
        else:
            check_size(len(owners), width)
            values = np.concatenate(list(filled.values()))
        return cls(
            values, owners, ids, None if labels is None else Annotation(numbers, labels), **more
        )

    @property
    def column_names(self) -> list[str]:
        """Where the file names none, they are the columns' places, from 1."""
        return self.names or [str(place + 1) for place in range(self.values.shape[1])]

    def renumbered(self, numbers: Array, bag_ids: list[str]) -> "Instances":
        """With bags merged or dropped. `numbers` are their new ones, or negative."""
        owners, values, others = numbers[self.owners], self.values, self.other_columns
        if not (is_kept := owners >= 0).all():
            owners, values = owners[is_kept], values[is_kept]
            others = None if others is None else others[is_kept]
        stored = self.stored and self.stored.renumbered(numbers, len(bag_ids))
        return replace(
            self, values=values, owners=owners, bag_ids=bag_ids, stored=stored, other_columns=others
        )

    def gathered(self, members: list[list[int]], bag_ids: list[str]) -> "Instances":
        """As other bags, each of which joins its `members` among these. They may share some."""
        every = np.array([member for of_bag in members for member in of_bag], int)
        spans = Spans.end_to_end(np.bincount(self.owners, minlength=len(self.bag_ids)))[every]
        rows = np.argsort(self.owners, kind="stable")[spans.rows()]
        owners = np.repeat(np.repeat(np.arange(len(members)), list(map(len, members))), spans.sizes)
        stored = self.stored and replace(
            self.stored,
            files=tuple(sum((self.stored.files[m] for m in of_bag), ()) for of_bag in members),
        )
        changes = {"values": self.values[rows], "owners": owners, "bag_ids": bag_ids}
        return replace(self, **changes, stored=stored, labels=None, other_columns=None)


@dataclass(kw_only=True)
class CellTable(Table):
    """AnnData's table obs, with a matrix of the same rows."""

    matrix: Any
    matrix_names: list[str]
    matrix_key: str


@dataclass(kw_only=True)
class ObjectTable(Table):
    """Objects from JSON. The columns are their single values, and their numbers."""

    objects: Array  # [object, 2]: each one, and where the file has it


@dataclass
class Source:
    content: Table | Instances
    # Where its tables of labels are. The one that split files make is no file.
    labels: Sequence[tuple[Folder, str] | Table] = ()
    is_workbook: bool = False
    inputs: dict[str, tuple["Source", Recipe]] = field(default_factory=dict)  # with their hints
    # Decoded by `infer_recipe`, as what is known of the columns helps to find the header.
    label_table: Table | None = field(default=None, init=False)


def number_bags(ids: Array) -> tuple[Array, list[str]]:
    """Each row's bag number, and the bags' ids, in the order of their first rows."""
    owners, distinct = pd.factorize(ids, use_na_sentinel=False)
    whole = distinct.dtype.kind == "f" and (distinct % 1 == 0).all()
    return owners, [str(name) for name in (distinct.astype(np.int64) if whole else distinct)]
