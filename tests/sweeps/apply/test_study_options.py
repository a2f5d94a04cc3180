"""`fit --from` reads data as its study did, and never passes other data off as the study's."""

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
        { name = "genes", task = "multilabel", label_column = ["a", "b"] },
    ] },
    { path = "ours/own.csv", labels = "ours.csv", external = [
        { path = "theirs/own.csv", name = "theirs", labels = "theirs.csv" },
    ] },
]"""
SURVIVAL = {"event_column": "e", "label_column": "kind", "classes": ["a"], "labels": "/p/all.csv"}
SURVIVAL |= {"other_targets": ["a", "b"]}
LABELS = {"task": "multilabel", "labels": "/p/all.csv", "other_targets": ["kind", "t", "e"]}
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
        (
            "/p/bags.csv",
            {"leave_out": "site"},
            {"positive_class": "top", "other_targets": ["part"]},
        ),
        ("/p/a/bags.csv", {}, {"positive_class": "inner", "labels": "/p/labels.csv"}),
        ("/p/x/../a/bags.csv", {}, {"positive_class": "inner", "labels": "/p/labels.csv"}),
        ("/p/b/bags.csv", {}, {}),
        ("/p/data/up.csv", {}, {"labels": "/p/data/labels.csv"}),
        ("/p/renamed/up.csv", {}, {"labels": "/p/renamed/labels.csv"}),
        ("/p/data/fixed.csv", {}, {"labels": "/old/labels.csv"}),  # which didn't move with it
        ("musk1", {}, {"positive_class": "0"}),
        ("twice.csv", {"label_column": "y"}, {"positive_class": "b"}),
        (
            "/p/many.csv",
            {"label_column": "kind"},
            {"labels": "/p/all.csv", "other_targets": ["t", "e", "a", "b"]},
        ),
        ("/p/many.csv", {"time_column": "t"}, SURVIVAL),
        ("/p/many.csv", {"label_columns": ("A", "b")}, LABELS),
        ("/p/many.csv", {"label_column": "a,b"}, LABELS),
        ("/p/theirs/own.csv", {}, {"labels": "/p/theirs.csv"}),
    ],
)
def test_data_is_known_by_the_end_of_its_path(data, given, expected):
    with collected() as notices:
        assert inherited_options(data, STUDY, given)[:2] == (expected, [])
    assert all(repr(option) in str(notices) for option in expected.keys() - {"other_targets"})
    assert not any(repr(option) in str(notices) for option in given)


@pytest.mark.parametrize("data", ["other.csv", "twice.csv", "/p/Musk1", long_frame()])
def test_other_data_is_told_that_it_takes_nothing(data):
    with collected() as notices:
        assert inherited_options(data, STUDY, {}) == ({}, [], None)
    assert "no options are taken" in str(notices)


def test_one_of_several_targets_must_be_named():
    with pytest.raises(InputError, match="asks about 'kind', 't'"):
        inherited_options("many.csv", STUDY, {})


@pytest.mark.parametrize(("release", "is_known"), [("0.2.0", False), ("0.3.0", True)])
def test_a_released_store_gives_its_best_setting(release, is_known):
    store = Path(__file__).parents[2] / f"fixtures/release-{release}/store"
    _, said = fitted("digits", sweep=store)
    assert "Using" in said and ("its AUC is" in said) == is_known != ("earlier release" in said)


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
    assert "differs from it in 'xi'" in fitted("bags.csv", sweep="out", settings={"xi": 3})[1]
    model, _ = fitted("bags.csv", sweep="out", split_column="none")
    assert len(model.marks_.digests) == 30 and model.n_features_in_ == 3
    frame.assign(part=frame["part"].mask(frame["bag"] < "002", "")).to_csv("bags.csv", index=False)
    assert "The splits differ" in (said := fitted("bags.csv", sweep="out")[1]) and "AUC" not in said


def test_a_newer_file_takes_the_setting_of_its_own_data_set_and_target():
    """The data sets have equal sizes, and each has a best setting of its own."""
    frame = long_frame().assign(size=lambda own: own["bag"].astype(int) // 2 % 2)
    for name in "ab":
        frame.assign(f4=frame["f4"] + ord(name)).to_csv(f"{name}.csv", index=False)
    entries = [{"path": f"{name}.csv", "targets": ["label", "size"]} for name in "ab"]
    names = ["a label", "a size", "b label", "b size"]
    grids = [{"steps": 5, "xi": n + 2, "datasets": [name]} for n, name in enumerate(names)]
    fill({"datasets": entries, "splits": {"kind": "kfold", "repeats": 1}, "grid": grids}, "out")
    frame.to_csv("b.csv", index=False)
    model, said = fitted("b.csv", sweep="out", label_column="size")
    assert (model.xi, model.n_features_in_) == (5, 4) and "differ from the study's 'b size'" in said
    with pytest.raises(InputError, match="this data is none of those"):
        fitted(frame, sweep="out")


def test_unnamed_data_is_matched_by_its_sizes_only_if_they_single_one_out():
    frames = {"a": long_frame(seed=1), "b": long_frame(), "c": long_frame().assign(f4=0.5)}
    for name, frame in frames.items():
        frame.to_csv(f"{name}.csv", index=False)
    grids = [{"steps": 5, "xi": n + 2, "datasets": [name]} for n, name in enumerate(frames)]
    study = {"datasets": [f"{name}.csv" for name in frames], "splits": {"repeats": 2}}
    fill(study | {"grid": grids}, "out")
    assert fitted(frames["b"], sweep="out")[0].xi == 3
    assert fitted(frames["a"].assign(f4=0.5), sweep="out")[0].xi == 2
    with pytest.raises(InputError, match="not known to be one of the study's data sets"):
        fitted(frames["b"].assign(f4=0.25), sweep="out")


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
    with pytest.raises(InputError, match="study's target is 'tp53', but here it is 'label'"):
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
    for wrong_folder, message in {".": "from that file's folder", "project": "differs"}.items():
        monkeypatch.chdir(tmp_path / wrong_folder)
        with pytest.raises(InputError, match=message):
            fitted(bags, sweep=out)
    monkeypatch.chdir(tmp_path / "studies")
    assert "its AUC is" in fitted(bags, sweep=out)[1]
