"""Every method as scikit-learn estimators over a list of 2-D arrays, one class for each target."""

from hybrid.estimators.base import BagEstimator
from hybrid.estimators.classifier import BagClassifier
from hybrid.estimators.numbers import BagRegressor, BagSurvival

__all__ = ["BagClassifier", "BagEstimator", "BagRegressor", "BagSurvival"]
