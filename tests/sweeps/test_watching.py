"""`status --watch`, on stores whose files have known times."""

import json
import os
import time

import pandas as pd
import pytest

import sweeps
from sweeps.cli import main
from sweeps.store.folder import Store
from sweeps.watching import Watch
from tests.stores import fill, rows_of, small_study

BEGAN = 1_000_000


@pytest.fixture
def half_done(tmp_path):
    """Four of eight trials, one every 30 seconds. Each took two seconds."""
    fill(small_study(4), out := tmp_path / "out", pack_size=1)
    os.utime(out / "study.json", (BEGAN, BEGAN))
    store, kept = Store(out), 0
    for name in store.names():
        rows = store.read(name)
        if rows["split_seed"][0].as_py() >= 2:
            (out / "results" / name).unlink()
            continue
        place, kept = rows.column_names.index("seconds"), kept + 1
        store.write_rows(name, rows.set_column(place, "seconds", [[2.0]]))
        os.utime(out / "results" / name, (BEGAN + 30 * kept,) * 2)
    return out


def test_it_gives_the_rate_the_time_left_and_the_leaders(half_done):
    seen = Watch(half_done, lambda: BEGAN + 125).look()
    assert (seen.status.stored, seen.trials_per_minute, seen.seconds_left) == (4, 2, 120)
    means = rows_of(half_done).groupby("alpha")["test_auc"].mean().sort_values(ascending=False)
    assert [one.score for one in seen.leaders] == pytest.approx(list(means))
    assert ["α=0.5" in one.setting for one in seen.leaders] == list(means.index == 0.5)
    assert "50% of the trials" in str(seen) and "About 2 minutes are left" in str(seen)
    assert not seen.is_over


def test_leaders_are_ranked_on_the_splits_that_they_share(half_done):
    for path in half_done.glob("results/*"):
        if tuple(pd.read_parquet(path)[["alpha", "split_seed"]].iloc[0]) == (1, 1):
            path.unlink()
    shared = rows_of(half_done).query("split_seed == 0")["test_auc"]
    assert [one.score for one in Watch(half_done).look().leaders] == sorted(shared, reverse=True)


def test_a_setting_with_few_repeats_takes_part_once_it_is_done_and_is_counted_before(tmp_path):
    study = small_study(5, alpha=1.0)
    study["grid"].append({"method": "mind", "repeats": 2})
    fill(study, tmp_path, pack_size=1)
    assert [one.trials for one in Watch(tmp_path).look().leaders] == [2, 2]
    next(
        path for path in tmp_path.glob("results/*") if "mind" in pd.read_parquet(path)["method"][0]
    ).unlink()
    assert "digits: 1 more have too few trials" in str(Watch(tmp_path).look())


@pytest.mark.parametrize("text", ["5", '[{"dataset": "digits"}]', "[1]"])
def test_a_damaged_list_of_failures_counts_as_empty(half_done, text):
    (half_done / "failures.json").write_text(text)
    assert not Watch(half_done).look().status.failures


def test_a_run_that_has_died_promises_no_end(half_done):
    seen = Watch(half_done, lambda: BEGAN + 120 + 3600).look()
    assert seen.seconds_left is None and "Nothing has arrived for 60 minutes" in str(seen)


def test_it_ends_with_status_1_once_all_that_is_left_has_failed(half_done, capsys):
    Store(half_done).write_failures([{"dataset": "digits", "trials": 4, "cause": "no \x1b[2Jroom"}])
    assert main(["status", str(half_done), "--watch"]) == 1
    shown = capsys.readouterr().out
    assert "room" in shown and "\x1b" not in shown


def test_it_follows_a_sweep_in_s3_to_its_end(s3, capsys, monkeypatch):
    fill(small_study(2), s3, pack_size=1)
    store = Store(s3)
    store.files.delete_file(f"{store.root}/results/{store.names()[0]}")
    time.sleep(1.1)  # S3 counts whole seconds, and files of one second show no pace
    store.write_rows(last := store.names()[-1], store.read(last))
    monkeypatch.setattr("sweeps.watching.sleep", lambda _: fill(small_study(2), s3))
    assert main(["status", s3, "--watch", "--json"]) == 0
    before, after = map(json.loads, capsys.readouterr().out.splitlines())
    assert (before["stored"], after["stored"]) == (3, 4) and before["trials_per_minute"] > 0
    assert after.items() >= sweeps.status(s3).to_json().items() and len(after["leaders"]) == 2
