"""Columns that give the target away, and targets that aren't what they seem."""

import numpy as np
import pandas as pd
import pytest

import sweeps
from hybrid import BagSurvival, InputError, load_dataset
from sweeps.cli import main
from tests.cohorts import noise_bags, table

RANDOM = np.random.default_rng(0)
COUNT = 200
BAGS, LABELS = noise_bags(COUNT, size=10), np.arange(COUNT) % 2
FEATURES = tuple(f"f{number}" for number in range(6))
DEATH, LAST_SEEN = RANDOM.exponential(30, COUNT), RANDOM.uniform(10, 90, COUNT)
DIED, MONTHS = 1 * (DEATH < LAST_SEEN), np.minimum(DEATH, LAST_SEEN).round(1)


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("a", np.cumsum(RANDOM.integers(1, 5000, COUNT))),
        ("b", RANDOM.permutation(3 * COUNT)[:COUNT] + 20_240_000),
        ("block_no", RANDOM.permutation(10**6)[:COUNT]),
    ],
)
def test_a_number_that_names_the_bags_is_no_feature_unless_it_is_asked_for(name, numbers):
    frame = table(BAGS, label=LABELS, **{name: numbers})
    assert load_dataset(frame).feature_names == FEATURES
    trusted = load_dataset(frame, trust_columns=[name])
    assert name in trusted.feature_names and "like an id" in trusted.cautions[0]


def test_measurements_of_whole_bags_stay_features():
    columns = {
        "reads": RANDOM.integers(10**5, 10**7, COUNT),
        "age_years": RANDOM.normal(50 + 9 * LABELS, 12).round(),
        "marker": RANDOM.lognormal(LABELS, 1),
        "smoker": LABELS ^ (RANDOM.random(COUNT) < 0.2),
    }
    data = load_dataset(table(BAGS, label=LABELS, **columns))
    assert data.feature_names == (*columns, *FEATURES) and not data.notices


@pytest.mark.parametrize("spread", [0, 0.01])
def test_a_copy_of_the_label_in_any_unit_stops_every_way_in(spread, tmp_path):
    frame = table(BAGS, label=LABELS, z=5e-7 - 3e-7 * LABELS)
    frame["z"] += spread * 3e-7 * RANDOM.normal(size=len(frame))
    frame.to_csv(path := tmp_path / "bags.csv", index=False)
    for command in (sweeps.fit, sweeps.run):
        with pytest.raises(InputError, match=r"'z' .*equals the label"):
            command(path, tmp_path / "out")


def test_a_result_with_a_trusted_column_says_so_wherever_it_is_shown(tmp_path, capsys):

    for name, seed in (("bags", 0), ("new", 1)):
        table(noise_bags(COUNT, seed=seed), label=LABELS, z=LABELS).to_csv(
            tmp_path / name, index=False
        )
    data = '{path = "bags", trust_columns = ["z"]}'
    (tmp_path / "s.toml").write_text(f'datasets = [{data}]\ngrid = [{{method = "bag_linear"}}]')
    assert main(["run", f"{tmp_path}/s.toml", "--out", f"{tmp_path}/out", "--workers", "0"]) == 0
    sweeps.fit(tmp_path / "bags", tmp_path / "model", {"method": "bag_linear"}, trust_columns=["z"])
    shown = [
        capsys.readouterr().out,
        sweeps.write_report(tmp_path / "out", figures=False).read_text(),
        *sweeps.evaluate(tmp_path / "model", tmp_path / "new")["cautions"],
    ]
    assert len(shown) == 3 and all("equals the label" in text for text in shown)


def test_the_labels_of_instances_are_known_by_their_name_or_their_structure():
    frame = table(BAGS, label=LABELS)
    truth = frame["label"] * (RANDOM.random(len(frame)) < 0.4)
    assert load_dataset(frame.assign(tile_truth=truth)).feature_names == FEATURES
    with pytest.raises(InputError, match="'q' looks like the labels of the instances"):
        load_dataset(frame.assign(q=truth))
    weak = 1 * (RANDOM.random(len(frame)) < 0.4 + 0.1 * frame["label"])
    assert "q" in load_dataset(frame.assign(q=weak)).feature_names


@pytest.mark.parametrize(
    ("label", "time"), [("label", "OS.time"), ("label", "days"), ("outcome", "monate")]
)
def test_a_time_of_follow_up_is_no_feature_of_its_outcome(label, time):
    with pytest.raises(InputError, match=f"'{time}' looks like a time of follow-up"):
        load_dataset(table(BAGS, **{label: DIED, time: MONTHS}))


