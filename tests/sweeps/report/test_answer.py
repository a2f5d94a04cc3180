"""What a report concludes, from stores whose truth is known."""

import re
import shlex
import shutil
import tomllib

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

import sweeps
from hybrid import InputError
from hybrid.storage.migrations.store import result_columns
from hybrid.tasks.classification import AUC
from hybrid.tasks.metrics import log_odds
from sweeps.cli import main
from sweeps.report.analysis import Analysis
from sweeps.report.answer import answer
from sweeps.report.loading import load_results
from sweeps.report.wording import with_interval
from sweeps.store.schema import FORMAT_KEY, conformed
from tests.catalogue import long_frame
from tests.made_up import separated
from tests.stores import fill, small_study
from tests.test_published import REPORTS


def page(out):
    return sweeps.write_report(out, figures=False).with_name("report.md").read_text()


def test_the_headline_averages_over_widths_and_data_sets(tmp_path):
    def shift(data, settings):
        gain = {"digits": 1, "digits-3": 0}[data] * (settings.method == "hdgm")
        return 0.5 + settings["xi"] / 20 + gain

    grids = [{"alpha": [1.0, 0.5], "xi": [4, 10]}]
    analysis = Analysis(separated(tmp_path, grids, shift, ["digits", "digits-3"]), [AUC])
    pairs = analysis.differences(AUC)
    assert pairs[["setting", "baseline", "verdict"]][:3].to_numpy().tolist() == [
        ["D ξ=4", "D ξ=10", "worse"],
        ["HDGM α=0.5 ξ=4", "D ξ=4", "better"],
        ["HDGM α=0.5 ξ=10", "D ξ=10", "better"],
    ]
    terms, means = analysis.terms(AUC), analysis.summary["test_auc_mean"].to_numpy()
    assert terms["verdict"].tolist() == ["better", "equivalent", "better"]
    gain = means[2:4].mean() - means[:2].mean()
    assert terms["difference"].tolist() == pytest.approx([gain, 0, gain / 2], abs=1e-7)
    lead, best, advice = answer(analysis).top
    assert (
        f"of HDGM raises the AUC ({50 * gain:+.1f} points" in lead and "better on digits." in lead
    )
    assert advice.startswith("Use HDGM α=0.5 ξ=10: across 2 data sets")
    assert "corrected for picking the best" in best and best in page(tmp_path)


def test_rounding_gives_no_difference_the_wrong_sign():
    assert with_interval(AUC, -3e-4, -1e-3, -5e-7, "+") == "0.0 (-0.1 to -0.00005)"
    assert with_interval(AUC, 0.012, 0, 0.024, "+") == "+1.2 (0.0 to +2.4)"


def test_a_ruinous_weight_is_named_and_left_out_of_the_average(tmp_path):
    grids = [{"method": "discriminative"}, {"method": "hybrid_vae", "nu": [1, 10, 1e3, 1e5]}]
    separated(tmp_path, grids, lambda _, s: 0.2 if s.values.get("nu", 99) < 99 else 2)
    text = page(tmp_path)
    assert "changes the AUC by less than 2 points (0.0 points" in text
    assert "begins to hurt at ν=10 on digits" in text


def test_only_a_true_twin_counts_and_the_grid_shown_supplies_it(tmp_path):
    grids = [
        {"method": "discriminative", "steps": 3},
        {"alpha": [0.2, 0.5], "steps": 500, "xi": [2, 3]},
    ]
    separated(tmp_path / "a", grids, lambda _, s: s["steps"] / 250)
    text = page(tmp_path / "a")
    assert "can't say whether the generative term helps" in text and "raises" not in text
    added = tomllib.loads(text.split("```")[1])["grid"]
    assert added == [{"method": "discriminative", "xi": [2, 3], "steps": 500}]
    separated(tmp_path / "b", grids + added, lambda _, s: s["steps"] / 250)
    assert "changes the AUC by less than 2 points" in page(tmp_path / "b")


def test_a_setting_with_fewer_splits_is_never_the_highest(tmp_path, capsys):
    grids = [{"method": "mind"}, {"method": "miles"}, {"method": "set_kernel", "repeats": 2}]
    separated(tmp_path, grids, lambda _, s: {"mind": 0, "miles": 2, "set_kernel": 3}[s.method])
    text = page(tmp_path)
    assert (
        "miles scored best of the 2 settings with 6 trials" in text
        and "Use miles:" not in text
        and "set_kernel on digits" in text
    )
    model = sweeps.fit("digits", tmp_path / "model", {"keep_instances": True}, sweep=tmp_path)
    assert model.method == "set_kernel"  # on shared splits


@pytest.mark.parametrize(
    ("noise", "step"),
    [({"per_trial": 1.0}, "More repeats would help"), ({"per_bag": 1.0}, "only more bags")],
)
def test_after_can_t_tell_comes_the_step_that_would_help(noise, step, tmp_path):
    results = separated(tmp_path, [{"alpha": [1.0, 0.5]}], lambda *_: 1.5, repeats=20, **noise)
    (row,) = Analysis(results, [AUC]).terms(AUC).itertuples()
    text = page(tmp_path)
    assert row.verdict == "can't tell" and step in text
    assert f"could show is {50 * (row.high - row.low):.1f} points" in text


