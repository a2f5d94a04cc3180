import html
import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from sklearn import metrics

import sweeps
from hybrid.tasks.classification import AUC
from sweeps.report import escape
from sweeps.report.analysis import Analysis
from sweeps.report.compose import compose, printed
from sweeps.report.loading import load_results
from sweeps.report.summary import pooled_scores, summarise
from tests.catalogue import long_frame
from tests.made_up import made_up, separated
from tests.stores import fill, rows_of

NAMES = ["<b>", "a|b", "50%_x", "$x", "=1+1", "[ž]\\ & 猫"]


def test_the_table_by_hand_with_its_gaps_in_view(tmp_path):
    outcomes = [
        {"test_auc": 0.7},
        {"test_auc": 0.8},
        {"test_auc": 0.9},
        {"test_auc": None},
        {"status": "diverged"},
        None,
    ]
    table = printed(made_up(tmp_path, [{}], lambda data, settings, seed, _: outcomes[seed]))
    assert "partial" in table and "80.0 ± 10.0 (n=3, 1 diverged, 1 undefined, 1 missing)" in table


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (None, "partial: 0 of 12"),
        ({"status": "diverged"}, "12 trials diverged"),
        ({"test_auc": None}, "12 trials have no AUC"),
    ],
)
def test_a_report_with_no_auc_at_all_says_why(scores, message, tmp_path):
    results = made_up(tmp_path, [{"alpha": [0.5, 1.0]}], lambda *_: scores)
    assert "– (n=0, 6 " in printed(results)
    assert message in sweeps.write_report(tmp_path).read_text()


def test_rows_that_differ_in_any_setting_are_never_pooled(tmp_path):
    grids = [
        {"patience": [7, 100], "validation_fraction": 0.1},
        {"beta": [1, 1.0000001], "method": "separate_vae"},
    ]
    summary = summarise(
        made_up(tmp_path, grids, lambda data, s, *_: {"test_auc": s["patience"] / 100})
    )
    assert summary["setting"].is_unique and summary["n"].tolist() == [6] * 4
    assert summary["test_auc_mean"].tolist() == pytest.approx([0.07, 1, 1, 1])


def test_ranks_are_averaged_over_data_sets(tmp_path):
    def shift(data, settings):
        return {"digits": [1, 2, 3], "digits-3": [2, 1, 3]}[data][settings["xi"] - 1] / 2

    separated(tmp_path, [{"xi": [1, 2, 3]}], shift, ["digits", "digits-3"])
    ranks = pd.read_csv(sweeps.write_report(tmp_path, figures=False).with_name("ranks.csv"))
    assert ranks["average_rank"].tolist() == [1, 2.5, 2.5]


def test_sampled_and_categorical_settings_get_their_figures(tmp_path):
    grids = [
        {
            "learning_rate": {"low": 1e-4, "high": 0.1, "log": True},
            "xi": {"low": 2, "high": 99},
            "samples": 6,
        }
    ]
    grids += [{"pooling": ["mean", "max"], "weight_decay": [0, 0.01, 1]}]
    made_up(tmp_path, grids, lambda *_: {})
    drawn = {path.stem for path in sweeps.write_report(tmp_path).parent.glob("figures/auc-*.png")}
    assert drawn == {
        f"auc-{key}-digits" for key in ("learning_rate", "xi", "pooling", "weight_decay")
    }


def test_a_baseline_can_be_named_and_label_budgets_are_not_mixed(tmp_path):
    grids = [{"method": ["hdgm", "mind"], "labelled_fraction": [0.5, 1.0]}]
    results = made_up(
        tmp_path, grids, lambda *_: {"test_auc": 0.5}, report={"baseline": {"method": "mind"}}
    )
    assert Analysis(results, [AUC]).differences(AUC)["baseline"].tolist() == [
        "mind labelled_fraction=0.5",
        "mind",
    ]


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """A real study, with awkward names everywhere."""
    folder = tmp_path_factory.mktemp("real")
    long_frame(30, NAMES[3:5]).to_csv(folder / "a.csv", index=False)
    long_frame(30, NAMES[:3]).to_csv(folder / "b.csv", index=False)
    study = {
        "name": " ".join(NAMES),
        "description": "</p><script>alert(1)</script> ``` \\end{document}",
        "datasets": [
            {"path": str(folder / "a.csv"), "name": "=1+1 $x <b>"},
            {"path": str(folder / "b.csv"), "name": "a|b 50%_x [ž]\\"},
        ],
        "splits": {"kind": "kfold", "folds": 3, "repeats": 2, "inits": 2},
        "grid": [{"alpha": [1.0, 0.5], "xi": [2, 4], "steps": 60, "select": {"inner_folds": 2}}],
    }
    out = fill(study, folder / "out")
    sweeps.write_report(out)
    return out


