"""Files that are easy to misread or to refuse wrongly, each with its right values."""

import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import torch
from numpy.testing import assert_allclose, assert_array_equal

import sweeps
from hybrid import BagClassifier, InputError, load_dataset

RANDOM = np.random.default_rng(0)
BAGS, LABELS = list(RANDOM.normal(size=(40, 3, 3)).round(2).astype(np.float32)), np.arange(40) % 2
IDS = [f"s{n}" for n in range(6)]
TABLE = pd.DataFrame({"slide_id": IDS, "label": LABELS[:6]})
LONG = pd.DataFrame(np.concatenate(BAGS), columns=["f1", "f2", "f3"]).assign(
    bag=np.repeat([f"b{n}" for n in range(40)], 3), label=np.repeat(LABELS, 3)
)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bags").mkdir()
    TABLE.to_csv("labels.csv", index=False)


def save_folder(ids=IDS, save=lambda name, bag: np.save(f"{name}.npy", bag)):
    for name, bag in zip(ids, BAGS, strict=False):
        save(f"bags/{name}", bag)


def assert_clean(data, count=6):
    assert_array_equal(data.bags.instances, np.concatenate(BAGS[:count]))
    assert data.labels.tolist() == LABELS[:count].tolist() and set(data.bags.sizes) == {3}


def says(data, text):
    return any(text in notice for notice in data.notices)


def save_cells(last, labels):
    cells = np.empty((40, 2), dtype=object)
    for row, bag, value, label in zip(cells, BAGS, last, labels, strict=True):
        row[:] = np.c_[bag, np.full(3, value)], label
    scipy.io.savemat("cells.mat", {"data": cells})


@pytest.mark.parametrize(
    "last", [LABELS, 1 - LABELS, np.r_[1, LABELS[1:]]], ids=["0/1", "flipped", "one off"]
)
def test_a_matrix_s_last_column_is_left_out_if_it_is_the_label_in_any_coding(last):
    save_cells(last, 2 * LABELS - 1)
    assert_clean(data := load_dataset("cells.mat"), 40)
    assert says(data, "Column '4' is left out: it is equal to the label")
    assert load_dataset("cells.mat", ignore_columns=["4", "1"]).bags.features == 2


