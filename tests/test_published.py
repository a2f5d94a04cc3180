"""What is published is what the committed trials give, and what the docs show runs."""

import re
import runpy
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import sweeps
from sweeps.plan.study import load_study
from sweeps.store.folder import Store
from sweeps.store.state import require_manifest

ROOT = Path(__file__).parents[1]
REPORTS = ROOT / "reports"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(REPORTS.glob("*.md"))]


@pytest.mark.parametrize("name", ["thesis", "follow-up", "variance", "few-labels", "leaderboard"])
def test_a_report_s_tables_are_rebuilt_from_its_parquet(name, tmp_path):
    assert sweeps.status(REPORTS / name).complete
    assert require_manifest(Store(REPORTS / name)).cells == load_study(name).cells
    sweeps.write_report(REPORTS / name, tmp_path, figures=False)
    committed = sorted(REPORTS.glob(f"{name}/report/*.csv"))
    assert [path.name for path in committed] == sorted(path.name for path in tmp_path.glob("*.csv"))
    for path in committed:
        pd.testing.assert_frame_equal(
            pd.read_csv(tmp_path / path.name), pd.read_csv(path), rtol=1e-4
        )


def test_the_pages_beside_published_figures_are_rebuilt():
    for name, text in runpy.run_path(str(REPORTS / "build.py"))["pages"]().items():
        assert (REPORTS / name).read_text() == text


@pytest.mark.parametrize("page", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_a_page_s_links_lead_somewhere_and_its_studies_are_valid(page, monkeypatch):
    text = page.read_text()
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    monkeypatch.chdir(ROOT / "examples")  # where the plug-ins that the pages name are
    for study in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        if "[project" not in study:
            assert load_study({"datasets": ["fox"], "grid": [{}]} | tomllib.loads(study)).cells


def test_the_manual_s_tables_of_options_are_the_code_s():
    for path, text in runpy.run_path(str(ROOT / "docs/tables.py"))["pages"]().items():
        assert path.read_text() == text, "run python docs/tables.py"


def test_the_manual_s_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec((ROOT / "docs/models.md").read_text().split("```python\n")[1].split("```")[0], names)
    assert names["auc"].mean() > 0.7


def test_the_manual_s_example_of_the_other_tasks_runs():
    names = {}
    exec((ROOT / "docs/tasks.md").read_text().split("```python\n")[1].split("```")[0], names)
    assert names["r2"].min() > 0.6 and names["c_index"].min() > 0.75
    assert ((names["chances"] > 0.5) == names["labels"]).to_numpy().mean() > 0.9


def test_the_manual_s_notebook_example_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec((ROOT / "docs/reports.md").read_text().split("```python\n")[1].split("```")[0], names)
    assert names["c"].difference == pytest.approx(0.114, abs=5e-4)
