"""One pair of splits in each tool's spelling."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hybrid import InputError, load_dataset

SLIDES = np.array([f"s{n:02}" for n in range(12)])
PATIENTS = np.array([f"p{n // 2}" for n in range(12)])
PARTS = {
    3: np.repeat(["train", "val", "test"], [8, 2, 2]),
    7: np.repeat(["test", "val", "train"], [4, 2, 6]),
}
FRAME = pd.DataFrame(
    {"slide": SLIDES, "patient": PATIENTS, "label": np.arange(12) % 2, "f": np.sqrt(np.arange(12))}
)
WANTED = {
    n: [np.flatnonzero(p == part).tolist() for part in ("train", "val", "test")]
    for n, p in PARTS.items()
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("splits").mkdir()


def folds(data):
    return {
        n: [p.tolist() for p in (s.train, s.validation, s.test)]
        for n, s in data.splits.folds.items()
    }


def lists(ids, parts):
    return pd.DataFrame(
        {p: pd.Series(pd.unique(ids[parts == p])) for p in ("train", "val", "test")}
    )


def clam(number, parts):
    lists(SLIDES, parts).to_csv(f"splits/splits_{number}.csv")
    clam_flags(number, parts)
    pd.DataFrame({"train": [4, 4], "val": 1, "test": 1}).to_csv(
        f"splits/splits_{number}_descriptor.csv"
    )


def clam_flags(number, parts):
    pd.get_dummies(pd.Series(parts, SLIDES)).to_csv(f"splits/splits_{number}_bool.csv")


def patho_bench(number, parts):
    table = pd.DataFrame(
        {"case_id": PATIENTS, "slide_id": SLIDES} | {f"fold_{n}": p for n, p in PARTS.items()}
    )
    table.to_csv("splits/k=all.tsv", sep="\t", index=False)
    Path("splits/config.yaml").touch()


def panther(number, parts):
    Path(f"splits/k={number}").mkdir()
    for part in set(parts):
        columns = ["slide"] if part == "val" else ["patient", "slide", "label"]
        FRAME.loc[parts == part, columns].to_csv(f"splits/k={number}/{part}.csv", index=False)


def saved(change):
    def save(number, parts):
        content = change(lists(SLIDES, parts).to_csv())
        Path(f"splits/{number}.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )

    return save


WRITERS = {
    "CLAM": clam,
    "CLAM's flags": clam_flags,
    "Patho-Bench": patho_bench,
    "PANTHER": panther,
    "patients": lambda n, parts: lists(PATIENTS, parts).to_csv(f"splits/splits_{n}.csv"),
    "a workbook": lambda n, parts: lists(SLIDES, parts).to_excel(f"splits/{n}.xlsx", startrow=2),
    "a column": lambda n, parts: FRAME.assign(Split=parts).to_csv(f"splits/{n}.csv", index=False),
    "semicolons": saved(lambda text: text.replace(",", ";").replace("\n", "\r\n")),
    "UTF-16 and tabs": saved(lambda text: text.replace(",", "\t").encode("utf-16")),
    "letter case": saved(str.upper),
    "a title and empty rows": saved(
        lambda text: "Splits, March,,\n,,,\n" + text.replace("\n2,", "\n\n,,,\n2,")
    ),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_split_files_keep_their_numbers_and_have_one_identity(writer):
    for number, parts in PARTS.items():
        WRITERS[writer](number, parts)
    data = load_dataset(FRAME, split_files="splits")
    assert folds(data) == WANTED and not data.cautions
    in_columns = load_dataset(FRAME.assign(fold_3=PARTS[3], fold_7=PARTS[7]), split_column="fold")
    assert in_columns.splits.scheme() == data.splits.scheme() and in_columns.bags.features == 1


def test_a_pattern_and_stamp_s_file():
    for number, parts in PARTS.items():
        clam(number, parts)
    assert folds(load_dataset(FRAME, split_files="splits/*_7*")) == {7: WANTED[7]}
    stamp = [{"train_patients": ["p0", "p1", "p9"], "test_patients": ["p2"]}]
    Path("splits.json").write_text(json.dumps({"splits": stamp}))
    data = load_dataset(FRAME, split_files="splits.json")
    assert folds(data) == {0: [[0, 1, 2, 3], [], [4, 5]]}
    assert "Of the 4 ids in the splits, 1 has no bag: 'p9'" in data.notices[-2]
    assert "6 bags are in no split" in data.notices[-1]


def test_with_no_test_part_the_validation_part_is_tested_on():
    data = load_dataset(
        FRAME.assign(set=["Train"] * 8 + ["valid"] * 2 + [""] * 2), split_column="set"
    )
    assert folds(data) == {0: [list(range(8)), [], [8, 9]]}


def test_patients_on_both_sides_are_counted_and_can_be_dropped_from_training():
    frame = FRAME.assign(cv=[1] * 5 + [2] * 5 + [-1] * 2)
    data, dropped = (load_dataset(frame, split_column="cv", drop_overlap=d) for d in (False, True))
    assert folds(data)[1] == [list(range(5, 12)), [], list(range(5))]
    assert (
        "In 2 of the 2 splits, 1 of the tested groups" in data.cautions[0] and not dropped.cautions
    )
    assert folds(dropped)[1] == [list(range(6, 12)), [], list(range(5))]
    assert data.splits.scheme() != dropped.splits.scheme()


def test_a_hospital_is_left_out_and_a_patient_seen_at_two_stays_whole():
    data = load_dataset(FRAME.assign(hospital=[9] * 5 + [4] * 7), leave_out="Hospital")
    assert data.splits.names == {0: "4", 1: "9"} and data.bags.features == 1
    assert folds(data) == {
        0: [[0, 1, 2, 3], [], list(range(5, 12))],
        1: [list(range(6, 12)), [], [0, 1, 2, 3, 4]],
    }


def test_a_bag_that_is_listed_on_both_sides_is_never_trained_on():
    Path("a.csv").write_text("train,test\ns00,s02\ns01,\ns02,\n")
    data = load_dataset(FRAME, split_files="a.csv")
    assert folds(data) == {0: [[0, 1], [], [2]]} and "only tested on" in " ".join(data.notices)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split_column": "part"}, "holds 'trian' beside train"),
        ({"split_column": "prat", "ignore_columns": ["part"]}, "no column 'prat'"),
        ({"split_files": "nowhere/*", "ignore_columns": ["part"]}, "no split file"),
        ({"split_files": "other.csv", "ignore_columns": ["part"]}, "no id in the splits"),
        ({"split_column": "part", "leave_out": "part"}, "Keep one"),
    ],
)
def test_bad_splits_are_named(options, message):
    Path("other.csv").write_text("train,test\nx,y\n")
    with pytest.raises(InputError, match=message):
        load_dataset(FRAME.assign(part=["train", "trian", "test"] * 4), **options)


def test_numbers_that_could_be_slides_or_patients_follow_their_name_or_are_refused():
    frame = FRAME.assign(slide=np.arange(12), patient=np.arange(12) // 2)
    Path("a.json").write_text(json.dumps({"train_patients": [0, 1, 2], "test_patients": [3]}))
    assert folds(load_dataset(frame, split_files="a.json")) == {0: [list(range(6)), [], [6, 7]]}
    for column, wanted in {"case_id": [[0, 1], [], [2, 3]], "slide_id": [[0], [], [1]]}.items():
        Path("b.csv").write_text(f"{column},split\n0,train\n1,test\n")
        assert folds(load_dataset(frame, split_files="b.csv", drop_overlap=False)) == {0: wanted}
    with pytest.raises(InputError, match=r"every training bag .* `drop_overlap = false`"):
        load_dataset(frame, split_files="b.csv")
    Path("c.csv").write_text("train,test\n0,3\n2,4\n")
    with pytest.raises(InputError, match="could be slides or patients"):
        load_dataset(frame, split_files="c.csv")


def test_a_stray_word_among_folds_and_a_hospital_in_two_spellings_are_refused():
    with pytest.raises(InputError, match=r"holds 'exclude'.*leave_out"):
        load_dataset(FRAME.assign(fold=["0", "1", "-1", "exclude"] * 3), split_column="fold")
    with pytest.raises(InputError, match="only in letter case"):
        load_dataset(FRAME.assign(site=["A", "a", "B"] * 4), leave_out="site")


def test_patients_in_both_training_and_validation_are_counted():
    parts = np.repeat(["train", "val", "test"], [7, 3, 2])
    data = load_dataset(FRAME.assign(split=parts), split_column="split")
    assert "1 group has bags in both the training and the validation" in str(data.notices)
