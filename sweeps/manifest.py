"""A resolved study: exactly which trials it wants, and their ids. Stored as study.json."""

import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

from pydantic import Field

from hybrid.errors import InputError
from hybrid.options import Options
from hybrid.settings import ALGORITHM_VERSION, Settings, number
from hybrid.splits import Splits

FORMAT = 1


class ReportOptions(Options):
    margin: float = number(2.0, 0, 50)  # AUC points within which two methods count as equivalent
    level: float = number(0.05, 0.0001, 0.5)
    baseline: dict[str, str | int | float] = Field({}, description="a table of settings")


@dataclass(frozen=True)
class Cell:
    """One setting on one data set: a cell of the table."""

    dataset: str
    settings: Settings
    repeats: int


class Trial(NamedTuple):
    id: str
    cell: int
    split_seed: int
    fold: int
    init: int


@dataclass(frozen=True)
class Manifest:
    name: str
    description: str
    datasets: dict[str, dict[str, Any]]  # Dataset.summary() by name
    splits: Splits
    cells: tuple[Cell, ...]
    report: ReportOptions
    text: str
    command: str
    algorithm: int = ALGORITHM_VERSION

    @cached_property
    def trials(self) -> list[Trial]:
        return list(self._trials())

    def _trials(self) -> Iterator[Trial]:
        splits = self.splits
        for index, cell in enumerate(self.cells):
            checksum = self.datasets[cell.dataset]["checksum"]
            stem = f"{self.algorithm}|{checksum}|{cell.settings.canonical()}|{splits.scheme()}"
            seeds = range(splits.first_seed, splits.first_seed + cell.repeats)
            places = itertools.product(seeds, range(splits.folds_per_repeat), range(splits.inits))
            for seed, fold, init in places:
                digest = hashlib.sha256(f"{stem}|{seed}|{fold}|{init}".encode()).hexdigest()
                yield Trial(digest[:20], index, seed, fold, init)

    def to_json(self) -> dict[str, Any]:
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
            "cells": [
                {"dataset": c.dataset, "settings": c.settings.changed(), "repeats": c.repeats}
                for c in self.cells
            ],
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        check_format(stored["format"], FORMAT, "study.json")
        cells = tuple(
            Cell(cell["dataset"], Settings.resolve(cell["settings"]), cell["repeats"])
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


class NewerFormatError(InputError):
    """A later release wrote this. It is whole, so it must never be set aside as damaged."""


def check_format(found: int, known: int, name: str) -> None:
    if found > known:
        raise NewerFormatError(
            f"{name} has format version {found}, and this release reads up to {known}. "
            "Upgrade hybrid-mil."
        )
