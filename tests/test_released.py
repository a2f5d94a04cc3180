"""What a release stored opens whole, resumes with nothing to train, and refits alike."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import sweeps
from hybrid import BagClassifier
from hybrid.estimator import BagEstimator
from tests.catalogue import OTHER_TASKS, READING, target_bags, target_frame, witness_bags
from tests.stores import VARYING, fill, rows_of

FIXTURES = Path(__file__).with_name("fixtures")
STORES = sorted(
    path.parent for path in FIXTURES.rglob("study.json") if path.parent.name.startswith("store")
)
MODELS = sorted(path for path in FIXTURES.rglob("*.model") if "tasks" not in path.parent.name)


def name(path):
    return str(path.relative_to(FIXTURES))


@pytest.mark.parametrize("fixture", STORES, ids=name)
def test_a_store_resumes_and_its_trials_keep_their_ids_columns_and_numbers(fixture, tmp_path):
    stored = shutil.copytree(fixture, tmp_path / "stored")
    assert "(n=" in sweeps.write_report(stored, figures=False).read_text()
    study = tmp_path / "study.toml"
    study.write_text(json.loads((stored / "study.json").read_text())["text"])
    assert sweeps.run(study, stored, dry_run=True).complete and sweeps.run(study, stored).complete
    old, new = rows_of(stored), rows_of(fill(study, tmp_path / "new"))
    assert list(old.index) == list(new.index)
    for column in old.columns.difference(VARYING):
        if column == "test_logits":
            for before, now, method in zip(old[column], new[column], old["method"], strict=True):
                # auto's ReLU networks grow rounding: float32 and float64 differ by 0.009 here.
                atol = 2e-2 if method == "auto" else 2e-3
                assert_allclose(np.stack(now), np.stack(before), atol=atol)
        elif column == "card":  # which lists the defaults of later settings too
            for before, now in zip(*(map(json.loads, t[column]) for t in (old, new)), strict=True):
                assert before.pop("defaults").items() <= now.pop("defaults").items()
                assert before == now
        elif old[column].dtype == float:
            assert_allclose(new[column], old[column], rtol=1e-3, atol=3e-3, err_msg=column)
        else:
            assert list(map(str, new[column])) == list(map(str, old[column])), column


@pytest.mark.parametrize("path", MODELS, ids=name)
def test_a_model_gives_its_old_probabilities(path):
    expected = json.loads(path.with_name("probabilities.json").read_text())[path.stem]
    model, fresh = BagClassifier.load(path), witness_bags(5, seed=1)[0]
    assert_allclose(
        model.predict_proba(fresh), expected, atol=1e-5 if "every" in str(path) else 1e-4
    )
    if "every" in str(path):  # these were trained on the bags below
        refitted = clone(model).fit(*witness_bags(16))
        assert_allclose(refitted.predict_proba(fresh), expected, atol=2e-3)


@pytest.mark.parametrize("task", OTHER_TASKS)
def test_another_task_s_model_and_store_open_and_its_trials_keep_their_ids(task, tmp_path):
    folder = FIXTURES / "tasks-2"
    expected = json.loads((folder / "outputs.json").read_text())[task]
    model = BagEstimator.load(folder / f"{task}.model")
    assert_allclose(model.outputs(target_bags(task, 3, seed=1)[0]), expected, atol=1e-4)
    stored = shutil.copytree(folder / task, tmp_path / "stored")
    assert "(n=2)" in sweeps.write_report(stored, figures=False).read_text()
    target_frame(task, 20)[0].to_csv(path := tmp_path / "bags.csv", index=False)
    study = {"datasets": [{"path": path, **READING[task]}], "splits": {"repeats": 2}}
    assert sweeps.run(study | {"grid": [{"method": "discriminative", "steps": 5}]}, stored).complete
    assert rows_of(stored).index.equals(rows_of(folder / task).index)
