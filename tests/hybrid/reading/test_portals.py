"""Tables and folders as portals and other tools write them."""

import os
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch
from numpy.testing import assert_array_equal

import sweeps
from hybrid import InputError, load_dataset
from hybrid.reading.places import Places
from sweeps.cli import main
from tests.cohorts import folder, noise_bags
from tests.stores import fill, rows_of

IDS, LABELS, BAGS = [f"s{n}" for n in range(24)], np.arange(24) % 2, noise_bags(24, 4).astype("f4")
TIMES = 10.0 + np.arange(24)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder(tmp_path / "bags", BAGS, label=LABELS)


def in_order(data, values):
    return np.asarray(values)[[data.bag_ids.index(name) for name in IDS]]


def survival(lines, **options):
    Path("clinical.txt").write_text("\n".join("\t".join(map(str, line)) for line in lines))
    data = load_dataset("bags", labels="clinical.txt", **options)
    return in_order(data, data.labels)


@pytest.mark.parametrize("first", ["#Patient Identifier", "#Patient ID"])
def test_cbioportal(first):
    lines = [[first, "State", "Months"], ["#Who", "What", "When"], ["#STRING", "STRING", "NUMBER"]]
    lines += [["#1", 1, 1], ["PATIENT_ID", "OS_STATUS", "OS_MONTHS"]]
    lines += zip(IDS, np.array(["0:LIVING", "1:DECEASED"])[LABELS], TIMES, strict=True)
    targets = survival(lines, time_column="OS_MONTHS", event_column="OS_STATUS")
    assert_array_equal(targets, np.c_[TIMES, LABELS])
    with pytest.raises(InputError, match="words go with `event_column`"):
        survival(lines, time_column="OS_MONTHS", censored_column="OS_STATUS")


def test_the_gdc_repeats_patients_and_has_two_columns_of_times():
    lines = [["case_id", "case_submitter_id", "vital_status", "death", "follow_up"]]
    for name, is_dead, time in zip(IDS, LABELS, TIMES, strict=True):
        cells = ["Dead", time, time - 3] if is_dead else ["Alive", "'--", time]
        lines += 2 * [[f"uuid-{name}", name, *cells]]
    lines[1][2] = lines[2][2] = "Not Reported"
    targets = survival(lines, time_column=["death", "follow_up"], event_column="vital_status")
    assert_array_equal(targets, [[np.nan, np.nan], *np.c_[TIMES, LABELS][1:]])
    with pytest.raises(InputError, match="Put 'death' first"):
        survival(lines, time_column="follow_up,death", event_column="vital_status")


def test_a_workbook_whose_notes_come_first():
    book = openpyxl.Workbook()
    for row in (["slide_id", "the slide"], ["label", "1 is a tumour"]):
        book.active.append(row)
    sheet = book.create_sheet()
    for row in (["slide_id", "label"], *zip(IDS, LABELS.tolist(), strict=True)):
        sheet.append(row)
    book.save("labels.xlsx")
    data = load_dataset("bags", labels="labels.xlsx")
    assert_array_equal(in_order(data, data.labels), LABELS)


