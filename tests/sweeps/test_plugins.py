"""Plug-ins in a study: from the file to the rows, the report and a saved model."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sweeps
from hybrid import BagClassifier, InputError, Splits, load_dataset
from hybrid.learners.plugins.catalogue import ENTRIES
from sweeps.cli import main
from tests.plugins import EXAMPLES, HEAD, module, write_plugin
from tests.stores import COMMAND, assert_undisturbed, fill, rows_of, small_study

pytestmark = pytest.mark.usefixtures("plugins")
SCALED = module(
    "pooling", "self.k * mean(x, mask)", "self.k = k", parameters="k: float = 1, mode='a'"
)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def study_of(source, path, **grid):
    return small_study(2, **{"steps": 5, "pooling": "mine"} | grid) | {
        "plugins": [write_plugin(path / "mine.py", source)]
    }


@pytest.mark.slow
def test_the_examples_run_on_ray_as_in_this_process_and_outlive_their_files(tmp_path):
    folder = shutil.copytree(EXAMPLES, tmp_path / "examples")
    (folder / "study.toml").write_text(
        (folder / "study.toml").read_text().replace("150", "10").replace("= 40", "= 2")
    )
    subprocess.run([*COMMAND, "run", "examples/study.toml", "--out", "out"], check=True)
    assert_undisturbed("out", fill(folder / "study.toml", "here"))
    rows = rows_of("out")
    assert set(rows["k"].dropna()) == {1, 3} and set(rows["strength"].dropna()) == {1, 10}
    assert rows.loc[rows["network"] == "torchmil.DSMIL", ["xi", "pooling"]].isna().all(axis=None)

    row, data = (
        next(rows[(rows["k"] == 1) & (rows["fold"] == 2) & (rows["split_seed"] == 0)].itertuples()),
        load_dataset("digits"),
    )
    train = Splits(kind="kfold", folds=4).split(data.labels, 0, 2).train
    model = BagClassifier(**json.loads(row.settings), random_state=row.seed)
    odds = model.fit(data.bags.take(train), data.labels[train]).decision_function(data.bags)
    assert_allclose(odds[row.test_bags], np.diff(np.stack(row.test_logits))[:, 0], atol=0.05)

    shutil.rmtree(folder)
    ENTRIES.clear()
    for command in ("status out", "export out --out copy", "report copy"):
        assert main(command.split()) == 0
    assert rows_of("copy")["k"].equals(rows["k"])
    differences = pd.read_csv("copy/report/differences-auc.csv").set_index("setting")
    twins = differences.filter(like="deep_set + ", axis=0)
    assert len(twins) == 2 and twins["baseline"].str.match("deep_set").all()
    assert differences["low"].notna().all()
    (tmp_path / "copy/study.json").unlink()
    assert "torchmil.DSMIL + HDGM" in sweeps.write_report("copy", figures=False).read_text()


def test_an_edit_retrains_and_undoing_it_does_not(tmp_path, capsys):
    def left(source):
        study = study_of(source, tmp_path)
        missing = sweeps.run(study, "out", dry_run=True).left
        fill(study, "out")
        return missing

    assert [left(s) for s in (SCALED, SCALED, SCALED + "# a remark", SCALED)] == [4, 0, 4, 0]
    assert capsys.readouterr().err.count("The code of 'mine' has changed") == 2


def test_parameters_are_grid_keys_and_columns_even_in_a_store_that_began_without(tmp_path):
    fill(small_study(9, steps=1), "out", pack_size=1)
    study = study_of(
        SCALED, tmp_path, alpha=0.5, pooling=["mine", "max"], k=[1, 1.0, 2], mode=["a", 7]
    )
    rows = rows_of(fill(study, "out"))
    assert len(rows) == 18 + 2 * (2 * 2 + 1)
    assert sorted(set(zip(*(rows[key].dropna() for key in ("k", "mode")), strict=True))) == [
        (1, "7"),
        (1, "a"),
        (2, "7"),
        (2, "a"),
    ]
    loose = study_of(SCALED.replace("k: float", "k"), tmp_path, k={"low": 0.1, "high": 2})
    assert len({cell.settings["k"] for cell in sweeps.load_study(loose).cells}) == 16
    ranged = sweeps.load_study(study_of(SCALED, tmp_path, k={"low": 1, "high": 2}, select=True))
    assert len({candidate["k"] for candidate in ranged.cells[0].settings.candidates}) == 16


@pytest.mark.parametrize(
    ("source", "grid", "message"),
    [
        (
            SCALED,
            {"pooling": "max", "k": 2},
            "k has no effect on hdgm. Remove it, or use the plug-in that reads it: mine",
        ),
        (module("pooling", "x", parameters="k=(1, 2)"), {"k": 3}, "can't be set in a study"),
        (SCALED, {"kk": 2}, "unknown key 'kk'"),
        (SCALED, {"pooling": "mean", "network": "mine"}, "but a plug-in pooling"),
        (
            module("network", "x"),
            {"network": "mine", "pooling": "max"},
            "pooling has no effect on a plug-in network",
        ),
        (module("pooling", "x", parameters="seed=0"), {}, "'seed', but that name is taken"),
        (module("pooling", "x", parameters="k"), {}, "needs a value for k"),
        (module("pooling", "x.mean(1)"), {}, "ignores the mask"),
        (module("pooling", "x.mean(1)"), {"select": {"compare": False}}, "ignores the mask"),
    ],
)
def test_a_bad_plug_in_stops_the_study_before_anything_is_written(source, grid, message, tmp_path):
    with pytest.raises(InputError) as raised:
        sweeps.run(study_of(source, tmp_path, **grid), "out")
    assert message in str(raised.value) and not (tmp_path / "out").exists()


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["0", "1"])
def test_a_notebook_s_plug_in_prints_warns_and_shows_its_traceback(workers, tmp_path):
    # Only real training has batches of more than four bags.
    noisy = "print('hello') or warnings.warn('careful') or self.k // self.k"
    forward = f"mean(x, mask) * (len(x) < 9 or {noisy})"
    source = "import warnings, sweeps\n" + module(
        "pooling", forward, "self.k = k", parameters="k=1"
    )
    study = small_study(1, alpha=0.5, steps=1, pooling="mine", k=[1, 0])
    source += f"\nprint(sweeps.run({study!r}, 'out', workers={workers}, pack_size=1))"
    done = subprocess.run([sys.executable, "-c", HEAD + source], capture_output=True, text=True)
    assert "hello" in done.stdout and "UserWarning: careful" in done.stderr
    assert "1 stored, 1 left" in done.stdout and "'mine' raised ZeroDivisionError" in done.stdout
    assert "in forward" in str(sweeps.status("out"))


@pytest.mark.slow
def test_workers_get_the_helper_modules_that_they_cannot_import(tmp_path):
    (package := tmp_path / "code/lab").mkdir(parents=True)
    (package / "__init__.py").write_text("")
    (package / "sizes.py").write_text("FACTOR = 2")
    (package / "tools.py").write_text(
        "import lab.sizes\ndef scaled(x): return lab.sizes.FACTOR * x"
    )
    source = "from lab import tools\n" + module("pooling", "tools.scaled(mean(x, mask))")
    study = study_of(source, package.parent)
    assert sweeps.run(study, "out", workers=1).complete
    assert_undisturbed("out", fill(study, "here"))


def test_a_debugger_stops_inside_the_plug_in(tmp_path):
    write_plugin(
        tmp_path / "mine.py", module("pooling", "len(x) > 9 and breakpoint() or mean(x, mask)")
    )
    (tmp_path / "s.toml").write_text('datasets = ["digits"]\n[[grid]]\npooling = "mine"')
    command = [
        *COMMAND,
        *["run", "s.toml", "--plugin", "mine.py", "--out", "out", "--workers", "0"],
    ]
    done = subprocess.run(
        command, input="p 'width', x.shape[-1]\nquit\n", capture_output=True, text=True
    )
    assert "('width', 10)" in done.stdout and done.returncode == 130


def test_data_with_a_plug_in_goes_to_a_study_a_model_and_predictions(capsys):
    flag = f"--plugin {EXAMPLES / 'mean_logistic.py'}"
    assert main(f"run digits --out out --dry-run {flag}".split()) == 0
    assert main(["run", "digits", "--out", "out", "--dry-run"]) == 0
    with_it, without = (int(line.split()[1]) for line in capsys.readouterr().out.splitlines())
    assert with_it == without + 20
    assert (
        main(f"fit digits --out model --method mean_logistic --set strength=3 {flag}".split()) == 0
    )
    ENTRIES.clear()
    assert main(["predict", "model", "digits", "--out", "p.csv"]) == 2
    assert (
        "needs the plug-in estimator 'mean_logistic'" in (err := capsys.readouterr().err)
        and "--plugin" in err
    )
    assert main(f"predict model digits --out p.csv {flag}".split()) == 0
    assert (pd.read_csv("p.csv")["class"] == load_dataset("digits").labels).mean() > 0.8
