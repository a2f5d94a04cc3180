"""scikit-learn's own checks of an estimator, for every registered method."""

import numpy as np
import pytest
from sklearn.utils import estimator_checks

from hybrid import BagClassifier, BagRegressor, BagSurvival, InputError
from tests.catalogue import METHODS, quick_settings, witness_bags

# The others are about the validation of a matrix, which bags are not, or about one feature of it.
OF_THE_INTERFACE = [
    "check_estimator_cloneable",
    "check_estimator_repr",
    "check_estimator_tags_renamed",
    "check_valid_tag_types",
    "check_mixin_order",
    "check_get_params_invariance",
    "check_set_params",
]
OF_FITTING = [
    "check_fit_score_takes_y",
    "check_estimators_overwrite_params",
    "check_dont_overwrite_parameters",
    "check_estimators_fit_returns_self",
    "check_readonly_memmap_input",
    "check_estimators_unfitted",
    "check_fit_check_is_fitted",
    "check_n_features_in",
    "check_fit_idempotent",
    "check_dict_unchanged",
    "check_estimators_pickle",
    "check_pipeline_consistency",
    "check_methods_sample_order_invariance",
    "check_methods_subset_invariance",
    "check_sample_weights_list",
    "check_sample_weights_not_overwritten",
]


class OfRows:
    """The checks give a matrix, each of whose rows is then a bag of one instance."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = True, False
        return tags

    def fit(self, X, y, sample_weight=None):
        return super().fit(np.asarray(X)[:, None], y, sample_weight=sample_weight)

    def matched(self, X):
        return super().matched(np.asarray(X)[:, None])


class Classifier(OfRows, BagClassifier): ...


class Regressor(OfRows, BagRegressor): ...


@pytest.mark.parametrize("kind", [BagClassifier, BagRegressor, BagSurvival])
@pytest.mark.parametrize("check", OF_THE_INTERFACE)
def test_the_interface(kind, check):
    getattr(estimator_checks, check)(kind.__name__, kind(xi=3))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "method"),
    [
        *((Classifier, method) for method in METHODS),
        (Regressor, "bag_linear"),
        (Regressor, "abmil"),
    ],
)
def test_fitting(kind, method, monkeypatch):
    error = 1e-3 if method == "miles" else 1e-4  # its distances are differences of large squares

    def in_float32(actual, desired, err_msg="", **_):  # whose rounding depends on the other rows
        np.testing.assert_allclose(actual, desired, error, error, err_msg=err_msg)

    for name in ("assert_allclose", "assert_allclose_dense_sparse"):
        monkeypatch.setattr(estimator_checks, name, in_float32)
    settings = quick_settings(method)
    if "steps" in METHODS[method].defaults():
        settings |= {"steps": 2, "epochs": 0}
    for check in OF_FITTING:
        getattr(estimator_checks, check)(kind.__name__, kind(**settings))


def test_the_score_leaves_out_bags_with_no_label():
    bags, labels = witness_bags()
    model = BagClassifier("bag_linear").fit(bags, labels.astype(str))
    right = model.predict(bags) == labels.astype(str)
    assert model.score(bags, [None, np.nan, *labels[2:]]) == right[2:].mean()
    with pytest.raises(InputError, match="none of the classes"):
        model.score(bags, ["a"] * len(bags))
