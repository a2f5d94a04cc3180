"""Who was tested when."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from hybrid.tasks.shares import Tested
from hybrid.types import Array

_POOLED_ROWS = 4000  # of a setting, that are ranked together; comparing pairs costs their square


@dataclass(frozen=True, eq=False)
class Design:
    """A unit is a bag or a group of bags, and an entry is one unit in one split."""

    tested: Tested
    settings: int
    setting: Array  # [trial]
    split: Array  # [trial], numbered from 0; trials that share both are initialisations
    entry: Array  # [row]
    entry_split: Array  # [entry]
    entry_unit: Array  # [entry]
    units: Array  # [unit]: what each was called
    unit_kinds: Array  # [unit, label, kind]: whether the unit has such a bag; see `Task.kinds`
    is_of_models: bool  # no test bag trained any model, so a result is about those models
    trained_ratio: float  # see `of`

    @classmethod
    def of(
        cls,
        tested: Tested,
        units: Array,
        settings: int,
        setting: Array,
        split: Array,
        *,
        is_of_models: bool = False,
        trained_ratio: float = math.nan,
    ) -> Self:
        """The design in which each trial has a `setting` and a `split`.

        `units` [row] are the bags or their groups, and `settings` is the number of settings. Where
        all splits test the same units, the design `is_of_models` in any case. `trained_ratio` is
        then how many bags each split's models were trained on, for each one that it left out.
        """
        split = np.unique(split, return_inverse=True)[1]
        numbers, distinct = pd.factorize(units)
        entry, pairs = pd.factorize(split[tested.trial] * len(distinct) + numbers)
        rows, *kind = np.nonzero(tested.kinds)
        unit_kinds = np.zeros((len(distinct), *tested.kinds.shape[1:]), dtype=bool)
        unit_kinds[numbers[rows], *kind] = True
        entry_split, entry_unit = np.divmod(pairs, len(distinct))
        is_of_models |= len(pairs) == (split.max() + 1) * len(distinct)
        places = entry, entry_split, entry_unit, distinct, unit_kinds
        return cls(tested, settings, setting, split, *places, is_of_models, trained_ratio)

    @property
    def splits(self) -> int:
        return int(self.split.max()) + 1

    @cached_property
    def to_units(self) -> sparse.csr_array:
        """[entry, unit]. A product with it sums over each unit's entries."""
        entries = np.arange(len(self.entry_unit))
        return sparse.csr_array((np.ones(len(entries)), (entries, self.entry_unit)))

    @cached_property
    def pool(self) -> Array:
        """[trial]: the pool of its setting's trials whose test bags are ranked together."""
        count = -(-np.bincount(self.setting, self.tested.sizes).max() // _POOLED_ROWS)
        return pd.factorize(self.setting * count + self.split * count // self.splits)[0]

    @cached_property
    def pooled(self) -> Tested:
        return replace(self.tested, trial=self.pool[self.tested.trial])

    def fewest_units(self, is_tested: Array) -> Array:
        """For each result, the number of units of the rarest kind among `is_tested` [result, unit].

        Several labels' numbers n are pooled by Satterthwaite's rule, for variances that go as 1/n.
        """
        counts = np.tensordot(is_tested.astype(float), self.unit_kinds, 1)  # [result, label, kind]
        rarest = np.where(counts > 0, counts, np.inf).min(axis=2)
        pooled = (1 / rarest).sum(axis=1) ** 2 / np.maximum((1 / rarest**3).sum(axis=1), 1e-300)
        return np.asarray(np.maximum(pooled.round(6), 1))
