"""What passes between the driver and whatever trains its packs, be that Ray or this process."""

from dataclasses import dataclass

import pyarrow as pa

from hybrid.training.job import Compute


@dataclass(frozen=True)
class RunContext:
    """All packs of a run share the columns of their rows, and the device that they train on."""

    schema: pa.Schema
    compute: Compute


@dataclass(frozen=True)
class Failure:
    """A pack that fails gives this in place of its rows."""

    cause: str
    traceback: str = ""  # of a plug-in's own exception
