"""One of several classes for each bag. Targets are class numbers, and outputs are logits."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from hybrid.errors import InputError
from hybrid.notices import notify
from hybrid.spelling import spelling
from hybrid.tasks import blending, class_plots, metrics, shares
from hybrid.tasks.class_names import MAX_CLASSES, check_not_measured, classes_of_bags
from hybrid.tasks.decisions import decided
from hybrid.tasks.metrics import Metric, decide, log_odds, log_softmax
from hybrid.tasks.presentation import (
    LEAST_PROBABILITY,
    Evidence,
    GivenScores,
    Plot,
    Plots,
    ReadOut,
    Shown,
)
from hybrid.tasks.shares import Ranking, Shares, Tested
from hybrid.tasks.targets import Rows, Targets, vector
from hybrid.tasks.task import UNLABELLED, Task
from hybrid.types import Array

if TYPE_CHECKING:
    from torch import Tensor

# Metrics


def _cross_entropy(logits: Array, labels: Array, threshold: float) -> float:
    return metrics.cross_entropy(logits, labels)


def _cross_entropy_shares(tested: Tested) -> Shares:
    true_odds = tested.scores[np.arange(len(tested.targets)), tested.targets]
    return shares.of_mean(tested, np.logaddexp(0, -true_odds))


def _area(
    area: Callable[[Array, Array], float], logits: Array, labels: Array, threshold: float
) -> float | None:
    """The positive class's area or, of more classes, the mean over those that are present."""
    present = np.unique(labels)
    if len(present) < 2:
        return None
    odds = log_odds(logits)
    scored = [1] if logits.shape[1] == 2 else present
    return float(np.mean([area(odds[:, c], labels == c) for c in scored]))


def _area_shares(of_area: Callable[[Ranking], Shares], tested: Tested) -> Shares:
    return shares.mean_area(tested.rankings, of_area)


def _accuracy(logits: Array, labels: Array, threshold: float) -> float:
    return float(np.mean(decide(logits, threshold) == labels))


def _accuracy_shares(tested: Tested) -> Shares:
    return shares.of_mean(tested, decided(tested) == tested.targets)


def _balanced_accuracy(logits: Array, labels: Array, threshold: float) -> float:
    correct = decide(logits, threshold) == labels
    return float(np.mean([correct[labels == c].mean() for c in set(labels)]))


def _balanced_accuracy_shares(tested: Tested) -> Shares:
    return shares.of_class_means(tested, decided(tested) == tested.targets)


CROSS_ENTROPY = Metric(
    "ce",
    "cross-entropy",
    _cross_entropy_shares,
    _cross_entropy,
    higher_is_better=False,
    in_percent=False,
    margin=0.05,
    bounds=(0, math.inf),
    decimals=2,
)
AUC = Metric(
    "auc",
    "AUC",
    partial(_area_shares, shares.of_roc_auc),
    partial(_area, metrics.roc_auc),
    may_be_undefined=True,
    ranks_only=True,
    article="an",
)
PR_AUC = Metric(
    "pr_auc",
    "PR AUC (average precision)",
    partial(_area_shares, shares.of_average_precision),
    partial(_area, metrics.average_precision),
    may_be_undefined=True,
    ranks_only=True,
)
ACCURACY = Metric("accuracy", "accuracy", _accuracy_shares, _accuracy, article="an")
BALANCED_ACCURACY = Metric(
    "balanced_accuracy", "balanced accuracy", _balanced_accuracy_shares, _balanced_accuracy
)


class _ClassReadOut(ReadOut):
    @property
    def about(self) -> str:
        if len(self.names) == 2:
            return f"the positive class is {self.names.tolist()[1]!r}"
        return f"{len(self.names)} classes"

    @property
    def favours(self) -> str:
        if len(self.names) == 2:
            return f"the class “{self.names[1]}”"
        return "the bag's predicted class"

    @property
    def opposite(self) -> str:
        return f"the class “{self.names[0]}”" if len(self.names) == 2 else "another class"

    def columns(self, outputs: Array) -> dict[str, Any]:
        chosen = self.names[decide(outputs, self.threshold)]
        return {"class": chosen, **self.named("p", np.exp(log_softmax(outputs)))}

    def in_words(self, outputs: Array) -> str:
        (chosen,) = self.names[decide(outputs[None], self.threshold)]
        probability = np.exp(log_softmax(outputs))[self._scored_class(outputs)]
        return f"{chosen}; p({self.favoured(outputs)}) = {probability:.3f}"

    def favoured(self, outputs: Array) -> str:
        return str(self.names[self._scored_class(outputs)])

    def instance_columns(self, outputs: Array, instance_outputs: Array) -> dict[str, Array]:
        odds = log_odds(instance_outputs)
        by_class = self.named("score", odds) if len(self.names) > 2 else {}
        return {"score": odds[:, self._scored_class(outputs)], **by_class}

    def evidence(self, outputs: Array, instance_outputs: Array) -> list[Evidence]:
        (chosen,) = decide(outputs[None], self.threshold)
        odds = log_odds(instance_outputs)[:, chosen]
        if len(self.names) == 2:
            odds = odds - self.threshold if chosen else odds + self.threshold
        return [Evidence(f"the class “{self.names[chosen]}”", odds)]

    def _scored_class(self, outputs: Array) -> int:
        return 1 if len(self.names) == 2 else int(outputs.argmax())


