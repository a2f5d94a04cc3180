"""What every task provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.tasks import blending
from hybrid.tasks.metrics import Metric
from hybrid.tasks.presentation import GivenScores, Plots, ReadOut, Shown
from hybrid.tasks.shares import Shares, Tested
from hybrid.tasks.targets import Doubt, Rows, Targets, as_floats, one_for_each_bag, vector
from hybrid.types import Array

if TYPE_CHECKING:
    from torch import Tensor

UNLABELLED = -1  # the class number, or the stratum, of a bag with no target
OWN_LOSS = "auto"


class Task(ABC):
    """Targets have the bags along their first axis. Outputs are [bag, output]."""

    name: ClassVar[str]
    metrics: ClassVar[tuple[Metric, ...]]
    main_metric: ClassVar[Metric]  # ranks settings, and leads the report
    loss_metric: ClassVar[Metric]  # shows overfitting; it may be the main one
    default_loss: ClassVar[str]  # its name, by which an engine knows whether it has that loss
    losses: ClassVar[tuple[str, ...]] = ()  # that the setting `loss` may name
    has_classes: ClassVar[bool] = False  # which generative terms and class weights need
    cuts_on_training: ClassVar[bool] = False  # `threshold` takes the training bags' own outputs
    unknown: ClassVar[float] = math.nan  # stands for a target that is missing or hidden

    @classmethod
    def with_outputs(cls, names: Sequence[str]) -> Self:
        """The task whose classes or labels, if it has any, have these names."""
        return cls()

    @property
    def outputs(self) -> int:
        """How many numbers a model gives for a bag."""
        return 1

    # Reading. By default the target is one number, in the column of labels.

    options: ClassVar[tuple[str, ...]] = ("label_column",)  # the reading options that it takes
    column_options: ClassVar[tuple[str, ...]] = ("label_column",)  # that name the target's columns
    rival_options: ClassVar[tuple[tuple[str, ...], ...]] = ()  # sets of which only one is given
    listing_options: ClassVar[tuple[str, ...]] = ()  # that may name several columns, with commas

    @classmethod
    def check_options(cls, given: Mapping[str, Any], has_target: bool) -> None:
        """Raise InputError if these of its `options` don't go together."""
        return

    @classmethod
    def read(cls, rows: Rows, given: Mapping[str, Any], trained: Sequence[str]) -> Targets:
        """Each bag's target. `trained` are the classes or labels of a model, if one reads."""
        numbers = rows.numbers(given["label_column"], "label_column")
        return cls().announced(Targets(one_for_each_bag(rows, target=numbers)[:, 0]), rows)

    def announced(self, targets: Targets, rows: Rows, remark: str = "") -> Targets:
        """The same targets, once the user has been told how they were understood."""
        if (known := self.known(targets.values)).any():
            notify(f"The task is {self.name}: {self.describe(targets.values[known])}.{remark}")
            if not known.all():
                notify(
                    f"{(~known).sum():,} of the bags have no target, and are never tested on: "
                    f"{listing(np.array(rows.bag_ids)[~known], 3)}."
                )
        return targets

    def no_targets(self, bags: int) -> Array:
        return np.full(bags, self.unknown)

    @classmethod
    def is_form_of(cls, y: Any) -> bool:
        """Whether an estimator that serves several tasks should take `y` for this one's."""
        return False

    @classmethod
    def from_y(cls, y: Any, bags: int) -> Targets:
        """The targets, from the form that an estimator takes."""
        return Targets(as_floats(vector(y, bags, "y"), "y"))

    def as_y(self, targets: Array) -> Array:
        return targets

    def doubts_about_intervals(self, targets: Array, column: str) -> list[Doubt]:
        """Why intervals of scores on these known targets would not hold."""
        return []

    def secrets(self, targets: Array) -> tuple[Array, Array | None, str]:
        """What no feature may give away: classes [bag, label], a number [bag], and their name."""
        is_a_number = targets.ndim == 1 and not self.has_classes
        return self.class_numbers(targets), targets if is_a_number else None, "the label"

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
        return f"{len(targets):,} bags have a target"

    # Training

    def known_terms(self, targets: Array) -> Array:
        """Which terms of the loss have a target: [bag], or [bag, label]."""
        return self.known(targets)

    def class_numbers(self, targets: Array) -> Array:
        """Each bag's class for each label, [bag, label], with UNLABELLED for a missing one."""
        return np.empty((len(targets), 0), np.int64)

    def class_counts(self, targets: Array) -> Array:
        """How many bags have each class of each label, [label, class]."""
        return np.empty((0, 0), np.int64)

    def by_class(self, outputs: "Tensor") -> "Tensor":
        """The outputs as logits [..., bag, class], with a leading axis for several labels."""
        return outputs

    def output_scale(self, targets: Array) -> tuple[float, float]:
        """A shift and a factor from a network's last layer to outputs, from known targets."""
        return 0.0, 1.0

    @abstractmethod
    def encoded(self, targets: Array, trained: Array) -> Array:
        """The targets for `loss`, with zeros where unknown. The bags `trained` set the scale."""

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

    def baseline(self, outputs: Array, targets: Array) -> Array | None:
        """If it `cuts_on_training`, what else a model keeps of its training bags' outputs."""
        return None

    def blend_weights(self, held_out: blending.HeldOut, prior: Array) -> blending.Weights:
        """The weights of models that give their scores the least loss, drawn towards `prior`."""
        mean = self.output_scale(held_out.targets)[0]
        return blending.of_numbers(held_out, prior, mean, self.validation_loss)

    @property
    def task_of_a_label(self) -> "Task | None":
        """Where each output answers a question of its own, the task of one such question."""
        return None

    @property
    def has_classic_methods(self) -> bool:
        """Whether scikit-learn's classifiers or its regressors can learn it."""
        return self.has_classes or self.default_loss == "squared"

    # How auto2's networks differ from its usual ones, by their names in the blend.
    blended_networks: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    # Scoring

    @classmethod
    def metric_named(cls, key: str) -> Metric:
        known = {metric.key: metric for metric in cls.metrics}
        if key not in known:
            raise InputError(f"metric must be one of {', '.join(known)}, not {key!r}.")
        return known[key]

    def score(
        self, metric: Metric, outputs: Array, targets: Array, threshold: float = 0.0
    ) -> float | None:
        """The task's metric of that key, or None where these bags don't define it."""
        metric = self.metric_named(metric.key)
        if metric.score:
            return metric.score(outputs, targets, threshold)
        trial = np.zeros(len(targets), int)
        value, weight, _ = metric.shares(self.tested(trial, targets, outputs, threshold))
        return float(value.sum() / weight.sum()) if weight.any() else None

    def evaluate(self, outputs: Array, targets: Array, threshold: float = 0.0) -> dict[str, Any]:
        """Every metric's score by its key, and each label's where a metric gives those."""
        scores = {m.key: self.score(m, outputs, targets, threshold) for m in self.metrics}
        by_label = {m.label_key: m.by_label(outputs, targets) for m in self.metrics if m.by_label}
        return scores | by_label

    def shares(self, metric: Metric, tested: Tested) -> Shares:
        """Each test bag's share of the task's metric of that key."""
        return self.metric_named(metric.key).shares(tested)

    def tested(
        self, trial: Array, targets: Array, outputs: Array, thresholds: Array | float = 0.0
    ) -> Tested:
        """The test bags of many trials, as `shares` takes them."""
        return Tested(trial, targets, self.scores_from(outputs), self.kinds(targets), thresholds)

    def scores_from(self, outputs: Array) -> Array:
        """The numbers by which bags are ranked, [bag, output]."""
        return outputs

    def kinds(self, targets: Array) -> Array:
        """Whether each bag is of each kind, [bag, label, kind]. The rarest limits what is known."""
        return np.ones((len(targets), 1, 1), bool)

    def signal(self, targets: Array) -> Array:
        """Give scores [bag, output] whose mean over like bags predicts such a bag's target."""
        return targets.reshape(len(targets), -1).astype(float)

    def prior(self, targets: Array) -> Array:
        """The outputs [output] that ignore the bag, from these known targets."""
        return np.full(self.outputs, self.output_scale(targets)[0])

    def chance_loss(self, targets: Array) -> float:
        """The loss metric of the best prediction that ignores the bag."""
        guesses = np.tile(self.prior(targets), (len(targets), 1))
        loss = self.score(self.loss_metric, guesses, targets)
        return math.nan if loss is None else loss

    def default_margin(self, targets: Array) -> float:
        """The largest difference that counts as equivalent, in the main metric's unit as shown."""
        return 0.02 * self.main_metric.scale

    # What the user sees

    read_out: ClassVar[type[ReadOut]] = ReadOut
    pools_folds: ClassVar[bool] = False  # a report also scores all folds of a repeat together
    undefined_when: ClassVar[str] = "their test bags don't define it"  # of the main metric
    outputs_called: ClassVar[str] = "predictions"
    overfitting_advice: ClassVar[str] = (
        "For networks, try weight_decay, dropout or validation_fraction."
    )

    def plots(self, shown: Sequence[Shown], names: Sequence[str]) -> Plots:
        """A report's plots of the best setting, and of its baseline if `shown` has a second.

        `names` are those of the classes or labels.
        """
        return Plots("", [])

    def cautions_across(self, summaries: Sequence[Mapping[str, Any]]) -> list[str]:
        """What to know of a mean over several data sets, whose summaries hold their `facts`."""
        return []

    def remarks(self, evaluation: Mapping[str, Any]) -> list[str]:
        """Sentences to go above the scores of an evaluation, which holds the targets' `facts`."""
        return []

    # Tables of predictions, which a study's results give and `compare` takes

    targets_are_classes: ClassVar[bool] = False  # so a table's labels are names, to be matched
    target_columns: ClassVar[tuple[str, ...]] = ("label",)
    score_columns: ClassVar[tuple[str, ...]] = ("score",)  # of which a table has one
    row_needs: ClassVar[str] = "a number as `label`, and one as `score`"

    @classmethod
    def is_task_of(cls, row: Mapping[str, Any]) -> bool:
        """Whether this row shows that a table of predictions, which names no task, is of this."""
        return False

    def targets_from(self, numbers: Array) -> Array:
        """The targets, from the numbers [bag, entry] that a store or a table has for them."""
        return numbers[:, 0] if numbers.shape[1] == 1 else numbers

    def prediction_columns(self, targets: Array, outputs: Array) -> dict[str, Any]:
        """The columns of the targets and the scores in a table of predictions."""
        columns = dict(zip(self.target_columns, targets.reshape(len(targets), -1).T, strict=True))
        return columns | {"score": outputs[:, 0] if self.outputs == 1 else list(outputs)}

    def accepts_targets(self, numbers: Array) -> bool:
        """Whether these numbers [row, entry] from a table's `target_columns` are sound."""
        return numbers.shape[1] == len(self.target_columns) and bool(np.isfinite(numbers).all())

    def read_scores(self, given: GivenScores, metric: Metric) -> Array:
        """A table's scores, as `scores_from` would give them."""
        if given.values.shape[1] != self.outputs or not np.isfinite(given.values).all():
            raise self.unsound_rows()
        return given.values

    def unsound_rows(self) -> InputError:
        return InputError(f"for {self.name}, every row needs {self.row_needs}, with no infinity.")
