"""A fitted model's outputs in the user's terms."""

import numpy as np

from hybrid.estimators import BagEstimator
from hybrid.tasks.presentation import ReadOut


def read_out(estimator: BagEstimator) -> ReadOut:
    names = getattr(estimator, "classes_", np.empty(0))
    return estimator.task_.read_out(names, estimator.model_.threshold, *estimator.target_scale_)
