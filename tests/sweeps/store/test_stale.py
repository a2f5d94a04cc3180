"""After a correction or an interruption, nothing old is shown as if it were new."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import sweeps
from hybrid import BagClassifier, InputError
from hybrid.learners.classic.linear import BagLinear
from hybrid.learners.registry import method_of
from hybrid.storage.output_folder import OutputFolder
from hybrid.training import learner
from sweeps.apply.explanation import files
from tests.catalogue import long_frame, witness_bags
from tests.stores import fill, rows_of

ESTIMATOR = """
import sys
import numpy as np
from sklearn.base import BaseEstimator
import hybrid
import helper

@hybrid.register_estimator("mine")
class Mine(BaseEstimator):
    def fit(self, X, y):
        helper.call("fit", X)
        return self

    def predict_proba(self, X):
        return helper.call("chances", np.array([bag[:, 1].max() > 3.5 for bag in X]))
"""
HELPER = """
import sys
import numpy as np

def call(name, value):
    return globals()[name](value)

def fit(bags):
    {}

def chances(is_high):
    return {}
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch, plugins):
    monkeypatch.chdir(tmp_path)
    long_frame(60).to_csv("bags.csv", index=False)


def study(*methods, **data):
    splits = {} if "split_column" in data else {"splits": {"repeats": 2}}
    plugins = {"plugins": ["mine.py"]} if "mine" in methods else {}
    grid = [{"method": list(methods or ["bag_linear"])}]
    return {"datasets": [{"path": "bags.csv", **data}], "grid": grid, **splits, **plugins}


def write_estimator(fit="pass", chances="np.c_[~is_high, is_high]"):
    Path("mine.py").write_text(ESTIMATOR)
    Path("helper.py").write_text(HELPER.format(fit, chances))


def test_an_edit_that_no_name_leads_to_trains_anew_and_undoing_it_brings_the_rows_back():
    seen = []
    for chances in ("np.c_[~is_high, is_high]", "np.c_[is_high, ~is_high]") * 2:
        write_estimator(chances=chances)
        seen.append(rows_of(fill(study("mine", "bag_linear"), "out", pack_size=4)))
        assert len(seen[-1]) == 4
    right, wrong = (rows.query("method == 'mine'")["test_auc"] for rows in seen[:2])
    assert right.min() > 0.9 and wrong.max() < 0.1
    assert seen[2].equals(seen[0]) and seen[3].equals(seen[1])


def test_a_saved_model_stops_only_at_an_edit_that_changes_its_predictions():
    write_estimator()
    sweeps.fit("bags.csv", "model", {"method": "mine"}, plugins=["mine.py"])
    before = sweeps.predict("model", "bags.csv", plugins=["mine.py"])
    write_estimator(fit="pass  # with a comment")
    assert sweeps.predict("model", "bags.csv", plugins=["mine.py"]).equals(before)
    write_estimator(chances="np.c_[is_high, ~is_high]")
    with pytest.raises(InputError, match="predicts differently"):
        sweeps.predict("model", "bags.csv", plugins=["mine.py"])


def test_a_plug_in_that_exits_fails_its_own_trials_alone():
    write_estimator(fit="len(bags) > 40 and sys.exit(0)")
    status = sweeps.run(study("mine", "bag_linear"), "out", workers=0, pack_size=1)
    assert status.stored == 2 and "SystemExit" in status.failures[0]["cause"]


@pytest.mark.parametrize(
    "chances", ["np.c_[2 - 3 * is_high, 3 * is_high - 1]", "np.c_[is_high, is_high]"]
)
def test_scores_that_are_no_probabilities_stop_the_study(chances):
    write_estimator(chances=chances)
    with pytest.raises(InputError, match="no probabilities"):
        sweeps.run(study("mine"), "out", workers=0)


def test_a_new_version_of_a_method_replaces_its_rows(monkeypatch):
    before = rows_of(fill(study(), "out"))
    monkeypatch.setattr(BagLinear, "version", 2)
    monkeypatch.setattr(learner, "_info", learner._info.__wrapped__)
    after = rows_of(fill(study(), "out"))
    assert len(after) == 2 and before.index.intersection(after.index).empty


