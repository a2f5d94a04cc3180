"""A setting as a store keeps it: plain data, which a report reads without the method's code."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ConfigDict

from hybrid.options import Value

# Part of every trial's id. Raise it for a change to what all methods share, such as the splits.
ALGORITHM_VERSION = 2
LAYOUT = "layout"  # of the tree that a trained network reads; no trial has it
CONTEXT = "context"  # what a trained plug-in takes beside its bags; no trial has it either
PLUGIN_CHECKSUM = "plugin_checksum"
TERM, TERM_CHECKSUM = "term", "term_checksum"  # only settings with a user's term have these
# A report explains the generative methods by D, even if the study has no D.
ABOUT_D = "A network that is trained on the labels alone, with no generative term."


class MethodInfo(BaseModel):
    """What a learner says of itself, whatever values its settings take."""

    model_config = ConfigDict(frozen=True)

    title: str
    about: str
    version: int  # of its code
    defaults: dict[str, Value]  # of every setting that it reads
    twin: str | None = None  # the same method without the generative term
    term: tuple[str, ...] = ()  # the settings that the twin lacks
    weight: str | None = None  # the one of those that sets the term's influence
    plugins: dict[str, str] = {}  # a line about each plug-in in use
    parameters: tuple[str, ...] = ()  # the settings that are its plug-in's
    candidates: tuple["MethodInfo", ...] = ()


def canonical(named: Mapping[str, Any]) -> str:
    return json.dumps(named, sort_keys=True, separators=(",", ":"))


@dataclass(frozen=True, eq=False)
class StoredSettings:
    named: dict[str, Any]  # the method, and every setting that it reads
    info: MethodInfo

    @cached_property
    def text(self) -> str:
        """The column `settings`."""
        return canonical(self.named)

    @property
    def identity(self) -> str:
        """What a trial's id hashes of it: every setting, and the version of each method in use."""
        return f"{self.text}{[info.version for info in (self.info, *self.info.candidates)]}"

    @cached_property
    def values(self) -> dict[str, Any]:
        """Its scalar settings, and any that its `info` states of the method, as α = 1 of D."""
        scalars = {key: value for key, value in self.named.items() if key != "candidates"}
        return {"method": self.method, **self.info.defaults, **scalars}

    @cached_property
    def changed(self) -> dict[str, Any]:
        """The method, and what differs from the defaults of its release. It is for display."""
        defaults = self.info.defaults
        return {k: v for k, v in self.named.items() if k not in defaults or v != defaults[k]}

    @property
    def method(self) -> str:
        return str(self.named["method"])

    @property
    def stored_candidates(self) -> list["StoredSettings"]:
        pairs = zip(self.named.get("candidates", ()), self.info.candidates, strict=True)
        return [StoredSettings(*pair) for pair in pairs]

    @property
    def twin(self) -> dict[str, Any] | None:
        """`named` of the setting that differs from this one by the generative term alone."""
        if self.info.twin is None:
            return None
        kept = {key: value for key, value in self.named.items() if key not in self.info.term}
        return kept | {"method": self.info.twin}

    def __getitem__(self, key: str) -> Any:
        return self.values[key]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StoredSettings) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)
