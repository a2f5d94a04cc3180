"""Any of several labels for each bag. Targets are 1, 0 or NaN, and outputs are log-odds.

Both are [bag, label]. Each label is a question of two classes, and a missing one is skipped.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import entr

from hybrid.errors import InputError, listing
from hybrid.tasks import metrics, shares
from hybrid.tasks.classification import AUC, CROSS_ENTROPY, PR_AUC
from hybrid.tasks.shares import Ranking, Shares, Tested
from hybrid.tasks.task import UNLABELLED, Metric, Task
from hybrid.types import Array

if TYPE_CHECKING:
    from torch import Tensor

BY_LABEL = "auc_by_label"  # its columns hold a list


@dataclass(frozen=True)
class Multilabel(Task):
    labels: tuple[str, ...]

    name = "multilabel"
    metrics = (CROSS_ENTROPY, AUC, PR_AUC)
    main_metric = AUC
    loss_metric = CROSS_ENTROPY
    undefined_when = "no label was both positive and negative among their test bags"
    default_loss = "binary_cross_entropy"
    has_classes = True

    @property
    def outputs(self) -> int:
        return len(self.labels)

    def known(self, targets: Array) -> Array:
        return np.asarray(self.known_terms(targets).any(axis=1))

    def strata(self, targets: Array) -> Array:
        """Each bag's rarest outcome, which is the one that a split could most easily lack."""
        outcomes = np.c_[targets == 1, targets == 0]
        rarest_first = np.argsort(outcomes.sum(axis=0), kind="stable")
        return np.where(self.known(targets), outcomes[:, rarest_first].argmax(axis=1), UNLABELLED)

    def check(self, targets: Array) -> None:
        negatives, positives = self.class_counts(targets).T
        for counts, word in ((positives, "positive"), (negatives, "negative")):
            if len(lacking := np.array(self.labels)[counts == 0]):
                subject = "the label {} is" if len(lacking) == 1 else "the labels {} are"
                raise InputError(
                    f"{subject.format(listing(lacking))} never {word}, so there is nothing to "
                    f"learn. Leave such a label out, or add {word} bags."
                )

    def facts(self, targets: Array) -> dict[str, Any]:
        return {"labels": dict(zip(self.labels, (targets == 1).sum(axis=0).tolist(), strict=True))}

    def describe(self, targets: Array) -> str:
        positives, missing = (targets == 1).sum(axis=0), np.isnan(targets).sum()
        return (
            f"{len(self.labels)} labels ({listing(self.labels, 5)}), each positive in "
            f"{positives.min():,} to {positives.max():,} of {len(targets):,} bags"
            + f", with {missing:,} missing values that are skipped"
            * bool(missing)
        )

    def known_terms(self, targets: Array) -> Array:
        return np.asarray(~np.isnan(targets))

    def class_numbers(self, targets: Array) -> Array:
        return np.nan_to_num(targets, nan=UNLABELLED).astype(np.int64)

    def class_counts(self, targets: Array) -> Array:
        return np.stack([(targets == value).sum(axis=0) for value in (0, 1)], axis=1)

    def by_class(self, outputs: "Tensor") -> "Tensor":
        """Halves of the log-odds, so that HDGM's contrast treats both classes alike."""
        return outputs.T.unsqueeze(-1) * outputs.new_tensor([-0.5, 0.5])

    def encoded(self, targets: Array, trained: Array) -> Array:
        return np.maximum(self.class_numbers(targets), 0)

    def loss(self, outputs: "Tensor", targets: "Tensor", weights: "Tensor", name: str) -> "Tensor":
        """The binary cross-entropy, log(1 + exp(∓z))."""
        against = (1 - 2 * targets) * outputs
        return (weights * against.logaddexp(0 * against)).sum()

    def score(
        self, metric: Metric, outputs: Array, targets: Array, threshold: float = 0.0
    ) -> float | None:
        if metric == CROSS_ENTROPY:
            return float(_losses(outputs, targets).sum() / self.known_terms(targets).sum())
        area = metrics.roc_auc if metric == AUC else metrics.average_precision
        defined = [one for one in _by_label(area, outputs, targets) if one is not None]
        return float(np.mean(defined)) if defined else None

    def evaluate(self, outputs: Array, targets: Array, threshold: float = 0.0) -> dict[str, Any]:
        each = {BY_LABEL: _by_label(metrics.roc_auc, outputs, targets)}
        return super().evaluate(outputs, targets) | each

    def tested(
        self, trial: Array, targets: Array, outputs: Array, thresholds: Array | float = 0.0
    ) -> Tested:
        return Tested(trial, targets, outputs, own_kinds=targets[:, :, None] == np.arange(2))

    def shares(self, metric: Metric, tested: Tested) -> Shares:
        if metric == CROSS_ENTROPY:
            terms = self.known_terms(tested.labels).sum(axis=1)
            total = np.maximum(tested.total(terms), 1)[tested.trial]
            return Shares(_losses(tested.scores, tested.labels).sum(axis=1) / total, terms / total)
        rankings = [
            Ranking(tested, scores, own == 1, own == 0)
            for scores, own in zip(tested.scores.T, tested.labels.T, strict=True)
        ]
        of_area = shares.of_roc_auc if metric == AUC else shares.of_average_precision
        return shares.mean_area(rankings, of_area)

    def prior(self, targets: Array) -> Array:
        return np.diff(np.log(self.class_counts(targets).clip(min=0.5)))[:, 0]

    def chance_loss(self, targets: Array) -> float:
        counts = self.class_counts(targets)
        known = counts.sum(axis=1, keepdims=True)
        return float((known * entr(counts / np.maximum(known, 1))).sum() / known.sum())


def _losses(outputs: Array, targets: Array) -> Array:
    losses = np.logaddexp(0, np.where(targets == 1, -outputs, outputs))
    return np.where(np.isnan(targets), 0, losses)


def _by_label(
    area: Callable[[Array, Array], float], outputs: Array, targets: Array
) -> list[float | None]:
    """None for a label that these bags don't show both ways."""
    return [
        area(scores[own >= 0], own[own >= 0] == 1) if 0 in own and 1 in own else None
        for scores, own in zip(outputs.T, targets.T, strict=True)
    ]
