"""Several targets of one cohort in one study."""

import numpy as np
import pandas as pd
import pytest

import sweeps
from hybrid import InputError
from hybrid.samples.files.leaf import InFiles
from tests.cohorts import folder, noise_bags, table
from tests.stores import fill

BAGS = noise_bags(60)
MEANS = BAGS.mean(axis=1)
COLUMNS = {
    "kind": (MEANS[:, 0] + MEANS[:, 3] > 0).astype(int),
    "size": MEANS[:, 1] + MEANS[:, 4],
    "months": np.exp(-3 * MEANS[:, 2] - MEANS[:, 5]),
    "died": (np.arange(60) % 4 > 0).astype(int),
}
TARGETS = [
    "kind",
    {"label_column": "size", "task": "regression", "margin": 0.25},
    {"name": "<OS>", "time_column": "months", "event_column": "died"},
]


def study_of(entry, targets=TARGETS):
    return {
        "datasets": [entry | {"targets": targets}],
        "splits": {"kind": "kfold", "folds": 3, "repeats": 2},
        "grid": [{"method": "bag_linear"}, {"steps": 1}],
    }


def test_each_target_scores_as_it_does_alone_with_wider_intervals(tmp_path, monkeypatch):
    entry, reads = {"path": tmp_path / "a", **folder(tmp_path / "a", BAGS, **COLUMNS)}, []
    dense = InFiles.dense
    monkeypatch.setattr(InFiles, "dense", lambda leaf: reads.append(leaf) or dense(leaf))
    page = sweeps.write_report(fill(study_of(entry), tmp_path / "all"), figures=False)
    assert len(reads) == 1
    assert "asks 3 questions" in page.read_text() and "&lt;OS&gt;" in page.read_text()
    assert "±0.25" in (page.parent / "targets/size/index.html").read_text()
    for target, name, metric in zip(
        TARGETS, ("kind", "size", "os"), ("auc", "rmse", "c-index"), strict=True
    ):
        alone = sweeps.write_report(fill(study_of(entry, [target]), tmp_path / name), figures=False)
        ours, plain = (
            pd.read_csv(report / f"differences-{metric}.csv").iloc[0]
            for report in (page.parent / "targets" / name, alone.parent)
        )
        assert ours["difference"] == plain["difference"] and ours["high"] > plain["high"]
    leaders = next(sweeps.watch(tmp_path / "all")).leaders
    assert {leader.task for leader in leaders} == {"classification", "regression", "survival"}
    risks = sweeps.read_results(tmp_path / "all").predictions(dataset="<OS>", method="bag_linear")
    assert risks.attrs["task"] == "survival" and risks["event"].sum() == 2 * 45
    options = {"labels": entry["labels"], "label_column": "size", "task": "regression"}
    model = sweeps.fit(entry["path"], tmp_path / "model", sweep=tmp_path / "all", **options)
    assert model.method == "bag_linear"


def test_one_target_is_no_feature_for_another(tmp_path):
    table(BAGS, **COLUMNS).to_csv(tmp_path / "a.csv", index=False)
    results = sweeps.read_results(fill(study_of({"path": tmp_path / "a.csv"}), tmp_path / "out"))
    assert [data["features"] for data in results.datasets.values()] == [6, 6, 6]


@pytest.mark.parametrize(
    ("entry", "targets", "message"),
    [
        ({}, [], "give a list"),
        ({}, [{"task": "regression"}], "must name its column"),
        ({}, [{"label_column": "a", "labels": "b.csv"}], "not 'labels'"),
        ({"label_column": "a"}, ["b"], "belongs to one target"),
        ({}, ["a", {"label_column": "a", "task": "regression"}], "two of them have one name"),
        ({"external": {"path": "b.csv", "label_column": "c"}}, ["a"], "belongs to one target"),
    ],
)
def test_faulty_targets_are_refused(entry, targets, message):
    with pytest.raises(InputError, match=message):
        sweeps.load_study(study_of({"path": "a.csv", **entry}, targets))


def test_an_external_set_names_its_own_columns_for_the_targets_that_it_has():
    theirs = {"path": "b.csv", "targets": [{"name": "kind", "label_column": "type"}]}
    sources = sweeps.load_study(study_of({"path": "a.csv", "external": [theirs, "c.csv"]})).sources
    columns = {e.name: e.options.get("label_column") for s in sources for e in s.external}
    assert columns == {"b kind": "type", "c kind": "kind", "c size": "size", "c <OS>": None}
