"""New bags that a model must not answer for, or must not be scored on."""

import hashlib
import shutil

import numpy as np
import pandas as pd
import pytest

import sweeps
from hybrid import BagClassifier, InputError
from tests.cohorts import lookalikes, noise_bags, table
from tests.stores import fill, rows_of

LABELS, WIDTH = np.arange(80) % 2, 32
MEANS = np.random.default_rng(0).normal(0, 1.5, WIDTH)
OURS, NEW = (
    noise_bags(80, 8, WIDTH, seed) + MEANS + 0.5 * np.eye(WIDTH)[0] * LABELS[:, None, None]
    for seed in (1, 2)
)


@pytest.fixture
def model(tmp_path):
    sweeps.fit(table(OURS, label=LABELS), tmp_path / "model", {"method": "bag_linear"})
    return tmp_path / "model"


def run_with_external(tmp_path, ours, theirs, **options):
    for name, frame in {"ours": ours, "theirs": theirs}.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    data = {"path": tmp_path / "ours.csv", "external": {"path": tmp_path / "theirs.csv", **options}}
    study = {"datasets": [data], "splits": {"repeats": 1}, "grid": [{"method": "bag_linear"}]}
    return set(
        rows_of(fill(study, tmp_path / "out")).query("dataset == 'theirs'")["test_bag_ids"].iloc[0]
    )


@pytest.mark.parametrize(
    "bags",
    [NEW * 255, NEW / 255, NEW[..., ::-1], NEW + 20 * np.eye(WIDTH)[5]],
    ids=["larger", "smaller", "reordered", "one feature"],
)
def test_a_foreign_cohort_stops_every_way_in_unless_it_is_allowed(bags, model, tmp_path):
    frame = table(bags, label=LABELS)
    for command in (
        lambda: sweeps.predict(model, frame),
        lambda: sweeps.evaluate(model, frame),
        lambda: sweeps.explain(model, frame, tmp_path / "shown", pictures=False),
        lambda: BagClassifier.load(model).predict(bags),
        lambda: run_with_external(tmp_path, table(OURS, label=LABELS), frame),
    ):
        with pytest.raises(InputError, match="unlike those that were trained on"):
            command()
    allowed = sweeps.evaluate(model, frame, allow_shift=True)
    assert allowed["bags"] == 80 and "`allow_shift`" in allowed["cautions"][0]


@pytest.mark.parametrize("bags", [NEW, NEW + 1, 1.5 * NEW, NEW[:, :1], NEW[:1], NEW[LABELS == 1]])
def test_an_ordinary_shift_passes(bags, model):
    predicted = sweeps.predict(model, table(bags))
    assert (predicted["withheld"] == "").all() and predicted["novelty"].max() < 1


def test_stray_bags_get_a_reason_and_no_prediction_and_change_no_other(model, tmp_path):
    bags = [*NEW[:77], 1000 * NEW[77], NEW[78].copy(), np.full((1, WIDTH), np.nan)]
    bags[78][0, 4] = -9999
    sweeps.explain(model, frame := table(bags, label=LABELS), tmp_path / "shown", pictures=False)
    predicted = sweeps.predict(model, frame, tmp_path / "new.csv")
    assert (tmp_path / "new.csv").read_text() == (tmp_path / "shown/predictions.csv").read_text()
    assert predicted.loc[77:, ["class", "p_1"]].isna().all(axis=None)
    for reason, words in zip(
        predicted["withheld"][77:], ("far from", "'f4'", "no inst"), strict=True
    ):
        assert words in reason
    sound = table(NEW[:77], label=LABELS[:77])
    pd.testing.assert_series_equal(predicted["p_1"][:77], sweeps.predict(model, sound)["p_1"])
    assert sweeps.evaluate(model, frame)["auc"] == sweeps.evaluate(model, sound)["auc"]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_only_unseen_bags_are_scored(dtype, model, tmp_path):
    mixed = table(np.r_[NEW[:50], OURS[50:].astype(dtype)], label=LABELS)
    honest = sweeps.evaluate(model, table(NEW[:50], label=LABELS[:50]))
    assert sweeps.evaluate(model, mixed)["auc"] == honest["auc"]
    assert run_with_external(tmp_path, table(OURS, label=LABELS), mixed) == {
        f"s{n}" for n in range(50)
    }
    with pytest.raises(InputError, match="no bag is left to score"):
        sweeps.evaluate(model, table(OURS.astype(dtype), label=LABELS))
    asked = sweeps.evaluate(model, mixed, drop_overlap=False)
    assert asked["bags"] == 80 and "too good" in asked["cautions"][0]


def test_bags_that_were_read_but_not_trained_on_are_unseen(tmp_path):
    frame = table(OURS, label=np.where(np.arange(80) < 50, LABELS, np.nan))
    sweeps.fit(frame, tmp_path / "model", {"method": "bag_linear"})
    assert sweeps.evaluate(tmp_path / "model", table(OURS, label=LABELS))["bags"] == 30


@pytest.mark.parametrize("prefix", ["", "H"])
def test_other_bags_of_known_patients_are_not_scored_and_mere_numbers_are_no_proof(
    prefix, tmp_path
):
    def cohort(patients, bags):
        return table(bags, label=patients % 2, patient=[f"{prefix}{one}" for one in patients])

    ours, theirs = np.arange(60) // 2, np.arange(50)
    bags = lookalikes(np.r_[ours, theirs])
    sweeps.fit(cohort(ours, bags[:60]), model := tmp_path / "model", {"method": "bag_linear"})
    assert sweeps.evaluate(model, cohort(theirs, bags[60:]))["bags"] == 20
    strangers = cohort(theirs, lookalikes(theirs, seed=9))
    assert sweeps.evaluate(model, strangers)["bags"] == (20 if prefix else 50)


def test_marks_lie_beside_the_model_and_not_in_it(tmp_path):
    frame = table(OURS, label=LABELS, patient=[f"Q{number + 70}" for number in range(80)])
    fitted = sweeps.fit(frame, model := tmp_path / "model", {"method": "bag_linear"})
    marks = b"Q70", hashlib.sha256(b"Q70").digest()[:8], fitted.marks_.digests[0].tobytes()
    assert not any(mark in model.read_bytes() for mark in marks)
    assert all(mark in (tmp_path / "model.marks").read_bytes() for mark in marks[1:])
    other = shutil.copy(model, tmp_path / "other")
    BagClassifier("bag_linear").fit(NEW, LABELS).save(model)
    shutil.copy(tmp_path / "model.marks", tmp_path / "other.marks")  # which are another model's
    alone = sweeps.evaluate(other, table(NEW, label=LABELS))
    assert alone["bags"] == 80 and "no file of marks" in alone["cautions"][0]
