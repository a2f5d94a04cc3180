"""The estimator of a number."""

from typing import Any

from sklearn.base import RegressorMixin

from hybrid.arguments import with_default_method
from hybrid.data import arrays
from hybrid.data.arrays import BagList
from hybrid.estimator.base import NO_NAMES, BagEstimator
from hybrid.tasks import Regression, Task
from hybrid.types import Array


class BagRegressor(RegressorMixin, BagEstimator):
    """Predicts a number for each bag. The arguments are those of `BagClassifier`."""

    tasks = (Regression,)
    __init__ = with_default_method("discriminative")

    def _encoded(self, y: Any, bags: int) -> tuple[Task, Array, Array]:
        return Regression(), arrays.encoded_numbers(y, bags), NO_NAMES

    def predict(self, X: BagList) -> Array:
        return self.outputs(X)[:, 0]
