"""Regression, survival and several labels, from a file to a verdict, a model and an explanation."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sksurv.metrics import concordance_index_censored

import sweeps
from hybrid import InputError
from sweeps.cli import main
from tests.catalogue import OTHER_TASKS, READING, target_bags, target_frame
from tests.stores import COMMAND, fill, rows_of

MAIN = {"regression": "rmse", "survival": "c_index", "multilabel": "auc"}
PICTURE = {"regression": "predicted", "survival": "kaplan-meier", "multilabel": "auc-by-label"}
TRAINED = {"method": "discriminative", "learning_rate": 0.02, "steps": 60}


def plain_score(task, rows):
    """The main metric of a frame like `predictions`, by other libraries."""
    if task == "regression":
        return metrics.root_mean_squared_error(rows["label"], rows["score"])
    if task == "survival":
        return concordance_index_censored(rows["event"] == 1, rows["time"], rows["score"])[0]
    pairs = zip(np.stack(rows["label"]).T, np.stack(rows["score"]).T, strict=True)
    return np.mean([metrics.roc_auc_score(y[y >= 0], score[y >= 0]) for y, score in pairs])


def flags(task):
    values = {k: v if isinstance(v, str) else ",".join(v) for k, v in READING[task].items()}
    return [f"--{key.replace('_', '-')}={value}" for key, value in values.items()]


def study_of(task, folder, **more):
    for name, seed in (("bags", 0), ("new", 1)):
        target_frame(task, 120, seed)[0].to_csv(folder / f"{name}.csv", index=False)
    data = {"path": folder / "bags.csv", **READING[task], "external": folder / "new.csv"}
    untrained = {"learning_rate": [0.02, 1e-9]}
    grid = TRAINED | untrained | {"select": {"inner_folds": 2}}
    return {
        "datasets": [data],
        "splits": {"kind": "kfold", "folds": 3, "repeats": 2},
        "grid": [grid],
    } | more


@pytest.fixture(scope="module", params=OTHER_TASKS)
def ran(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    fill(study_of(request.param, folder), folder / "out")
    return request.param, folder


def test_the_stored_scores_are_those_of_the_stored_predictions(ran):
    task, folder = ran
    results = sweeps.read_results(folder / "out")
    for name in ("bags", "new"):
        trials = results.trials.query("dataset == @name and learning_rate == 0.02")
        splits = results.predictions(dataset=name, learning_rate=0.02).groupby("split")
        assert_allclose(
            trials[f"test_{MAIN[task]}"], [plain_score(task, rows) for _, rows in splits]
        )
    nested = results.trials.query("method == 'nested'")
    assert nested["chosen"].str.contains("0.02").all()
    assert_allclose(nested[f"inner_{MAIN[task]}"].mean(), nested[f"test_{MAIN[task]}"].mean(), 0.3)


def test_a_trained_network_is_better_than_an_untrained_one_in_the_report_and_in_compare(ran):
    task, folder = ran
    page = sweeps.write_report(folder / "out")
    table = pd.read_csv(page.with_name(f"differences-{MAIN[task].replace('_', '-')}.csv"))
    row = table[table["setting"].str.contains("1e-0?9")].iloc[0]
    assert row["verdict"] == "worse" and f"The task on bags is {task}" in page.read_text()
    assert (page.parent / f"figures/{PICTURE[task]}-bags.png").stat().st_size > 2000
    results = sweeps.read_results(folder / "out")
    a, b = (results.predictions(dataset="bags", learning_rate=rate) for rate in (1e-9, 0.02))
    foreign = pd.DataFrame(b.to_dict("list"))[::-1]
    compared = sweeps.compare(a, foreign)
    assert (compared.verdict, compared.difference) == (
        "worse",
        pytest.approx(row["difference"], 1e-5),
    )
    assert sweeps.compare(foreign, foreign, MAIN[task]).verdict == "equivalent"
    target = "time" if task == "survival" else "label"
    with pytest.raises(InputError, match="labels disagree"):
        sweeps.compare(a, b.assign(**{target: np.roll(b[target], 1)}))


def test_the_parquet_files_alone_give_the_same_scores_and_margin(ran, tmp_path):
    task, folder = ran
    shutil.copytree(folder / "out/results", tmp_path / "results")
    whole, alone = sweeps.read_results(folder / "out"), sweeps.read_results(tmp_path)
    spread = target_bags("regression", 120)[1]["pki"].std()
    expected = {"regression": 0.05 * spread, "survival": 0.02, "multilabel": 2}[task]
    assert [r.options.margin for r in (whole, alone)] == pytest.approx([expected] * 2, rel=0.1)
    tables = [
        pd.read_csv(sweeps.write_report(out, tmp_path / "r", False).with_name("paper.csv"))
        .set_index(["dataset", "settings"])
        .sort_index()
        .filter(like="test_")
        for out in (folder / "out", tmp_path)
    ]
    pd.testing.assert_frame_equal(*tables)


def test_fit_predict_evaluate_and_explain_agree(ran, capsys, monkeypatch):
    task, folder = ran
    monkeypatch.chdir(folder)
    assert main(["fit", "bags.csv", "--from", "out", "--out", "best", *flags(task)]) == 0
    one_head = ["--method", "abmil", "--set", "heads=1"]  # whose prediction is a weighted sum
    assert main(["fit", "bags.csv", *one_head, "--out", "abmil", *flags(task)]) == 0
    targets, frame = target_bags(task, 120, 1)[1], pd.read_csv("new.csv")
    predicted = sweeps.predict("abmil", frame.drop(columns=targets.columns))
    pd.testing.assert_frame_equal(sweeps.predict("abmil", "new.csv"), predicted)
    if task == "multilabel":
        score = np.log(predicted.filter(like="p_") / (1 - predicted.filter(like="p_"))).to_numpy()
        rows = pd.DataFrame({"label": list(targets.to_numpy()), "score": list(score)})
    else:
        rows = targets.rename(columns={"pki": "label"}).assign(
            score=(score := predicted.iloc[:, 1])
        )
    capsys.readouterr()
    assert main(["evaluate", "abmil", "new.csv", "--against", "best", "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    main_score, against = scores[MAIN[task]], scores["against"][MAIN[task]]
    assert main_score["low"] < main_score["value"] == pytest.approx(plain_score(task, rows))
    assert against["difference"] == pytest.approx(main_score["value"] - against["other"]["value"])
    assert main(["evaluate", "abmil", "bags.csv"]) == 2
    assert "Of the 120 bags, 120 were in the model's training data" in capsys.readouterr().err
    sweeps.explain("abmil", frame.query("bag in ['b0', 'b1']"), "explained")
    instances = pd.read_parquet("explained/instances.parquet")
    column = "score_dog" if task == "multilabel" else "score"
    sums = (instances["attention"] * instances[column]).groupby(instances["bag"]).sum()
    assert_allclose(sums, score[:2, 1] if task == "multilabel" else score[:2], atol=1e-3)


def test_evaluate_keeps_labels_in_their_order_and_names_a_subtype_that_is_left_behind(tmp_path):
    frame, options = target_frame("multilabel")
    model = sweeps.fit(frame, tmp_path / "m", {"method": "bag_linear"}, **options)
    frame = target_frame("multilabel", seed=1)[0]
    with pytest.raises(InputError, match="in that order"):
        sweeps.evaluate(model, frame, label_column=["OWL", "DOG", "CAT"])
    renamed = frame.rename(columns={"cat": "Katze"})
    evaluation = sweeps.evaluate(model, renamed, label_column=["Katze", "dog", "owl"])
    assert evaluation["labels"] == sweeps.evaluate(model, frame)["labels"]
    assert "'Katze' for 'cat'" in evaluation["warnings"][0]
    frame, options = target_frame("survival")
    frame["site"], subtype = frame["bag"].str.len(), {"label_column": "site", "classes": ["3"]}
    model = sweeps.fit(frame, tmp_path / "m", {"steps": 1}, **options, **subtype)
    frame = target_frame("survival", seed=1)[0].assign(site=lambda new: new["bag"].str.len())
    assert any("Only bags of '3'" in text for text in sweeps.evaluate(model, frame)["warnings"])
    assert sweeps.evaluate(model, frame, **subtype)["bags"] == 70


def test_a_margin_is_in_the_metric_s_own_unit(tmp_path):
    grid = TRAINED | {"steps": [60, 61]}
    verdicts = []
    for margin in (60.0, 1e-6):
        study = study_of("regression", tmp_path, grid=[grid], report={"margin": margin})
        page = sweeps.write_report(fill(study, tmp_path / "out"), figures=False)
        verdicts.append(pd.read_csv(page.with_name("differences-rmse.csv"))["verdict"][0])
    assert verdicts == ["equivalent", "can't tell"] and "±1e-06 in RMSE" in page.read_text()
    with pytest.raises(InputError, match=r"from 0 to 0\.5, not 2"):
        fill(study_of("survival", tmp_path, report={"margin": 2}), tmp_path / "other")


def test_a_study_that_can_t_work_stops_before_any_trial(tmp_path):
    study, out = study_of("survival", tmp_path), tmp_path / "out"
    with pytest.raises(InputError, match="hdgm is not defined for survival"):
        fill(study | {"grid": [{"alpha": 0.5}]}, out)
    frame = pd.read_csv(tmp_path / "bags.csv")
    frame.assign(split=np.where(frame["event"], "test", "train")).to_csv(tmp_path / "bags.csv")
    study["datasets"][0]["split_column"] = "split"
    with pytest.raises(InputError, match=r"training set of split .*: there is no event"):
        fill(study, out)
    assert not out.exists()


def test_slides_on_disk_give_what_they_give_in_memory(tmp_path, on_disk):
    bags, targets = target_bags("survival", 40)
    for number, bag in enumerate(bags):
        np.save(tmp_path / f"s{number:02}.npy", bag)
    ids = [f"s{number:02}" for number in range(40)]
    targets.assign(slide_id=ids).to_csv(tmp_path / "labels.csv", index=False)
    risks = []
    for in_memory in (False, True):
        options = READING["survival"] | {"in_memory": in_memory}
        assert sweeps.inspect(tmp_path, **options)["on_disk"] != in_memory
        model = sweeps.fit(tmp_path, tmp_path / ".model", {"method": "abmil", "xi": 8}, **options)
        risks.append(sweeps.predict(model, tmp_path)["risk"])
    assert_allclose(*risks, atol=1e-3)


@pytest.mark.parametrize(
    ("task", "methods"), [("survival", 2), ("regression", 3), ("multilabel", 4)]
)
def test_the_default_study_has_the_methods_that_serve_the_task(task, methods, tmp_path):
    target_frame(task)[0].to_csv(path := tmp_path / "bags.csv", index=False)
    assert sweeps.run(path, tmp_path / "out", dry_run=True, **READING[task]).wanted == 10 * methods


@pytest.mark.slow
def test_sparse_bags_with_a_number_run_on_ray_as_in_this_process(tmp_path):
    frame, options = target_frame("regression", 40)
    wide = frame.join(pd.DataFrame(0, frame.index, [f"bit{n}" for n in range(50)]))
    wide.to_csv(path := tmp_path / "bags.csv", index=False)
    assert sweeps.inspect(path, **options)["nonzeros"] == np.count_nonzero(frame.filter(like="f"))
    study = {"datasets": [{"path": path, **options}], "splits": {"repeats": 2}, "grid": [TRAINED]}
    here = rows_of(fill(study, tmp_path / "here"))
    command = [*COMMAND, "run", "here/study.toml", "--out", "ray", "--workers", "1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Test RMSE" in done.stdout, done.stderr
    assert_allclose(rows_of(tmp_path / "ray")["test_rmse"], here["test_rmse"])
