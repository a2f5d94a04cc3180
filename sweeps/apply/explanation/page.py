"""The index page: each bag's prediction, the instances that speak most for it, and its pictures."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np

from hybrid.reading.source import FILE_COLUMN
from hybrid.tasks.presentation import Evidence
from hybrid.trained import TrainedModel
from sweeps.apply.explanation.instances import Explained
from sweeps.apply.explanation.paths import Paths, has_paths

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


@dataclass
class Entry:
    name: str
    prediction: str
    size: int = 0
    has_attention: bool = False
    listings: list[Listing] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)

    def add_instances(self, bag: Explained, links: list[Link]) -> None:
        self.size, self.has_attention, self.links = (
            len(bag.instances),
            "attention" in bag.instances,
            links,
        )
        self.listings += [_listing(bag, evidence) for evidence in bag.evidence]

    def add_paths(self, paths: Paths) -> None:
        for evidence in paths.evidence:
            top = paths.table.iloc[np.argsort(-evidence.strength, kind="stable")[:_TOP]]
            rows = [
                [path, f"{score:+.3g}"] for path, score in top[["path", evidence.column]].to_numpy()
            ]
            self.listings.append(Listing(evidence.claim, ["path", evidence.column], rows))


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
        has_instances=estimator.has_instances,
        has_paths=has_paths(estimator),
        favours=estimator.read_out.favours,
    )
