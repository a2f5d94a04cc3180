"""What the scripts of all pages need."""

import tomllib
from pathlib import Path
from typing import Any

import pandas as pd

from hybrid.learners import registry
from hybrid.tasks import Metric
from sweeps.report.document import Table
from sweeps.report.wording import with_interval

FOLDER = Path(__file__).parents[1]
COHORTS = FOLDER / "cohorts"
PUBLISHED = tomllib.loads((FOLDER / "published.toml").read_text(encoding="utf-8"))


def verdict_table(caption: str, heading: str, rows: pd.DataFrame, metric: Metric) -> Table:
    """Comparisons, with a column for each data set."""
    cells = {
        (
            r.row,
            r.dataset,
        ): f"{with_interval(metric, r.difference, r.low, r.high, '+')}, {r.verdict}"
        for r in rows.itertuples()
    }
    sets = list(rows["dataset"].unique())
    body = [[row, *(cells[row, one] for one in sets)] for row in rows["row"].unique()]
    return table(caption, [heading, *sets], body)


def canonical(**settings: Any) -> str:
    return registry.resolve(settings).text


def table(caption: str, columns: list[str], rows: list[list[Any]]) -> Table:
    return Table("", caption, pd.DataFrame(rows, columns=columns))
