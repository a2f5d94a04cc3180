"""Splits that the user gives, or that leave one group out."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from hybrid.errors import InputError
from hybrid.plurals import quantity
from hybrid.splits.plan import Place, Split, SplitPlan, with_inits
from hybrid.tasks.task import UNLABELLED
from hybrid.types import Array


@dataclass(frozen=True)
class GivenSplits(SplitPlan):
    names: dict[int, str]  # by fold, which is the split's own number
    digest: str
    origin: str  # in words
    inits: int = 1
    folds: dict[int, Split] = field(default_factory=dict, repr=False)  # a store doesn't keep these

    @classmethod
    def of(cls, folds: dict[int, Split], names: dict[int, str], origin: str) -> Self:
        digest = hashlib.sha256()
        for number, split in folds.items():
            for part in (split.train, split.validation, split.test):
                digest.update(np.array([number, len(part), *part], dtype="<i8").data)
        return cls(names, digest.hexdigest()[:16], origin, folds=folds)

    @property
    def bags(self) -> Array:
        """These are the bags that are in any split."""
        parts = [np.r_[s.train, s.validation, s.test] for s in self.folds.values()]
        return np.unique(np.concatenate(parts))

    def to_json(self) -> dict[str, Any]:
        return {
            "names": {str(fold): name for fold, name in self.names.items()},
            "digest": self.digest,
            "origin": self.origin,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], inits: int) -> Self:
        names = {int(fold): name for fold, name in stored["names"].items()}
        return cls(names, stored["digest"], stored["origin"], inits)

    def places(self, repeats: int) -> list[Place]:
        """There is no seed to vary, so only `inits` repeats them."""
        return [Place(0, fold, init) for fold in self.names for init in range(self.inits)]

    def scheme(self) -> str:
        return f"given:{self.digest}"

    def describe(self) -> str:
        return with_inits(f"{quantity(len(self.names), 'split')} {self.origin}", self.inits)

    def split(self, labels: Array, seed: int, fold: int = 0, groups: Array | None = None) -> Split:
        return self.folds[fold]

    def check(self, labels: Array, groups: Array | None, classes: Sequence[str]) -> None:
        for fold, split in self.folds.items():
            trained = labels[split.train][labels[split.train] != UNLABELLED]
            if len(np.unique(trained) if classes else trained) < 2 or not len(split.test):
                raise InputError(
                    f"split {self.names[fold]} has {quantity(len(trained), 'labelled bag')} to "
                    f"train on and {len(split.test)} to test on. It needs two "
                    f"{'classes' if classes else 'bags'} to train on and a bag to test. Check its "
                    "ids and their labels."
                )
