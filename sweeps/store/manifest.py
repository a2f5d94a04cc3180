"""A resolved study: exactly which trials it wants, and their ids. Stored as study.json."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, Generic, NamedTuple, Self, TypeVar

from pydantic import Field

from hybrid.errors import InputError, listing, suggestion
from hybrid.options import Options, number
from hybrid.spelling import key
from hybrid.splits import GivenSplits, Place, SplitPlan, Splits
from hybrid.storage.migrations import store as migrations
from hybrid.tasks import Metric
from hybrid.training.stored import ALGORITHM_VERSION, MethodInfo, StoredSettings
from sweeps.store.schema import check_format

FORMAT = 3
BAG_FACTS = "per_bag"  # the key of a data set's summary that holds lists with an entry for each bag
S = TypeVar("S", bound=StoredSettings, covariant=True)


class ReportOptions(Options):
    margin: float = Field(
        2.0,
        ge=0,
        description="a number from 0 up",
        title="The largest difference that still counts as equivalent, in AUC points. "
        "[Other tasks](tasks.md) have their own unit and default.",
    )
    level: float = number(
        0.05, 0.0001, 0.5, "The accepted chance of a false verdict. At 0.05, the intervals are 95%."
    )
    baseline: dict[str, str | int | float] = Field(
        {},
        description="a table of settings",
        title='The setting that all others are compared with, such as `{ method = "bag_trees" }`. '
        "Without it, [the report chooses](reports.md#what-is-compared).",
    )

    by: str | list[str] = Field(
        [],
        description="a column's name, or a list of names",
        title="Columns whose [subgroups](papers.md#subgroups) get scores of their own.",
    )

    @property
    def subgroups(self) -> list[str]:
        return [self.by] if isinstance(self.by, str) else self.by

    def check_margin(self, metric: Metric) -> None:
        """Refuse over half of the metric's range, which would make nearly anything equivalent."""
        if self.margin > (most := metric.scale * (metric.bounds[1] - metric.bounds[0]) / 2):
            raise InputError(
                f"margin must be a number from 0 to {most:g}, not {self.margin:g}. It is in the "
                f"unit in which the {metric.title} is shown, from 0 to {2 * most:g}."
            )

    def margin_of(self, metric: Metric) -> float:
        """Return the margin of equivalence in the metric's stored units."""
        return self.margin / metric.scale if metric.margin is None else metric.margin


def check_subgroups(asked: Iterable[str], summaries: Iterable[Mapping[str, Any]]) -> None:
    kept = [name for data in summaries for name in data.get(BAG_FACTS, {}).get("subgroups", ())]
    for name in asked:
        if key(name) not in map(key, kept):
            there = f"They are {listing(dict.fromkeys(kept), 15)}" if kept else "There are none"
            raise InputError(
                f"{name!r} is not among the columns that can form subgroups."
                f"{suggestion(name, kept)} {there}. Such a column has one value for each bag, and "
                "is in the table of labels or is a covariate. If yours is, name it as by under "
                "[report], and run the study."
            )


@dataclass(frozen=True)
class Cell(Generic[S]):
    """A cell of the table of results is one setting on one data set."""

    dataset: str
    settings: S
    repeats: int
    name: str | None = None  # of its row, if the study gives one
    # What its trials' ids hash, where that is not the settings' own `identity`.
    identity: str | None = field(default=None, compare=False)


class Trial(NamedTuple):
    id: str
    cell: int
    place: Place


@dataclass(frozen=True)
class Manifest:
    name: str
    description: str
    datasets: dict[str, dict[str, Any]]  # Dataset.summary() by name, with any group_of_bag
    splits: Splits
    cells: tuple[Cell[StoredSettings], ...]
    report: ReportOptions
    text: str
    command: str
    algorithm: int = ALGORITHM_VERSION

    @cached_property
    def trials(self) -> list[Trial]:
        """Every trial that the study wants is listed with its id, cell by cell."""
        schemes = {name: self.plan(name).scheme() for name in self.datasets}
        trials = []
        for index, cell in enumerate(self.cells):
            checksum = self.datasets[cell.dataset]["checksum"]
            identity = cell.identity or cell.settings.identity
            stem = f"{self.algorithm}|{checksum}|{identity}|{schemes[cell.dataset]}"
            for place in self.places(cell):
                text = f"{stem}|{place.split_seed}|{place.fold}|{place.init}"
                trials.append(Trial(hashlib.sha256(text.encode()).hexdigest()[:20], index, place))
        return trials

    def for_sharing(self) -> Self:
        """Drop each bag's covariates, and its subgroups but for the site and those of `by`."""
        datasets = {}
        for name, data in self.datasets.items():
            datasets[name] = dict(data)
            if facts := data.get(BAG_FACTS):
                named = {*map(key, self.report.subgroups), key(facts.get("site", ""))}
                kept = {k: v for k, v in facts.get("subgroups", {}).items() if key(k) in named}
                others = {k: facts[k] for k in ("patients", "site") if k in facts}
                datasets[name][BAG_FACTS] = others | {"subgroups": kept}
        return replace(self, datasets=datasets)

    def trained_on(self, dataset: str) -> str:
        """Return the data set's name or, for an external test set, that of the training data."""
        return str(self.datasets[dataset].get("external_to", dataset))

    def plan(self, dataset: str) -> SplitPlan:
        given = self.datasets[self.trained_on(dataset)].get("splits")
        return GivenSplits.from_json(given, self.splits.inits) if given else self.splits

    def places(self, cell: Cell[StoredSettings]) -> list[Place]:
        return self._places(cell.dataset, cell.repeats)

    @cached_property
    def _places(self) -> Callable[[str, int], list[Place]]:
        return cache(lambda dataset, repeats: self.plan(dataset).places(repeats))

    def to_json(self) -> dict[str, Any]:
        infos = {id(cell.settings.info): cell.settings.info for cell in self.cells}
        numbers = {identity: number for number, identity in enumerate(infos)}
        return {
            "format": FORMAT,
            "algorithm": self.algorithm,
            "name": self.name,
            "description": self.description,
            "command": self.command,
            "text": self.text,
            "splits": self.splits.model_dump(),
            "report": self.report.model_dump(),
            "datasets": self.datasets,
            "cards": [info.model_dump() for info in infos.values()],
            "cells": [
                {
                    "dataset": cell.dataset,
                    "settings": cell.settings.named,
                    "card": numbers[id(cell.settings.info)],
                    "repeats": cell.repeats,
                    **({"name": cell.name} if cell.name else {}),
                    **({"identity": cell.identity} if cell.identity else {}),
                }
                for cell in self.cells
            ],
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        check_format(stored["format"], FORMAT, "study.json")
        stored = migrations.study(stored)
        infos = [MethodInfo.model_validate(info) for info in stored["cards"]]
        cells = tuple(
            Cell(
                cell["dataset"],
                StoredSettings(cell["settings"], infos[cell["card"]]),
                cell["repeats"],
                cell.get("name"),
                cell.get("identity"),
            )
            for cell in stored["cells"]
        )
        return cls(
            stored["name"],
            stored["description"],
            stored["datasets"],
            Splits.parse(stored["splits"]),
            cells,
            ReportOptions.parse(stored["report"]),
            stored["text"],
            stored["command"],
            stored["algorithm"],
        )
