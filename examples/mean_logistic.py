"""A scikit-learn estimator of your own, as a baseline for the networks."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import hybrid


@hybrid.register_estimator("mean_logistic")
def mean_logistic(strength: float = 1.0) -> Pipeline:
    """Logistic regression on each bag's standardised mean. `strength` is the inverse of its C."""
    return make_pipeline(
        FunctionTransformer(lambda bags: np.stack([bag.mean(axis=0) for bag in bags])),
        StandardScaler(),
        LogisticRegression(C=1 / strength, max_iter=1000),
    )
