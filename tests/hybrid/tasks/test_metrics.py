import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from hybrid import InputError
from hybrid.tasks import Classification, Multilabel
from hybrid.tasks.class_plots import RATES, confusion, mean_curves, precision, reliability, roc
from hybrid.tasks.classification import AUC
from hybrid.tasks.regression import RMSE


@given(seed=st.integers(0, 10**6), classes=st.integers(2, 4), bags=st.integers(4, 40))
def test_every_metric_agrees_with_scikit_learn(seed, classes, bags):
    random = np.random.default_rng(seed)
    labels = random.permutation(np.arange(bags) % classes)
    logits = random.normal(size=(5, classes))[random.integers(5, size=bags)]  # many ties
    p, predicted = softmax(logits, axis=1), logits.argmax(axis=1)
    one_hot = np.eye(classes)[labels]
    truth, scores = (labels, p[:, 1]) if classes == 2 else (one_hot, p)
    assert Classification(logits.shape[1]).evaluate(logits, labels) == pytest.approx(
        {
            "ce": reference.log_loss(labels, p),
            "auc": reference.roc_auc_score(truth, scores),
            "pr_auc": reference.average_precision_score(truth, scores),
            "accuracy": reference.accuracy_score(labels, predicted),
            "balanced_accuracy": reference.balanced_accuracy_score(labels, predicted),
        }
    )


def test_auc_survives_probabilities_that_saturate():
    logits = np.array([[0.0, 900.0], [0.0, 800.0], [0.0, 1000.0]])
    assert Classification(2).evaluate(logits, np.array([1, 0, 1]))["auc"] == 1


def test_auc_of_one_class_is_undefined():
    scores = Classification(2).evaluate(np.array([[0.0, 1.0], [1.0, 0.0]]), np.array([1, 1]))
    assert (scores["auc"], scores["pr_auc"], scores["accuracy"]) == (None, None, 0.5)


def test_curves_from_stored_scores_agree_with_scikit_learn():
    labels = np.arange(2000) % 2
    odds = np.random.default_rng(0).normal(2 * labels - 1, 2)
    tested = Classification(2).tested(np.zeros(2000, int), labels, np.c_[0 * odds, odds], 1.0)
    once = np.ones((1, len(labels)))
    assert reference.auc(RATES, mean_curves(tested, once, roc)[0]) == pytest.approx(
        reference.roc_auc_score(labels, odds), abs=2e-3
    )
    assert mean_curves(tested, once, precision)[0, 1:].mean() == pytest.approx(
        reference.average_precision_score(labels, odds), abs=0.01
    )
    assert_allclose(confusion(tested), reference.confusion_matrix(labels, odds > 1))
    observed, predicted = calibration_curve(labels, 1 / (1 + np.exp(-odds)), n_bins=10)
    assert_allclose(reliability(tested), [predicted, observed])


def test_a_metric_that_the_task_lacks_is_an_error():
    with pytest.raises(InputError, match=r"must be one of ce, auc, .* not 'rmse'"):
        Classification(2).score(RMSE, np.eye(2), np.arange(2))


def test_a_metric_that_two_tasks_share_is_scored_as_the_asked_task_does():
    outputs, targets = np.array([[2.0, 1], [1, 0]]), np.eye(2)
    assert Multilabel(("a", "b")).score(AUC, outputs, targets) == 0.5  # the mean of 1 and 0
