"""`fit --from` reads a file as its study did."""

from pathlib import Path

import pytest

import sweeps
from hybrid import InputError
from hybrid.notices import collected
from sweeps.apply.study_options import inherited_options
from tests.catalogue import long_frame
from tests.stores import fill

STUDY = """datasets = [
    { path = "bags.csv", positive_class = "top", split_column = "part" },
    { path = "a/bags.csv", positive_class = "inner", labels = "labels.csv" },
    "b/bags.csv",
    { path = "../data/up.csv", labels = "../data/labels.csv" },
    { path = "../data/apart.csv", labels = "labels.csv" },
    { path = "Musk1", positive_class = "0" },
    { path = "twice.csv", name = "one", label_column = "x" },
    { path = "twice.csv", name = "two", label_column = "y" },
]"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("/moved/bags.csv", {"positive_class": "top", "split_column": "part"}),
        ("/moved/a/bags.csv", {"positive_class": "inner", "labels": "/moved/labels.csv"}),
        ("/moved/x/../a/bags.csv", {"positive_class": "inner", "labels": "/moved/labels.csv"}),
        ("/moved/b/bags.csv", {}),
        ("/moved/data/up.csv", {"labels": "/moved/data/labels.csv"}),
        ("musk1", {"positive_class": "0"}),
        ("/moved/Musk1", {}),
        ("twice.csv", {}),
        ("other.csv", {}),
    ],
)
def test_a_file_is_known_by_the_longest_path_that_it_ends_with(data, expected):
    assert inherited_options(data, STUDY, {}) == expected


def test_a_path_beside_the_study_s_file_is_not_guessed(tmp_path):
    with pytest.raises(InputError, match="Give `labels` here too"):
        inherited_options("data/apart.csv", STUDY, {})
    assert inherited_options("data/apart.csv", STUDY, {"labels": "mine.csv"}) == {}
    from_its_folder = inherited_options("../data/apart.csv", STUDY, {})
    assert from_its_folder == {"labels": str(tmp_path / "labels.csv")}


def test_the_notice_names_only_the_options_that_are_taken():
    with collected() as notices:
        assert inherited_options("bags.csv", STUDY, {"leave_out": "site"}) == {
            "positive_class": "top"
        }
    assert list(map(str, notices)) == ["The data is read with the study's 'positive_class'."]


def test_the_model_has_the_study_s_features_and_positive_class_and_all_its_bags():
    frame = long_frame(classes=("ill", "well"))
    frame["part"] = (frame["bag"].astype(int) < 20).map({True: "train", False: "test"})
    for folder in ("data", "studies"):
        Path(folder).mkdir()
    frame.to_csv("data/bags.csv", index=False)
    Path("studies/study.toml").write_text(
        """grid = [{ steps = 20 }]
        [[datasets]]
        path = "../data/bags.csv"
        ignore_columns = ["f2"]
        positive_class = "ill"
        split_column = "part"
        """
    )
    model = sweeps.fit("data/bags.csv", "model", sweep=fill("studies/study.toml", "out"))
    options = {"ignore_columns": ["f2", "part"], "positive_class": "ill"}
    by_hand = sweeps.fit("data/bags.csv", "by-hand", {"steps": 20}, **options)
    bags = [bag[["f1", "f3", "f4"]].to_numpy() for _, bag in frame.groupby("bag")]
    assert model.decision_function(bags).tolist() == by_hand.decision_function(bags).tolist()
