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

TOP = 5
_MOST_USER_COLUMNS = 3


class Link(NamedTuple):
    name: str
    picture: str
    geojson: str | None
    tiles: dict[str, list[str]]  # the pictures of the top patches, by what they show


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
            top = paths.table.iloc[np.argsort(-evidence.strength, kind="stable")[:TOP]]
            rows = [
                [path, f"{score:+.3g}"] for path, score in top[["path", evidence.column]].to_numpy()
            ]
            self.listings.append(Listing(evidence.claim, ["path", evidence.column], rows))


def _listing(bag: Explained, evidence: Evidence) -> Listing:
    table = bag.instances
    top = table.iloc[np.argsort(-bag.strength(evidence), kind="stable")[:TOP]]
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


def html(entries: list[Entry], estimator: TrainedModel, kinds: Listing | None) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    return environment.get_template("page.html").render(
        entries=entries,
        kinds=kinds,
        method=estimator.settings_["method"],
        has_attention=entries[0].has_attention,
        has_instances=estimator.has_instances,
        has_paths=has_paths(estimator),
        favours=estimator.read_out.favours,
    )
