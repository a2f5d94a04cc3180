"""How a task meets its user: a model's outputs in words, plots, and other tools' predictions.

A plot draws on the axes that it is handed, so nothing here imports matplotlib.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hybrid.errors import InputError
from hybrid.tasks.shares import Tested
from hybrid.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEAST_PROBABILITY = 1e-15
LINE_STYLES = ("-", "--", "-.", (0, (1, 1.5)))  # so that curves differ in print too
GUIDE_LINE: dict[str, Any] = {"linestyle": ":", "color": "grey", "linewidth": 1}


class Evidence(NamedTuple):
    """How much each instance of a bag speaks for something that the model predicts of that bag."""

    claim: str  # in words that follow "for"
    strength: Array  # [instance]: above 0 for the claim, and below 0 against it
    column: str = "score"  # the one of `ReadOut.instance_columns` to show


@dataclass(frozen=True)
class ReadOut:
    """One model's outputs as the columns of a table, and in words. This one is of plain numbers."""

    names: Array  # of the classes or labels, if there are any
    threshold: float
    centre: float  # of the training targets
    spread: float  # a distance from a neutral score that says much

    @property
    def about(self) -> str:
        """What the model predicts."""
        return "it predicts a number"

    @property
    def favours(self) -> str:
        """What a high score speaks for."""
        return "a high value"

    @property
    def opposite(self) -> str:
        """What a low score speaks for."""
        return "a low value"

    @property
    def neutral(self) -> float:
        """The score that speaks for nothing."""
        return self.centre

    def columns(self, outputs: Array) -> dict[str, Any]:
        """The columns of the bags' predictions, from outputs [bag, output]."""
        if outputs.shape[1] == 1:
            return {"prediction": outputs[:, 0]}
        return {f"prediction_{n}": column for n, column in enumerate(outputs.T, start=1)}

    def in_words(self, outputs: Array) -> str:
        """One bag's prediction, from its outputs [output]."""
        return ", ".join(f"{output:.5g}" for output in outputs)

    def favoured(self, outputs: Array) -> str:
        """What a high score speaks for in the bag with these outputs, in a word or two."""
        return self.favours

    def instance_columns(self, outputs: Array, instance_outputs: Array) -> dict[str, Array]:
        """The scores of one bag's instances, from its outputs and those of each instance alone."""
        return {"score": instance_outputs[:, 0]}

    def evidence(self, outputs: Array, instance_outputs: Array) -> list[Evidence]:
        """The evidence for one bag's prediction, from the arguments of `instance_columns`."""
        above_neutral = instance_outputs[:, 0] - self.neutral
        if outputs[0] > self.neutral:
            return [Evidence(self.favours, above_neutral)]
        return [Evidence(self.opposite, -above_neutral)]

    def named(self, prefix: str, values: Array) -> dict[str, Array]:
        """A column PREFIX_NAME for each class or label, from values [row, output]."""
        return dict(zip((f"{prefix}_{name}" for name in self.names), values.T, strict=True))


class Shown(NamedTuple):
    """A setting that a report plots, with the test bags of all its trials."""

    name: str
    tested: Tested
    bags: Array  # [row]: their positions in the data set
    units: Array  # [row]: their groups, or else their positions
    patients: Array  # [row]: numbers of their patients, or else their units


class Plot(NamedTuple):
    name: str  # of its files
    title: str
    draw: Callable[["Axes"], object]  # lines that have a label get a legend
    height: float = 3.2  # in inches


class Plots(NamedTuple):
    caption: str
    plots: list[Plot]


def evenly_spaced(count: int, most: int) -> Array:
    """The places of at most `most` among `count` rows, from the first to the last."""
    return np.unique(np.linspace(0, count - 1, most).round().astype(int))


class GivenScores(NamedTuple):
    """The scores in a table of predictions that a user asks to compare."""

    column: str  # "score" or "probability"
    values: Array  # [row, entry]; NaN where the cells are not numbers
    class_entries: list[int] | None = None  # the entry of each class, where that is known

    @property
    def are_probabilities(self) -> bool:
        return self.column == "probability"

    def check_scale(self) -> None:
        """Refuse scores that would be taken as logits, but look like probabilities."""
        within = ((self.values >= 0) & (self.values <= 1)).all()
        if not self.are_probabilities and within and self.values.any():
            raise InputError(
                "these scores would be taken as logits, but they look like probabilities. If they "
                "are, call the column 'probability'."
            )
