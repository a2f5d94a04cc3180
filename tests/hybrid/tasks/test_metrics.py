import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics as reference

from hybrid.tasks import Classification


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
