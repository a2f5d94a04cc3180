"""Optuna's search sees inner folds alone, and the report says what it found."""

import json

import numpy as np
import pandas as pd
import pytest

import sweeps
from hybrid import InputError, load_dataset
from hybrid.learners import nested
from sweeps.plan.grid import expand
from sweeps.report.searches import explained_share
from tests.cohorts import noise_bags, table
from tests.stores import fill, rows_of

RATES = {"low": 1e-6, "high": 0.1, "log": True}


def study_of(path, signal, tries, count=80, **keys):
    labels = np.arange(count) % 2
    table(noise_bags(count) + signal * labels[:, None, None], label=labels).to_csv(
        path, index=False
    )
    grid = {"steps": 30, "learning_rate": RATES, "select": {"tries": tries}, **keys}
    return {
        "datasets": [path],
        "splits": {"kind": "kfold", "folds": 4, "repeats": 1},
        "grid": [grid],
    }


def test_a_search_of_noise_flatters_only_its_inner_score(tmp_path, monkeypatch):
    seen, fit = [], nested.fit_samples
    monkeypatch.setattr(nested, "fit_samples", lambda jobs, c: seen.extend(jobs) or fit(jobs, c))
    study = study_of(tmp_path / "a.csv", 0, 30, 200, xi={"low": 1, "high": 9})
    study["splits"]["repeats"] = 2
    rows = rows_of(fill(study, tmp_path / "out"))
    assert rows["test_auc"].mean() == pytest.approx(0.5, abs=0.05)
    assert rows["inner_auc"].mean() > 0.55
    assert {len(json.loads(tried)) for tried in rows["tried"]} == {30}
    for row in rows.itertuples():
        trained = {bag for job in seen if job.seed == row.seed for bag in job.rows}
        assert len(trained) == 150 and trained.isdisjoint(row.test_bags)


def test_each_method_gets_its_search_which_resumes_and_is_reported(tmp_path):
    keys = {"method": ["discriminative", "hdgm"], "dropout": {"low": 0.0, "high": 0.01}}
    study = study_of(tmp_path / "a.csv", 0.5, 10, **keys)
    rows = rows_of(fill(study, tmp_path / "out"))
    chosen = pd.DataFrame(map(json.loads, rows["chosen"]))
    assert chosen["method"].value_counts().to_dict() == {"discriminative": 4, "hdgm": 4}
    assert chosen["learning_rate"].median() > 1e-3 and rows["test_auc"].mean() > 0.85
    assert sweeps.run(study, tmp_path / "out", dry_run=True).left == 0
    page = sweeps.write_report(tmp_path / "out", figures=False)
    shares = pd.read_csv(page.with_name("search.csv")).groupby("key")["explains"].mean()
    assert shares["learning_rate"] > 0.4 > 0.2 > shares["dropout"]
    model = sweeps.fit(tmp_path / "a.csv", out=tmp_path / "model", sweep=tmp_path / "out")
    data = load_dataset(tmp_path / "a.csv")
    assert model.score(data.bags, data.y) > 0.8


def test_searches_of_unequal_tries_are_refused(tmp_path):
    study = study_of(tmp_path / "a.csv", 0, 5)
    study["grid"] += study_of(tmp_path / "a.csv", 0, 9, method="hdgm")["grid"]
    with pytest.raises(InputError, match="Give them all the same number"):
        sweeps.run(study, tmp_path / "out", dry_run=True)


def test_a_key_that_decides_the_score_explains_it_all():
    tried = [{"point": {"a": n, "b": n * 7 % 30}, "score": n**3} for n in range(30)]
    assert explained_share(tried, "a") == pytest.approx(1) and explained_share(tried, "b") < 0.1


def test_a_range_that_starts_at_zero_leaves_the_keys_that_need_it():
    grid = {"validation_fraction": {"low": 0.0, "high": 0.3}, "patience": 3, "select": {"tries": 5}}
    (search,), _ = expand(grid)
    assert [candidate["patience"] for candidate in search.candidates] == [3]
    with pytest.raises(InputError, match="can't choose labelled_fraction"):
        expand(grid | {"labelled_fraction": {"low": 0.1, "high": 1.0}})
