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
    """Which of a plan's splits a trial runs on, and from which initialisation."""

    split_seed: int
    fold: int
    init: int


class SplitPlan(ABC):
    @abstractmethod
    def places(self, repeats: int) -> list[Place]:
        """One place for each trial of a setting."""

    @abstractmethod
    def scheme(self) -> str:
        """What, beside the seed and the fold, decides a split. It enters the trials' ids."""

    @abstractmethod
    def describe(self) -> str:
        """The plan in words, for a report."""

    @abstractmethod
    def split(self, labels: Array, seed: int, fold: int = 0, groups: Array | None = None) -> Split:
        """`labels` are the task's strata."""

    @abstractmethod
    def check(
        self, labels: Array, groups: Array | None = None, classes: Sequence[str] = ()
    ) -> None:
        """Refuse data that can't be split this way. `classes` are their names, for the message."""

    @abstractmethod
    def check_sizes(self, known: Array, groups: Array | None = None) -> None:
        """The same for a target with no classes to keep. `known` are the bags that have one."""


def trial_seed(split_seed: int, fold: int) -> int:
    """The `random_state` of every method on a split."""
    return derive_seed("trial", split_seed, fold)
