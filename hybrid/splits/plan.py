"""What every way of splitting provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hybrid.seeds import derive_seed
from hybrid.types import Array


def no_bags() -> Array:
    return np.empty(0, dtype=np.int64)


@dataclass(frozen=True)
class Split:
    train: Array  # sorted bag numbers, unlabelled bags included
    test: Array
    validation: Array = field(default_factory=no_bags)  # only given splits have one


class Place(NamedTuple):
    """A place says which of a plan's splits a trial runs on, and from which initialisation."""

    split_seed: int
    fold: int
    init: int


class SplitPlan(ABC):
    @abstractmethod
    def places(self, repeats: int) -> list[Place]:
        """List one place for each trial of a setting."""

    @abstractmethod
    def scheme(self) -> str:
        """Name what decides a split, beside the seed and the fold. It enters the trials' ids."""

    @abstractmethod
    def describe(self) -> str:
        """Put the plan in words, for a report."""

    @abstractmethod
    def split(self, labels: Array, seed: int, fold: int = 0, groups: Array | None = None) -> Split:
        """Return one split of the bags, whose `labels` are the task's strata."""

    @abstractmethod
    def check(self, labels: Array, groups: Array | None, classes: Sequence[str]) -> None:
        """Refuse bags that can't be split this way. With `classes`, the labels are classes."""


def with_inits(description: str, inits: int) -> str:
    return f"{description}, with {inits} initialisations each" if inits > 1 else description


def trial_seed(split_seed: int, fold: int) -> int:
    """Derive the `random_state` that every method gets on a split."""
    return derive_seed("trial", split_seed, fold)
