"""The estimators of a number, and of the time to an event."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from hybrid.estimators.base import BagEstimator
from hybrid.tasks import Regression, Survival, curves
from hybrid.trained import BagList
from hybrid.types import Array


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
    unique_times_ : array [time]
        The times of the training bags' events, at which the survival curves step down.
    """

    tasks = (Survival,)

    @property
    def median_risk_(self) -> float:
        return self.model_.threshold

    @property
    def unique_times_(self) -> Array:
        if self.baseline_ is None:
            raise AttributeError("unique_times_")
        return self.baseline_[:, 0]

    def predict_survival_function(self, X: BagList, return_array: bool = False) -> Array:
        """Each bag's chance of no event over time, by Breslow's estimate on the training bags.

        Parameters
        ----------
        X : list of arrays [instance, feature]
        return_array : bool
            Give the curves' values at `unique_times_`, in place of functions.

        Returns
        -------
        array [bag] of functions, or array [bag, time]
            As in scikit-survival, a function takes times, and has its steps as `x` and `y`.
        """
        times = getattr(self, "unique_times_", ())
        chances = self.chances_of_no_event(self.outputs(X), times)
        return chances if return_array else np.array([Curve(np.asarray(times), y) for y in chances])

    def brier_score(self, X: BagList, y: Any, times: Any) -> Array:
        """The mean squared error of the survival curves, with weights that make up for censoring.

        Parameters
        ----------
        X : list of arrays [instance, feature]
        y : as for `fit`
            The censoring is estimated from these bags.
        times : array [time]

        Returns
        -------
        array [time]
        """
        chances = self.chances_of_no_event(self.outputs(X), times)
        known = self.task_.known(targets := self.task_.from_y(y, len(chances)).values)
        terms = curves.brier_terms(chances[known], targets[known], np.ravel(times).astype(float))
        return np.asarray(terms.mean(axis=0))


@dataclass(frozen=True, eq=False)
class Curve:
    """A survival curve is 1 before the first of the times `x`, and `y` from each of them on."""

    x: Array
    y: Array

    def __call__(self, times: Any) -> Any:
        return np.append(1, self.y)[np.searchsorted(self.x, times, "right")]