def test_a_study_names_its_rows_and_gets_a_table_for_a_paper(tmp_path):
    grids = [{"name": "Ours & co", "xi": [2, 3]}, {"name": "Baseline", "method": "mind"}]
    separated(tmp_path, grids, lambda *_: 1)
    page(tmp_path)
    table = pd.read_csv(tmp_path / "report/paper.csv")
    assert table["setting"].tolist() == ["Ours & co ξ=2", "Ours & co ξ=3", "Baseline"]
    mean, low, high = 100 * table.iloc[2, 2:5]
    assert low < 76.0 < high  # the true AUC of a shift of 1
    assert (
        f"Baseline & \\underline{{{mean:.1f} ({low:.1f} to {high:.1f})}}"
        in (tmp_path / "report/paper.tex").read_text()
    )


@pytest.fixture(scope="module")
def grouped(tmp_path_factory):
    """Noise, in three classes, with two bags for each patient."""
    folder = tmp_path_factory.mktemp("grouped")
    frame = long_frame(60)
    patient = frame["bag"].astype(int) // 2
    frame.assign(patient=patient, label=patient % 3).to_csv(folder / "bags.csv", index=False)
    study = small_study(steps=300, learning_rate=0.03) | {"datasets": [folder / "bags.csv"]}
    return fill(study | {"splits": {"kind": "kfold", "folds": 3, "repeats": 5}}, folder / "out")


def test_a_notebook_gets_the_report_s_numbers(grouped):
    results = sweeps.read_results(grouped)
    a, b = (results.predictions(method=method) for method in ("hdgm", "discriminative"))
    assert list(a.columns) == ["split", "bag", "label", "score", "group"]
    assert (a["bag"].astype(int) // 2 == a["group"]).all() and a["split"].nunique() == 15
    first, stored = a[a["split"] == 0], results.trials.query("alpha == 0.5")["test_auc"].iloc[0]
    areas = [
        roc_auc_score(first["label"] == c, log_odds(np.stack(first["score"]))[:, c])
        for c in range(3)
    ]
    assert np.mean(areas) == pytest.approx(stored)
    text = page(grouped)
    for metric in ("auc", "ce", "pr_auc", "accuracy", "balanced_accuracy"):
        compared = sweeps.compare(a, b, metric)
        row = pd.read_csv(grouped / f"report/differences-{metric.replace('_', '-')}.csv").iloc[0]
        assert [compared.difference, compared.low, compared.high] == pytest.approx(
            row[["difference", "low", "high"]].tolist(), abs=1e-5
        )
    assert "60 bags form 30 groups (by patient)" in text and "overfit grossly" in text
    with pytest.raises(InputError, match=r"2 settings match\. Also give method, alpha"):
        results.predictions(steps=300)


def as_format_1(out, target):
    """With no record of the groups, as the release wrote it."""
    shutil.copytree(out, target, ignore=shutil.ignore_patterns("report"))
    for path in target.glob("results/*"):
        rows = conformed(pq.read_table(path), pa.schema(result_columns(1)))
        pq.write_table(rows.replace_schema_metadata({FORMAT_KEY: "1"}), path)
    return target


def test_an_old_store_s_groups_are_read_off_its_splits_if_there_are_enough(grouped, tmp_path):
    def interval(out):
        return Analysis(load_results(out), [AUC]).terms(AUC)[["low", "high"]].iloc[0].tolist()

    assert interval(as_format_1(grouped, tmp_path / "old")) == pytest.approx(
        interval(grouped), abs=0.01
    )
    study = tomllib.loads((grouped / "study.toml").read_text())
    study["splits"]["repeats"] = 1
    few = as_format_1(fill(study, tmp_path / "new"), tmp_path / "few")
    assert "There are no intervals for bags" in page(few)


def test_a_dictionary_is_rerun_by_the_command_that_its_report_prints(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    long_frame().to_csv("bags.csv", index=False)
    fill(small_study(1, datasets=["bags"]) | {"datasets": ["bags.csv"]}, "out")
    command = re.search("hybrid-mil (run .*)", page("out"))[1]
    monkeypatch.chdir(tmp_path / "out/results")
    assert main([*shlex.split(command.replace("DIR", "../../again")), "--workers", "0"]) == 0
    assert (
        sweeps.read_results("../../again")
        .trials["test_ce"]
        .equals(sweeps.read_results("..").trials["test_ce"])
    )


def test_the_default_study_fits_the_data(tmp_path):
    assert sweeps.run("digits", tmp_path / "new", dry_run=True).wanted == 8 * 20


def test_the_published_trials_get_the_verdicts_that_they_deserve(tmp_path):
    results = sweeps.read_results(REPORTS / "follow-up")
    d, raw, hdgm = (
        results.predictions(dataset="musk1", method=method, scaling=scaling)
        for method, scaling in (
            ("discriminative", "standard"),
            ("discriminative", "none"),
            ("hdgm", "standard"),
        )
    )
    assert [sweeps.compare(d, raw).verdict, sweeps.compare(hdgm, d).verdict] == [
        "better",
        "equivalent",
    ]
    table = Analysis(results, [AUC]).differences(AUC)
    worst = table.loc[table["difference"].idxmin()]
    assert (round(100 * worst["difference"], 1), worst["verdict"]) == (-42.0, "worse")
    decided = (table["low"] > 0) | (table["high"] < -1e-9)
    assert decided.equals(table["verdict"].isin(["better", "worse"]))
