"""The commands `inspect`, `fit` and `predict`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sweeps
from hybrid import BagClassifier, InputError, load_dataset
from sweeps.cli import main
from tests.catalogue import long_frame, witness_bags
from tests.stores import fill

FRAME = long_frame(classes=("=no", "yes"))


@pytest.fixture(autouse=True)
def in_a_folder_with_bags(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("bags.csv", index=False)


def cli(text):
    return main(text.split())


def predicted(frame, flags=""):
    frame.to_csv("new.csv", index=False)
    assert cli(f"predict model new.csv --out p.csv {flags}") == 0
    return pd.read_csv("p.csv", dtype={"bag": str})


def test_inspect_shows_what_was_understood(capsys):
    FRAME.assign(row=range(len(FRAME)), patient=FRAME["bag"].str[:2]).to_csv(
        "bags.csv", index=False
    )
    assert cli("inspect bags.csv --json") == 0
    found = json.loads(capsys.readouterr().out)
    assert [found[key] for key in ("bags", "instances", "features", "groups")] == [
        30,
        len(FRAME),
        4,
        3,
    ]
    assert (found["classes"], found["positive_class"]) == ({"=no": 15, "yes": 15}, "yes")
    assert cli("inspect bags.csv") == 0
    assert "'row' (an instance id)" in capsys.readouterr().out


def test_predict_matches_columns_by_name_and_needs_no_labels():
    assert cli("fit bags.csv --out model --set alpha=0.7 --set scaling=rank --seed 3") == 0
    data = load_dataset("bags.csv")
    same = BagClassifier(alpha=0.7, scaling="rank", random_state=3).fit(data.bags, data.labels)
    rows = predicted(
        FRAME[["f4", "f2", "bag", "f1", "f3"]].rename(columns=str.upper), "--instance-scores i.csv"
    )
    assert list(rows.columns) == ["bag", "class", "p_=no", "p_yes", "novelty", "withheld"]
    assert rows["bag"].tolist() == list(data.bag_ids)
    assert rows["class"].tolist() == ["'=no", "yes"] * 15  # no formula for a spreadsheet
    assert_allclose(rows[["p_=no", "p_yes"]], same.predict_proba(data.bags), atol=1e-6)
    scores = pd.read_csv("i.csv")
    assert_allclose(scores["score"], np.concatenate(same.instance_scores(data.bags)), atol=1e-5)
    assert scores["instance"].tolist() == (FRAME.groupby("bag").cumcount() + 1).tolist()


def test_predict_knows_the_training_file_s_own_names():
    odd = FRAME.rename(columns={"bag": "who", "label": "verdict", "f1": "y", "f2": "id"}).assign(
        note="x"
    )
    odd.to_csv("bags.csv", index=False)
    assert (
        cli(
            "fit bags.csv --out model --method hdgm --bag-column who --label-column verdict "
            "--ignore-columns note"
        )
        == 0
    )
    assert predicted(odd).equals(predicted(odd.drop(columns=["verdict", "note"])))
    assert_allclose(
        predicted(odd[odd["who"] == "007"])["p_yes"], predicted(odd)["p_yes"][7], atol=1e-5
    )


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME.drop(columns="f2"), "the features 'f2' are missing"),
        (FRAME.assign(f9=0.5), "not trained on the columns 'f9'"),
    ],
)
def test_predict_refuses_features_that_do_not_match(frame, message, capsys, tmp_path):
    cli("fit bags.csv --out model --set steps=1")
    frame.to_csv("new.csv", index=False)
    assert cli("predict model new.csv --out p.csv") == 2
    assert message in capsys.readouterr().err and not (tmp_path / "p.csv").exists()


def test_fit_takes_the_best_setting_of_a_finished_sweep(capsys):
    study = {"datasets": ["bags.csv"], "splits": {"repeats": 4}, "grid": [{"steps": [1, 700, 2]}]}
    fill(study, "out", pack_size=4)
    next(Path("out/results").iterdir()).unlink()
    assert cli("fit bags.csv --from out --out model") == 2
    fill(study, "out")
    assert cli("fit bags.csv --from out --out model --set ensemble=2") == 0
    model = BagClassifier.load("model")
    assert (model.steps, model.ensemble) == (700, 2)
    assert "corrected for picking the best" in capsys.readouterr().err


@pytest.mark.parametrize("folder", [".", "project"])
def test_fit_reads_the_data_as_the_study_did_and_trains_on_all_of_it(folder):
    Path(folder, "data").mkdir(parents=True)
    bags = pd.factorize(FRAME["bag"])[0]
    frame = FRAME.rename(columns={"bag": "cow", "label": "finding"})
    frame["finding"] = np.array(["MSS", "MSI"])[bags % 2]
    frame["part"] = np.where(bags % 8 < 2, "test", "train")
    frame.to_csv(path := Path(folder, "data/cows.csv"), index=False)
    Path(folder, "study.toml").write_text(
        '[[datasets]]\npath = "data/cows.csv"\nbag_column = "cow"\nlabel_column = "finding"\n'
        'positive_class = "MSI"\nsplit_column = "part"\n[[grid]]\nmethod = "bag_linear"\n'
    )
    sweeps.run(Path(folder, "study.toml"), "out", workers=0, quiet=True)
    model = sweeps.fit(path, "model", sweep="out")
    assert model.classes_.tolist() == ["MSS", "MSI"]
    assert len(model.marks_.digests) == bags.max() + 1
    assert sweeps.fit(path, "model", sweep="out", positive_class="MSS").classes_[1] == "MSS"


def test_fit_ranks_only_the_settings_with_the_most_labels():
    grids = [{"steps": 1}, {"steps": 700, "labelled_fraction": 0.9}]
    fill({"datasets": ["bags.csv"], "splits": {"repeats": 4}, "grid": grids}, "out")
    scores = sweeps.read_results("out").trials.groupby("steps")["test_auc"].mean()
    assert scores[700] > scores[1] and sweeps.fit("bags.csv", "model", sweep="out").steps == 1


def test_models_of_different_bags_are_not_paired():
    halves = FRAME.assign(part=FRAME["bag"] + (FRAME.index % 2).astype(str))
    whole = sweeps.fit(halves, "whole", {"steps": 5}, bag_column="bag", ignore_columns=["part"])
    half = sweeps.fit(halves, "half", {"steps": 5}, bag_column="part", ignore_columns=["bag"])
    with pytest.raises(InputError, match="different bags"):
        sweeps.evaluate(whole, halves, against=half)


def test_a_report_overwrites_no_file_of_the_user_s(capsys):
    fill({"datasets": ["bags.csv"], "splits": {"repeats": 2}, "grid": [{"steps": 1}]}, "out")
    Path("paper.tex").write_text("mine")
    assert cli("report out --out . --no-figures") == 2 and "paper.tex" in capsys.readouterr().err
    assert Path("paper.tex").read_text() == "mine" and not Path("index.html").exists()
    assert [cli("report out --out fresh --no-figures") for _ in range(2)] == [0, 0]


def test_a_study_s_positive_class_is_not_silently_swapped_for_another_tool_s():
    fill({"datasets": ["bags.csv"], "splits": {"repeats": 2}, "grid": [{"steps": 50}]}, "out")
    ours = sweeps.read_results("out").predictions()
    theirs = pd.DataFrame(ours.to_dict("list")).replace({"label": {0: "=no", 1: "yes"}})
    assert sweeps.compare(ours, theirs, positive_class="yes").difference == 0
    with pytest.raises(InputError, match="high for 'yes'"):
        sweeps.compare(ours, theirs.assign(score=-theirs["score"]), positive_class="=no")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run bgas.csv --label-column label --out out", "neither a file nor"),
        ("fit bags.csv --out bags.csv", "would overwrite"),
        ("fit bags.csv --out bags.csv/model", "can't be written"),
        ("fit bags.csv --out m --set xi", "KEY=VALUE"),
        ("fit bags.csv --out m --method auto2 --set xi=3", "no effect on auto2"),
        ("fit bags.csv --out m --method auto", "Set method to auto2"),
        ("fit bags.csv --out m --method miles", "Set keep_instances to true"),
        (
            "fit bags.csv --out m --label-column none --ignore-columns label",
            "with --label-column, or",
        ),
        ("predict bags.csv bags.csv --out p.csv", "not a hybrid-mil model"),
        ("fit one.csv --out m", "only one class, 'yes'"),
        ("run quickstart --out o --address 127.0.0.1:nope", "no Ray cluster can be used"),
        ("status nowhere", "holds no study"),
        ("report nowhere", "holds no results"),
        ("fetch musk3", "no built-in data set"),
        ("run quickstart --out o --workers -1", "--workers must be"),
        ("run quickstart --out o --workers 0 --address auto", "can't go with --address"),
        ("run quickstart --out bags.csv/o", "can't be written"),
        ("run quickstart --out nothing://x", "can't be opened"),
    ],
)
def test_bad_input_exits_with_2_and_harms_nothing(command, message, capsys):
    FRAME.assign(label=np.where(FRAME["bag"].duplicated(), "no", "yes")).to_csv(
        "one.csv", index=False
    )
    assert cli(command) == 2
    assert message in capsys.readouterr().err
    assert len(pd.read_csv("bags.csv")) == len(FRAME)


def test_predicting_with_the_default_model_loads_none_of_the_slow_libraries(tmp_path):
    arrays, labels = witness_bags(24)
    BagClassifier().fit(arrays, labels).save(tmp_path / "model")
    np.save(tmp_path / "bag.npy", arrays[0])
    code = (
        "import sys, sweeps; sweeps.predict('model', 'bag.npy'); "
        "print({'torch', 'sklearn', 'numba', 'scipy.optimize'} & set(sys.modules))"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(sweeps.__file__).parents[1])}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    assert printed.strip() == b"set()"