@dataclass(frozen=True)
class Classification(Task):
    classes: int

    name = "classification"
    metrics = (CROSS_ENTROPY, AUC, PR_AUC, ACCURACY, BALANCED_ACCURACY)
    main_metric = AUC
    loss_metric = CROSS_ENTROPY
    default_loss = "cross_entropy"
    has_classes = True
    unknown = UNLABELLED

    @classmethod
    def with_outputs(cls, names: Sequence[str]) -> Self:
        return cls(len(names))

    @property
    def outputs(self) -> int:
        return self.classes

    options = ("label_column", "positive_class", "classes")

    @classmethod
    def read(cls, rows: Rows, given: Mapping[str, Any], trained: Sequence[str]) -> Targets:
        texts = rows.texts(given["label_column"], "label_column")
        labels, names = classes_of_bags(rows, texts, given.get("positive_class"), trained)
        if len(names) == 1:
            notify(f"There is only one class, {names[0]!r}. Training needs at least two.")
        if names and (labels == UNLABELLED).any():
            notify(
                f"{(labels == UNLABELLED).sum()} of the bags have no label. They are never tested "
                "on, and only the method semi_supervised trains on them."
            )
        return Targets(labels, names)

    @classmethod
    def from_y(cls, y: Any, bags: int) -> Targets:
        given = vector(y.toarray() if hasattr(y, "toarray") else y, bags, "y")
        if any(isinstance(label, set | frozenset | list | tuple) for label in given):
            raise InputError(
                "y holds a collection for each bag. Give several labels as columns of 1 and 0, as "
                "scikit-learn's MultiLabelBinarizer makes them."
            )
        known = ~pd.isna(given)
        classes, numbers = np.unique(np.array(given[known].tolist()), return_inverse=True)
        check_not_measured(set(map(spelling, classes)), known.sum(), "use BagRegressor")
        if not 2 <= len(classes) <= MAX_CLASSES:
            count = "only one class" if len(classes) == 1 else f"{len(classes)} classes"
            raise InputError(f"y has {count}. Give labels of 2 to {MAX_CLASSES} classes.")
        if classes[:3].tolist() == [UNLABELLED, 0, 1]:
            notify("−1 in y is a class like any other. Only None or NaN marks an unlabelled bag.")
        labels = np.full(bags, UNLABELLED)
        labels[known] = numbers
        return Targets(labels, classes.tolist())

    def as_y(self, targets: Array) -> Array:
        known = self.known(targets)
        return targets if known.all() else np.where(known, targets, np.nan)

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
        log_likelihood = outputs.log_softmax(-1).gather(-1, targets.unsqueeze(-1)).squeeze(-1)
        return (weights * -log_likelihood).sum()

    def blend_weights(self, held_out: blending.HeldOut, prior: Array) -> blending.Weights:
        return blending.of_classes(held_out, prior)

    def scores_from(self, outputs: Array) -> Array:
        return log_odds(outputs)

    def kinds(self, targets: Array) -> Array:
        return np.asarray(targets[:, None, None] == np.arange(self.classes))

    def signal(self, targets: Array) -> Array:
        return self.kinds(targets)[:, 0].astype(float)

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

    # What the user sees

    read_out = _ClassReadOut
    pools_folds = True
    undefined_when = "their test bags were all of one class"
    outputs_called = "probabilities"
    overfitting_advice = (
        f"They may still rank bags well. {Task.overfitting_advice} To mend only the "
        'probabilities, set calibration = "temperature".'
    )

    def plots(self, shown: Sequence[Shown], names: Sequence[str]) -> Plots:
        best = shown[0]
        if self.classes == 2:
            positive = f"The positive class is {names[1]}."
        else:
            positive = "Each class is set against the rest."
        return Plots(
            "Curves are means over trials. The band is the first one's pointwise 95% interval, by "
            "patient. Calibration and confusion count a bag once for each trial that tested it. "
            + positive,
            [
                Plot("roc", "ROC", partial(class_plots.draw_roc, shown)),
                Plot("pr", "precision and recall", partial(class_plots.draw_precision, shown)),
                Plot("calibration", "calibration", partial(class_plots.draw_reliability, shown)),
                Plot(
                    "confusion", best.name, partial(class_plots.draw_confusion, best.tested, names)
                ),
            ],
        )

    def remarks(self, evaluation: Mapping[str, Any]) -> list[str]:
        positive = evaluation["positive_class"]
        return [f"The positive class is {positive!r}."] if positive else []

    # Tables of predictions

    targets_are_classes = True
    score_columns = ("score", "probability")

    def prediction_columns(self, targets: Array, outputs: Array) -> dict[str, Any]:
        score = outputs[:, 1] - outputs[:, 0] if self.classes == 2 else list(outputs)
        return {"label": targets.astype(np.int64), "score": score}

    def read_scores(self, given: GivenScores, metric: Metric) -> Array:
        column, values, entries = given
        is_single = values.shape[1] == 1
        if not np.isfinite(values).all() or (is_single and self.classes > 2):
            cell = "a number" if self.classes == 2 else "an array with a number for each class"
            raise InputError(
                f"the column {column!r} must hold {cell} in every row, and no infinity."
            )
        if is_single and metric.ranks_only:
            return np.c_[-values, values]
        given.check_scale()
        if is_single:
            values = np.c_[1 - values if given.are_probabilities else 0 * values, values]
            entries = [0, 1]
        if entries is None:
            raise InputError(
                f"each row has {values.shape[1]} scores. Give `classes`, the labels in that order, "
                "such as a scikit-learn model's classes_."
            )
        logits = np.log(values.clip(LEAST_PROBABILITY)) if given.are_probabilities else values
        return log_odds(logits)[:, entries]
