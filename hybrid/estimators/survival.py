"""The estimator of the time to an event."""

import math
from typing import Any

from hybrid.estimators.base import NO_NAMES, BagEstimator
from hybrid.reading import arrays
from hybrid.reading.arrays import BagList
from hybrid.tasks import Survival, Task
from hybrid.types import Array


class BagSurvival(BagEstimator):
    """Predicts each bag's risk. The arguments are those of `BagClassifier`.

    `y` is a DataFrame with the columns `time` and either `event` or `censored`, or one of
    scikit-survival's structured arrays.
    """

    tasks = (Survival,)

    def _encoded(self, y: Any, bags: int) -> tuple[Task, Array, Array]:
        return Survival(), arrays.encoded_survival(y, bags), NO_NAMES

    def predict(self, X: BagList) -> Array:
        """The higher the risk, the sooner the event. Only differences of risks have a meaning."""
        return self.outputs(X)[:, 0]

    @property
    def median_risk_(self) -> float:
        """Of the training bags. A bag above it counts as high-risk."""
        return self.model_.threshold

    def score(self, X: BagList, y: Any) -> float:
        """Harrell's C-index, or NaN if no two bags can be compared."""
        risks, task = self.outputs(X), self.task_
        known = task.known(targets := arrays.encoded_survival(y, len(risks)))
        found = task.score(task.main_metric, risks[known], targets[known])
        return math.nan if found is None else found
