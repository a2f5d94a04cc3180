"""The recipe: what `inspect` prints reads the same data, and reading by it guesses nothing."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

import sweeps
from hybrid import BagClassifier, load_dataset
from hybrid.reading.formats import open_source
from hybrid.reading.infer import infer_recipe
from hybrid.reading.options import ReadOptions
from hybrid.reading.read import read
from hybrid.reading.recipe import Recipe
from sweeps.cli import build_parser, main
from sweeps.plan.study import load_study
from tests.catalogue import long_frame, target_frame
from tests.slides import write_slides


def untidy(folder):
    frame = long_frame().rename(columns={"bag": "Slide ID", "label": 'dia"gnosis'})
    frame = frame.assign(patient="P" + frame["Slide ID"].str[:2], row=range(len(frame)), notes="ok")
    frame.to_csv(folder / "t.csv", index=False, sep=";", decimal=",")
    return ["t.csv", "--label-column", 'dia"gnosis']


def headerless(folder):
    long_frame().to_csv(folder / "t.csv", index=False, header=False)
    return ["t.csv"]


def with_a_second_table(folder):
    frame = long_frame()
    frame.assign(label="stale").to_csv(folder / "t.csv", index=False)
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


def test_every_option_is_a_flag_that_gives_its_value():
    for option, field in ReadOptions.model_fields.items():
        if field.title:
            flag = ["--" + option.replace("_", "-")]
            is_switch = isinstance(field.default, bool)
            parsed = build_parser().parse_args(
                ["inspect", "x", *flag, *([] if is_switch else ["v"])]
            )
            assert getattr(parsed, option) == (True if is_switch else "v")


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
