"""The index page: each bag's prediction, its top instances and its pictures."""

from pathlib import Path
from typing import NamedTuple

import jinja2

from hybrid.estimators import BagEstimator
from hybrid.reading.source import FILE_COLUMN
from sweeps.apply.explanation.instances import Explained

_TOP = 5
_MOST_USER_COLUMNS = 3


class Link(NamedTuple):
    name: str
    picture: str
    geojson: str | None


class Entry(NamedTuple):
    name: str
    prediction: str
    size: int
    header: list[str]
    rows: list[list[str]]
    links: list[Link]


def entry(bag: Explained, links: list[Link]) -> Entry:
    table = bag.instances
    shown = table.columns.difference(bag.user_columns)
    ours = [name for name in (FILE_COLUMN, "x", "y", "attention", "score") if name in shown]
    header = ["row", *bag.user_columns[:_MOST_USER_COLUMNS], *ours]
    ranked_by = "attention" if "attention" in ours else "score"
    top = table.dropna(subset="score").nlargest(_TOP, ranked_by)[header]
    formats = {
        "x": ".10g",
        "y": ".10g",
        "attention": ".3g",
        "score": "+.2f" if bag.read_out.spread == 1 else ".5g",
    }
    rows = [
        [
            format(value, formats.get(name, "") if name in ours else "")
            for name, value in row.items()
        ]
        for row in top.to_dict("records")
    ]
    return Entry(bag.name, bag.prediction, len(table), header, rows, links)


def html(entries: list[Entry], estimator: BagEstimator) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    return environment.get_template("page.html").render(
        entries=entries,
        method=estimator.settings_["method"],
        has_attention="attention" in entries[0].header,
        favours=estimator.read_out.favours,
    )
