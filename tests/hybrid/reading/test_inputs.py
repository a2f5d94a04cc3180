"""Covariates, categories, several tables of labels and further inputs."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sweeps
from hybrid import BagClassifier, InputError, load_dataset
from hybrid.samples.inputs import inputs_of
from sweeps.apply.inspection import describe
from tests.cohorts import noise_bags, table
from tests.patients import patient_table, patients, write_bags


def covariate(data, name):
    node = inputs_of(data.samples)["covariates"].fields[name]
    if hasattr(node, "levels"):
        return [node.levels[code] if code >= 0 else None for code in node.codes]
    return node.dense()[:, 0]


def test_covariates_leave_the_instances_and_keep_their_gaps():
    bags, about = patients(40)
    about.loc[3, "age"], about.loc[4, "stage"] = np.nan, "[Not Available]"
    data = load_dataset(table(bags, **about.to_dict("list")), covariates=["age", "stage"])
    assert_allclose(data.bags.instances, np.concatenate(bags), rtol=1e-6)
    assert_allclose(covariate(data, "age"), about["age"], rtol=1e-6)
    assert covariate(data, "stage") == [*about["stage"][:4], None, *about["stage"][5:]]


def test_tables_are_stacked_and_joined_on_the_patient_in_any_order(tmp_path):
    bags, about = patients(40)
    slides = about.assign(slide_id=about["bag"], case_id=[f"P-{n // 2}" for n in range(40)])
    slides = slides.assign(label=np.arange(40) // 2 % 2)[["slide_id", "case_id", "label"]]
    slides[:25].to_csv(tmp_path / "train.csv", index=False)
    slides[25:][["label", "case_id", "slide_id"]].to_parquet(tmp_path / "test.parquet")
    ages = pd.DataFrame({"barcode": [f"P-{n}" for n in range(1, 25)], "age": about["age"][1:25]})
    ages[::-1].to_csv(tmp_path / "clinical.csv", index=False)
    folder = write_bags(tmp_path / "bags", bags, about["bag"])
    files = [tmp_path / name for name in ("clinical.csv", "train.csv", "test.parquet")]
    for labels in (files, files[::-1]):
        data = load_dataset(folder, labels=labels, covariates=["age"])
        patient = np.array([int(name[1:]) // 2 for name in data.bag_ids])
        assert_array_equal(data.labels, patient % 2)
        expected = np.where(patient > 0, about["age"][patient], np.nan)
        assert_allclose(covariate(data, "age"), expected, rtol=1e-6)


def test_numbered_slides_are_never_joined_with_numbered_patients(tmp_path):
    folder = write_bags(tmp_path / "bags", noise_bags(20), range(20))
    pd.DataFrame({"slide_id": range(20), "label": [0, 1] * 10}).to_csv(tmp_path / "a.csv")
    pd.DataFrame({"patient": range(20), "age": 50}).to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(InputError, match="none of its columns"):
        load_dataset(folder, labels=[tmp_path / "a.csv", tmp_path / "b.csv"], covariates=["age"])


def test_tables_that_disagree_on_a_covariate_are_both_named(tmp_path):
    bags, about = patients(20)
    about[["bag", "label", "age"]].to_csv(tmp_path / "a.csv", index=False)
    about[["bag"]].assign(age=about["age"] + 1).to_csv(tmp_path / "b.csv", index=False)
    folder = write_bags(tmp_path / "bags", bags, about["bag"])
    with (
        pytest.warns(Warning, match=r"a\.csv and b\.csv both have 'age', with different values"),
        pytest.raises(InputError, match="2 columns are called 'age'"),
    ):
        load_dataset(folder, labels=[tmp_path / "a.csv", tmp_path / "b.csv"], covariates=["age"])


def test_a_bad_cell_of_a_joined_table_is_named_by_its_own_file_and_row(tmp_path):
    bags, about = patients(20)
    about[["bag", "label"]].to_csv(tmp_path / "a.csv", index=False)
    ages = about[["bag", "age"]].astype(str)[::-1]
    ages.iloc[2, 1] = ">89"
    ages.to_csv(tmp_path / "b.csv", index=False)
    folder = write_bags(tmp_path / "bags", bags, about["bag"])
    with pytest.raises(InputError, match=r"row 4 of b\.csv, column 'age' holds '>89'"):
        load_dataset(folder, labels=[tmp_path / "a.csv", tmp_path / "b.csv"], covariates=["age"])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (lambda f: np.arange(len(f)) / 2, "differs within bag 'a0': it is '0' in row 1, and '0.5'"),
        (lambda f: np.where(f["label"], "ill", "well"), "equals the label.*out of `covariates`"),
        (lambda f: f["label"] * 20 + f["age"] / 10, "all but equals the label"),
        (lambda f: [f"type {n // 10 % 6}x{y}" for n, y in enumerate(f["label"])], "all but gives"),
        (lambda f: "name of " + f["bag"], "120 different texts"),
        (lambda f: np.nan, "no bag has a value"),
    ],
)
def test_a_faulty_covariate_is_refused(values, message):
    frame = patient_table()
    with pytest.raises(InputError, match=message):
        load_dataset(frame.assign(extra=values(frame)), covariates=["age", "stage", "extra"])


def test_neither_the_target_nor_another_endpoint_can_be_a_covariate():
    frame = patient_table().rename(columns={"label": "event", "age": "time"})
    options = {"time_column": "time", "event_column": "event"}
    with pytest.raises(InputError, match="part of the target"):
        load_dataset(frame, **options, covariates=["time"])
    with pytest.raises(InputError, match="another endpoint"):
        load_dataset(frame.assign(PFI=frame["stage"] == "I"), **options, covariates=["PFI"])


def with_texts():
    frame, random = table(noise_bags(30), label=[0, 1] * 15), np.random.default_rng(0)
    return frame.assign(
        element=random.choice(["C", "c", "N", "NA"], 150),
        code=random.choice([7, 11], 150),
        origin=[f"scan of {bag} left" for bag in frame["bag"]],
        story=[f"it was seen on day {n % 70} of the trial" for n in range(150)],
    )


@pytest.mark.parametrize("form", ["frame", "csv", "folder"])
def test_text_becomes_categories_but_ids_and_free_text_do_not(form, tmp_path):
    frame = source = with_texts()
    options = {"categories": ["code"]}
    if form == "csv":
        frame.to_csv(source := tmp_path / "bags.csv", index=False)
    if form == "folder":
        (source := tmp_path / "bags").mkdir()
        for bag, rows in frame.groupby("bag"):
            rows.drop(columns=["bag", "label"]).to_csv(source / f"{bag}.csv", index=False)
        frame[["bag", "label"]].drop_duplicates().to_csv(source / "labels.csv", index=False)
    data = load_dataset(source, **options)
    levels = ("element=C", "element=N", "element=c", "code=11", "code=7")
    assert data.feature_names == (*(f"f{n}" for n in range(6)), *levels)
    assert {"origin", "story"} == data.recipe.left_out.keys()
    rows = frame[frame["bag"] == data.bag_ids[3]]
    expected = [[str(v) == name.split("=")[1] for v in rows[name.split("=")[0]]] for name in levels]
    assert_array_equal(data.bags[3][:, 6:], np.transpose(expected))


@pytest.mark.parametrize("cell", ["12 mg", "2024-03-01", "n.d."])
def test_badly_written_numbers_are_no_categories(cell):
    frame = table(noise_bags(30), label=[0, 1] * 15)
    doses = [f"{n / 4}" if n % 3 == 0 and cell == "n.d." else cell for n in range(150)]
    with pytest.raises(InputError, match=r"not a number.*`categories`"):
        load_dataset(frame.assign(dose=doses))


def test_inspect_shows_what_is_constant_in_each_bag_and_its_recipe_pastes(tmp_path):
    patient_table().to_csv(path := tmp_path / "bags.csv", index=False)
    assert "constant in bags 'age', 'stage'" in describe(sweeps.inspect(path))
    bags, about = patients()
    other = write_bags(tmp_path / "other", bags[:, :, :2], about["bag"])
    summary = sweeps.inspect(path, inputs={"other": other})
    assert list(summary["inputs"]) == ["bags", "other", "covariates"]
    (entry,) = tomllib.loads("[[" + describe(summary).partition("[[")[2])["datasets"]
    assert sweeps.inspect(entry.pop("path"), **entry)["checksum"] == summary["checksum"]


def test_the_checksum_follows_every_input(tmp_path):
    frame, names = patient_table(), ["age", "stage"]
    variants = frame, frame.assign(age=frame["age"] + 1), frame.replace({"stage": {"I": "II"}})
    assert len({load_dataset(each, covariates=names).fingerprint for each in variants}) == 3


@pytest.mark.parametrize("is_on_disk", [False, True])
def test_a_bag_that_lacks_an_input_is_left_out_of_all(is_on_disk, tmp_path, request):
    if is_on_disk:
        request.getfixturevalue("on_disk")
    bags, about = patients(30)
    about.to_csv(labels := tmp_path / "labels.csv", index=False)
    main = write_bags(tmp_path / "uni", bags, about["bag"])
    other = write_bags(tmp_path / "conch", 2 * bags[2:, :3], about["bag"][2:])
    data = load_dataset(main, labels=labels, inputs={"conch": other})
    assert set(data.bag_ids) == set(about["bag"][2:]) and "2 bags lack" in " ".join(data.notices)
    for ours, theirs in zip(data.inputs["bags"], data.inputs["conch"], strict=True):
        assert_allclose(theirs, 2 * ours[:3], rtol=1e-6)
    assert data.inputs["conch"].numbers.facts()["on_disk"] == is_on_disk


def test_another_stain_joins_by_the_patient_and_so_does_a_table(tmp_path):
    bags, cases = noise_bags(40), [f"P-{n // 2}" for n in range(40)]
    files = [f"{'he' if n % 2 else 'ihc'}{n}" for n in range(40)]
    about = {"slide_id": [f"{name}.svs" for name in files], "case_id": cases}
    pd.DataFrame(about | {"label": np.arange(40) // 2 % 2}).to_csv(tmp_path / "l.csv", index=False)
    genes = pd.DataFrame({"case_id": cases[::2], "label": np.arange(20) % 2, "g": bags[::2, 0, 0]})
    genes[::-1].to_csv(tmp_path / "rna.csv", index=False)
    main = write_bags(tmp_path / "he", bags[1::2], files[1::2])
    inputs = {
        "ihc": write_bags(tmp_path / "ihc", bags[::2], files[::2]),
        "rna": tmp_path / "rna.csv",
    }
    data = load_dataset(main, labels=tmp_path / "l.csv", bag_column="case_id", inputs=inputs)
    expected = bags[[2 * int(name[2:]) for name in data.bag_ids]]
    assert_allclose(list(data.inputs["ihc"]), expected, rtol=1e-6)
    assert_allclose(data.inputs["rna"].instances, expected[:, 0, :1], rtol=1e-6)
    by_slide = load_dataset(main, labels=tmp_path / "l.csv", inputs={"rna": tmp_path / "rna.csv"})
    expected = bags[[int(name[2:]) - 1 for name in by_slide.bag_ids], 0, :1]
    assert_allclose(by_slide.inputs["rna"].instances, expected, rtol=1e-6)


def test_a_further_input_is_checked_like_the_main_one(tmp_path):
    frame = patient_table().drop(columns=["age", "stage"])
    frame[["bag", "f0"]].assign(leak=frame["label"]).to_csv(
        other := tmp_path / "o.csv", index=False
    )
    with pytest.raises(InputError, match="the input other: the column 'leak' equals the label"):
        load_dataset(frame, inputs={"other": other})
    data = load_dataset(frame, inputs={"other": other}, ignore_columns=["leak"])
    assert data.inputs["other"].numbers.names == ("f0",)


def test_an_input_keeps_a_measurement_that_is_named_like_a_label(tmp_path):
    labels, assay = np.arange(30) % 2, table(noise_bags(30, 1, 1, seed=1))
    assay.assign(activity=assay["f0"] ** 2, target=labels).to_csv(tmp_path / "a.csv", index=False)
    data = load_dataset(table(noise_bags(30), label=labels), inputs={"a": tmp_path / "a.csv"})
    assert list(data.inputs["a"].numbers.names) == ["f0", "activity"]
    assert any("'target' is left out" in notice for notice in data.notices)


@pytest.mark.parametrize("is_further", [False, True])
def test_another_endpoint_is_no_feature_but_a_gene_of_such_a_name_is(is_further, tmp_path):
    random = np.random.default_rng(0)
    target = {"os_time": random.exponential(size=30), "os_event": np.arange(30) % 2}

    def loaded(*names):
        columns, options = {name: random.random(30) for name in names}, {}
        if is_further:
            table(noise_bags(30, 1, seed=1), **columns).to_csv(tmp_path / "a.csv", index=False)
            columns, options = {}, {"inputs": {"a": tmp_path / "a.csv"}}
        rows = table(noise_bags(30), **target, **columns)
        return load_dataset(rows, time_column="os_time", event_column="os_event", **options)

    assert "EFS" in loaded("EFS", "survivin").inputs["a" if is_further else "bags"].numbers.names
    with pytest.raises(InputError, match="'pfs_time' is named like another endpoint"):
        loaded("pfs_time")


def test_a_covariate_that_two_tables_give_differently_is_refused(tmp_path):
    ages, options = np.arange(30) % 7 + 60, {"labels": tmp_path / "a.csv", "covariates": ["age"]}
    about = table(noise_bags(30, 1), label=np.arange(30) % 2, age=ages)[["bag", "label", "age"]]
    about.to_csv(options["labels"], index=False)
    assert "covariates" in load_dataset(table(noise_bags(30), age=ages * 1.0), **options).inputs
    with pytest.raises(InputError, match="'s0' has '60' as its 'age' in the table of labels, and"):
        load_dataset(table(noise_bags(30), age=ages + 1), **options)


def test_sodium_is_a_level():
    rows = table(noise_bags(30), label=np.arange(30) % 2).assign(element=["Na", "K", "NA"] * 50)
    assert sorted(load_dataset(rows).samples.child.fields["element"].levels) == ["K", "Na"]


def test_a_vector_in_a_dictionary_is_an_input():
    labels, vectors = np.arange(40) % 2, noise_bags(40, 1, seed=1)
    scores = []
    for rna in (vectors, vectors[:, 0]):
        X = [{"bags": b, "rna": r + n} for b, r, n in zip(noise_bags(40), rna, labels, strict=True)]
        scores.append(BagClassifier("bag_linear").fit(X, labels).decision_function(X))
    assert (scores[0] == scores[1]).all() and scores[0][1::2].mean() > scores[0][::2].mean() + 1


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("label", lambda n: n % 2, "Take the label out"),
        ("name", lambda n: f"p{n}", "like an id"),
        ("doses", lambda n: [n, 1], "holds lists"),
    ],
)
def test_what_is_no_covariate_is_refused_in_a_dictionary(name, value, message):
    X = [{"bags": bag, name: value(n)} for n, bag in enumerate(noise_bags(40))]
    with pytest.raises(InputError, match=message):
        BagClassifier("bag_linear").fit(X, np.arange(40) % 2)


def test_most_new_bags_may_lack_their_covariates():
    labels = np.arange(40) % 2
    X = [{"bags": bag, "age": 50 + n % 9 + 5 * labels[n]} for n, bag in enumerate(noise_bags(40))]
    model = BagClassifier("bag_linear").fit(X, labels)
    blank = [*X[:3], *(x | {"age": None} for x in X[3:])]
    assert model.decision_function(blank)[:3] == pytest.approx(model.decision_function(X)[:3])
