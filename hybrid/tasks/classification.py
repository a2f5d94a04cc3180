"""One of several classes for each bag. Targets are class numbers, and outputs are logits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hybrid.tasks import metrics
from hybrid.tasks.task import Metric, Task
from hybrid.types import Array

if TYPE_CHECKING:
    from torch import Tensor

UNLABELLED = -1

CROSS_ENTROPY = Metric("ce", "cross-entropy", higher_is_better=False, in_percent=False)
AUC = Metric("auc", "AUC")
PR_AUC = Metric("pr_auc", "PR AUC (average precision)")
ACCURACY = Metric("accuracy", "accuracy")
BALANCED_ACCURACY = Metric("balanced_accuracy", "balanced accuracy")
_AREAS = {AUC: metrics.roc_auc, PR_AUC: metrics.average_precision}


@dataclass(frozen=True)
class Classification(Task):
    classes: int

    metrics = (CROSS_ENTROPY, AUC, PR_AUC, ACCURACY, BALANCED_ACCURACY)
    main_metric = AUC
    loss_metric = CROSS_ENTROPY

    @property
    def outputs(self) -> int:
        return self.classes

    def known(self, targets: Array) -> Array:
        return np.asarray(targets != UNLABELLED)

    def strata(self, targets: Array) -> Array:
        return targets

    def loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        """−log softmax over classes of f(b)[y]: equation (2.3) of Bureš (2022)."""
        return -outputs.log_softmax(-1).gather(-1, targets.unsqueeze(-1)).squeeze(-1)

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

    def threshold(self, held_out: Sequence[tuple[Array, Array]]) -> float:
        if self.classes > 2 or not held_out:
            return 0.0
        logits, labels = (np.concatenate(side) for side in zip(*held_out, strict=True))
        return metrics.best_threshold(logits[:, 1] - logits[:, 0], labels == 1)
