"""What all nodes of a tree of samples share, and the two simplest kinds."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from hybrid.errors import InputError
from hybrid.types import Array

MISSING_CODE = -1
FEATURE = "feature"  # the role of a field that is trained on


class Node(ABC):
    @abstractmethod
    def __len__(self) -> int:
        """The number of its rows."""

    @abstractmethod
    def take(self, rows: Array) -> "Node":
        """A copy of these rows, in memory and in this order."""


@dataclass(frozen=True, eq=False)
class Categories(Node):
    codes: Array  # [row]: an index into `levels`, or MISSING_CODE
    levels: tuple[str, ...]

    @classmethod
    def of(cls, values: Iterable[Any]) -> Self:
        """None and NaN are missing values."""
        codes, levels = pd.factorize(pd.array(list(values), dtype="string"), sort=True)
        return cls(codes, tuple(levels))

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Array) -> "Categories":
        return Categories(self.codes[rows], self.levels)

    def with_levels(self, levels: tuple[str, ...]) -> "Categories":
        """A value that is not among `levels` becomes a missing one."""
        codes = np.append(pd.Index(levels, object).get_indexer(self.levels), MISSING_CODE)
        return Categories(codes[self.codes], levels)


@dataclass(frozen=True, eq=False)
class Record(Node):
    """Named nodes that have the same rows."""

    fields: Mapping[str, Node]
    # Of the fields that travel with the samples but are no features, such as coordinates.
    roles: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        lengths = {name: len(node) for name, node in self.fields.items()}
        if len(set(lengths.values())) != 1:
            raise InputError(f"a record needs fields with equally many rows, not {lengths}.")

    def __len__(self) -> int:
        return len(next(iter(self.fields.values())))

    def take(self, rows: Array) -> "Record":
        return replace(self, fields={name: node.take(rows) for name, node in self.fields.items()})

    @property
    def features(self) -> dict[str, Node]:
        """The fields that are trained on."""
        return {
            name: node
            for name, node in self.fields.items()
            if self.roles.get(name, FEATURE) == FEATURE
        }
