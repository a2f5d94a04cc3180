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
        return table(bags, label=patients % 2, patient=[f"{prefix}{number}" for number in patients])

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


def other_slides(**columns):
    """Two cohorts with a slide of each of 60 patients. `columns` are functions of the slide."""
    bags, labels = (
        lookalikes(np.tile(np.arange(60), 2)),
        np.random.default_rng(0).integers(2, size=60),
    )
    return [
        table(
            slides,
            label=labels,
            **{k: [f(p, slide) for p in range(60)] for k, f in columns.items()},
        )
        for slide, slides in enumerate(np.split(bags, 2))
    ]


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"bag": lambda p, s: f"P{p:03}_{s}"}, {}),
        ({"bag": lambda p, s: f"{('HE', 'ER')[s]}_P{p:03}"}, {}),
        ({"bag": lambda p, s: f"x{p + 60 * s}", "mrn": lambda p, s: 70001 + 13 * p}, {}),
        ({"who": lambda p, s: f"K{p + 70}"}, {"group_column": "who"}),
    ],
)
def test_a_patient_is_known_again_though_each_cohort_has_one_of_their_bags(
    columns, options, tmp_path
):
    ours, theirs = other_slides(**columns)
    sweeps.fit(ours, tmp_path / "model", {"method": "bag_linear"}, **options)
    with pytest.raises(InputError, match="no bag is left to score"):
        sweeps.evaluate(tmp_path / "model", theirs)


def test_a_training_bag_that_lost_some_instances_is_not_scored(model):
    with pytest.raises(InputError, match="no bag is left to score"):
        sweeps.evaluate(model, table(OURS[:, 1:], label=LABELS))


def test_a_group_of_hospitals_is_no_patient(tmp_path):
    sites = [f"site {number // 20}" for number in range(80)]
    ours, theirs = (table(bags, label=LABELS, site=sites) for bags in (OURS, NEW))
    sweeps.fit(ours, tmp_path / "model", {"method": "bag_linear"}, group_column="site")
    assert sweeps.evaluate(tmp_path / "model", theirs)["bags"] == 80


def test_two_hospitals_may_number_their_patients_alike(tmp_path):
    names, labels = [f"P{n}" for n in range(80)], np.random.default_rng(0).permutation(LABELS)
    sweeps.fit(
        table(OURS, label=LABELS, patient=names), tmp_path / "model", {"method": "bag_linear"}
    )
    assert (
        sweeps.evaluate(tmp_path / "model", table(NEW, label=labels, patient=names))["bags"] == 80
    )


def test_another_cohort_s_ids_need_not_start_with_the_patient(tmp_path):
    patients = np.arange(80) // 2
    ids = [f"P{p:03}_{n % 2}" for n, p in enumerate(patients)]
    ours = table(lookalikes(patients, width=WIDTH), label=patients % 2, bag=ids)
    sweeps.fit(ours, tmp_path / "model", {"method": "bag_linear"})
    new = lookalikes(np.arange(80), seed=1, width=WIDTH)
    plain, named = (
        sweeps.evaluate(tmp_path / "model", table(new, label=LABELS, bag=[f(n) for n in range(80)]))
        for f in (lambda n: f"n{n}", lambda n: f"site_{'AB'[n // 40]}_{n}")
    )
    assert named["auc"] == pytest.approx(plain["auc"])


def test_bags_that_are_only_tallies_are_equal_by_chance(tmp_path):
    atoms = np.eye(5)[np.random.default_rng(0).integers(5, size=(600, 10))]
    ours, theirs = (table(half, label=np.arange(300) % 2) for half in np.split(atoms, 2))
    sweeps.fit(ours, tmp_path / "model", {"method": "bag_linear"})
    assert sweeps.evaluate(tmp_path / "model", theirs)["bags"] == 300


@pytest.mark.parametrize("units", [1e-3, [1e-3, 1, 1, 1, 1, 1]])
def test_a_few_features_in_smaller_units_stop(units):
    ours, new = (noise_bags(80, seed=n) + np.eye(6)[0] * LABELS[:, None, None] for n in (0, 1))
    with pytest.raises(InputError, match=r"far smaller|hardly vary"):
        BagClassifier("bag_linear").fit(ours, LABELS).predict(new * units)


def test_a_withheld_bag_s_instances_get_no_score(model, tmp_path):
    bags = [*NEW[:9], 1000 * NEW[9]]
    sweeps.explain(model, table(bags), tmp_path / "shown")
    shown = pd.read_parquet(tmp_path / "shown/instances.parquet")
    assert shown["score"].isna().equals(shown["bag"] == "s9")
    assert len(list((tmp_path / "shown/pictures").iterdir())) == 9
    with pytest.warns(UserWarning, match="get no instance scores"):
        scores = BagClassifier.load(model).instance_scores([*bags, np.full((3, WIDTH), np.nan)])
    assert [np.isnan(of_bag).all() for of_bag in scores] == [False] * 9 + [True] * 2


def test_damaged_marks_stop_only_evaluate(model):
    model.with_suffix(".marks").write_bytes(b"cut short")
    assert len(sweeps.predict(model, table(NEW))) == 80
    with pytest.raises(InputError, match=r"model\.marks can't be read"):
        sweeps.evaluate(model, table(NEW, label=LABELS))