def test_a_patient_s_name_starts_the_slides_names():
    slides = [f"Q{n // 2 + 1}_s{n % 2}" for n in range(24)]
    folder(Path("slides"), BAGS, slide_id=slides)
    patients = pd.DataFrame({"case_id": [f"Q{n}" for n in range(1, 10)], "label": LABELS[1:10]})
    patients.to_csv("patients.csv", index=False)
    data = load_dataset("slides", labels="patients.csv")
    expected = {name: (n // 2 + 1) % 2 if n < 18 else -1 for n, name in enumerate(slides)}
    assert dict(zip(data.bag_ids, data.labels, strict=True)) == expected
    assert len(load_dataset("slides", labels="patients.csv", bag_column="case_id").bags) == 9 + 6
    patients.assign(slide_id=list("abcdefghi")).to_csv("patients.csv", index=False)
    with pytest.raises(InputError, match="no column holds the ids"):
        load_dataset("slides", labels="patients.csv")


def lists(path, **parts):
    Path(path).mkdir(parents=True)
    for name, rows in parts.items():
        extra = {f"only_in_{name}": "x"}
        listed = pd.DataFrame({"slide_id": IDS, "label": LABELS, **extra}).iloc[list(rows)]
        listed.to_csv(f"{path}/{name}.csv", index=False)


@pytest.mark.parametrize("test", ["test", "test_tcga"])
def test_panther_s_folders_give_targets_tests_and_external_sets(test):
    for k, (train, tested) in enumerate([(range(10), range(10, 18)), (range(8, 18), range(8))]):
        lists(f"splits/k={k}", train=train, test_cptac=range(18, 24), **{test: tested})
    study = {"datasets": [{"path": "bags", "split_files": "splits"}]}
    rows = rows_of(fill(study | {"grid": [{"method": "bag_linear"}]}, "out"))
    tested = {(r.dataset, r.fold): set(r.test_bag_ids) for r in rows.itertuples()}
    assert tested == {
        ("bags", 0): set(IDS[10:18]),
        ("bags", 1): set(IDS[:8]),
        **{("bags test_cptac", fold): set(IDS[18:]) for fold in (0, 1)},
    }
    assert set(rows["n_train"]) == {10}
    assert "external set bags test_cptac" in sweeps.write_report("out", figures=False).read_text()


def test_transmil_s_split_file_gives_the_labels():
    columns = {}
    for name, part in {"train": np.s_[:12], "val": np.s_[12:18], "test": np.s_[18:]}.items():
        columns |= {name: pd.Series(IDS[part]), f"{name}_label": pd.Series(LABELS[part])}
    pd.DataFrame(columns).to_csv("fold0.csv")
    data = load_dataset("bags", split_files="fold0.csv")
    assert_array_equal(in_order(data, data.labels), LABELS)
    assert data.classes == ("0", "1")


def write(pattern, save):
    for number, (name, bag) in enumerate(zip(IDS, BAGS, strict=True)):
        (path := Path("job", pattern.format(name=name, number=number % 3))).parent.mkdir(
            parents=True, exist_ok=True
        )
        save(path, bag)


def h5(path, bag):
    with h5py.File(path, "w") as file:
        file["features"] = bag


LAYOUTS = {
    "subfolders": ("case{number}/{name}.h5", h5),
    "an ending kept": ("{name}.ome.h5", h5),
    "numpy in torch": ("{name}.pt", lambda path, bag: torch.save(np.asfortranarray(bag), path)),
    "numpy in a dictionary": (
        "{name}.pt",
        lambda path, bag: torch.save({"f": bag.astype(">f4"), "n": np.int64(4)}, path),
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_the_same_bags(layout, on_disk):
    write(*LAYOUTS[layout])
    write("20x/patches/{name}_patches.h5", lambda path, bag: h5(path, bag[:, :2]))
    data = load_dataset("job", labels="bags.csv")
    order = [int(name[1:].split(".")[0]) for name in data.bag_ids]
    assert_array_equal(list(data.bags), BAGS[order])
    assert_array_equal(data.labels, LABELS[order])
    assert_array_equal(data.bags.numbers.take(np.array([0, 3])).values, BAGS[order[0], [0, 3]])


def test_two_encoders_in_one_job_are_refused():
    for encoder in "ab":
        write(f"features_{encoder}/{{name}}.h5", h5)
    with pytest.raises(InputError, match="give one of them"):
        load_dataset("job", labels="bags.csv")


def test_a_slide_encoder_s_vectors_and_a_slide_without_tissue(on_disk):
    write("{name}.h5", lambda path, bag: h5(path, bag[0, : 0 if path.stem == "s0" else None]))
    data = load_dataset("job", labels="bags.csv")
    assert data.bags.sizes[0] == 0
    assert_array_equal(np.concatenate([data.bags[data.bag_ids.index(n)] for n in IDS]), BAGS[1:, 0])


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize("cell", [MakesAFolder(), 1.0])
def test_an_array_of_objects_is_never_built(cell):
    write("{name}.pt", lambda path, bag: torch.save(np.array([[cell]], object), path))
    with pytest.raises(InputError, match="Python objects"):
        load_dataset("job", labels="bags.csv")
    assert (
        not Path("unpickled").exists() and np.ndarray not in torch.serialization.get_safe_globals()
    )


@pytest.mark.parametrize(("ending", "save"), [("npz", np.savez), ("npy", np.save)])
def test_slideflow_s_centres_become_corners(ending, save):
    corners = 512 * np.array([[0, 0], [1, 0], [0, 1], [3, 1]])
    for name in IDS:
        save(f"bags/{name}.index.{ending}", corners + 256)
    ((_, _, placed),) = Places(load_dataset("bags", labels="bags.csv")).of(0)
    assert_array_equal(placed.corners, corners)


def test_images_with_two_endings_and_a_class_with_a_comma(capsys):
    images, kinds = [f"scans/{name}.ome.tif" for name in IDS], ["a, early", "b", "c"] * 8
    pd.DataFrame({"image": images, "label": kinds}).to_csv("l.csv", index=False)
    assert (
        main(["inspect", "bags", "--labels", "l.csv", "--json", "--classes", '"a, early",b']) == 0
    )
    assert '"a, early": 8' in capsys.readouterr().out


def labels_by_id(slides, **columns):
    folder(Path("slides"), BAGS, slide_id=slides)
    pd.DataFrame(columns).to_csv("table.csv", index=False)
    data = load_dataset("slides", labels="table.csv")
    return [data.labels[data.bag_ids.index(name)] for name in slides]


def test_a_sample_s_label_doesn_t_pass_to_its_patient_s_other_tissue():
    patients = [f"TCGA-A0-{1000 + n}" for n in range(12)]
    slides = [f"{patient}-{kind}A-01-TS1" for patient in patients for kind in ("01", "11")]
    samples = [f"{patient}-01" for patient in patients]
    labels = labels_by_id(slides, PATIENT_ID=patients, SAMPLE_ID=samples, label=LABELS[:12])
    assert labels[::2] == LABELS[:12].tolist() and set(labels[1::2]) == {-1}


def test_a_slide_named_as_its_patient_doesn_t_cost_the_others_their_labels():
    slides = [f"P{n // 2}{'_2' * (n % 2)}" for n in range(24)]
    assert labels_by_id(slides, patient=slides[::2], label=LABELS[:12]) == [0, 0, 1, 1] * 6


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"id": range(1, 25)}, "no column holds the ids"),
        ({"patient": [19, 19, 20, 20] * 6}, "the rows of '19_0' have"),
    ],
)
def test_running_numbers_and_rows_that_disagree_label_nothing(columns, message):
    with pytest.raises(InputError, match=message):
        labels_by_id([f"{19 + n // 12}_{n}" for n in range(24)], **columns, label=LABELS)
