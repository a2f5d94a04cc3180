"""What is published is what the committed trials give, and what the docs show runs."""

import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

import sweeps
from hybrid.learners import registry
from hybrid.samples import limits
from hybrid.tasks.class_names import MAX_CLASSES
from hybrid.tasks.classification import AUC
from reports import build
from reports.scripts import comparisons
from sweeps.cli import build_parser
from sweeps.plan.columns import schema_of
from sweeps.plan.grid import MAX_SETTINGS
from sweeps.plan.study import MAX_TRIALS, load_study
from sweeps.store.folder import Store
from sweeps.store.state import require_manifest

ROOT = Path(__file__).parents[1]
REPORTS = ROOT / "reports"
PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(ROOT.glob("docs/**/*.md")),
    *sorted(REPORTS.glob("*.md")),
]


@pytest.mark.slow
@pytest.mark.parametrize("name", build.STUDIES)
def test_a_study_is_whole_and_its_report_is_rebuilt_from_its_parquet(name):
    assert sweeps.status(REPORTS / name).complete
    assert require_manifest(Store(REPORTS / name)).cells == load_study(name).cells
    assert build.report_of(REPORTS / name) == (REPORTS / name / "report.md").read_text()


def test_the_pages_across_studies_are_rebuilt():
    for name, text in build.pages().items():
        assert (REPORTS / name).read_text() == text


def test_every_interval_in_the_findings_is_in_a_generated_table():
    tables = [path for path in REPORTS.glob("**/*.md") if path.name != "README.md"]
    generated = "".join(path.read_text() for path in tables).replace("\\", "")
    written = " ".join(path.read_text() for path in (ROOT / "README.md", REPORTS / "README.md"))
    intervals = re.findall(
        r"[-+][\d.]+ to [-+][\d.]*\d", " ".join(written.split()).replace("−", "-")
    )
    assert len(intervals) > 10 and [one for one in intervals if one not in generated] == []


@pytest.mark.parametrize("name", comparisons.of_cohorts())
def test_a_study_of_cohorts_has_the_settings_that_are_compared(name):
    study = load_study(REPORTS / f"cohorts/{name}.toml")
    pairs = [p for one in comparisons.of_cohorts()[name] for own in one.rows.values() for p in own]
    assert {text for pair in pairs for text in pair} == {cell.settings.text for cell in study.cells}


@pytest.mark.parametrize("name", comparisons.of_cohorts())
def test_a_table_of_cohorts_is_from_the_study_file_as_it_stands(name):
    page = (REPORTS / f"cohorts/{name}.md").read_text()
    assert load_study(REPORTS / f"cohorts/{name}.toml").text in page


def test_a_question_s_comparison_is_what_compare_gives():
    results, rows = sweeps.read_results(REPORTS / "few-labels"), {}
    settings = [{"method": m, "labelled_fraction": 0.1} for m in ("hybrid_vae", "discriminative")]
    rows["one"] = [tuple(registry.resolve(one).text for one in settings)]
    table = comparisons.compared(REPORTS / "few-labels", [comparisons.Family("", AUC, rows)])
    ours = table.set_index("dataset").loc["tiger"]
    plain = sweeps.compare(*(results.predictions(dataset="tiger", **one) for one in settings))
    assert (ours.difference, ours.low) == pytest.approx((plain.difference, plain.low))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_a_page_s_links_lead_somewhere_and_its_studies_are_valid(
    page, monkeypatch, tmp_path, plugins
):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists() and (not anchor or anchor in anchors_of(linked)), (target, anchor)
    monkeypatch.chdir(shutil.copytree(ROOT / "examples", tmp_path / "plug-ins"))
    for code, name in re.findall(r"```python\n(# (\S+\.py)\n.*?)```", text, re.DOTALL):
        Path(name).write_text(code)
    for study in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        if "[project" not in study:
            assert load_study({"datasets": ["fox"], "grid": [{}]} | tomllib.loads(study)).cells


def test_the_manual_s_tables_of_options_are_the_code_s():
    for path, text in runpy.run_path(str(ROOT / "docs/tables.py"))["pages"]().items():
        assert path.read_text() == text, "run python docs/tables.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_a_page_s_commands_parse(page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL))
    for line in re.findall(r"^hybrid-mil (.*)", blocks.replace("\\\n", ""), re.MULTILINE):
        assert build_parser().parse_args(shlex.split(line, comments=True)).execute


def test_the_manual_names_every_result_column_and_environment_variable():
    named = set(re.findall(r"`(\w+)`", (ROOT / "docs/reference/outputs.md").read_text()))
    named |= {f"{part}_{name}" for part in ("train", "test") for name in named}
    assert set(schema_of([]).names) - registry.fields().keys() <= named
    source = "".join(p.read_text() for f in ("hybrid", "sweeps") for p in (ROOT / f).rglob("*.py"))
    used, listed = (
        set(re.findall(r"HYBRID_MIL_\w+", text))
        for text in (source, (ROOT / "docs/reference/commands.md").read_text())
    )
    assert used == listed


def test_the_manual_s_limits_are_the_code_s():
    table = (ROOT / "docs/your-data.md").read_text().split("## Limits")[1].split("\n## ")[0]
    stated = [int(n.replace(",", "")) for n in re.findall(r"\| ([\d,]+)", table)]
    assert stated == [
        limits.MAX_VALUES,
        limits.MAX_SPARSE_INSTANCES,
        limits.MAX_FEATURES,
        MAX_CLASSES,
        limits.MAX_TEXT_BYTES // 2**30,
        MAX_TRIALS,
        MAX_SETTINGS,
    ]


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
    assert names["c"].difference == pytest.approx(0.124, abs=5e-4)
