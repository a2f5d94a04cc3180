"""The estimator of a number."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from hybrid.arguments import with_default_method
from hybrid.data import arrays
from hybrid.data.arrays import BagList
from hybrid.errors import Notice
from hybrid.estimator.base import NO_NAMES, BagEstimator
from hybrid.tasks import Regression, Task
from hybrid.types import Array

_WILD = 20


class BagRegressor(RegressorMixin, BagEstimator):
    """Predicts a number for each bag. The arguments are those of `BagClassifier`."""

    tasks = (Regression,)
    __init__ = with_default_method("discriminative")

    def _encoded(self, y: Any, bags: int) -> tuple[Task, Array, Array]:
        return Regression(), arrays.encoded_numbers(y, bags), NO_NAMES

    def outputs(self, X: BagList) -> Array:
        found, (mean, spread) = super().outputs(X), self.target_scale_
        if len(wild := np.flatnonzero(abs(found[:, 0] - mean) > _WILD * spread)):
            warnings.warn(
                f"{len(wild):,} of the {len(found):,} predictions lie over {_WILD} standard "
                f"deviations from the training targets' mean, the first being that of bag number "
                f"{wild[0] + 1:,}. Check those bags for a wrong unit or a code for missing values.",
                Notice,
                stacklevel=3,
            )
        return found

    def predict(self, X: BagList) -> Array:
        return self.outputs(X)[:, 0]

    def score(self, X: BagList, y: Any, sample_weight: Any = None) -> float:
        """R², over the bags that have a target."""
        found = self.predict(X)
        known = self.task_.known(targets := arrays.encoded_numbers(y, len(found)))
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(r2_score(targets[known], found[known], sample_weight=weights))
