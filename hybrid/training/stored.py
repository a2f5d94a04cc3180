"""A setting as a store keeps it: plain data, which a report reads without the method's code."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ConfigDict

from hybrid.options import Value

# Part of every trial's id. Raise it only when a change makes stored results wrong.
ALGORITHM_VERSION = 1
PLUGIN_CHECKSUM = "plugin_checksum"


class Card(BaseModel):
    """What a learner says of itself, whatever values its settings take."""

    model_config = ConfigDict(frozen=True)

    title: str
    about: str
    defaults: dict[str, Value]  # of every setting that it reads
    twin: str | None = None  # the same method without the generative term
    term: tuple[str, ...] = ()  # the settings that the twin lacks
    weight: str | None = None  # the one of those that sets the term's influence
    plugins: dict[str, str] = {}  # a line about each plug-in in use
    parameters: tuple[str, ...] = ()  # the settings that are its plug-in's
    candidates: tuple["Card", ...] = ()


def canonical(changed: Mapping[str, Any]) -> str:
    return json.dumps(changed, sort_keys=True, separators=(",", ":"))


@dataclass(frozen=True, eq=False)
class StoredSettings:
    changed: dict[str, Any]  # the method, and every setting that differs from its default
    card: Card

    @cached_property
    def text(self) -> str:
        """The column `settings`, and part of a trial's id. So a default may never change."""
        return canonical(self.changed)

    @cached_property
    def values(self) -> dict[str, Any]:
        """Every scalar setting that the method reads, defaults included."""
        scalars = {key: value for key, value in self.changed.items() if key != "candidates"}
        return {"method": self.method, **self.card.defaults, **scalars}

    @property
    def method(self) -> str:
        return str(self.changed["method"])

    @property
    def stored_candidates(self) -> list["StoredSettings"]:
        pairs = zip(self.changed.get("candidates", ()), self.card.candidates, strict=True)
        return [StoredSettings(*pair) for pair in pairs]

    @property
    def twin(self) -> dict[str, Any] | None:
        """`changed` of the setting that differs from this one by the generative term alone."""
        if self.card.twin is None:
            return None
        kept = {key: value for key, value in self.changed.items() if key not in self.card.term}
        return kept | {"method": self.card.twin}

    def __getitem__(self, key: str) -> Any:
        return self.values[key]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StoredSettings) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)
