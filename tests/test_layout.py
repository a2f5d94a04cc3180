"""Rules of the layout that import-linter can't hold."""

import ast
import graphlib
from pathlib import Path

import grimp
import pytest

from hybrid.tasks import TASKS

ROOT = Path(__file__).parents[1]


def sources(*apart_from):
    paths = (path for package in ("hybrid", "sweeps") for path in (ROOT / package).rglob("*.py"))
    relative = {path.relative_to(ROOT).as_posix(): path for path in paths}
    return {
        name: ast.parse(path.read_bytes())
        for name, path in relative.items()
        if not name.startswith(apart_from)
    }


def names_in(tree):
    return {getattr(node, "id", None) or getattr(node, "attr", None) for node in ast.walk(tree)}


def test_no_import_runs_in_a_cycle():
    graph = grimp.build_graph("hybrid", "sweeps", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 200


def test_only_the_tasks_and_their_estimators_name_a_task():
    classes, names = {task.__name__ for task in TASKS}, {task.name for task in TASKS}
    allowed = ("hybrid/tasks/", "hybrid/storage/migrations/")
    estimators = {"hybrid/estimators/classifier.py", "hybrid/estimators/numbers.py"}
    naming = {
        name
        for name, tree in sources(*allowed).items()
        if names_in(tree) & classes
        or any(isinstance(node, ast.Constant) and node.value in names for node in ast.walk(tree))
    }
    assert naming == estimators


@pytest.mark.parametrize("kind", ["Sparse", "InFiles"])
def test_only_reading_names_a_kind_of_storage(kind):
    naming = {name for name, tree in sources("hybrid/samples/").items() if kind in names_in(tree)}
    assert naming and all(name.startswith("hybrid/reading/") for name in naming)
