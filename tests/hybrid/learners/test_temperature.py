"""calibration = "temperature": one divisor of the logits, chosen without the test bags."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

from hybrid import BagClassifier, BagRegressor, InputError
from hybrid.learners import registry
from hybrid.learners.calibration import fitted_temperature
from hybrid.notices import Notice
from hybrid.samples.arrays import bags_of
from hybrid.tasks import Classification
from hybrid.training.job import Job
from hybrid.training.learner import fit_pack

RANDOM = np.random.default_rng(0)
LABELS = np.arange(400) % 2
BAGS = [RANDOM.normal(0.12 * label, 1, (4, 12)) for label in LABELS]
OVERFITTING = {"steps": 200, "learning_rate": 0.02}


def job_of(labels, rows, bags=BAGS, **values):
    settings = registry.resolve({"method": "discriminative", **OVERFITTING, **values})
    return Job(settings, bags_of(bags), labels, rows, Classification(labels.max() + 1))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("truth", [0.5, 4.0])
def test_the_temperature_that_spoiled_true_logits_is_found(classes, truth):
    random = np.random.default_rng(1)
    logits = random.normal(size=(20_000, classes))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)  # drawn from the softmax
    job = job_of(labels, np.arange(len(labels)), [np.zeros((1, 1))] * len(labels))
    assert fitted_temperature(truth * logits, job) == pytest.approx(truth, rel=0.04)


def test_classes_that_separate_get_platt_s_probability():
    logits = np.eye(2)[LABELS]
    temperature = fitted_temperature(logits, job_of(LABELS, np.arange(400)))
    assert 1 / (1 + np.exp(-1 / temperature)) == pytest.approx(201 / 202, abs=1e-5)


@pytest.mark.parametrize("more", [{}, {"ensemble": 2}, {"method": "hybrid_vae"}])
def test_it_divides_the_same_network_s_logits_and_mends_overconfidence(more, tmp_path):
    plain, tempered = (
        BagClassifier(calibration=name, **OVERFITTING, **more).fit(BAGS[:100], LABELS[:100])
        for name in ("none", "temperature")
    )
    temperature = tempered.model_.diagnostics["fitted_temperature"]
    tempered.save(tmp_path / "model")
    np.testing.assert_allclose(
        temperature * BagClassifier.load(tmp_path / "model").decision_function(BAGS),
        plain.decision_function(BAGS),
        atol=1e-4,
    )
    before, after = (log_loss(LABELS[100:], m.predict_proba(BAGS[100:])) for m in (plain, tempered))
    assert before > 2 and after < 0.8  # guessing gives 0.69


@pytest.mark.parametrize("more", [{}, {"method": "semi_supervised", "labelled_fraction": 0.5}])
def test_no_test_bag_changes_the_temperature(more):
    others = [*BAGS[:100], *(50 * bag for bag in BAGS[100:])]
    flipped = np.concatenate([LABELS[:100], 1 - LABELS[100:]])
    first, second = fit_pack(
        [
            job_of(labels, np.arange(100), bags, calibration="temperature", **more)
            for labels, bags in ((LABELS, BAGS), (flipped, others))
        ]
    )
    assert first.diagnostics["fitted_temperature"] == second.diagnostics["fitted_temperature"] > 2


def test_with_no_bag_to_hold_out_it_warns_and_changes_nothing():
    with pytest.warns(Notice, match="not calibrated"):
        model = BagClassifier(calibration="temperature", steps=5).fit(BAGS[:2], LABELS[:2])
    assert model.model_.diagnostics["fitted_temperature"] == 1


def test_other_tasks_refuse_it():
    with pytest.raises(InputError, match="calibration is for classification"):
        BagRegressor("discriminative", calibration="temperature").fit(BAGS, RANDOM.normal(size=400))
