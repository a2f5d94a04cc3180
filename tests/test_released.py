"""What a release stored opens whole, and means what it meant, whatever today's defaults are."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import sweeps
from hybrid import BagClassifier, InputError, load_dataset
from hybrid.estimators import BagEstimator
from hybrid.learners import registry
from hybrid.networks import architectures
from hybrid.samples.arrays import bags_of
from hybrid.training import learner
from tests.catalogue import OTHER_TASKS, long_frame, target_bags, witness_bags
from tests.patients import as_dictionaries, inner_lists, unlabelled
from tests.stores import fill, rows_of

FIXTURES = Path(__file__).with_name("fixtures")
STORES = sorted(path.parent for path in FIXTURES.rglob("study.json"))
CLASSIFIERS = sorted(
    path for path in FIXTURES.rglob("*.model") if path.with_name("probabilities.json").exists()
)
OF_EVERY_TASK = sorted(FIXTURES.glob("release-*/models/*.model"))


def name(path):
    return str(path.relative_to(FIXTURES))


@pytest.fixture
def other_defaults(monkeypatch):
    """As a later release might have them."""
    changes = {"activation": "gelu", "pooling": "max", "depth": 2, "heads": 3, "scaling": "rank"}
    for network in architectures.names():
        for group in registry.built_in()["hdgm"].option_groups_on(network):
            for key in changes.keys() & group.model_fields:
                monkeypatch.setitem(group.defaults(), key, changes[key])
    monkeypatch.setitem(architectures.named("abmil").preset, "xi", 5)
    learner._info.cache_clear()
    assert registry.resolve({"xi": 3})["activation"] == "gelu"
    yield
    learner._info.cache_clear()


@pytest.mark.parametrize("fixture", STORES, ids=name)
def test_a_store_reads_and_reports_whole(fixture, tmp_path, other_defaults):
    stored, rows = shutil.copytree(fixture, tmp_path / "stored"), rows_of(fixture)
    assert sweeps.status(stored).complete
    page = sweeps.write_report(stored, figures=False).read_text()
    assert "(n=" in page and ("gelu" in page) == ("gelu" in (stored / "study.json").read_text())
    sweeps.export(stored, tmp_path / "exported")
    (stored / "study.json").unlink()
    for store in (fixture, tmp_path / "exported", stored):
        trials = sweeps.read_results(store).trials.set_index("trial_id").sort_index()
        scores = rows.filter(regex="^test_(auc|rmse|c_index)$").columns
        pd.testing.assert_frame_equal(trials[scores], rows[scores])
        named = pd.DataFrame(map(json.loads, trials["settings"]), trials.index)
        for key in named.columns.intersection(["xi", "activation", "steps", "scaling"]):
            assert named[key].dropna().tolist() == rows[key].dropna().tolist()


@pytest.mark.parametrize("fixture", ["every-method-1/store", "release-0.2.0/store"])
def test_an_old_trial_s_settings_train_the_same_model_today(fixture):
    trials, data = sweeps.read_results(FIXTURES / fixture).trials, load_dataset("digits")
    rows = rows_of(FIXTURES / fixture)
    networks = trials[trials["xi"].notna()].drop_duplicates("settings")
    assert len(networks) > 3
    for trial in networks.itertuples():
        test = rows.loc[trial.trial_id, "test_bags"]
        train = np.setdiff1d(np.arange(len(data.bags)), test)
        model = BagClassifier(**json.loads(trial.settings), random_state=trial.seed)
        outputs = model.fit(data.bags.take(train), data.labels[train]).outputs(data.bags.take(test))
        assert_allclose(outputs, np.stack(rows.loc[trial.trial_id, "test_logits"]), atol=2e-3)


@pytest.mark.parametrize("fixture", ["store-1", "release-0.2.0/store"])
def test_a_run_into_an_old_store_says_so_first_and_keeps_the_old_study(fixture, tmp_path, capsys):
    stored = shutil.copytree(FIXTURES / fixture, tmp_path / "stored")
    before = sweeps.write_report(stored, figures=False).read_text()
    study = {"datasets": ["digits"], "splits": {"repeats": 2}, "grid": [{"steps": 5}]}
    assert sweeps.run(study, stored, dry_run=True).left == 2
    assert "trained anew" in capsys.readouterr().err and sweeps.status(stored).complete
    assert len(rows_of(fill(study, stored))) == 2
    assert sweeps.write_report(stored / "superseded/version-1", figures=False).read_text() == before


@pytest.mark.parametrize("path", CLASSIFIERS, ids=name)
def test_a_classifier_gives_its_old_probabilities(path, other_defaults):
    expected = json.loads(path.with_name("probabilities.json").read_text())[path.stem]
    model, fresh = BagClassifier.load(path), witness_bags(5, seed=1)[0]
    is_small = "every" in str(path)  # these were trained on the bags below
    assert_allclose(model.predict_proba(fresh), expected, atol=1e-5 if is_small else 1e-4)
    if is_small and path.stem not in ("miles", "mind", "set_kernel"):
        refitted = clone(model).fit(*witness_bags(16))
        assert_allclose(refitted.predict_proba(fresh), expected, atol=2e-3)


@pytest.mark.parametrize("path", OF_EVERY_TASK, ids=name)
def test_a_model_of_any_task_gives_its_old_outputs_also_once_it_is_saved_again(
    path, other_defaults, tmp_path
):
    task = path.stem.partition("-")[0]
    fresh = witness_bags(5, seed=1) if task == "classification" else target_bags(task, 5, seed=1)
    bags = bags_of([*fresh[0], np.empty((0, 4))])
    expected = json.loads(path.with_name("outputs.json").read_text())[path.stem]
    BagEstimator.load(path).save(tmp_path / "again")
    for model in map(BagEstimator.load, (path, tmp_path / "again")):
        assert_allclose(model.outputs(bags), expected, rtol=1e-5, atol=1e-4)


def test_models_of_covariates_and_of_nested_samples_give_their_old_outputs(other_defaults):
    folder = FIXTURES / "release-0.3.0/trees"
    fresh = {
        "covariates": as_dictionaries(count=4, seed=1),
        "nested": unlabelled(inner_lists(4, 1)),
    }
    for kind, expected in json.loads((folder / "outputs.json").read_text()).items():
        model = BagEstimator.load(folder / f"{kind}.model")
        assert_allclose(model.outputs(fresh[kind][0]), expected, atol=1e-4)


@pytest.mark.parametrize("task", OTHER_TASKS)
def test_a_model_of_format_2_gives_its_old_outputs(task):
    expected = json.loads((FIXTURES / "tasks-2/outputs.json").read_text())[task]
    model = BagEstimator.load(FIXTURES / f"tasks-2/{task}.model")
    assert_allclose(model.outputs(target_bags(task, 3, seed=1)[0]), expected, atol=1e-4)


def test_an_old_model_still_knows_its_bags_and_saving_it_moves_their_marks_out(tmp_path):
    old = FIXTURES / "release-0.2.0/models/classification-patients.model"
    frame = long_frame(30, seed=4).assign(
        patient=lambda f: "P" + (f["bag"].astype(int) + 500).astype(str)
    )
    BagClassifier.load(old).save(tmp_path / "again")
    for model in (old, tmp_path / "again"):
        assert sweeps.evaluate(model, frame)["bags"] == 20
    (tmp_path / "again.marks").unlink()
    assert sweeps.evaluate(tmp_path / "again", frame)["bags"] == 30


def test_auto_predicts_but_is_not_trained(tmp_path):
    model = BagClassifier.load(FIXTURES / "models-1/auto.model")
    model.save(tmp_path / "again")
    with pytest.raises(InputError, match=r"no longer trained.* auto2"):
        BagClassifier.load(tmp_path / "again").fit(*witness_bags(16))
