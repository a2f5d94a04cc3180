"""Reading a number, a survival time or several labels, and refusing what is none."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import sweeps
from hybrid import InputError, load_dataset
from tests.catalogue import OTHER_TASKS, READING, target_bags, target_frame

SURVIVAL = {"time_column": "time", "event_column": "event"}


@pytest.mark.parametrize("task", OTHER_TASKS)
def test_a_table_a_second_table_and_a_european_file_give_the_same_data(task, tmp_path):
    frame, options = target_frame(task)
    data, targets = load_dataset(frame, **options), target_bags(task)[1]
    assert_array_equal(data.labels.reshape(80, -1), targets)
    assert data.feature_names == ("f1", "f2", "f3", "f4") and not data.cautions
    frame.to_csv(tmp_path / "european.csv", sep=";", decimal=",", index=False)
    frame[["bag", *targets]].drop_duplicates()[::-1].to_csv(tmp_path / "labels.csv", index=False)
    for other in (
        load_dataset(tmp_path / "european.csv", **options),
        load_dataset(frame, labels=tmp_path / "labels.csv", **options),  # copies stay no features
    ):
        assert other.fingerprint == data.fingerprint
    frame.loc[frame["bag"] == "b1", targets.columns[-1]] = 1 - targets.iloc[1, -1]
    assert load_dataset(frame, **options).fingerprint != data.fingerprint


def test_censoring_is_the_opposite_of_an_event_and_the_count_is_told():
    frame, _ = target_frame("survival")
    events = frame.groupby("bag")["event"].first().sum()
    data = load_dataset(frame, **SURVIVAL)
    flipped = frame.assign(event=1 - frame["event"]).rename(columns={"event": "censorship"})
    other = load_dataset(flipped, time_column="time", censored_column="censorship")
    assert other.fingerprint == data.fingerprint and not other.cautions
    assert f"{events} events and {80 - events} censored" in other.notices[0]
    assert sweeps.inspect(frame, **SURVIVAL)["events"] == events
    with pytest.raises(InputError, match=r"says the opposite. Name it with `censored_column`"):
        load_dataset(flipped, time_column="time", event_column="censorship")


def changed(task, column, value, rows="b3"):
    frame = target_frame(task)[0].astype({column: object})
    frame.loc[frame["bag"].str.fullmatch(rows), column] = value
    return frame


@pytest.mark.parametrize(
    ("task", "change", "message"),
    [
        ("regression", ("pki", ">10000"), r"row \d+, column 'pki' holds '>10000'.*only a limit"),
        ("regression", ("pki", "1,234"), "decimals or thousands"),
        ("regression", ("pki", np.inf), "finite"),
        ("regression", ("pki", 7, ".*"), "constant"),
        ("survival", ("time", -2), "column 'time' holds '-2.0', but a time can't be negative"),
        ("survival", ("event", 2), "holds '2'. Write 1 for an event"),
        ("survival", ("event", "Ill"), "holds 'Ill'"),
        ("survival", ("event", 0, ".*"), "no event.*`censored_column`"),
        ("multilabel", ("dog", 0, ".*"), "'dog' is never positive"),
        ("multilabel", ("dog", -1), "holds '-1.0'"),
    ],
)
def test_a_bad_target_is_refused_by_name(task, change, message):
    with pytest.raises(InputError, match=message):
        load_dataset(changed(task, *change), **READING[task])


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("survival", {"time_column": "time"}, "tools disagree"),
        ("survival", SURVIVAL | {"censored_column": "f1"}, "tools disagree"),
        (
            "survival",
            SURVIVAL | {"feature_columns": ["f1", "time"]},
            "'time' is a part of the target",
        ),
        ("survival", SURVIVAL | {"task": "regression"}, "is for survival"),
        ("regression", {"label_column": "pki"}, "measurements.*`task` to regression"),
        ("regression", {"task": "regression"}, "Name it with `label_column`"),
        ("multilabel", {"task": "multilabel"}, "List them"),
        ("multilabel", {"label_column": "cat,dog"}, "set `task` to multilabel"),
    ],
)
def test_options_that_leave_the_target_in_doubt_are_refused(task, options, message):
    with pytest.raises(InputError, match=message):
        load_dataset(target_frame(task)[0], **options)


def test_a_bag_with_two_numbers_is_refused_and_one_with_half_a_survival_has_none():
    frame, options = target_frame("regression")
    frame.loc[0, "pki"] = 1.5
    with pytest.raises(InputError, match=r"bag 'b0' has both 1\.5 and"):
        load_dataset(frame, **options)
    data = load_dataset(changed("survival", "event", None), **SURVIVAL)
    assert np.flatnonzero(np.isnan(data.labels).all(axis=1)).tolist() == [3]


@pytest.mark.parametrize(
    ("task", "leak", "message"),
    [
        ("regression", lambda frame: 10 ** (-frame["pki"] / 100), "same order as the target"),
        ("survival", lambda frame: frame["time"] / 12, "same order as the target"),
        ("survival", lambda f: f["time"].where(f["event"] == 1), "by where it is missing"),
        ("survival", lambda f: f["f4"].where(f["event"] == 1), "by where it is missing"),
        ("survival", lambda frame: 1 - frame["event"], "equals the event"),
        ("multilabel", lambda frame: frame["owl"].fillna(0), "equals the label"),
    ],
)
def test_a_feature_made_from_the_target_stops_the_reading_unless_it_is_trusted(task, leak, message):
    frame, options = target_frame(task)
    with pytest.raises(InputError, match=f"'leak' .*{message}"):
        load_dataset(frame.assign(leak=leak), **options)
    (caution,) = load_dataset(frame.assign(leak=leak), trust_columns=["leak"], **options).cautions
    assert "'leak'" in caution and message in caution


def test_a_format_without_columns_gives_its_label_as_the_number(tmp_path):
    rows = [f"{n}:{n // 2}:{n // 2 / 4} 1:{n % 3 + 1} 2:{n}" for n in range(12)]
    (path := tmp_path / "bags.svm").write_text("\n".join(rows))
    assert_array_equal(load_dataset(path, task="regression").y, np.arange(6) / 4)
    with pytest.raises(InputError, match="Give a table"):
        load_dataset(path, **SURVIVAL)


def test_the_target_s_columns_are_left_out_of_other_files_by_name_and_never_by_number(tmp_path):
    frame, _ = target_frame("regression", 20)
    about, labels = frame[["bag", "pki"]].drop_duplicates(), tmp_path / "about.csv"
    about.to_csv(labels, header=False, index=False)
    frame.drop(columns="pki").to_csv(tmp_path / "bags.csv", header=False, index=False)
    options = {"task": "regression", "labels": labels}
    data = load_dataset(tmp_path / "bags.csv", bag_column="1", label_column="2", **options)
    assert data.bags.features == 4
    about.rename(columns={"pki": "activity"}).to_csv(labels, index=False)
    (tmp_path / "each").mkdir()
    for name, rows in frame.rename(columns={"pki": "activity"}).groupby("bag"):
        rows.drop(columns="bag").to_csv(tmp_path / f"each/{name}.csv", index=False)
    assert load_dataset(tmp_path / "each", **options).feature_names == ("f1", "f2", "f3", "f4")


def test_the_real_cohorts_are_read_as_they_lie(data_dir):
    cohorts = data_dir.parent / "cohorts"
    if not cohorts.exists():
        pytest.skip("the cohorts are absent: they belong in `cohorts`, beside HYBRID_MIL_DATA")
    birds = sweeps.inspect(cohorts / "multilabel/miml_birds.arff")
    assert (birds["task"], len(birds["labels"]), birds["features"]) == ("multilabel", 19, 38)
    kidney = cohorts / "tcga_kidney"
    data = load_dataset(
        kidney / "pt_files",
        labels=kidney / "tcga_kidney_subset.csv.zip",
        bag_column="case_id",
        time_column="survival_months",
        censored_column="censorship",
        split_files=kidney / "survival_splits_kirc",
    )
    tested = pd.unique(np.concatenate([split.test for split in data.splits.folds.values()]))
    assert (len(tested), data.labels[tested, 1].sum()) == (334, 89)