@pytest.mark.parametrize("lost", [0, 1])
def test_times_that_are_missing_for_one_outcome_stop_and_those_missing_at_random_do_not(lost):
    survival = {"time_column": "t", "event_column": "e"}
    with pytest.raises(InputError, match="'t' is empty for"):
        load_dataset(table(BAGS, e=DIED, t=np.where(lost == DIED, np.nan, MONTHS)), **survival)
    data = load_dataset(table(BAGS, e=DIED, t=np.where(LABELS, np.nan, MONTHS)), **survival)
    assert len(data.known_targets) == COUNT // 2


def test_survival_needs_one_pair_that_can_be_compared():
    y = pd.DataFrame({"time": [1, 2, 5, 5], "event": [0, 0, 1, 1]})
    with pytest.raises(InputError, match="no two bags can be compared"):
        BagSurvival("bag_linear").fit(BAGS[:4], y)
    y = y.assign(event=[0, 0, 1, 0])
    assert np.isfinite(BagSurvival("bag_linear").fit(BAGS[:4], y).score(BAGS[:4], y))


def test_many_numbers_are_classes_only_if_the_bags_or_the_user_say_so():
    numbers = np.arange(300) % 15
    amounts = table(noise_bags(300) + 0.3 * numbers[:, None, None], label=numbers)
    with pytest.raises(InputError, match="Set `task` to regression or to classification"):
        load_dataset(amounts)
    codes = table(noise_bags(300, width=15) + 3 * np.eye(15)[numbers, None], label=numbers)
    assert len(load_dataset(amounts, task="classification").classes) == 15
    assert len(load_dataset(codes).classes) == 15


def test_a_skewed_target_stops_what_gives_intervals(tmp_path):
    table(BAGS, label=10 ** (3 * RANDOM.normal(size=COUNT))).to_csv(path := tmp_path / "ki.csv")
    sweeps.fit(path, tmp_path / "model", {"method": "bag_linear"}, task="regression")
    with pytest.raises(InputError, match="Predict its logarithm"):
        sweeps.run(path, tmp_path / "out", task="regression")


def test_stray_classes_do_not_cut_the_folds_of_the_default_study(tmp_path, capsys):
    table(BAGS, label=["stray"] * 2 + ["a", "b"] * 99).to_csv(
        path := tmp_path / "a.csv", index=False
    )
    assert sweeps.run(path, tmp_path / "out", dry_run=True).wanted == 8 * 4 * 5
    assert "'stray' have too few bags" in capsys.readouterr().err


@pytest.mark.parametrize("fault", ["gaps", "errors"])
def test_an_untidy_copy_of_the_label_stops(fault):
    copy = 1.0 * LABELS[:60]
    copy[[0, 2, 4]] = np.nan if fault == "gaps" else 1
    with pytest.raises(InputError, match="'dx' all but equals the label"):
        load_dataset(table(BAGS[:60], label=LABELS[:60], dx=copy))


def test_the_label_s_one_hot_columns_stop_and_another_column_s_do_not():
    labels, sites = np.arange(COUNT) % 3, np.arange(COUNT) // 70
    assert not load_dataset(table(BAGS, label=labels, at_0=1 * (sites == 0))).notices
    with pytest.raises(InputError, match="'dx_b' marks one class"):
        load_dataset(table(BAGS, label=labels, dx_b=1 * (labels == 1)))


def test_a_number_s_rounded_copy_stops_and_its_close_correlate_does_not():
    weight, noise = np.random.default_rng(1).normal(size=(2, COUNT))
    frame = table(BAGS, label=weight, before=weight + noise / 5, coarse=weight.round())
    assert (
        "before" in load_dataset(frame, task="regression", ignore_columns=["coarse"]).feature_names
    )
    with pytest.raises(InputError, match="'coarse' is the target rounded"):
        load_dataset(frame, task="regression")


@pytest.mark.parametrize("name", ["pfs", "dfs_m", "TTE"])
def test_a_time_of_follow_up_may_have_a_short_name(name):
    with pytest.raises(InputError, match="time of follow-up"):
        load_dataset(table(BAGS, label=DIED, **{name: MONTHS}))


def test_a_zero_does_not_hide_a_skewed_target(tmp_path):
    targets = np.r_[0, np.random.default_rng(1).lognormal(0, 3, COUNT - 1)]
    table(BAGS, label=targets).to_csv(path := tmp_path / "bags.csv", index=False)
    with pytest.raises(InputError, match="Predict its logarithm"):
        sweeps.run(path, tmp_path / "out", task="regression", dry_run=True)
