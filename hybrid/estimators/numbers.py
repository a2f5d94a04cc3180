"""The estimators of a number, and of the time to an event."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from hybrid.estimators.base import BagEstimator
from hybrid.tasks import Regression, Survival
from hybrid.trained import BagList


class BagRegressor(RegressorMixin, BagEstimator):
    """Predicts a number for each bag. Its `y` is an array [bag].

    Parameters
    ----------
    method : str, optional
        As for `BagClassifier`, but the generative methods need classes.
    **settings
        As for `BagClassifier`. For a network, `loss` is "squared" or "huber".
    """

    tasks = (Regression,)

    def score(self, X: BagList, y: Any, sample_weight: Any = None) -> float:
        """R², over the bags that have a target.

        Parameters
        ----------
        X : list of arrays [instance, feature]
        y : array [bag]
        sample_weight : array [bag], optional

        Returns
        -------
        float
        """
        predicted = self.predict(X)
        known = self.task_.known(targets := self.task_.from_y(y, len(predicted)).values)
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(r2_score(targets[known], predicted[known], sample_weight=weights))


class BagSurvival(BagEstimator):
    """Predicts each bag's risk of an event. Only differences of risks have a meaning.

    Its `y` has a row for each bag. It is a DataFrame with the columns `time` and either `event` or
    `censored`, or one of scikit-survival's structured arrays.

    Parameters
    ----------
    method : str, optional
        As for `BagClassifier`, but the generative methods, the trees and the SVMs are refused.
    **settings
        As for `BagClassifier`. For a network, `loss` is "cox" or "poisson".

    Attributes
    ----------
    median_risk_ : float
        That of the training bags. A bag above it counts as high-risk.
    """

    tasks = (Survival,)

    @property
    def median_risk_(self) -> float:
        return self.model_.threshold
