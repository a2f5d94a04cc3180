"""Every method as scikit-learn estimators over a list of 2-D arrays, one class for each target."""

from hybrid.estimator.base import BagEstimator
from hybrid.estimator.classifier import BagClassifier
from hybrid.estimator.regressor import BagRegressor
from hybrid.estimator.survival import BagSurvival

__all__ = ["BagClassifier", "BagEstimator", "BagRegressor", "BagSurvival"]
