"""Given splits and external cohorts in a study, and the command `evaluate`."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import sweeps
from hybrid import BagClassifier, InputError, load_dataset
from hybrid.tasks.metrics import best_threshold
from sweeps.cli import main
from tests.catalogue import long_frame
from tests.plugins import EXAMPLES
from tests.stores import fill, rows_of


def noisy(count, seed):
    frame = long_frame(count, ("well", "ill"), seed)
    number = frame["bag"].astype(int)
    noise = np.random.default_rng(seed).normal(0, 2, len(frame))
    return frame.assign(f2=frame["f2"] + noise, patient=f"p{seed}-" + (number // 2).astype(str))


FRAME, OTHER = noisy(60, 0), noisy(40, 1)
FRAME["part"] = np.array(["train", "train", "val", "test"])[FRAME["bag"].astype(int) // 2 % 4]
READ = {"path": "bags.csv", "split_column": "part", "positive_class": "ill"}
GRID = {"alpha": [0.5, 1.0], "steps": 60, "learning_rate": 0.02}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("bags.csv", index=False)
    OTHER.to_csv("other.csv", index=False)


def study(grid=GRID, **read):
    return {"datasets": [READ | read], "splits": {"inits": 2}, "grid": [grid]}


def logits_of(out):
    rows = rows_of(out).sort_values(["dataset", "settings", "init"])
    return np.concatenate([np.stack(own) for own in rows["test_logits"]])


def page(out):
    return sweeps.write_report(out, figures=False).with_name("report.md").read_text()


def test_the_validation_part_sets_the_threshold_and_stops_training_but_is_not_trained_on():
    rows, data = (
        rows_of(fill(study(), "out")),
        load_dataset("bags.csv", split_column="part", positive_class="ill"),
    )
    (split,), row = data.splits.folds.values(), next(rows[rows["init"] == 1].itertuples())
    assert (len(rows), row.n_train, row.n_test) == (4, 32, 14)
    model = BagClassifier(**json.loads(row.settings), random_state=row.seed, init=1)
    odds = model.fit(data.bags.take(split.train), data.labels[split.train]).decision_function(
        data.bags
    )
    assert_allclose(np.diff(np.stack(row.test_logits))[:, 0], odds[split.test], atol=1e-4)
    cut = best_threshold(odds[split.validation], data.labels[split.validation] == 1)
    assert row.threshold == pytest.approx(cut, abs=1e-4) and abs(cut) > 0.01

    stopping = GRID | {
        "validation_fraction": 0.2,
        "patience": 10,
        "steps": 500,
        "learning_rate": 0.002,
    }
    sound = rows_of(fill(study(stopping), "sound"))["steps_trained"]
    flipped = (
        FRAME["label"]
        .map({"well": "ill", "ill": "well"})
        .where(FRAME["part"] == "val", FRAME["label"])
    )
    FRAME.assign(label=flipped).to_csv("bags.csv", index=False)
    assert_allclose(logits_of(fill(study(), "again")), logits_of("out"))
    assert rows_of(fill(study(stopping), "misled"))["steps_trained"].sum() < sound.sum() < 2000


def test_other_splits_are_other_trials_and_their_faults_reach_the_report(capsys):
    fill(study(), "out")
    FRAME.assign(part=FRAME["part"].mask(FRAME["bag"] == "000", "test")).to_csv(
        "bags.csv", index=False
    )
    assert sweeps.run(study(), "out", dry_run=True).left == 4
    warning = "In the split, 1 of the tested groups"
    assert warning in capsys.readouterr().err and warning in page(fill(study(), "out"))
    assert warning in page(fill(study(drop_overlap=False), "out")).split("##")[0]


def test_an_external_set_gets_its_own_column_from_the_same_models_and_changes_nothing():
    alone = logits_of(fill(study(), "alone"))
    OTHER[["f4", "f3", "f2", "f1", "label", "bag", "patient"]].to_csv("other.csv", index=False)
    out = fill(study(external="other.csv"), "out")
    assert_allclose(logits_of(out)[: len(alone)], alone)
    row = next(rows_of(out).query("dataset == 'other'").itertuples())
    model = BagClassifier(**json.loads(row.settings), random_state=row.seed, init=row.init)
    model.fit_dataset(load_dataset("bags.csv", split_column="part", positive_class="ill"))
    other = load_dataset(OTHER)
    odds = model.decision_function(other.bags)
    assert row.test_auc == pytest.approx(
        roc_auc_score(np.array(other.classes)[other.labels] == "ill", odds)
    )
    text = page(out)
    assert "| Setting | bags | other |" in text and "On the external set other, HDGM" in text
    assert "Across" not in text
    assert sweeps.run(study(external="other.csv"), "alone", dry_run=True).left == 4
    again = {"path": "bags.csv", "name": "again", "drop_overlap": False}
    leaky = page(fill(study(external=again), "leaky"))
    assert "again: Of the 60 bags, 60 were in the data that is trained on" in leaky


def test_a_class_that_is_never_or_seldom_tested_is_named(capsys):
    frame = long_frame(100).assign(label=lambda f: np.where(f["bag"] < "004", "rare", "usual"))
    frame.to_csv("rare.csv", index=False)
    held_out = {"datasets": ["rare.csv"], "splits": {"test_fraction": 0.1}, "grid": [{"steps": 1}]}
    sweeps.run(held_out, "a", dry_run=True)
    assert (
        "'rare' (4 bags) is missing from every test set" in (err := capsys.readouterr().err)
        and "kfold" in err
    )
    with pytest.raises(InputError, match="smallest class, 'rare'"):
        sweeps.run(held_out | {"splits": {"kind": "kfold"}}, "b")
    frame.assign(label=frame["label"].mask(frame["bag"] > "050", "third")).to_csv(
        "rare.csv", index=False
    )
    text = page(
        fill(held_out | {"splits": {"kind": "kfold", "stratify": False, "repeats": 1}}, "c")
    )
    assert "of 10 test sets. Those splits average their AUC over the other classes only" in text


def test_renamed_bags_keep_their_trials_under_the_new_ids(capsys):
    fill(study(), "out")
    FRAME.assign(bag="x" + FRAME["bag"]).to_csv("bags.csv", index=False)
    assert sweeps.run(study(), "out", dry_run=True).complete
    for row in rows_of(fill(study(), "out")).itertuples():
        assert list(row.test_bag_ids) == [f"x{bag:03}" for bag in row.test_bags]
    assert main(["fit", "bags.csv", "--from", "out", "--out", "model"]) == 0
    assert "its AUC is" in capsys.readouterr().err
    flags = "--ignore-columns part,patient --group-column none --positive-class ill"
    assert main(f"fit bags.csv --from out --out model {flags}".split()) == 0
    assert "or groups differ from the study's" in capsys.readouterr().err


def evaluated(capsys, text):
    capsys.readouterr()
    assert main(["evaluate", *text.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_evaluate_scores_by_patient_by_column_and_against_another_model(capsys):
    one = sweeps.fit("bags.csv", "one", {"steps": 200}, split_column="part", positive_class="ill")
    two = sweeps.fit(
        "bags.csv", "two", {"steps": 5}, ignore_columns=["part", "f2"], positive_class="well"
    )
    site = np.where(OTHER["bag"] < "020", "north", "south")
    OTHER.assign(site=site, label=OTHER["label"].str.upper()).to_csv("other.csv", index=False)
    found = evaluated(capsys, "one other.csv --by site --against two")
    bags, ill = list(load_dataset(OTHER).bags), np.arange(40) % 2
    scores = [one.decision_function(bags), -two.decision_function([b[:, [0, 2, 3]] for b in bags])]
    assert (found["bags"], found["groups"], found["warnings"]) == (40, 20, [])
    assert found["auc"]["value"] == pytest.approx(roc_auc_score(ill, scores[0]))
    assert found["by"]["south"]["auc"]["value"] == pytest.approx(
        roc_auc_score(ill[20:], scores[0][20:])
    )
    decided = balanced_accuracy_score(ill, one.predict(bags) == "ill")
    assert found["balanced_accuracy"]["value"] == pytest.approx(decided)
    known = {"bag": range(40), "label": ill, "group": np.arange(40) // 2}
    expected = sweeps.compare(
        *(pd.DataFrame(known | {"score": s}) for s in scores), fixed_models=True
    )
    assert [found["against"]["auc"][k] for k in ("difference", "low", "high")] == pytest.approx(
        [expected.difference, expected.low, expected.high]
    )
    assert main(["evaluate", "one", "other.csv", "--by", "site"]) == 0
    assert (
        f"{100 * found['auc']['value']:.1f} ({100 * found['auc']['low']:.1f} to"
        in capsys.readouterr().out
    )


def test_evaluate_leaves_out_training_bags_and_refuses_unknown_classes(capsys):
    sweeps.fit("bags.csv", "model", {"steps": 5}, split_column="part")
    assert evaluated(capsys, "model bags.csv")["bags"] == 14
    held_out = evaluated(capsys, "model bags.csv --split-column part")
    assert held_out["bags"] == 14 and "training data" not in str(held_out["warnings"])
    OTHER.assign(patient="p0-0").to_csv("other.csv", index=False)
    assert main(["evaluate", "model", "other.csv"]) == 2
    assert "or a patient, that is in" in capsys.readouterr().err
    OTHER.assign(label="sick").to_csv("other.csv", index=False)
    assert main(["evaluate", "model", "other.csv"]) == 2
    assert "'sick' is not among the classes" in capsys.readouterr().err


def test_logistic_regression_has_its_published_score_on_the_breast_cancer_cohort(data_dir, plugins):
    if not (cohort := data_dir.parent / "cohorts/tcga_brca").exists():
        pytest.skip(
            "the slide cohorts are absent: they belong in `cohorts`, beside HYBRID_MIL_DATA"
        )
    entry = {
        "path": cohort / "pt_files",
        "labels": cohort / "tcga_brca_subset.csv.zip",
        "label_column": "oncotree_code",
        "classes": ["IDC", "ILC"],
        "split_files": cohort / "splits",
        "drop_overlap": False,
    }
    grid = {"method": "mean_logistic", "strength": 10}
    out = fill(
        {"plugins": [EXAMPLES / "mean_logistic.py"], "datasets": [entry], "grid": [grid]}, "out"
    )
    assert rows_of(out)["test_auc"].mean() == pytest.approx(0.880, abs=5e-4)
    assert "In 10 of the 10 splits" in page(out)


def test_a_model_of_whole_patients_knows_them_again_as_slides(capsys, tmp_path):
    (tmp_path / "slides").mkdir()
    for n in range(12):
        np.save(f"slides/s{n}.npy", np.random.default_rng(n).normal(size=(3, 4)))
    number = pd.Series(range(12))
    table = {"case_id": "p" + (number // 2).astype(str), "slide_id": "s" + number.astype(str)}
    pd.DataFrame(table | {"label": number // 2 % 2}).to_csv("slides.csv", index=False)
    sweeps.fit("slides", "patients", {"steps": 5}, labels="slides.csv", bag_column="case_id")
    sweeps.fit("slides", "single", {"steps": 5}, labels="slides.csv")
    flags = "--labels slides.csv --no-drop-overlap"
    for text in ("patients slides", "single slides --bag-column case_id"):
        warnings = str(evaluated(capsys, f"{text} {flags}")["warnings"])
        assert "or a patient, that is in" in warnings and "Here a bag is" in warnings
    assert "Here a bag is" not in str(evaluated(capsys, f"single slides {flags}"))


def test_fit_leaves_out_the_bags_that_are_in_no_fold(capsys):
    fold = FRAME["part"].map({"train": "0", "val": "1", "test": ""})
    FRAME.drop(columns="part").assign(fold=fold).to_csv("bags.csv", index=False)
    sweeps.fit("bags.csv", "model", {"steps": 5}, split_column="fold")
    assert evaluated(capsys, "model bags.csv")["bags"] == 14


def test_another_positive_class_than_the_study_s_or_the_model_s_is_named(capsys):
    fill(study(), "out")
    Path("bags.csv").rename("moved.csv")
    assert main(shlex.split("fit moved.csv --from out --out model --split-column part")) == 0
    assert "The study's positive class is 'ill'" in capsys.readouterr().err
    with pytest.raises(InputError, match="fitted with 'well' as the positive class"):
        sweeps.evaluate("model", "other.csv", positive_class="ill")
