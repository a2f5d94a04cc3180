"""Each method's mean score and CPU time in a study, and the verdict on auto2 against it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

import sweeps
from hybrid.learners.registry import resolve
from sweeps.report.wording import with_interval

LEADER, BASELINES = "auto2", ("bag_trees", "bag_linear", "abmil")
METHODS = (LEADER, *BASELINES, "discriminative")


def standings(store: Path) -> pd.DataFrame:
    """As text, in the unit in which the metric is shown."""
    results = sweeps.read_results(store)
    return pd.DataFrame(row for name in results.datasets for row in _rows(results, name))


def _rows(results: Any, dataset: str) -> Iterator[dict[str, Any]]:
    metric, trials = results.main_metric, results.trials[results.trials["dataset"] == dataset]
    texts = {method: resolve({"method": method}).text for method in METHODS}
    leader = results.predictions(dataset=dataset, settings=texts[LEADER])
    for method, text in texts.items():
        if (rows := trials[trials["settings"] == text]).empty:
            continue
        row = {"dataset": dataset, "metric": metric.heading, "method": method}
        row |= {"score": metric.show(rows[metric.column].mean())}
        # A pack shares work among its methods, and only `training_seconds` is each one's own.
        alone = rows["training_seconds"] * rows["cpu_seconds"] / rows["seconds"]
        row |= {"cpu_seconds": f"{alone.median():.2f}"}
        if method != LEADER:
            compared = sweeps.compare(leader, results.predictions(dataset=dataset, settings=text))
            lead = with_interval(metric, compared.difference, compared.low, compared.high, "+")
            row |= {"difference": lead, "verdict": compared.verdict}
        yield row
