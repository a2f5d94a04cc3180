"""Each walk-through's files are saved, and its commands run, as they stand on its page."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

import sweeps
from hybrid import load_dataset
from sweeps.cli import main
from tests.plugins import EXAMPLES

PAGES = Path(__file__).parents[1] / "docs/walkthroughs"
pytestmark = pytest.mark.slow


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys, plugins):
    """Returns the page, and all that its commands print. They train without Ray, to be quick."""
    monkeypatch.chdir(tmp_path)

    def execute(program, *words):
        words = [*words, *["--workers", "0"] * (words[0] in ("run", "potency.py"))]
        if program == "python":
            monkeypatch.setattr(sys, "argv", words)
            runpy.run_path(words[0], run_name="__main__")
        else:
            assert (program, main(words)) == ("hybrid-mil", 0)

    def follow(name):
        page = (PAGES / f"{name}.md").read_text()
        for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
            if language in ("python", "toml"):
                Path(block.split()[1]).write_text(block)
            for line in block.splitlines() if language == "sh" else ():
                execute(*shlex.split(line))
        return page, capsys.readouterr().out

    with pd.option_context("mode.string_storage", pd.get_option("mode.string_storage")):
        yield follow  # one script changes that option


def test_a_table(follow):
    page, printed = follow("table")
    assert set(page.split("```text\n")[1].split("```")[0].splitlines()) < set(printed.splitlines())
    row = r"^(\S.*?) +(\d\d\.\d) ± "
    shown, found = (dict(re.findall(row, text, re.MULTILINE)) for text in (page, printed))
    assert list(found) == list(shown) and len(shown) == 8
    assert [*map(float, found.values())] == pytest.approx([*map(float, shown.values())], abs=1)
    assert (
        "can't tell whether the generative term of HDGM" in printed
        and "auto2 scored best" in printed
    )
    assert (pd.read_csv("predictions.csv")["class"] == ["clean", "infected"] * 3).sum() >= 5
    assert sweeps.run("runs/hosts/study.toml", "runs/hosts", dry_run=True).complete


def test_slides(follow):
    _, printed = follow("slides")
    assert re.search("group column +case_id", printed)
    trials = sweeps.read_results("runs/slides").trials
    assert trials.query("use != 'covariates'")["test_auc"].mean() > 0.95
    assert "On ours, the slides add to the covariates" in printed
    assert pd.read_csv("runs/slides/report/subgroups.csv")["subgroup"].tolist() == ["F", "M"]
    assert Path("runs/slides/report/figures/roc-ours.pdf").stat().st_size
    patches = pd.read_parquet("explained/instances.parquet").query("bag == 'theirs-s2'")
    top = patches.nlargest(5, "attention")
    assert max(top["x"].max() - top["x"].min(), top["y"].max() - top["y"].min()) < 1400


def test_molecules(follow):
    pytest.importorskip("rdkit")
    shutil.copy(EXAMPLES / "molecules/potency.py", ".")
    follow("molecules")
    assert sweeps.read_results("potency/study").trials["test_r2"].min() > 0.8
    atoms = pd.read_parquet("potency/explained/instances.parquet").query("bag.str.contains('Cl')")
    highest = atoms.loc[atoms.groupby("bag")["score"].idxmax()]
    assert len(highest) == 6 and (highest["atom_id"] <= 1).all()
    chlorinated, plain = pd.read_csv("potency/predictions.csv")["prediction"]
    assert plain < 6.5 < chlorinated
    Path("new.csv").write_text("smiles,prediction\nClCCCC1CCCC1 ,a\nCCCCC1CCCC1,b\n")
    runpy.run_path("potency.py", run_name="__main__")  # with the arguments of the last command
    assert pd.read_csv("potency/predictions.csv")["prediction"].tolist() == [chlorinated, plain]


def test_json(follow):
    follow("json")
    auc = sweeps.read_results("runs/programs").trials.groupby("method")["test_auc"].mean()
    assert auc["hmil"] > 0.98 and abs(auc["discriminative"] - 0.5) < 0.15
    scores = pd.read_parquet("explained/paths.parquet").query("bag == 'p81'").set_index("path")
    assert scores.loc["processes[0]", "score"] > scores.loc["processes[1]", "score"] > 0


def test_single_cells(follow):
    pytest.importorskip("anndata")
    follow("cells")
    assert sweeps.read_results("runs/cells").trials["test_auc"].mean() > 0.97
    kinds = pd.read_csv("explained/by.csv").set_index("kind")["speaks_for"].str.contains("disease")
    assert kinds.to_dict() == {"T cell": True, "B cell": False, "monocyte": False}


def test_your_own_model(follow):
    _, printed = follow("own-model")
    assert "the generative term of top_k + HDGM" in printed
    assert "the term of attend + spread" in printed
    assert (pd.read_csv("predictions.csv")["class"] == load_dataset("digits").labels).mean() > 0.9