def test_replaced_rows_stay_away_when_a_study_omits_their_method(monkeypatch):
    old = rows_of(fill(study(), "out"))
    monkeypatch.setattr(BagLinear, "version", 2)
    monkeypatch.setattr(learner, "_info", learner._info.__wrapped__)
    fill(study(), "out")
    assert old.index.intersection(rows_of(fill(study("bag_trees"), "out")).index).empty


@pytest.mark.parametrize(
    ("given", "method"), [({}, "auto2"), ({"xi": 5}, "discriminative"), ({"alpha": 0.5}, "hdgm")]
)
def test_an_estimator_s_parameters_make_the_same_method_again(given, method):
    model = BagClassifier(**given)
    assert BagClassifier(**model.get_params())._settings().method == method
    assert clone(model).set_params(alpha=0.3)._settings().method == "hdgm"


def test_a_row_names_every_setting():
    (named,) = map(json.loads, set(rows_of(fill(study("bag_trees"), "out"))["settings"]))
    assert named == {
        "method": "bag_trees",
        "trees": 300,
        "use": "all",
        "labelled_fraction": 1,
        "class_weight": "none",
    }


def test_the_default_method_follows_one_rule():
    asked = [{}, {"class_weight": "balanced"}, {"xi": 5}, {"network": "abmil"}, {"alpha": 0.3}]
    assert list(map(method_of, asked)) == ["auto2"] * 2 + ["discriminative"] * 2 + ["hdgm"]
    cells = sweeps.load_study({"datasets": ["digits"], "grid": [{}, *asked[2:]]}).cells
    assert [cell.settings.method for cell in cells] == ["auto2", "discriminative", "abmil", "hdgm"]
    assert BagClassifier(steps=1).fit(*witness_bags(8)).settings_["method"] == "discriminative"


def test_corrected_splits_replace_the_rows_and_remove_the_report_but_no_file_of_the_user_s():
    frame = long_frame(60)
    for tested in ("00", "01"):
        parts = np.where(frame["bag"].str.startswith(tested), "test", "train")
        frame.assign(part=parts).to_csv("bags.csv", index=False)
        (ids,) = rows_of(fill(study(split_column="part"), "out"))["test_bag_ids"]
        assert all(name.startswith(tested) for name in ids)
        assert not Path("out/report/index.html").exists()
        page = sweeps.write_report("out", figures=False)
        with page.with_name("notes.txt").open("a") as notes:
            notes.write(tested)
    fill(study(split_column="part"), "out")
    assert page.exists() and page.with_name("notes.txt").read_text() == "0001"


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_an_interrupted_explanation_leaves_the_old_one_whole(monkeypatch):
    for positive in ("pos", "neg"):
        sweeps.fit("bags.csv", positive, {"method": "bag_linear"}, positive_class=positive)
    sweeps.explain("pos", long_frame(3, seed=1), "shown")
    before, draw, drawn = contents("shown"), files.picture, []

    def picture(*arguments):
        if len(drawn) == 2:
            raise KeyboardInterrupt
        drawn.append(draw(*arguments))
        return drawn[-1]

    monkeypatch.setattr(files, "picture", picture)
    with pytest.raises(KeyboardInterrupt):
        sweeps.explain("neg", long_frame(3, seed=1), "shown")
    assert contents("shown") == before and not set(drawn) & set(before.values())


def test_files_that_have_begun_to_move_into_place_all_do(monkeypatch):
    def write(**texts):
        with OutputFolder(Path("out"), ".index") as output:
            for name, text in texts.items():
                output.write(f"{name}.txt", text)

    def interrupt_once(path, target):
        if path.name == "b.txt":
            monkeypatch.setattr(Path, "replace", move)
            raise KeyboardInterrupt
        return move(path, target)

    write(a=b"old", b=b"old", c=b"old")
    move = Path.replace
    monkeypatch.setattr(Path, "replace", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        write(a=b"new", b=b"new")
    assert {path.name: path.read_bytes() for path in Path("out").glob("*.txt")} == {
        "a.txt": b"new",
        "b.txt": b"new",
    }
