"""What a clinical paper takes from a report, worked out again from predictions.csv."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sksurv.compare import compare_survival
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

import sweeps
from hybrid import InputError, load_dataset
from tests.cohorts import folder, noise_bags, table
from tests.stores import fill

PATIENT = np.arange(240) // 2
RANDOM = np.random.default_rng(0)
SITE, SEX, AGE = (
    of[PATIENT]
    for of in (np.arange(120) % 3, np.arange(120) % 2, 40 + RANDOM.integers(40, size=120))
)
IS_ILL = (RANDOM.random(120) < 0.15 + 0.35 * (np.arange(120) % 3))[PATIENT]
MONTHS = RANDOM.exponential(np.where(IS_ILL[::2], 10, 60)).round(1)[PATIENT]
BAGS = noise_bags(240) + 0.7 * (IS_ILL * SEX)[:, None, None]  # so only one sex can be told
SPLITS = {"kind": "kfold", "folds": 4, "repeats": 2}


def report(tmp_path, options, grid, figures=False, site=SITE, **keys):
    columns = {
        "slide_id": [f"TCGA-A{site[n]}-{PATIENT[n]:04}-01Z-00-DX{n % 2}" for n in range(240)],
        "label": np.where(np.arange(240) < 4, "other", np.where(IS_ILL, "=ill", "well")),
        "sex": np.array(["f", "m"])[SEX],
        "age": AGE,
        "born": [f"1950-01-{patient}" for patient in PATIENT],
        "seen": [f"2001-02-0{patient % 3 + 1}" for patient in PATIENT],
        "relapse_date": 20010201 + PATIENT % 3,
        "last_updated": 20010201 + PATIENT % 2,
        "DoseDate": 20010201 + PATIENT % 4,
        "was_sedated": np.where(PATIENT % 4, "lightly", "never"),
        "job": np.where(PATIENT == 7, "astronaut", "clerk"),
        "months": MONTHS,
        "died": PATIENT % 5 > 0,
    }
    entry = {"path": tmp_path / "a", **folder(tmp_path / "a", BAGS, **columns), **options}
    out = fill({"datasets": [entry], "splits": SPLITS, "grid": [grid]}, tmp_path / "out")
    page = sweeps.write_report(out, figures=figures, **keys)
    return page.read_text(), lambda name: pd.read_csv(page.with_name(f"{name}.csv"))


def test_classes(tmp_path):
    options = {"classes": ["=ill", "well"], "positive_class": "=ill"}
    page, read = report(
        tmp_path, options, {"method": "bag_linear"}, figures=True, by=["sex", "age"]
    )
    rows = read("predictions")
    assert len(rows) == 2 * 236 and (rows["patient"] == rows["bag"].str[:12]).all()
    assert set(rows["target"]) == {"'=ill", "well"}

    def of_trial(trial):
        is_ill, is_called = trial["target"] != "well", trial["score"] > trial["threshold"]
        return pd.Series(
            {
                "auc": metrics.roc_auc_score(is_ill, trial["score"]),
                "brier": metrics.brier_score_loss(is_ill, trial["p_=ill"]),
                "sensitivity": metrics.recall_score(is_ill, is_called),
                "specificity": metrics.recall_score(~is_ill, ~is_called),
                "ppv": metrics.precision_score(is_ill, is_called),
                "npv": metrics.precision_score(~is_ill, ~is_called),
            }
        )

    expected = rows.groupby(["repeat", "fold"]).apply(of_trial, include_groups=False).mean()
    assert read("auc")["test_auc_mean"].item() == pytest.approx(expected.pop("auc"), abs=1e-5)
    decisions = read("decisions").iloc[0]
    assert decisions[expected.index].to_dict() == pytest.approx(expected.to_dict(), abs=1e-5)
    assert all(
        decisions[f"{k}_low"] < decisions[k] < decisions[f"{k}_high"] for k in expected.index
    )

    subgroups = read("subgroups").set_index("subgroup")
    men = rows[rows["patient"].str[-4:].astype(int) % 2 == 1]
    assert subgroups["auc"]["m"] == pytest.approx(
        metrics.roc_auc_score(men["target"] != "well", men["score"]), abs=1e-5
    )
    assert "differs between the subgroups of sex" in page
    assert "is not shown to differ between the subgroups of age" in page
    assert read("sites")["sites"].item() == 3 and "the site alone gives an AUC" in page
    assert read("flow")["Bags"].tolist() == [240, 4, 236]
    cohort = read("cohort").set_index("What")["Value"]
    assert (cohort["Patients or groups"], cohort["sex: m"]) == ("118", "59 (50%)")
    assert "2 repeats of stratified 4-fold cross-validation" in page
    assert b"/Type3" not in (tmp_path / "out/report/figures/roc-a.pdf").read_bytes()

    with pytest.raises(InputError, match="'born' is not among the columns"):
        sweeps.write_report(tmp_path / "out", by="born")
    stored = (tmp_path / "out/study.json").read_text()
    assert "clerk" in stored and "lightly" in stored
    assert not any(s in stored for s in ("1950-01", "2001-02", "20010201", "astronaut"))
    sweeps.export(tmp_path / "out", tmp_path / "shared")
    (shared,) = json.loads((tmp_path / "shared/study.json").read_text())["datasets"].values()
    assert not shared["per_bag"]["subgroups"]


def test_sites_with_one_class_each_leave_a_shortcut_open(tmp_path):
    options = {"classes": ["=ill", "well"]}
    page, read = report(tmp_path, options, {"method": "bag_linear"}, site=SITE + 3 * IS_ILL)
    assert read("sites")["site_alone"].item() == 1 and np.isnan(read("sites")["within"].item())
    assert "over all bags. Too few sites have bags with different targets" in page


def test_a_table_for_a_paper_carries_the_caution_of_an_overruled_check(tmp_path):
    for name, options in {"sound": {}, "cut": {"group_column": "none"}}.items():
        (tmp_path / name).mkdir()
        report(tmp_path / name, {"classes": ["=ill", "well"], **options}, {"method": "bag_linear"})
    sound, cut = ((tmp_path / n / "out/report/paper.tex").read_text() for n in ("sound", "cut"))
    assert "footnotesize" not in sound
    assert r"as group\_column is none, so the scores may be too good" in cut
    if shutil.which("pdflatex"):
        start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        (tmp_path / "cut.tex").write_text(start + cut + r"\end{document}")
        subprocess.run(["pdflatex", "-halt-on-error", "cut.tex"], cwd=tmp_path, check=True)


def test_survival(tmp_path):
    options = {"time_column": "months", "event_column": "died", "covariates": ["age", "sex"]}
    _, read = report(tmp_path, options, {"method": "bag_linear", "use": "bags"}, figures=True)
    rows = read("predictions")
    each = [
        concordance_index_censored(trial["event"] == 1, trial["time"], trial["score"], 0)[0]
        for _, trial in rows.groupby(["repeat", "fold"])
    ]
    assert read("c-index")["test_c_index_mean"].item() == pytest.approx(np.mean(each), abs=1e-5)
    rows["excess"] = rows["score"] - rows["threshold"]
    patients = rows.groupby("patient")[["time", "event", "excess"]].mean()
    y = Surv.from_arrays(patients["event"] == 1, patients["time"])
    groups = read("risk-groups").iloc[0]
    assert groups["plain_p"] == pytest.approx(compare_survival(y, patients["excess"] > 0)[1], 1e-4)
    assert (groups["patients"], groups["events"], groups["adjusted_patients"]) == (120, 96, 120)
    assert groups["p"] > groups["plain_p"] and groups["ratio_low"] < groups["plain_ratio_low"]
    assert groups["adjusted"] != groups["ratio"] and len(read("auc-over-time")) == 3
    median = read("cohort").set_index("What")["Value"]["age"].split()[0]
    assert float(median) == np.median(AGE)


def test_methods_are_compared_by_their_instance_scores(tmp_path):
    labels, bags = np.arange(80) % 2, noise_bags(80)
    truth = (np.arange(5) < 2) & (labels[:, None] == 1)
    rows = table(bags + truth[..., None], label=labels).assign(truth=truth.ravel().astype(int))
    rows.loc[4::10, "truth"] = -1
    rows.to_csv(path := tmp_path / "a.csv", index=False)
    grids = [{"method": "bag_linear"}, {"steps": 1}]
    entry = {"path": path, "instance_label_column": "truth"}
    out = fill({"datasets": [entry], "splits": SPLITS, "grid": grids}, tmp_path / "out")
    assert sweeps.read_results(out).datasets["a"]["features"] == 6
    shown = pd.read_csv(sweeps.write_report(out, figures=False).with_name("instances.csv"))
    assert shown["verdict"].tolist() == ["highest", "worse"] * 2
    stored = sweeps.read_results(out).trials.query("method == 'bag_linear'")
    means = stored[["test_instance_auc", "test_within_bag_auc"]].mean()
    assert shown["score"][::2].tolist() == pytest.approx(means.tolist(), abs=1e-5)

    options = {"instance_label_column": "truth"}
    model = sweeps.fit(rows[:200], tmp_path / "model", {"method": "bag_linear"}, **options)
    evaluation, new = sweeps.evaluate(model, rows[200:], **options), rows[200:]
    new = new.assign(score=np.concatenate(model.instance_scores((bags + truth[..., None])[40:])))
    known = new[new["truth"] >= 0]
    within = [
        metrics.roc_auc_score(b["truth"], b["score"])
        for _, b in known.query("label == 1").groupby("bag")
    ]
    pooled = metrics.roc_auc_score(known["truth"], known["score"])
    assert evaluation["instance_auc"]["value"] == pytest.approx(pooled)
    assert (
        evaluation["within_bag_auc"]["low"]
        < np.mean(within)
        == pytest.approx(evaluation["within_bag_auc"]["value"])
    )


@pytest.mark.parametrize("words", [("1", "0"), ("ill", "other")])
@pytest.mark.parametrize("other_class", ["healthy", "well"])
def test_telling_instances_may_be_of_either_class(words, other_class):
    is_ill = np.arange(20) % 2 == 1
    is_telling = ((np.arange(5) < 2) & is_ill[:, None]).ravel()
    rows = table(noise_bags(20), label=np.where(is_ill, "ill", other_class))
    rows["truth"] = np.where(np.arange(100) == 4, "-1", np.where(is_telling, *words))
    data = load_dataset(rows, instance_label_column="truth")
    ill = list(data.classes).index("ill")
    expected = np.where(np.arange(100) == 4, -1, np.where(is_telling, ill, 1 - ill))
    assert data.instance_labels.tolist() == expected.tolist()
