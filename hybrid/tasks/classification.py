"""One of several classes for each bag. Targets are class numbers, and outputs are logits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hybrid.tasks import metrics, shares
from hybrid.tasks.shares import Shares, Tested
from hybrid.tasks.task import UNLABELLED, Metric, Task
from hybrid.types import Array

if TYPE_CHECKING:
    from torch import Tensor

CROSS_ENTROPY = Metric(
    "ce",
    "cross-entropy",
    higher_is_better=False,
    in_percent=False,
    margin=0.05,
    bounds=(0, math.inf),
    decimals=2,
)
AUC = Metric("auc", "AUC", may_be_undefined=True)
PR_AUC = Metric("pr_auc", "PR AUC (average precision)", may_be_undefined=True)
ACCURACY = Metric("accuracy", "accuracy")
BALANCED_ACCURACY = Metric("balanced_accuracy", "balanced accuracy")
_AREAS = {AUC: metrics.roc_auc, PR_AUC: metrics.average_precision}


@dataclass(frozen=True)
class Classification(Task):
    classes: int

    name = "classification"
    metrics = (CROSS_ENTROPY, AUC, PR_AUC, ACCURACY, BALANCED_ACCURACY)
    main_metric = AUC
    loss_metric = CROSS_ENTROPY
    undefined_when = "their test bags were all of one class"
    default_loss = "cross_entropy"
    has_classes = True
    unknown = UNLABELLED

    @property
    def outputs(self) -> int:
        return self.classes

    def known(self, targets: Array) -> Array:
        return np.asarray(targets != UNLABELLED)

    def strata(self, targets: Array) -> Array:
        return targets

    def class_numbers(self, targets: Array) -> Array:
        return targets[:, None]

    def class_counts(self, targets: Array) -> Array:
        return np.bincount(targets[self.known(targets)], minlength=self.classes)[None]

    def encoded(self, targets: Array, trained: Array) -> Array:
        return np.maximum(targets, 0)

    def loss(self, outputs: "Tensor", targets: "Tensor", weights: "Tensor", name: str) -> "Tensor":
        """−log softmax over classes of f(b)[y]: equation (2.3) of Bureš (2022)."""
        own = outputs.log_softmax(-1).gather(-1, targets.unsqueeze(-1)).squeeze(-1)
        return (weights * -own).sum()

    def score(
        self, metric: Metric, outputs: Array, targets: Array, threshold: float = 0.0
    ) -> float | None:
        if metric == CROSS_ENTROPY:
            return metrics.cross_entropy(outputs, targets)
        if metric in _AREAS:
            return metrics.one_against_rest(_AREAS[metric], outputs, targets)
        correct = metrics.decide(outputs, threshold) == targets
        if metric == ACCURACY:
            return float(correct.mean())
        return float(np.mean([correct[targets == c].mean() for c in set(targets)]))

    def tested(
        self, trial: Array, targets: Array, outputs: Array, thresholds: Array | float = 0.0
    ) -> Tested:
        return Tested(trial, targets, metrics.log_odds(outputs), thresholds)

    def shares(self, metric: Metric, tested: Tested) -> Shares:
        if metric in _AREAS:
            of_area = shares.of_roc_auc if metric == AUC else shares.of_average_precision
            return shares.mean_area(tested.rankings.values(), of_area)
        if metric == CROSS_ENTROPY:
            own = tested.scores[np.arange(len(tested.labels)), tested.labels]
            return shares.of_mean(tested, np.logaddexp(0, -own))
        two = tested.scores[:, 1] > tested.thresholds
        correct = (two if self.classes == 2 else tested.scores.argmax(axis=1)) == tested.labels
        return (shares.of_mean if metric == ACCURACY else shares.of_class_means)(tested, correct)

    def prior(self, targets: Array) -> Array:
        return np.asarray(np.log(self.class_counts(targets)[0].clip(min=0.5)))

    def chance_loss(self, targets: Array) -> float:
        frequencies = np.unique(targets, return_counts=True)[1] / len(targets)
        return float(-frequencies @ np.log(frequencies))

    def threshold(self, held_out: Sequence[tuple[Array, Array]]) -> float:
        if self.classes > 2 or not held_out:
            return 0.0
        logits, labels = (np.concatenate(side) for side in zip(*held_out, strict=True))
        return metrics.best_threshold(logits[:, 1] - logits[:, 0], labels == 1)
