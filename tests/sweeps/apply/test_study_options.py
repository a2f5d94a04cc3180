"""`fit --from` reads data as its study did, and never passes other data off as the study's."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import sweeps
from hybrid import InputError
from hybrid.notices import collected
from sweeps.apply.study_options import inherited_options
from tests.catalogue import long_frame
from tests.cohorts import folder, noise_bags
from tests.stores import fill

STUDY = """datasets = [
    { path = "bags.csv", name = "top", positive_class = "top", split_column = "part" },
    { path = "a/bags.csv", name = "a", positive_class = "inner", labels = "labels.csv" },
    "b/bags.csv",
    { path = "../data/up.csv", labels = "../data/labels.csv" },
    { path = "/old/data/fixed.csv", labels = "/old/labels.csv" },
    { path = "Musk1", positive_class = "0" },
    { path = "twice.csv", name = "one", label_column = "x", positive_class = "a" },
    { path = "twice.csv", name = "two", label_column = "y", positive_class = "b" },
    { path = "many.csv", labels = "all.csv", targets = [
        "kind", { time_column = "t", event_column = "e", label_column = "kind", classes = ["a"] },
    ] },
]"""
SURVIVAL = {"event_column": "e", "label_column": "kind", "classes": ["a"], "labels": "/p/all.csv"}
GRID = "grid = [{ steps = 20 }]\nsplits = { repeats = 2 }\n"
BAG = np.arange(40)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fitted(*given, **options):
    with collected() as notices:
        model = sweeps.fit(*given, "model", **options)
    return model, " ".join(map(str, notices))


@pytest.mark.parametrize(
    ("data", "given", "expected"),
    [
        ("/p/bags.csv", {}, {"positive_class": "top", "split_column": "part"}),
        ("/p/bags.csv", {"leave_out": "site"}, {"positive_class": "top"}),
        ("/p/a/bags.csv", {}, {"positive_class": "inner", "labels": "/p/labels.csv"}),
        ("/p/x/../a/bags.csv", {}, {"positive_class": "inner", "labels": "/p/labels.csv"}),
        ("/p/b/bags.csv", {}, {}),
        ("/p/data/up.csv", {}, {"labels": "/p/data/labels.csv"}),
        ("/p/renamed/up.csv", {}, {"labels": "/p/renamed/labels.csv"}),
        ("/p/data/fixed.csv", {}, {"labels": "/old/labels.csv"}),  # which didn't move with it
        ("musk1", {}, {"positive_class": "0"}),
        ("/p/Musk1", {}, {}),
        ("twice.csv", {}, {}),
        ("twice.csv", {"label_column": "y"}, {"positive_class": "b"}),
        (
            "/p/many.csv",
            {"label_column": "kind"},
            {"labels": "/p/all.csv", "other_targets": ["t", "e"]},
        ),
        ("/p/many.csv", {"time_column": "t"}, SURVIVAL),
        ("other.csv", {}, {}),
    ],
)
def test_data_is_known_by_the_end_of_its_path(data, given, expected):
    with collected() as notices:
        assert inherited_options(data, STUDY, given) == (expected, [])
    assert all(repr(option) in str(notices) for option in expected)
    assert not any(repr(option) in str(notices) for option in given)


def test_one_of_several_targets_must_be_named():
    with pytest.raises(InputError, match="asks about 'kind', 't'"):
        inherited_options("many.csv", STUDY, {})


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[2].glob("fixtures/**/study.json")))
def test_the_studies_of_earlier_releases_are_understood(path):
    assert inherited_options("other.csv", json.loads(path.read_text())["text"], {}) == ({}, [])


def test_the_model_has_the_study_s_features_and_positive_class_and_all_parts_of_its_split():
    frame = long_frame(classes=("ill", "well"))
    frame["part"] = np.array(["train", "test", ""])[frame["bag"].astype(int) // 12]
    frame.to_csv("bags.csv", index=False)
    options = {"ignore_columns": ["f2"], "positive_class": "ill"}
    entry = {"path": "bags.csv", "split_column": "part", **options}
    fill({"datasets": [entry], "grid": [{"steps": 20}]}, "out")
    model, said = fitted("bags.csv", sweep="out")
    in_the_split = frame[frame["part"] != ""].drop(columns="part")
    by_hand = sweeps.fit(in_the_split, "by-hand", {"steps": 20}, **options)
    bags = [bag[["f1", "f3", "f4"]].to_numpy() for _, bag in frame.groupby("bag")]
    assert model.decision_function(bags) == pytest.approx(by_hand.decision_function(bags), abs=1e-4)
    assert "its AUC is" in said

    _, said = fitted("bags.csv", sweep="out", ignore_columns=["f1"])
    assert "its AUC is" not in said and "The study did not train on 'f2'" in said


@pytest.fixture
def slides(tmp_path):
    """The study's target is tp53, and a guess would take `label`."""
    (tmp_path / "project").mkdir()
    columns = {"slide_id": [f"s{n}" for n in BAG], "label": BAG // 2 % 2, "tp53": BAG % 2}
    table = folder(tmp_path / "project/slides", noise_bags(40), **columns)["labels"]
    return Path(shutil.move(table, tmp_path / "project/labels.csv"))


@pytest.mark.parametrize("place", ["absolute", "beside", "among the bags"])
def test_a_project_may_move(place, slides):
    path, labels, study = {
        "absolute": (slides.with_name("slides"), slides, "project/study.toml"),
        "beside": ("slides", "labels.csv", "project/study.toml"),
        "among the bags": (".", "../labels.csv", "project/slides/study.toml"),
    }[place]
    entry = f'path = "{path}", name = "a", labels = "{labels}", targets = ["tp53"]'
    Path(study).write_text(f"{GRID}datasets = [{{ {entry} }}]")
    fill(study, "out")
    Path("project").rename("moved")
    model, said = fitted("moved/slides", sweep="out")
    assert model.recipe_["label"] == "tp53" and "its AUC is" in said


def test_another_target_is_trained_only_if_it_is_named(slides):
    entry = {"path": "project/slides", "labels": slides, "label_column": "tp53"}
    fill({"datasets": [entry], "splits": {"repeats": 2}, "grid": [{"steps": 20}]}, "out")
    Path("project/slides").rename("renamed")
    with pytest.raises(InputError, match="study's target is 'tp53', but here it would be 'label'"):
        fitted("renamed", sweep="out", labels=slides)
    assert "its AUC is" in fitted("renamed", sweep="out", labels=slides, label_column="tp53")[1]
    assert "its AUC" not in fitted("renamed", sweep="out", labels=slides, label_column="label")[1]


def test_labels_beside_the_study_s_file_must_give_the_study_s_data(slides, tmp_path, monkeypatch):
    entry = 'path = "../project/slides", labels = "labels.csv", label_column = "tp53"'
    Path("studies").mkdir()
    Path("studies/study.toml").write_text(f"{GRID}datasets = [{{ {entry} }}]")
    shutil.copy(slides, "studies")
    slides.write_text(slides.read_text().replace("label,tp53", "tp53,label"))
    out, bags = fill("studies/study.toml", tmp_path / "out"), tmp_path / "project/slides"
    for wrong_folder in (".", "project"):
        monkeypatch.chdir(tmp_path / wrong_folder)
        with pytest.raises(InputError, match="Run this from that file's folder"):
            fitted(bags, sweep=out)
    monkeypatch.chdir(tmp_path / "studies")
    assert "its AUC is" in fitted(bags, sweep=out)[1]
