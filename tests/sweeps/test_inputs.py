"""Covariates, several inputs and nested data, from a study to an explanation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sweeps
from hybrid import BagClassifier, InputError
from hybrid.seeds import stream
from sweeps.cli import main
from sweeps.plan.default_study import default_study
from sweeps.report.analysis import Analysis
from sweeps.report.answer import answer
from sweeps.report.inputs import best_against_best
from tests.made_up import made_up
from tests.patients import inner_lists, patient_table, patients, write_bags, write_json
from tests.stores import fill, rows_of

LINEAR = {"method": "bag_linear"}


@pytest.fixture
def cohort(tmp_path):
    """Return a function that writes a cohort whose input conch tells, and gives its options."""

    def write(seed=0, count=120):
        (folder := tmp_path / f"cohort{seed}").mkdir()
        bags, about = patients(count, seed)
        about.to_csv(folder / "clinical.csv", index=False)
        conch = patients(count, seed + 5, bag_shift=0.5)[0][:, :3]
        return {
            "path": write_bags(folder / "uni", bags, about["bag"]),
            "labels": folder / "clinical.csv",
            "inputs": {"conch": write_bags(folder / "conch", conch, about["bag"])},
        }

    return write


@pytest.mark.slow
def test_a_study_on_ray_says_what_adds_and_which_encoder_wins(cohort, tmp_path):
    entry = cohort() | {"covariates": ["age", "stage"], "external": cohort(1, 40) | {"name": "far"}}
    uses = ["bags", "conch", "covariates", "covariates+bags", "conch+covariates"]
    study = {
        "datasets": [entry],
        "splits": {"kind": "kfold", "folds": 4, "repeats": 2},
        "grid": [LINEAR | {"use": uses}, LINEAR],
    }
    assert sweeps.run(study, tmp_path / "out", workers=2, quiet=True).complete
    rows = rows_of(tmp_path / "out").query("dataset == 'uni'")
    assert set(rows["use"]) == {*uses[:3], "bags+covariates", uses[4], "bags+conch+covariates"}
    assert (
        rows.groupby(["split_seed", "fold"])["test_bags"]
        .agg(lambda s: len(set(map(tuple, s))))
        .max()
        == 1
    )
    sweeps.write_report(tmp_path / "out", figures=False)
    table = pd.read_csv(next((tmp_path / "out/report").rglob("inputs.csv"))).query(
        "dataset == 'uni'"
    )
    verdicts = table.set_index(["use", "against"])["verdict"]
    assert verdicts["conch", "bags"] == verdicts["conch+covariates", "covariates"] == "better"
    assert verdicts["bags+covariates", "covariates"] != "better"
    assert (
        "the input conch adds to the covariates" in (tmp_path / "out/report/report.md").read_text()
    )


def test_the_luckiest_of_many_methods_shows_no_gain_but_a_real_one_leads_the_report(tmp_path):
    patient_table(count=200).to_csv(path := tmp_path / "p.csv", index=False)
    grids = [{"xi": list(range(1, 9)), "use": ["covariates", "bags+covariates"]}]

    def top(gain):
        def odds_of(dataset, settings, seed, labels):
            noise = stream("bags").randn(200) + stream(settings.text).randn(200) / 2
            return noise + labels * (1 + gain * (settings["use"] != "covariates"))

        results = made_up(tmp_path / str(gain), grids, odds_of, [str(path)], repeats=20)
        return answer(Analysis(results, [results.main_metric])).top[0]

    assert "can't tell whether the bags add to the covariates" in top(0)
    assert top(1).startswith("On p, the bags add to the covariates (AUC +")
    assert "corrected for the choice among 8 methods" in top(2)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_pairs_differences_give_that_of_the_two_best(sign):
    ours, theirs = np.random.default_rng(0).normal(size=(2, 5))
    best = max if sign > 0 else min
    assert best_against_best(ours[:, None] - theirs, sign) == pytest.approx(
        best(ours) - best(theirs)
    )


def test_use_leaves_out_a_table_s_metadata(tmp_path):
    patient_table().to_csv(path := tmp_path / "p.csv", index=False)
    study = {
        "datasets": [path],
        "splits": {"repeats": 3},
        "grid": [LINEAR | {"use": ["bags", "covariates"]}],
    }
    scores = rows_of(fill(study, tmp_path / "out")).groupby("use")["test_auc"].mean()
    assert scores["bags"] < 0.65 and scores["covariates"] > 0.75
    sweeps.fit(path, tmp_path / "model", sweep=tmp_path / "out")
    new = patients(seed=1)[1]
    assert sweeps.evaluate(tmp_path / "model", new)["auc"]["value"] > 0.8
    study["grid"] = [LINEAR | {"use": "bags+covariate"}]
    with pytest.raises(InputError, match="Did you mean 'covariates'"):
        sweeps.run(study, tmp_path / "other", workers=0)


def test_the_default_study_compares_the_inputs_with_the_same_methods(cohort, tmp_path):
    options = cohort() | {"covariates": ["age"]}
    study, _ = default_study(options.pop("path"), None, options, [])
    cells = {(c.settings.method, c.settings["use"]) for c in sweeps.load_study(study).cells}
    uses = "bags", "conch", "covariates", "bags+conch+covariates"
    assert {(m, use) for m in ("auto2", "bag_linear") for use in uses} | {
        ("abmil", "conch")
    } <= cells
    study, _ = default_study(write_json(tmp_path / "n.json", inner_lists(30)), None, {}, [])
    assert study["grid"][:2] == [{"method": "hmil"}, {"method": "hdgm", "network": "hmil"}]


def test_the_commands_take_covariates_and_inputs(cohort, tmp_path, capsys):
    def arguments(entry):
        return [
            entry["path"],
            "--labels",
            entry["labels"],
            "--input",
            f"conch={entry['inputs']['conch']}",
        ]

    def run(*words):
        return main(list(map(str, words)))

    model, out, new = tmp_path / "model", tmp_path / "out", cohort(1, 40)
    settings = "--method", "abmil", "--set", "min_steps=0", "--set", "xi=16"
    assert not run(
        "fit", *arguments(cohort()), "--covariates", "age,stage", *settings, "--out", model
    )
    (new["inputs"]["conch"] / "b3.npy").unlink()
    assert not run("explain", model, *arguments(new), "--no-pictures", "--out", out)
    predicted = pd.read_csv(out / "predictions.csv", index_col="bag")
    assert predicted["withheld"].dropna().to_dict() == {"b3": "it lacks the input conch"}
    attention = pd.read_parquet(out / "instances.parquet").groupby("bag")["attention"].sum()
    assert_allclose(attention.drop("b3"), 1, rtol=1e-5)

    # The inputs' scores add up to the log-odds, but for a constant.
    scores = pd.read_parquet(out / "paths.parquet").pivot(
        index="bag", columns="path", values="score"
    )
    odds = np.log(predicted["p_1"] / predicted["p_0"]).dropna()
    assert (scores[["bags", "conch", "covariates"]].sum(axis=1) - odds).std() < 1e-4
    ages = pd.read_csv(new["labels"], index_col="bag")["age"]
    assert scores["covariates.age"].corr(ages) > 0.999

    assert run("predict", model, *arguments(new)[:3], "--out", tmp_path / "p.csv") == 2
    assert "needs the input 'conch'. Give it with --input" in capsys.readouterr().err


def test_a_path_s_score_is_what_deleting_it_from_the_json_changes(tmp_path):
    model, samples = tmp_path / "model", inner_lists(6, seed=1)
    sweeps.fit(write_json(tmp_path / "a.json", inner_lists(200)), model, {"method": "hmil"})
    page = sweeps.explain(model, write_json(tmp_path / "b.jsonl", samples), tmp_path / "out")
    scores = pd.read_parquet(tmp_path / "out/paths.parquet").set_index(["bag", "path"])["score"][
        "2"
    ]
    groups = samples[1]["groups"]
    variants = {"groups": [], "groups[2]": groups[:2] + groups[3:]}
    variants["groups[3].words"] = [*groups[:3], {"words": []}]
    variants["groups[0].words[0]"] = [{"words": groups[0]["words"][1:]}, *groups[1:]]
    whole, *without = BagClassifier.load(model).decision_function(
        [{"groups": changed} for changed in (groups, *variants.values())]
    )
    assert_allclose(scores[list(variants)], whole - np.array(without), atol=1e-4)
    telling = next(n for n, group in enumerate(groups) if "a" in group["words"])
    assert scores.drop("groups").idxmax().startswith(f"groups[{telling}]")
    assert f"<td>groups[{telling}]" in page.read_text()
    with pytest.raises(InputError, match="no object has 'groups'"):
        sweeps.predict(model, write_json(tmp_path / "c.jsonl", [{"lists": groups}] * 2))
    with pytest.raises(InputError, match="no bag is left to score"):
        sweeps.evaluate(model, tmp_path / "a.json")
