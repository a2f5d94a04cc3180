"""What the scripts of all pages need."""

import tomllib
from pathlib import Path
from typing import Any

import pandas as pd

from hybrid.learners import registry
from sweeps.report.document import Table

FOLDER = Path(__file__).parents[1]
PUBLISHED = tomllib.loads((FOLDER / "published.toml").read_text(encoding="utf-8"))


def canonical(**settings: Any) -> str:
    return registry.resolve(settings).text


def table(caption: str, columns: list[str], rows: list[list[Any]]) -> Table:
    return Table("", caption, pd.DataFrame(rows, columns=columns))
