"""The estimator of a number."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from hybrid.estimators.base import NO_NAMES, BagEstimator
from hybrid.reading import arrays
from hybrid.reading.arrays import BagList
from hybrid.tasks import Regression, Task
from hybrid.types import Array


class BagRegressor(RegressorMixin, BagEstimator):
    """Predicts a number for each bag. The arguments are those of `BagClassifier`."""

    tasks = (Regression,)

    def _encoded(self, y: Any, bags: int) -> tuple[Task, Array, Array]:
        return Regression(), arrays.encoded_numbers(y, bags), NO_NAMES

    def predict(self, X: BagList) -> Array:
        return self.outputs(X)[:, 0]

    def score(self, X: BagList, y: Any, sample_weight: Any = None) -> float:
        """R², over the bags that have a target."""
        found = self.predict(X)
        known = self.task_.known(targets := arrays.encoded_numbers(y, len(found)))
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(r2_score(targets[known], found[known], sample_weight=weights))
