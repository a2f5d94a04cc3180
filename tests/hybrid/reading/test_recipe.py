"""The recipe: what `inspect` prints reads the same data, and reading by it guesses nothing."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

import sweeps
from hybrid import BagClassifier, InputError, load_dataset
from hybrid.reading.formats import open_source
from hybrid.reading.infer import infer_recipe
from hybrid.reading.options import ReadOptions
from hybrid.reading.read import read
from hybrid.reading.recipe import Recipe
from sweeps.cli import build_parser, main
from sweeps.cli.shared import read_options
from sweeps.plan.study import load_study
from tests.catalogue import long_frame, target_frame
from tests.slides import write_slides


def untidy(folder):
    frame = long_frame().rename(columns={"bag": "Slide ID", "label": 'dia"gno\xa0sis'})
    frame = frame.assign(patient="P" + frame["Slide ID"].str[:2], row=range(len(frame)), notes="ok")
    frame.insert(0, "notes", "seen", allow_duplicates=True)
    frame.to_csv(folder / "t.csv", index=False, sep=";", decimal=",")
    return ["t.csv", "--label-column", 'dia"gno\xa0sis']


def headerless(folder):
    long_frame().to_csv(folder / "t.csv", index=False, header=False)
    return ["t.csv"]


def with_a_second_table(folder):
    frame = long_frame()
    frame.assign(label="stale").rename(columns={"f4": "y"}).to_csv(folder / "t.csv", index=False)
    labels = frame[["bag", "label"]].drop_duplicates()
    labels.assign(case_id=labels["bag"].str[:2]).to_csv(folder / "l.csv", index=False)
    return ["t.csv", "--labels", "l.csv"]


def several_labels(folder):
    target_frame("multilabel")[0].to_csv(folder / "t.csv", index=False)
    return ["t.csv", "--task", "multilabel", "--label-column", "cat,dog,owl"]


def slides(folder):
    write_slides(folder / "f")
    return ["f", "--bag-column", "case_id", "--ignore-columns", "2"]


@pytest.mark.parametrize("write", [untidy, headerless, with_a_second_table, several_labels, slides])
def test_the_printed_lines_paste_into_a_study(write, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["inspect", *write(tmp_path)]) == 0
    shown, _, lines = capsys.readouterr().out.partition("[[datasets]]")
    (tmp_path / "study.toml").write_text(f"[[datasets]]{lines}\n[[grid]]\nxi = 2")
    (source,) = load_study(tmp_path / "study.toml").sources
    data = load_dataset(source.source, **source.options)
    assert data.fingerprint[:16] in shown
    assert not [text for text in data.notices if "is read as" in text or "no feature" in text]
    assert sweeps.inspect(source.source.name, **tomllib.loads(lines.partition('"\n')[2]))[
        "recipe"
    ] == tomllib.loads(lines)


def test_reading_follows_the_recipe_where_a_guess_would_differ():
    frame = long_frame()
    frame = frame.assign(row=range(len(frame)), other=frame["bag"].str[1])
    source = open_source(frame, hints := Recipe())
    guessed = infer_recipe(source, hints)
    assert "row" in guessed.left_out and guessed.bag == "bag"
    data = read(source, guessed.amended(bag="other", label=None, features=[6], left_out={}))
    assert (data.bag_ids, data.feature_names, data.classes) == (("0", "1", "2"), ("row",), ())
    assert data.bags.instances.ravel().tolist() == list(range(len(frame)))


def test_a_model_keeps_the_recipe_but_no_path(tmp_path):
    with_a_second_table(tmp_path)
    data = load_dataset(tmp_path / "t.csv", labels=tmp_path / "l.csv")
    BagClassifier(steps=1).fit_dataset(data).save(tmp_path / "model")
    recipe = BagClassifier.load(tmp_path / "model").recipe_
    assert (recipe["bag"], recipe["label"], recipe["group"]) == ("bag", "label", "case_id")
    assert b"l.csv" not in (tmp_path / "model").read_bytes()


def as_svm(frame, path):
    numbers = frame.groupby("bag").ngroup()
    lines = [
        f"{n}:{bag}:{int(row.label == 'pos')} 1:{row.f1} 2:{row.f2} 3:{row.f3} 4:{row.f4}"
        for n, (bag, row) in enumerate(zip(numbers, frame.itertuples(), strict=True))
    ]
    path.write_text("\n".join(lines))


def as_csv(frame, path):
    frame.to_csv(path, index=False, header=False)


@pytest.mark.parametrize(
    ("write", "name", "columns"),
    [(as_csv, "t.csv", "43"), (as_csv, "t.csv", "6543"), (as_svm, "t.svm", "4321")],
)
def test_unnamed_features_are_predicted_in_the_order_of_training(write, name, columns, tmp_path):
    write(long_frame(), path := tmp_path / name)
    sweeps.fit(path, tmp_path / "m", {"method": "bag_linear"}, feature_columns=list(columns))
    told = sweeps.predict(tmp_path / "m", path, feature_columns=list(columns))
    pd.testing.assert_frame_equal(sweeps.predict(tmp_path / "m", path), told)
    as_csv(long_frame().drop(columns="label"), tmp_path / "other.csv")
    with pytest.raises(InputError, match="in that order"):
        sweeps.predict(tmp_path / "m", tmp_path / "other.csv", bag_column="1")


def test_a_column_is_not_ignored_by_its_place_in_another_layout(tmp_path):
    as_csv(long_frame(), tmp_path / "t.csv")
    as_csv(long_frame().drop(columns="label"), tmp_path / "other.csv")
    sweeps.fit(tmp_path / "t.csv", tmp_path / "m", {"method": "bag_linear"}, ignore_columns=["3"])
    with pytest.raises(InputError, match="4 features"):
        sweeps.predict(tmp_path / "m", tmp_path / "other.csv", bag_column="1")


def test_a_model_of_one_of_an_arff_file_s_labels_is_scored_on_that_label(tmp_path):
    header = "@relation r\n@attribute id numeric\n@attribute f numeric\n"
    header += "@attribute owl {0,1}\n@attribute cat {0,1}\n@data\n"
    rows = [f"{n // 2},{n // 2 % 2 + n / 999},{n // 2 % 2},{n // 4 % 2}" for n in range(80)]
    (path := tmp_path / "t.arff").write_text(header + "\n".join(rows))
    options = {"label_column": "owl", "ignore_columns": ["cat"], "trust_columns": ["f"]}
    sweeps.fit(path, tmp_path / "m", {"method": "bag_linear"}, **options)
    assert sweeps.evaluate(tmp_path / "m", path, drop_overlap=False)["auc"]["value"] == 1


def test_every_option_is_a_flag_that_gives_its_value():
    for option, field in ReadOptions.model_fields.items():
        if field.title:
            words = ["--" + option.replace("_", "-"), "v"]
            expected = ["v"] if isinstance(field.default, list) else "v"
            if isinstance(field.default, bool):
                words, expected = words[:1], True
            if option == "inputs":
                words, expected = ["--input", "a=b=c", "--input", "d=e"], {"a": "b=c", "d": "e"}
            parsed = build_parser().parse_args(["inspect", "x", *words])
            assert read_options(parsed) == {option: expected}


def test_one_data_set_has_one_checksum_dense_sparse_and_on_disk(tmp_path, on_disk):
    random = np.random.default_rng(0)
    sizes, ids = random.integers(2, 9, 12), [f"b{n:02}" for n in range(12)]
    values = (random.random((sizes.sum(), 60)) < 0.05) * random.integers(1, 99, (sizes.sum(), 60))
    pd.DataFrame({"bag": ids, "label": np.arange(12) % 2}).to_csv(tmp_path / "l.csv", index=False)
    (tmp_path / "f").mkdir()

    def checksums(values):
        for name, bag in zip(ids, np.split(values, np.cumsum(sizes)), strict=False):
            np.save(tmp_path / f"f/{name}.npy", bag.astype(np.float16))
        for name, matrix in {"dense": values, "sparse": sparse.csc_array(1.0 * values)}.items():
            io.savemat(
                tmp_path / f"{name}.mat", {"features": matrix, "bag_ids": np.repeat(ids, sizes)}
            )
        sources = ("dense.mat", "sparse.mat", "f")
        summaries = [
            load_dataset(tmp_path / s, labels=tmp_path / "l.csv").summary() for s in sources
        ]
        kinds = [(summary["on_disk"], bool(summary["nonzeros"])) for summary in summaries]
        assert kinds == [(False, False), (False, True), (True, False)]
        return {summary["checksum"] for summary in summaries}

    swapped = values[[1, 0, *range(2, len(values))]]
    assert len(checksums(values)) == 1 and len(checksums(values) | checksums(swapped)) == 2
