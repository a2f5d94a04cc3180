"""What every task provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from hybrid.tasks.shares import Shares, Tested
from hybrid.types import Array

if TYPE_CHECKING:
    from torch import Tensor

UNLABELLED = -1  # the class number, or the stratum, of a bag with no target
OWN_LOSS = "auto"


@dataclass(frozen=True)
class Metric:
    key: str  # its columns are train_KEY and test_KEY
    title: str
    higher_is_better: bool = True
    in_percent: bool = True  # stored from 0 to 1, and shown from 0 to 100
    may_be_undefined: bool = False  # on some sets of test bags
    margin: float | None = None  # of equivalence, in its own units; the default is the study's
    bounds: tuple[float, float] = (0, 1)
    decimals: int | None = 1  # as shown; None where the target's unit decides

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
        if math.isnan(value):
            return "–"
        if self.decimals is None:
            return format(value, f"{sign}z#.3g" if abs(value) < 99.95 else f"{sign}.0f")
        return f"{self.scale * value:{sign}z.{self.decimals}f}"


class Task(ABC):
    """Targets have the bags along their first axis. Outputs are [bag, output]."""

    name: ClassVar[str]
    metrics: ClassVar[tuple[Metric, ...]]
    main_metric: ClassVar[Metric]  # ranks settings, and leads the report
    loss_metric: ClassVar[Metric]  # shows overfitting; it may be the main one
    undefined_when: ClassVar[str]  # why test bags may give no main metric
    default_loss: ClassVar[str]  # its name, by which an engine knows whether it has that loss
    losses: ClassVar[tuple[str, ...]] = ()  # that the setting `loss` may name
    has_classes: ClassVar[bool] = False  # which generative terms and class weights need
    cuts_on_training: ClassVar[bool] = False  # `threshold` takes the training bags' own outputs
    unknown: ClassVar[float] = math.nan  # stands for a target that is missing or hidden

    @property
    def outputs(self) -> int:
        """How many numbers a model gives for a bag."""
        return 1

    # The targets

    @abstractmethod
    def known(self, targets: Array) -> Array:
        """Which bags have a target, [bag]."""

    @abstractmethod
    def strata(self, targets: Array) -> Array:
        """A number a bag, whose shares a split keeps. It is UNLABELLED where there is no target."""

    def check(self, targets: Array) -> None:  # noqa: B027
        """Raise InputError if nothing can be learned from these known targets."""

    def facts(self, targets: Array) -> dict[str, Any]:
        """What a store keeps of these known targets."""
        return {}

    def describe(self, targets: Array) -> str:
        """These known targets in a few words."""
        return ""

    # Training

    def known_terms(self, targets: Array) -> Array:
        """Which terms of the loss have a target: [bag], or [bag, label]."""
        return self.known(targets)

    def class_numbers(self, targets: Array) -> Array:
        """[bag, label] for a task that has classes, with UNLABELLED for a missing one."""
        return np.empty((len(targets), 0), np.int64)

    def class_counts(self, targets: Array) -> Array:
        """[label, class]."""
        return np.empty((0, 0), np.int64)

    def by_class(self, outputs: "Tensor") -> "Tensor":
        """[bag, output] → logits [..., bag, class], with a leading axis for several labels."""
        return outputs

    def output_scale(self, targets: Array) -> tuple[float, float]:
        """A shift and a factor from a network's last layer to outputs, from known targets."""
        return 0.0, 1.0

    @abstractmethod
    def encoded(self, targets: Array, trained: Array) -> Array:
        """As `loss` takes them, with zeros where unknown. Only the bags `trained` set the scale."""

    def loss_named(self, asked: str, in_one_batch: bool) -> str:
        """What the setting `loss` stands for."""
        return self.default_loss if asked == OWN_LOSS else asked

    @abstractmethod
    def loss(self, outputs: "Tensor", targets: "Tensor", weights: "Tensor", name: str) -> "Tensor":
        """The sum of the loss's terms, each times its weight. A weight of 0 leaves a term out."""

    def validation_loss(self, outputs: Array, targets: Array) -> float | None:
        """A mean negative log-likelihood. It stops training early, and breaks ties."""
        return self.score(self.loss_metric, outputs, targets)

    def threshold(self, held_out: Sequence[tuple[Array, Array]]) -> float:
        """Where to cut a model's score, from pairs of outputs and targets."""
        return 0.0

    # Scoring

    @abstractmethod
    def score(
        self, metric: Metric, outputs: Array, targets: Array, threshold: float = 0.0
    ) -> float | None:
        """None where these bags don't define the metric."""

    def evaluate(self, outputs: Array, targets: Array, threshold: float = 0.0) -> dict[str, Any]:
        return {m.key: self.score(m, outputs, targets, threshold) for m in self.metrics}

    @abstractmethod
    def tested(
        self, trial: Array, targets: Array, outputs: Array, thresholds: Array | float = 0.0
    ) -> Tested:
        """The test bags of many trials, as `shares` takes them."""

    @abstractmethod
    def shares(self, metric: Metric, tested: Tested) -> Shares:
        """Each test bag's share of the metric, in many trials at once."""

    def prior(self, targets: Array) -> Array:
        """[output]: the prediction that ignores the bag, from these known targets."""
        return np.full(self.outputs, self.output_scale(targets)[0])

    @abstractmethod
    def chance_loss(self, targets: Array) -> float:
        """The loss metric of the best prediction that ignores the bag."""

    def default_margin(self, targets: Array) -> float:
        """Of equivalence, in the main metric's unit as shown."""
        return 2.0
