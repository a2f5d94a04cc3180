"""Who was studied: the bags that each step left out, and a table of the cohort."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hybrid.spelling import key
from hybrid.types import Array
from sweeps.report.analysis import Analysis
from sweeps.report.document import Table
from sweeps.report.leaders import patients_by_bag

Row = tuple[str, str]


def of_cohorts(analysis: Analysis, by: Sequence[str]) -> Iterator[Table]:
    results = analysis.results
    steps = [
        (name, count, step)
        for name, data in results.datasets.items()
        for step, count in data.get("flow", ())
    ]
    if steps:
        table = pd.DataFrame(steps, columns=["Data", "Bags", "Step"])
        yield Table(
            "flow", "The bags that were found, that each step left out, and that were used.", table
        )
    rows = [(name, *row) for name in analysis.scores for row in _rows(analysis, name, by)]
    if rows:
        caption = (
            "The tested cohort. A patient counts once for each value that it has. A number has its "
            "median, with its quartiles."
        )
        yield Table("cohort", caption, pd.DataFrame(rows, columns=["Data", "What", "Value"]))


def _rows(analysis: Analysis, dataset: str, by: Sequence[str]) -> Iterator[Row]:
    results, scores = analysis.results, analysis.scores[dataset]
    trials, task, bags = results.finished_on(dataset), results.task_of(dataset), scores.bags
    first = np.unique(results.per_bag(trials, "test_bags"), return_index=True)[1]
    targets, facts = results.targets(trials)[first], results.bag_facts(dataset)
    yield "Bags", f"{len(bags):,}"
    if (patients := patients_by_bag(results, dataset, bags)) is None:
        patients = bags
    else:
        yield "Patients or groups", f"{len(set(patients)):,}"
    if task.targets_are_classes:
        yield from _levels("Class", np.array(results.output_names(dataset))[targets], patients)
    else:
        yield "Target, by bag", task.describe(targets)
    asked = {*map(key, by), *map(key, facts.get("covariates", ()))}
    for name, texts in facts.get("subgroups", {}).items():
        if name in facts.get("numbers", ()):
            yield from _numbers(name, np.array(facts["numbers"][name], float)[bags], patients)
        elif key(name) in asked:
            yield from _levels(name, np.array(texts, dtype=object)[bags], patients)


def _once(values: Array, patients: Array) -> Any:
    return pd.DataFrame({"value": values, "patient": patients}).drop_duplicates()["value"]


def _levels(name: str, texts: Array, patients: Array) -> Iterator[Row]:
    counts = _once(texts, patients).value_counts().sort_index()
    for level, count in counts.items():
        yield f"{name}: {level or 'missing'}", f"{count:,} ({count / counts.sum():.0%})"


def _numbers(name: str, numbers: Array, patients: Array) -> Iterator[Row]:
    values = _once(numbers, patients)
    if values.notna().any():
        low, median, high = values.quantile([0.25, 0.5, 0.75])
        yield name, f"{median:.4g} ({low:.4g} to {high:.4g})"
    if missing := values.isna().sum():
        yield f"{name}: missing", f"{missing:,} ({missing / len(values):.0%})"
