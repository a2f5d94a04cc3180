"""Survival curves and their Brier score, against scikit-survival's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sksurv.linear_model.coxph import BreslowEstimator
from sksurv.metrics import brier_score
from sksurv.util import Surv

import sweeps
from hybrid import BagSurvival, InputError
from hybrid.tasks.curves import brier_terms
from tests.cohorts import noise_bags, table

BAGS, RANDOM = noise_bags(160), np.random.default_rng(1)
TIMES = np.ceil(10 * RANDOM.exponential(np.exp(-2 * BAGS.mean(axis=1)[:, 0])))  # with ties
EVENTS = RANDOM.random(160) < 0.7
TIMES += 0.25 * ~EVENTS  # but none of an event with censoring, which scikit-survival weighs wrongly
Y = Surv.from_arrays(EVENTS, TIMES)
AT = [2, 5.5, 12]


def test_curves_and_scores_are_scikit_survival_s(tmp_path):
    BagSurvival("bag_linear").fit(BAGS[:100], Y[:100]).save(tmp_path / "model")
    model, new, y = BagSurvival.load(tmp_path / "model"), BAGS[100:], Y[100:]
    theirs = BreslowEstimator().fit(model.predict(BAGS[:100]), Y["event"][:100], TIMES[:100])
    expected = np.array([curve(AT) for curve in theirs.get_survival_function(model.predict(new))])
    assert_allclose([curve(AT) for curve in model.predict_survival_function(new)], expected)
    steps = model.predict_survival_function(new, return_array=True)
    assert_allclose(steps[:, model.unique_times_.tolist().index(2)], expected[:, 0])
    scores = brier_score(y, y, expected, AT)[1]
    assert_allclose(model.brier_score(new, y, AT), scores)

    rows = table(new, time=y["time"], event=y["event"].astype(int))
    chances = sweeps.predict(model, rows.drop(columns=["time", "event"]), times=AT)
    assert_allclose(chances[["survival_2", "survival_5.5", "survival_12"]], expected, rtol=1e-5)
    options = {"time_column": "time", "event_column": "event"}
    brier = pd.DataFrame(sweeps.evaluate(model, rows, times=AT, **options)["brier"])
    assert_allclose(brier["value"], scores, rtol=1e-5)
    assert (brier["low"] < scores).all() and (brier["high"] > scores).all()
    with pytest.raises(InputError, match="where the follow-up ends"):
        model.brier_score(new, y, [1e6])


def test_the_true_curve_has_its_true_score_although_events_tie_with_censoring():
    times, ends = np.random.default_rng(0).geometric(0.25, (2, 100_000))
    targets, at = np.c_[np.minimum(times, ends), times <= ends].astype(float), np.array([2, 4])
    chances = 0.75**at
    scores = brier_terms(np.tile(chances, (len(times), 1)), targets, at).mean(axis=0)
    assert_allclose(scores, chances * (1 - chances), atol=0.003)