def test_a_model_predicts_whether_or_not_it_was_trained_on_a_column_that_is_now_left_out():
    save_cells(LABELS, 2 * LABELS - 1)
    LONG.assign(fold=np.arange(120) // 3 % 5).to_csv("long.csv", index=False)
    for file, columns in (
        ("cells.mat", ["1", "2", "3", "4"]),
        ("long.csv", ["f1", "f2", "f3", "fold"]),
    ):
        every = {"feature_columns": columns, "trust_columns": columns[-1:]}
        for options in (every, {}, {"ignore_columns": columns[:1]}):
            model = sweeps.fit(file, "model", {"steps": 5}, **options)
            expected = model.predict_proba(load_dataset(file, **options).bags)[:, 1]
            assert_allclose(sweeps.predict("model", file)["p_1"], expected)


@pytest.mark.parametrize(
    "column",
    [
        6 + np.repeat(LABELS - RANDOM.random(40), 3),  # what the label was made from
        np.repeat(np.r_[1, 1 + LABELS[1:] + 2 * (np.arange(1, 40) % 4 > 1)], 3),  # a subtype's code
        -np.ravel(np.c_[LABELS, np.zeros((40, 2))]),  # the instances' own labels
    ],
)
def test_a_column_that_nearly_decides_the_label_stops_the_reading_in_any_format(column):
    assert not load_dataset(LONG).cautions
    with pytest.raises(InputError, match=r"'pIC50' .* flatters every score"):
        load_dataset(LONG.assign(pIC50=column))
    content = {
        "features": np.c_[column, LONG.iloc[:, :3]],
        "bag_ids": np.arange(120) // 3,
        "labels": LONG["label"].to_numpy(),
    }
    scipy.io.savemat("a.mat", content)
    with pytest.raises(InputError, match=r"'1' .* flatters every score"):
        load_dataset("a.mat")
    assert_clean(load_dataset("a.mat", ignore_columns=["1"]), 40)


def test_a_column_that_separates_few_bags_by_luck_gets_none():
    noise = pd.DataFrame(RANDOM.normal(size=(10, 3000))).assign(
        bag=list("abcdefghij"), label=LABELS[:10]
    )
    assert not load_dataset(noise).cautions


ARFF = "@relation r\n@attribute id {{a,b,c}}\n{}\n@data\n{}\n"


def test_a_multi_label_file_s_labels_are_no_features(tmp_path):
    head = "@attribute bag relational\n@attribute f numeric\n@end bag\n"
    head += "\n".join(f"@attribute {bird} {{0, 1}}" for bird in ("owl", "wren", "lark"))
    (tmp_path / "a.arff").write_text(ARFF.format(head, 'a,"1\\n2",0,1,1\nb,"3",1,0,0'))
    data, owls = load_dataset("a.arff"), load_dataset("a.arff", label_column="owl")
    assert data.feature_names == owls.feature_names == ("f",)
    assert data.task.labels == ("owl", "wren", "lark") and says(owls, "There are 3 labels")
    assert (data.labels.tolist(), owls.labels.tolist()) == ([[0, 1, 1], [1, 0, 0]], [0, 1])
    for options in ({"task": "classification"}, {"ignore_columns": ["owl", "wren"]}):
        assert load_dataset("a.arff", **options).labels.tolist() == [1, 0]


def test_arff_comments_and_weights_are_no_data(tmp_path):
    head = "@attribute f numeric % a remark\n@attribute class {0,1}"
    (tmp_path / "a.arff").write_text(ARFF.format(head, "a,1,0 % checked\n'b %',2,1,{2}\nc,3,0"))
    data = load_dataset("a.arff")
    assert (data.classes, data.bag_ids) == (("0", "1"), ("a", "b %", "c"))
    assert says(data, "Weights are not used")


def test_a_fold_column_is_no_feature():
    assert_clean(data := load_dataset(LONG.assign(Fold=np.arange(120) // 3 % 5)), 40)
    assert says(data, "`split_column`")


def test_copies_of_a_bag_share_a_group():
    twice = pd.concat([LONG, LONG[:30][::-1].assign(bag=lambda frame: "x" + frame["bag"])])
    assert "10 bags are copies" in load_dataset(twice, group_copies=False).cautions[0]
    grouped = load_dataset(twice)
    assert grouped.groups.tolist() == [*range(40), *range(9, -1, -1)] and not grouped.cautions
    swapped = pd.DataFrame(
        {"bag": list("aabb"), "label": [0, 0, 1, 1], "f": [0, 1, 0, 1], "g": [0, 1, 1, 0]}
    )
    assert load_dataset(swapped).groups is None


def test_features_that_are_all_constant_are_told():
    assert says(load_dataset(LONG.assign(f1=0.5, f2=0.5, f3=2.5)), "All features are constant")


def test_sparse_text_keeps_the_model_s_numbering(tmp_path):
    (tmp_path / "train.svm").write_text("0:a:0 0:1 1:-1\n1:b:1 0:2 1:1 2:1\n")
    (tmp_path / "new.svm").write_text("0:c:0 1:5\n")
    model = sweeps.fit("train.svm", "model", {"steps": 5})
    expected = model.predict_proba([[[0, 5, 0]]])[:, 1]
    assert_allclose(sweeps.predict("model", "new.svm")["p_1"], expected, atol=1e-6)
    (tmp_path / "new.svm").write_text("0:c:0 1:5\n1:d:1 2:1")
    sweeps.fit("new.svm", "model", {"steps": 5})
    with pytest.raises(InputError, match="counted from 1"):
        sweeps.predict("model", "train.svm")


@pytest.mark.parametrize("with_its_own_row", [True, False])
def test_a_dotted_id_does_not_label_another_bag(with_its_own_row):
    save_folder(["B1", "B2", "B3"])
    rows = {"slide_id": ["B1.2", "B2", "b3.SVS", "B1"], "label": [1, 1, 0, 0]}
    pd.DataFrame(rows)[: 3 + with_its_own_row].to_csv("labels.csv", index=False)
    data = load_dataset("bags", labels="labels.csv")
    assert data.labels.tolist() == [0 if with_its_own_row else -1, 1, 0]
    assert says(data, "not in the data: 'B1.2'")


def test_the_sheet_is_that_of_the_labels():
    save_folder()
    with pd.ExcelWriter("clinical.xlsx") as book:
        TABLE.assign(label=1 - TABLE["label"]).to_excel(book, sheet_name="draft", index=False)
        TABLE.to_excel(book, sheet_name="final", index=False)
    assert_clean(load_dataset("bags", labels="clinical.xlsx", sheet="final"))


def test_tcga_s_markers_are_no_classes():
    save_folder()
    TABLE.assign(
        label=["Positive", "Negative", "[Not Available]", "'--"] + ["Negative"] * 2
    ).to_csv("labels.csv")
    data = load_dataset("bags", labels="labels.csv")
    assert (data.classes, data.labels.tolist()) == (("Negative", "Positive"), [1, 0, -1, -1, 0, 0])


def h5(**arrays):
    def save(name, bag):
        with h5py.File(f"{name}.h5", "w") as file:
            file.update({key: make(bag) for key, make in arrays.items()})

    return save


FILES = {
    "feats": h5(feats=np.array, coords=lambda bag: bag[:, :2]),
    "a leading axis": h5(features=lambda bag: bag[None]),
    "another key": lambda name, bag: torch.save({"x": torch.tensor(bag), "n": 3}, f"{name}.pt"),
    "pandas' CSV": lambda name, bag: pd.DataFrame(bag).to_csv(f"{name}.csv", index=False),
    "with an index": lambda name, bag: pd.DataFrame(bag).to_csv(f"{name}.csv"),
    "no header": lambda name, bag: np.savetxt(f"{name}.csv", bag, delimiter=";"),
    "named, in any order": lambda name, bag: pd.DataFrame(bag, columns=list("abc"))[
        list("abc" if name.endswith("0") else "cab")
    ].to_csv(f"{name}.csv", index=False),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_file_for_each_bag(kind):
    save_folder(save=FILES[kind])
    assert_clean(load_dataset("bags", labels="labels.csv"))


def test_of_two_matrices_one_must_be_named():
    save_folder(save=h5(a=np.negative, b=np.array))
    with pytest.raises(InputError, match=r"only 'a', 'b'.*`features_key`"):
        load_dataset("bags", labels="labels.csv")
    assert_clean(load_dataset("bags", labels="labels.csv", features_key="b"))


TEXT = TABLE.assign(site="Zürich").to_csv(index=False)
LABEL_TABLES = {
    "paths": TABLE.assign(slide_id=[f"/data/{n}.npy" for n in IDS]).to_csv(
        index=False, header=["where", "label"]
    ),
    "Windows paths": TEXT.replace("\ns", "\nD:\\x\\s"),
    "no header": TABLE.to_csv(index=False, header=False),
    "semicolons and Windows-1252": TEXT.replace(",", ";").encode("cp1252"),
    "tabs and UTF-16": TEXT.replace(",", "\t").encode("utf-16"),
    "letter case": TEXT.upper(),
    "a title and empty rows": "Cohort A, final,\n,,\n" + TEXT.replace("\ns3", "\n,,\n\ns3"),
}


@pytest.mark.parametrize("kind", LABEL_TABLES)
def test_a_table_of_labels_as_people_save_it(kind, tmp_path):
    save_folder()
    content = LABEL_TABLES[kind]
    with zipfile.ZipFile("labels.csv.zip", "w") as archive:
        archive.writestr("../any name", content)
    (tmp_path / "labels.csv").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    for name in ("labels.csv", "labels.csv.zip"):
        assert_clean(load_dataset("bags", labels=name))


def test_a_clinical_table_joins_through_a_slide_table_and_files_can_form_one_bag():
    save_folder()
    pd.DataFrame({"FILENAME": [f"{n}.h5" for n in IDS], "PATIENT": list("abcabc")}).to_csv(
        "slides.csv", index=False
    )
    pd.DataFrame({"Patient": list("cbaz"), "grade": [1, 1, 0, 0]}).to_excel(
        "clinical.xlsx", index=False
    )
    options = {"labels": "clinical.xlsx", "label_column": "grade"}
    with pytest.raises(InputError, match="`file_table`"):
        load_dataset("bags", **options)
    slides = load_dataset("bags", file_table="slides.csv", **options)
    assert (slides.labels.tolist(), slides.groups.tolist()) == ([0, 1, 1] * 2, [0, 1, 2] * 2)
    for named in ({}, {"file_column": "FILENAME"}):
        patients = load_dataset(
            "bags", file_table="slides.csv", bag_column="PATIENT", **options | named
        )
        assert (patients.bag_ids, patients.labels.tolist()) == (("a", "b", "c"), [0, 1, 1])
        assert_array_equal(patients.bags[1], np.r_[BAGS[1], BAGS[4]])


def test_classes_keeps_some():
    three = LONG.assign(
        label=np.where(LONG.index < 18, np.array(["IDC", "ILC"])[LONG["label"]], "other")
    )
    assert_clean(data := load_dataset(three, classes=["ilc", "IDC"]))
    assert data.classes == ("IDC", "ILC") and says(data, "34 bags of other classes")
    with pytest.raises(InputError, match="names 'IDX', which no bag has"):
        load_dataset(three, classes=["IDX"])


def test_tables_with_no_header():
    numbered = LONG.assign(bag=np.arange(120) // 3, zero=0, name=[f"i{n}" for n in range(120)])
    numbered[["label", "bag", "f1", "f2", "f3", "zero"]].to_csv("a.csv", index=False, header=False)
    numbered[["name", "bag", "label", "f1", "f2", "f3"]].to_csv("b.data", index=False, header=False)
    assert_clean(load_dataset("b.data"), 40)
    constant = load_dataset("a.csv")
    assert (constant.bags.features, constant.labels.tolist()) == (4, LABELS.tolist())


def test_a_cell_of_bags_beside_a_vector_of_labels():
    cells = np.empty((1, 6), dtype=object)
    cells[0, :] = BAGS[:6]
    scipy.io.savemat("a.mat", {"bag": cells, "labels": LABELS[:6], "fold": np.arange(6)})
    assert_clean(load_dataset("a.mat"))


@pytest.mark.parametrize("names", [["negative", "positive"], ["positive", "negative"], [1, -1]])
def test_prtools_classes_are_read_from_their_list(names):
    first_is_positive = names[0] != "negative"
    content = {
        "data": np.concatenate(BAGS),
        "nlab": 1 + np.repeat(LABELS ^ first_is_positive, 3),
        "lablist": np.array(names),
        "ident": {"milbag": np.arange(120) // 3},
    }
    scipy.io.savemat("a.mat", {"x": content})
    assert_clean(load_dataset("a.mat"), 40)


def test_a_vae_whose_loss_overflows_has_diverged():
    LONG.assign(f1=LONG["f1"] * 1e30).to_csv("huge.csv", index=False)
    grid = {"method": "hybrid_vae", "scaling": "none", "steps": 3}
    study = {"datasets": ["huge.csv"], "splits": {"repeats": 1}, "grid": [grid]}
    assert sweeps.run(study, "out", workers=0).diverged == 1
    with pytest.raises(InputError, match="diverged"):
        BagClassifier(**grid).fit_dataset(load_dataset("huge.csv"))


def test_a_group_named_in_the_table_of_labels_is_not_displaced_by_one_in_the_data():
    LONG.drop(columns="label").assign(patient=np.arange(120) // 6).to_csv("data.csv", index=False)
    labels = LONG[["bag", "label"]].drop_duplicates().assign(hospital=np.arange(40) // 10)
    labels.to_csv("hospitals.csv", index=False)
    data = load_dataset("data.csv", labels="hospitals.csv", group_column="hospital")
    assert_array_equal(data.groups, np.arange(40) // 10)
    assert data.feature_names == ("f1", "f2", "f3")
    assert load_dataset("data.csv", labels="hospitals.csv", group_column="none").groups is None
    with pytest.raises(InputError, match="no column 'hosptal'"):
        load_dataset("data.csv", labels="hospitals.csv", group_column="hosptal")


def write_text_bags(tmp_path, usual, odd):
    for name in IDS:
        (tmp_path / f"bags/{name}.csv").write_text(odd if name == "s3" else usual)


@pytest.mark.parametrize(
    ("usual", "first_row", "told"),
    [
        ("1.5,2,3,4\n2,3,4,5.5\n", "1.5,,,2.5\n", "s3.csv: Skipped"),
        ("1.5,2\n2,3.5\n", "0,1\n", "Only 's3.csv' begin"),
    ],
)
def test_a_bag_s_file_loses_no_row_without_a_word(tmp_path, usual, first_row, told):
    write_text_bags(tmp_path, usual, first_row + usual)
    assert any(told in notice for notice in load_dataset("bags", labels="labels.csv").notices)


def test_a_bag_s_file_with_two_columns_of_one_name_is_refused(tmp_path):
    write_text_bags(tmp_path, *["a,a,b\n1,2,3\n4,5,6\n"] * 2)
    with pytest.raises(InputError, match="several columns are called 'a'"):
        load_dataset("bags", labels="labels.csv")


def test_a_wrong_cell_of_a_bag_s_file_is_named_with_its_bag(tmp_path):
    write_text_bags(tmp_path, *["a,b\n1,2\n4,about 5\n"] * 2)
    with pytest.raises(InputError, match=r"'about 5', which is not a number \(bag '\w+'\)"):
        load_dataset("bags", labels="labels.csv")


def test_labels_that_are_one_number_are_merged_aloud():
    written = np.repeat(np.resize(["1.1", "1.10", "2"], 40), 3)
    assert "The label '1.10' is read as '1.1'." in load_dataset(LONG.assign(label=written)).notices


def test_frames_are_matched_by_name_even_if_the_first_bag_is_an_array():
    frames = [pd.DataFrame(bag, columns=["a", "b", "c"]) for bag in BAGS]
    shuffled = [BAGS[0], frames[1], *(frame[["c", "a", "b"]] for frame in frames[2:])]
    mixed, plain = (BagClassifier(steps=5).fit(bags, LABELS) for bags in (shuffled, BAGS))
    assert_allclose(mixed.decision_function(frames), plain.decision_function(BAGS), atol=1e-6)
