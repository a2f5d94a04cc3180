"""Patients are found by their structure, and other columns are not taken for them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hybrid import load_dataset
from tests.cohorts import as_grouped, folder, grouped, lookalikes, noise_bags, sets_of, table

RANDOM = np.random.default_rng(0)
PATIENTS = RANDOM.permutation(np.repeat(np.arange(36), RANDOM.integers(1, 5, 36)))
LABELS = RANDOM.permutation(np.arange(36) % 2)[PATIENTS]
NAMES = np.array([f"K-{number * 7919 % 1000}" for number in PATIENTS])
BAGS = lookalikes(PATIENTS)


@given(
    name=st.sampled_from(["pid", "Nummer", "患者", "who", "bcr_patient_barcode", "x1"]),
    as_number=st.booleans(),
    seed=st.integers(0, 10**6),
)
def test_no_column_name_row_order_or_unit_changes_the_groups(name, as_number, seed):
    random = np.random.default_rng(seed)
    ids = 40_000_000 + 17 * PATIENTS if as_number else NAMES
    frame = table(BAGS * 10 ** random.uniform(-9, 9, 6), label=LABELS, **{name: ids})
    data = load_dataset(frame.sample(frac=1, random_state=seed))
    assert grouped(data) == as_grouped(PATIENTS)
    assert data.feature_names == tuple(f"f{number}" for number in range(6))


@given(seed=st.integers(0, 10**6))
def test_clinical_columns_are_no_patients(seed):
    random, labels = np.random.default_rng(seed), np.arange(150) % 2
    columns = {
        "age": (random.normal(55 + 25 * labels, 8)).round(),
        "weight": random.normal(70, 12, 150).round(),
        "hospital": random.integers(0, 30, 150).astype(str),
        "stage": 2 * labels + random.integers(0, 2, 150),
    }
    frame = table(noise_bags(150, seed=seed) + labels[:, None, None], label=labels, **columns)
    data = load_dataset(frame, ignore_columns=list(columns))
    assert data.groups is None and not any("patient" in notice for notice in data.notices)


@pytest.mark.parametrize(
    "targets",
    [
        {"label": LABELS},
        {"label": RANDOM.integers(0, 2, len(PATIENTS))},  # so only their looks give them away
        {"label": PATIENTS >= 18},  # collected one class after the other
        {"label": RANDOM.normal(size=36)[PATIENTS] + 0.1 * RANDOM.normal(size=len(PATIENTS))},
    ],
    ids=["shared", "unshared", "sorted", "number"],
)
def test_a_column_of_a_table_of_labels_is_found_for_any_target(targets, tmp_path):
    ages = RANDOM.integers(40, 80, 36)[PATIENTS]
    options = folder(tmp_path / "bags", BAGS, age=ages, record=500 + PATIENTS, **targets)
    task = "regression" if targets["label"].dtype == float else None
    assert grouped(load_dataset(tmp_path / "bags", task=task, **options)) == as_grouped(PATIENTS)


@pytest.mark.parametrize(
    "pattern", ["tcga-a1-{:04}-01z-dx{}", "patient_{:03}_node_{}", "C3L-{:05}-2{}", "p{}s{}"]
)
def test_the_start_of_an_id_names_the_patient(pattern):
    place = pd.Series(PATIENTS).groupby(PATIENTS).cumcount()
    ids = list(map(pattern.format, PATIENTS, place))
    assert grouped(load_dataset(table(BAGS, bag=ids, label=LABELS))) == sets_of(ids, PATIENTS)


def test_the_key_that_joins_files_to_labels_is_the_patient_however_few_share_one(tmp_path):
    patients = np.array([0, 0, *range(1, 9)])
    folder(tmp_path / "bags", noise_bags(10), who=patients)
    pd.DataFrame({"who": range(9), "label": np.arange(9) % 2}).to_csv(
        tmp_path / "y.csv", index=False
    )
    data = load_dataset(
        tmp_path / "bags", labels=tmp_path / "y.csv", file_table=tmp_path / "bags.csv"
    )
    assert grouped(data) == as_grouped(patients)


def test_a_named_group_keeps_patients_whole_too():
    patients, sites = np.arange(60) // 2, np.arange(60) // 10
    sites[9] = 1  # its patient's other bag is at site 0
    frame = table(noise_bags(60), label=patients % 2, patient=patients, site=sites)
    assert grouped(load_dataset(frame, group_column="site")) == as_grouped(np.maximum(sites, 1))


def test_turning_groups_off_is_a_caution():
    data = load_dataset(table(BAGS, label=LABELS, who=NAMES), group_column="none")
    assert data.groups is None and "come from 36 patients" in data.cautions[0]


def test_text_that_names_no_patients_is_a_category():
    data = load_dataset(table(BAGS, label=LABELS, stain=np.where(PATIENTS % 3, "he", "ihc")))
    assert data.groups is None and data.feature_names[-2:] == ("stain=he", "stain=ihc")


@pytest.mark.parametrize(
    "form", ["{patient}0{slide}", "stain{slide}_pt{patient}", "b{bag}-{patient}-x"]
)
def test_a_patient_may_be_anywhere_in_the_id(form):
    slides = pd.Series(PATIENTS).groupby(PATIENTS).cumcount()
    ids = [
        form.format(patient=1000 + p, slide=s, bag=n)
        for n, (p, s) in enumerate(zip(PATIENTS, slides, strict=True))
    ]
    assert grouped(load_dataset(table(BAGS, label=LABELS, bag=ids))) == sets_of(ids, PATIENTS)


def test_running_numbers_that_are_sorted_by_class_are_no_patients():
    ids, labels = [f"case_{1000 + n}" for n in range(200)], np.arange(200) // 100
    assert load_dataset(table(noise_bags(200), label=labels, bag=ids)).groups is None


def test_letter_case_does_not_part_a_patient():
    names = [name.lower() if n % 2 else name for n, name in enumerate(NAMES)]
    assert grouped(load_dataset(table(BAGS, label=LABELS, patient=names))) == as_grouped(PATIENTS)


@pytest.mark.parametrize(
    ("kinds", "are_patients"), [("books dvd music games tools", False), ("p1 p2 p3 p4 p5", True)]
)
def test_ids_that_spell_a_kind_and_its_class_name_no_patients(kinds, are_patients):
    labels = np.repeat(["neg", "pos"], 100)
    ids = [f"{kinds.split()[n % 5]}_{label}_{n}" for n, label in enumerate(labels)]
    frame = table(noise_bags(200), label=labels).assign(bag=np.repeat(ids, 5))
    assert (load_dataset(frame).groups is not None) == are_patients


@pytest.mark.parametrize(
    ("start", "are_patients"),
    [("COc1cc{}(Cl)", False), ("InChI=1S/C{}/", False), ("Case{}_", True)],
)
def test_molecules_that_start_alike_are_no_patients(start, are_patients):
    ids = [start.format(patient + 10) + "C" * (n + 1) for n, patient in enumerate(PATIENTS)]
    frame = table(BAGS, label=LABELS).assign(bag=np.repeat(ids, BAGS.shape[1]))
    assert (load_dataset(frame).groups is not None) == are_patients