def test_names_stay_text_in_every_format(real):
    report, names = real / "report", list(json.loads((real / "study.json").read_text())["datasets"])
    source = (report / "index.html").read_text()
    page = BeautifulSoup(source, "html.parser")
    assert page.h1.text == " ".join(NAMES) and not page.find(["b", "script", "link"])
    assert [
        cell.text for cell in page.find("h2", string="Scores").find_next("table").find_all("th")
    ] == ["Setting", *names]
    assert all(image["src"].startswith("data:image/png") for image in page.find_all("img"))
    assert not re.search("https?://", source)

    header = next(
        line
        for line in (report / "report.md").read_text().splitlines()
        if line.startswith("| Setting") and "Verdict" not in line
    )
    cells = re.split(r"(?<!\\)\|", header)[2:-1]
    assert (
        "<" not in header
        and [html.unescape(re.sub(r"\\(.)", r"\1", c.strip())) for c in cells] == names
    )
    assert set(pd.read_csv(report / "auc.csv")["dataset"]) == {"'" + names[0], names[1]}
    kinds = {path.stem.rpartition("-")[0].split("-")[0] for path in report.glob("figures/*.pdf")}
    assert kinds == {
        "term",
        "auc",
        "ce",
        "heat",
        "differences",
        "roc",
        "pr",
        "calibration",
        "confusion",
    }


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_and_each_table_needs_only_booktabs(real, tmp_path):
    tables = "\n\n".join(
        path.read_text() for path in real.glob("report/*.tex") if path.stem != "report"
    )
    everything = escape.latex("".join(map(chr, range(1, 400))))
    (tmp_path / "tables.tex").write_text(
        f"\\documentclass{{article}}\\usepackage{{booktabs}}\\begin{{document}}{tables}\n{everything}\\end{{document}}"
    )
    for source in (real / "report/report.tex", tmp_path / "tables.tex"):
        command = [
            "pdflatex",
            "-halt-on-error",
            "-interaction=batchmode",
            f"-output-directory={tmp_path}",
            source,
        ]
        assert subprocess.run(command, cwd=source.parent, capture_output=True).returncode == 0, (
            tmp_path / f"{source.stem}.log"
        ).read_text(errors="replace")[-2000:]


def test_the_report_needs_only_the_parquet_files(real, tmp_path):
    shutil.copytree(real / "results", tmp_path / "results")
    alone, whole = (
        pd.read_csv(page.with_name("auc.csv"))
        for page in (sweeps.write_report(tmp_path, figures=False), real / "report/index.html")
    )
    assert sorted(alone["test_auc_mean"]) == sorted(whole["test_auc_mean"])


def test_tables_of_a_real_study_agree_with_pandas(real):
    results, rows = load_results(real), rows_of(real)
    name, tables = (
        next(iter(results.datasets)),
        {t.name: t.data for t in compose(results, False).tables},
    )
    trials = rows[rows["dataset"] == name]
    means = trials.groupby("settings")["test_auc"].mean()
    selection = tables["selection"].iloc[0]
    assert selection["nested_auc"] == pytest.approx(
        trials.loc[trials["method"] == "nested", "test_auc"].mean()
    )
    assert selection["best_on_test_auc"] == pytest.approx(
        means[~means.index.str.contains("nested")].max()
    )
    assert set(Analysis(results, [AUC]).differences(AUC)["splits"]) == {
        6
    }  # initialisations are no further splits
    assert len(tables["variance"]) == 10

    repeats = [
        metrics.roc_auc_score(
            np.concatenate(r["test_labels"].tolist()),
            [b - a for trial in r["test_logits"] for a, b in trial],
        )
        for _, r in trials[trials["settings"] == means.index[0]].groupby(["split_seed", "init"])
    ]
    assert pooled_scores(results)[name, means.index[0]] == pytest.approx(np.mean(repeats))


def test_abmil_s_name_leaves_out_the_weight_of_a_term_that_it_lacks(tmp_path):
    grids = [{"method": "abmil"}, {"method": "hdgm", "network": "abmil"}]
    results = separated(tmp_path, grids, lambda *_: 1.0, repeats=1)
    assert list(results.names.values()) == ["ABMIL", "ABMIL + HDGM α=0.5"]
