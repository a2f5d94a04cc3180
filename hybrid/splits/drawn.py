"""Repeated hold-out and k-fold splits.

A store pairs trials from different days by their split's seed, so a seed must give the same split
for good. scikit-learn's splitters don't promise that across releases.
"""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
from pydantic import Field

from hybrid.errors import InputError
from hybrid.options import Options, number, whole
from hybrid.seeds import stream
from hybrid.splits.plan import Place, Split, SplitPlan, with_inits
from hybrid.tasks.task import UNLABELLED
from hybrid.types import Array


class Splits(Options, SplitPlan):
    """A plan of repeated hold-out or k-fold splits, each drawn from a seed.

    Parameters
    ----------
    kind : {"holdout", "kfold"}, default "holdout"
        Whether to test on a random share of the bags, or on each fold in turn.
    repeats : int, default 10
        How many times a study divides the bags, each time with a new seed.
    test_fraction : float, default 0.2
        For hold-out, the share of the labelled bags to test on, rounded down.
    folds : int, default 10
        For k-fold, the number of folds.
    stratify : bool, default True
        Whether every part keeps the shares of the classes, or of another task's strata.
    first_seed : int, default 0
        The seed of the first repeat. The others count up.
    inits : int, default 1
        How many times a study trains on each split, each time from other random weights.
    """

    kind: Literal["holdout", "kfold"] = Field(
        "holdout",
        description="holdout or kfold",
        title='`"holdout"` tests on a random share of the bags. `"kfold"` divides the bags into '
        "folds, and tests on each fold in turn.",
    )
    repeats: int = whole(10, 1, 10**6, "How many times the bags are divided, each with a new seed.")
    test_fraction: float = number(
        0.2, 0.01, 0.95, "For hold-out, the share of the labelled bags to test on, rounded down."
    )
    folds: int = whole(10, 2, 10**4, "For k-fold, the number of folds.")
    stratify: bool = Field(
        True,
        description="true or false",
        title="Whether every part keeps the shares of the classes, or of "
        "[another task's strata](tasks.md).",
    )
    first_seed: int = whole(0, 0, 10**9, "The seed of the first repeat. The others count up.")
    inits: int = whole(
        1, 1, 10**4, "How many times each split is trained, each time from other random weights."
    )

    @property
    def folds_per_repeat(self) -> int:
        return self.folds if self.kind == "kfold" else 1

    def places(self, repeats: int) -> list[Place]:
        seeds = range(self.first_seed, self.first_seed + repeats)
        axes = seeds, range(self.folds_per_repeat), range(self.inits)
        return list(itertools.starmap(Place, itertools.product(*axes)))

    def describe(self) -> str:
        kind = (
            f"{self.folds}-fold cross-validation"
            if self.kind == "kfold"
            else f"hold-out, with {self.test_fraction:.0%} of the bags for testing"
        )
        return with_inits(f"{'stratified' if self.stratify else 'unstratified'} {kind}", self.inits)

    def scheme(self) -> str:
        size = self.folds if self.kind == "kfold" else self.test_fraction
        return f"{self.kind}:{size}:{'stratified' if self.stratify else 'plain'}"

    def split(self, labels: Array, seed: int, fold: int = 0, groups: Array | None = None) -> Split:
        """Draw one split. The same arguments give the same split in every release.

        Parameters
        ----------
        labels : array of int, [bag]
            Each bag's class or stratum, from 0. A bag with -1 has no label, and is never tested.
        seed : int
            The seed of the repeat, which a trial's row has as `split_seed`.
        fold : int, default 0
            For k-fold, the fold to test on, from 0.
        groups : array, [bag], optional
            Bags with the same value stay on one side.

        Returns
        -------
        Split
            Its `train` [training bag] and `test` [test bag] are the bags' numbers, in order.
        """
        labelled = np.flatnonzero(labels != UNLABELLED)
        strata = labels[labelled] if self.stratify else np.zeros(len(labelled), dtype=int)
        random = stream("split", seed)
        if groups is not None:
            group_of = np.unique(groups[labelled], return_inverse=True)[1]
            parts = _parts_of_groups(
                tuple(strata.tolist()), tuple(group_of.tolist()), self._shares, seed
            )
            tested = np.flatnonzero(parts[group_of] == fold)
        elif self.kind == "kfold":
            tested = _shuffled_by_stratum(strata, random)[fold :: self.folds]
        else:
            tested = self._held_out(strata, random)
        test = np.sort(labelled[tested])
        units = np.arange(len(labels)) if groups is None else groups
        return Split(np.flatnonzero(~np.isin(units, units[test])), test)

    def check(self, labels: Array, groups: Array | None, classes: Sequence[str]) -> None:
        known = labels != UNLABELLED
        units = np.arange(len(labels)) if groups is None else groups
        noun = "labelled bags" if groups is None else "groups"
        count = len(np.unique(units[known]))
        if classes:
            rarest, label = min(
                (len(np.unique(units[labels == c])), c) for c in np.unique(labels[known])
            )
            if rarest < 2:
                raise InputError(
                    f"the class {classes[label]!r} has only 1 of the {noun}, so it can't be both "
                    "trained and tested on. Add bags of that class, or leave it out with `classes`."
                )
            if (rarest if self.stratify else count) < self.folds_per_repeat:
                raise InputError(
                    f"too few {noun} for {self.folds} folds: there are {count}, and {rarest} in "
                    f"the smallest class, {classes[label]!r}. Set folds to {rarest} or less."
                )
        if count < max(2, self.folds_per_repeat):
            raise InputError(
                f"too few {noun} for these splits: there {'is' if count == 1 else 'are'} {count}. "
                "Add more, or lower folds."
            )
        if self.kind == "holdout" and self._test_size(int(known.sum())) < 1:
            raise InputError(
                f"too few bags: test_fraction = {self.test_fraction} of {known.sum()} labelled "
                "bags leaves none to test on. Raise it, or add bags."
            )

    def _test_size(self, bags: int) -> int:
        return math.floor(self.test_fraction * bags + 1e-9)

    def _held_out(self, strata: Array, random: np.random.RandomState) -> Array:
        # Evenly spaced picks from a list sorted by class give each class its share, to one bag.
        order = _shuffled_by_stratum(strata, random)
        size = self._test_size(len(order))
        return order[((np.arange(size) + 0.5) * len(order) / max(size, 1)).astype(int)]

    @property
    def _shares(self) -> tuple[float, ...]:
        """Of the folds, or of the test part and then the training part."""
        if self.kind == "kfold":
            return (1 / self.folds,) * self.folds
        return self.test_fraction, 1 - self.test_fraction


@lru_cache(maxsize=8)  # each fold asks, and a blend asks for its inner folds many times
def _parts_of_groups(
    strata: tuple[int, ...], group_of: tuple[int, ...], shares: tuple[float, ...], seed: int
) -> Array:
    """Give each group, in random order, to the part that lacks its classes most."""
    counts = np.zeros((max(group_of) + 1, max(strata) + 1))
    np.add.at(counts, (group_of, strata), 1)
    counts /= np.maximum(counts.sum(axis=0), 1)
    filled = np.zeros((len(shares), counts.shape[1]))
    part_of = np.empty(len(counts), dtype=int)
    for group in stream("split", seed).permutation(len(counts)):
        fullness = filled @ counts[group] / np.array(shares)
        part_of[group] = np.lexsort((filled.sum(axis=1), fullness))[0]
        filled[part_of[group]] += counts[group]
    return part_of


def _shuffled_by_stratum(strata: Array, random: np.random.RandomState) -> Array:
    order = random.permutation(len(strata))
    return order[np.argsort(strata[order], kind="stable")]
