"""The settings as arguments, in scikit-learn's tools."""

import pickle

import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr

from hybrid import BagClassifier, BagRegressor


def test_repr_shows_what_was_given_also_after_a_clone_and_a_pickle():
    model = BagClassifier("hdgm", xi=5).set_params(alpha=0.3)
    for same in (model, clone(model), pickle.loads(pickle.dumps(model))):
        assert repr(same) == "BagClassifier(alpha=0.3, method='hdgm', xi=5)"
        assert same.get_params() == model.get_params()
    assert repr(BagRegressor()) == "BagRegressor()"
    assert repr(model) in repr(make_pipeline(model))
    assert "xi=5" in estimator_html_repr(model)


def test_a_clone_s_defaults_follow_the_network_that_is_set_later():
    plain, attentive = BagClassifier(steps=1), BagClassifier(steps=1, network="abmil")
    assert plain.get_params()["xi"] != attentive.get_params()["xi"]
    assert clone(plain).set_params(network="abmil").get_params() == attentive.get_params()


def test_set_params_refuses_an_unknown_name():
    with pytest.raises(ValueError, match="Invalid parameter 'stepz'"):
        BagClassifier().set_params(stepz=3)


def test_a_subclass_keeps_its_further_arguments():
    class Trimming(BagClassifier):
        def __init__(self, method=None, trim=0.1, **settings):
            super().__init__(method, **settings)
            self.trim = trim

    copy = clone(Trimming(trim=0.2, xi=5))
    assert (copy.trim, copy.xi, repr(copy)) == (0.2, 5, "Trimming(trim=0.2, xi=5)")
