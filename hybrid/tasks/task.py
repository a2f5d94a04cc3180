"""What every task provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from hybrid.tasks.shares import Shares, Tested
from hybrid.types import Array

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Metric:
    key: str  # its columns are train_KEY and test_KEY
    title: str
    higher_is_better: bool = True
    in_percent: bool = True  # stored from 0 to 1, and shown from 0 to 100
    may_be_undefined: bool = False  # on some sets of test bags
    margin: float | None = None  # of equivalence, in its own units; the default is the study's

    @property
    def column(self) -> str:
        return f"test_{self.key}"

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1

    @property
    def scale(self) -> int:
        return 100 if self.in_percent else 1

    @property
    def heading(self) -> str:
        return self.title + " in %" * self.in_percent

    @property
    def unit(self) -> str:
        """What follows a difference in a sentence."""
        return " points" if self.in_percent else ""

    def show(self, value: float, sign: str = "") -> str:
        """`sign` is "+" for a difference. NaN shows as a dash."""
        digits = 1 if self.in_percent else 2
        return "–" if math.isnan(value) else f"{self.scale * value:{sign}z.{digits}f}"


class Task(ABC):
    metrics: ClassVar[tuple[Metric, ...]]
    main_metric: ClassVar[Metric]  # ranks settings, and leads the report
    loss_metric: ClassVar[Metric]  # stops training early, and breaks ties

    @property
    @abstractmethod
    def outputs(self) -> int:
        """How many numbers a model gives for a bag."""

    @abstractmethod
    def known(self, targets: Array) -> Array:
        """Which bags have a target, [bag]."""

    @abstractmethod
    def strata(self, targets: Array) -> Array:
        """A number a bag, whose shares a split keeps. It is negative where there is no target."""

    @abstractmethod
    def loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        """outputs [bag, output] → each bag's loss, [bag]."""

    @abstractmethod
    def score(
        self, metric: Metric, outputs: Array, targets: Array, threshold: float = 0.0
    ) -> float | None:
        """None where these bags don't define the metric."""

    @abstractmethod
    def shares(self, metric: Metric, tested: Tested) -> Shares:
        """Each test bag's share of the metric, in many trials at once."""

    @abstractmethod
    def chance_loss(self, targets: Array) -> float:
        """The loss metric of the best prediction that ignores the bag."""

    def threshold(self, held_out: Sequence[tuple[Array, Array]]) -> float:
        """Where to cut a model's score, from pairs of outputs and targets that it had not seen."""
        return 0.0

    def evaluate(
        self, outputs: Array, targets: Array, threshold: float = 0.0
    ) -> dict[str, float | None]:
        return {m.key: self.score(m, outputs, targets, threshold) for m in self.metrics}
