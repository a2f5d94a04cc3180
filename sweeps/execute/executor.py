"""What every executor is given, and whom it reports to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from hybrid.training.job import Compute
from sweeps.plan.cohorts import Cohort
from sweeps.plan.packs import Pack


@dataclass(frozen=True)
class Terms:
    """What all packs of a run share."""

    schema: pa.Schema
    compute: Compute


@dataclass(frozen=True)
class Failure:
    cause: str
    traceback: str = ""  # of a plug-in's own exception


class Listener(Protocol):
    def start(self) -> None:
        """The first pack is about to run."""

    def working(self, pack: Pack, doing: str, share: float) -> None:
        """What a pack that takes long is at, and how much of that is done."""

    def ended(self, pack: Pack, outcome: pa.Table | Failure) -> None: ...

    def printed(self, out: str, err: str) -> None:
        """What a pack wrote to the standard streams of another process."""


class Executor(Protocol):
    def execute(
        self, packs: list[Pack], cohorts: Mapping[str, Cohort], terms: Terms, listener: Listener
    ) -> None:
        """Each pack ends once, unless Ctrl-C stops the run."""
