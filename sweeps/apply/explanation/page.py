"""The index page: each bag's prediction, the instances that speak most for it, and its pictures."""

from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np

from hybrid.reading.source import FILE_COLUMN
from hybrid.tasks.presentation import Evidence
from hybrid.trained import TrainedModel
from sweeps.apply.explanation.instances import Explained

_TOP = 5
_MOST_USER_COLUMNS = 3


class Link(NamedTuple):
    name: str
    picture: str
    geojson: str | None


class Listing(NamedTuple):
    claim: str
    header: list[str]
    rows: list[list[str]]


class Entry(NamedTuple):
    name: str
    prediction: str
    size: int
    has_attention: bool
    listings: list[Listing]
    links: list[Link]


def entry(bag: Explained, links: list[Link]) -> Entry:
    listings = [_listing(bag, evidence) for evidence in bag.evidence]
    has_attention = "attention" in bag.instances
    return Entry(bag.name, bag.prediction, len(bag.instances), has_attention, listings, links)


def _listing(bag: Explained, evidence: Evidence) -> Listing:
    table, strength = bag.instances, evidence.strength
    if "attention" in table:
        # Of the instances that speak against the claim, the ignored ones are no better evidence.
        strength = np.where(strength > 0, strength * table["attention"], strength)
    top = table.iloc[np.argsort(-strength, kind="stable")[:_TOP]]
    formats = {
        FILE_COLUMN: "",
        "x": ".10g",
        "y": ".10g",
        "attention": ".3g",
        evidence.column: "+.2f" if bag.read_out.spread == 1 else ".5g",
    }
    cells = {
        name: top[name].astype("string").fillna("").tolist()
        for name in ("row", *bag.user_columns[:_MOST_USER_COLUMNS])
    }
    for name, style in formats.items():
        if name in table and name not in bag.user_columns:
            cells[name] = [format(value, style) for value in top[name]]
    return Listing(evidence.claim, list(cells), list(map(list, zip(*cells.values(), strict=True))))


def html(entries: list[Entry], estimator: TrainedModel) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    return environment.get_template("page.html").render(
        entries=entries,
        method=estimator.settings_["method"],
        has_attention=entries[0].has_attention,
        favours=estimator.read_out.favours,
    )
