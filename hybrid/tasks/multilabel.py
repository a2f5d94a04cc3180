"""Any of several labels for each bag. Targets are 1, 0 or NaN, and outputs are log-odds.

Both are [bag, label]. Each label is a question of two classes, and a missing one is skipped.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
import scipy  # which loads each of its parts, slowly, on first use

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.spelling import key
from hybrid.tasks import classification, metrics, shares
from hybrid.tasks.classification import Classification
from hybrid.tasks.metrics import Metric
from hybrid.tasks.presentation import (
    GUIDE_LINE,
    LEAST_PROBABILITY,
    Evidence,
    GivenScores,
    Plot,
    Plots,
    ReadOut,
    Shown,
    evenly_spaced,
)
from hybrid.tasks.shares import Ranking, Shares, Tested
from hybrid.tasks.targets import Rows, Targets, as_flags, extremes
from hybrid.tasks.task import UNLABELLED, Task
from hybrid.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from torch import Tensor

_MOST_PLOTTED = 40

# Metrics


def _losses(outputs: Array, targets: Array) -> Array:
    losses = np.logaddexp(0, np.where(targets == 1, -outputs, outputs))
    return np.where(np.isnan(targets), 0, losses)


def _cross_entropy(outputs: Array, targets: Array, threshold: float) -> float:
    return float(_losses(outputs, targets).sum() / (~np.isnan(targets)).sum())


def _cross_entropy_shares(tested: Tested) -> Shares:
    terms = (~np.isnan(tested.targets)).sum(axis=1)
    total = np.maximum(tested.total(terms), 1)[tested.trial]
    return Shares(_losses(tested.scores, tested.targets).sum(axis=1) / total, terms / total)


def _areas(
    area: Callable[[Array, Array], float], outputs: Array, targets: Array
) -> list[float | None]:
    """Each label's area, or None for a label that these bags don't show both ways."""
    return [
        area(scores[truth >= 0], truth[truth >= 0] == 1) if 0 in truth and 1 in truth else None
        for scores, truth in zip(outputs.T, targets.T, strict=True)
    ]


def _mean_area(
    area: Callable[[Array, Array], float], outputs: Array, targets: Array, threshold: float
) -> float | None:
    defined = [value for value in _areas(area, outputs, targets) if value is not None]
    return float(np.mean(defined)) if defined else None


def _mean_area_shares(of_area: Callable[[Ranking], Shares], tested: Tested) -> Shares:
    rankings = [
        Ranking(tested, scores, truth == 1, truth == 0)
        for scores, truth in zip(tested.scores.T, tested.targets.T, strict=True)
    ]
    return shares.mean_area(rankings, of_area)


CROSS_ENTROPY = replace(
    classification.CROSS_ENTROPY, shares=_cross_entropy_shares, score=_cross_entropy
)
AUC = replace(
    classification.AUC,
    shares=partial(_mean_area_shares, shares.of_roc_auc),
    score=partial(_mean_area, metrics.roc_auc),
    by_label=partial(_areas, metrics.roc_auc),
)
PR_AUC = replace(
    classification.PR_AUC,
    shares=partial(_mean_area_shares, shares.of_average_precision),
    score=partial(_mean_area, metrics.average_precision),
)


class _LabelReadOut(ReadOut):
    favours = "the bag's likeliest label"

    @property
    def about(self) -> str:
        return f"{len(self.names)} labels"

    def columns(self, outputs: Array) -> dict[str, Any]:
        chosen = ["; ".join(map(str, self.names[odds > 0])) for odds in outputs]
        return {"labels": chosen, **self.named("p", scipy.special.expit(outputs))}

    def in_words(self, outputs: Array) -> str:
        chosen = ", ".join(map(str, self.names[outputs > 0])) or "no label"
        return f"{chosen}; p({self.favoured(outputs)}) = {scipy.special.expit(outputs.max()):.3f}"

    def favoured(self, outputs: Array) -> str:
        return str(self.names[outputs.argmax()])

    def instance_columns(self, outputs: Array, instance_outputs: Array) -> dict[str, Array]:
        likeliest = instance_outputs[:, outputs.argmax()]
        return {"score": likeliest, **self.named("score", instance_outputs)}

    def evidence(self, outputs: Array, instance_outputs: Array) -> list[Evidence]:
        if not (outputs > 0).any():
            log_p_of_none = -np.logaddexp(0, instance_outputs, dtype=float).sum(axis=1)
            p_of_any = np.maximum(-np.expm1(log_p_of_none), np.finfo(float).tiny)
            return [Evidence("no label", log_p_of_none - np.log(p_of_any))]
        return [
            Evidence(f"the label “{name}”", scores, f"score_{name}")
            for name, odds, scores in zip(self.names, outputs, instance_outputs.T, strict=True)
            if odds > 0
        ]


@dataclass(frozen=True)
class Multilabel(Task):
    labels: tuple[str, ...]

    name = "multilabel"
    metrics = (CROSS_ENTROPY, AUC, PR_AUC)
    main_metric = AUC
    loss_metric = CROSS_ENTROPY
    default_loss = "binary_cross_entropy"
    has_classes = True

    @classmethod
    def with_outputs(cls, names: Sequence[str]) -> Self:
        return cls(tuple(names))

    @property
    def outputs(self) -> int:
        return len(self.labels)

    options = column_options = ("label_columns",)

    @classmethod
    def read(cls, rows: Rows, given: Mapping[str, Any], trained: Sequence[str]) -> Targets:
        if not (columns := given.get("label_columns")):
            raise InputError("multilabel needs the labels' columns. List them as `label_column`.")
        meaning = "1 if the label applies and 0 if not"
        low, high = extremes(rows, [rows.flags(name, "label_column", meaning) for name in columns])
        names = tuple(_as_trained(columns, trained) if trained else columns)
        if len(mixed := np.array(rows.bag_ids)[(high > low).any(axis=1)]):
            notify(
                f"Labels differ inside {len(mixed)} of the bags ({listing(mixed, 3)}). Such a bag "
                "has a label if any of its rows has."
            )
        return cls(names).announced(Targets(high, names), rows)

    def no_targets(self, bags: int) -> Array:
        return np.full((bags, self.outputs), np.nan)

    @classmethod
    def is_form_of(cls, y: Any) -> bool:
        shape = y.shape if hasattr(y, "shape") else np.array(y, dtype=object).shape
        return len(shape) == 2 and shape[1] > 1

    @classmethod
    def from_y(cls, y: Any, bags: int) -> Targets:
        """The labels' names are a DataFrame's columns, or else their numbers."""
        table = np.array(y.toarray() if hasattr(y, "toarray") else y, dtype=object)
        if len(table) != bags:
            raise InputError(
                f"there are {bags} bags, but y has {len(table)} rows. Give one per bag."
            )
        names = [*map(str, y)] if isinstance(y, pd.DataFrame) else [*range(table.shape[1])]
        if len(set(names)) < len(names):
            raise InputError(f"the labels {listing(names)} name one twice. Rename it.")
        return Targets(as_flags(table, "y, with several labels,"), names)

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
        skipped = f", with {missing:,} missing values that are skipped" if missing else ""
        return (
            f"{len(self.labels)} labels ({listing(self.labels, 5)}), each positive in "
            f"{positives.min():,} to {positives.max():,} of {len(targets):,} bags{skipped}"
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

    @property
    def task_of_a_label(self) -> Task:
        return Classification(2)

    blended_networks: ClassVar = {"network": {"weight_decay": 0.001}}

    def kinds(self, targets: Array) -> Array:
        return np.asarray(targets[:, :, None] == np.arange(2))

    def signal(self, targets: Array) -> Array:
        means = np.nansum(targets, axis=0) / np.maximum(np.isfinite(targets).sum(axis=0), 1)
        return np.where(np.isnan(targets), means, targets)

    def prior(self, targets: Array) -> Array:
        return np.diff(np.log(self.class_counts(targets).clip(min=0.5)))[:, 0]

    def chance_loss(self, targets: Array) -> float:
        counts = self.class_counts(targets)
        known = counts.sum(axis=1, keepdims=True)
        return float(
            (known * scipy.special.entr(counts / np.maximum(known, 1))).sum() / known.sum()
        )

    # What the user sees

    read_out = _LabelReadOut
    undefined_when = "no label was both positive and negative among their test bags"
    outputs_called = "probabilities"
    overfitting_advice = f"They may still rank bags well. {Task.overfitting_advice}"

    def plots(self, shown: Sequence[Shown], names: Sequence[str]) -> Plots:
        areas = np.array([_areas_over_trials(setting.tested) for setting in shown])
        defined = np.flatnonzero(np.isfinite(areas).any(axis=0))
        worst_first = defined[np.argsort(areas[0, defined])]
        plotted = worst_first[evenly_spaced(len(defined), _MOST_PLOTTED)]
        title = "AUC by label"
        if len(plotted) < len(defined):
            title += f", {len(plotted)} of {len(defined)}"
        draw = partial(_draw_areas, shown, areas[:, plotted], [names[n] for n in plotted])
        return Plots(
            "Each label's AUC is the mean over the trials whose test bags define it.",
            [Plot("auc-by-label", title, draw, 1.2 + 0.17 * len(plotted))],
        )

    # Tables of predictions

    score_columns = ("score", "probability")
    row_needs = "an array of 1, 0 or NaN as `label`, and an equally long one as `score`"

    @classmethod
    def is_task_of(cls, row: Mapping[str, Any]) -> bool:
        return "label" in row and np.ndim(row["label"]) > 0

    def targets_from(self, numbers: Array) -> Array:
        return numbers

    def prediction_columns(self, targets: Array, outputs: Array) -> dict[str, Any]:
        return {"label": list(targets), "score": list(outputs)}

    def accepts_targets(self, numbers: Array) -> bool:
        known = numbers[~np.isnan(numbers)]
        return numbers.shape[1] == self.outputs and len(known) > 0 and set(known) <= {0, 1}

    def read_scores(self, given: GivenScores, metric: Metric) -> Array:
        scores = super().read_scores(given, metric)
        if metric.ranks_only:
            return scores
        given.check_scale()
        if given.are_probabilities:
            return scipy.special.logit(scores.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))
        return scores


# Plots


def _as_trained(columns: Sequence[str], trained: Sequence[str]) -> Sequence[str]:
    """A model's labels keep their names, whatever the columns that stand for them are called."""
    pairs = zip(columns, trained, strict=False)
    renamed = [(column, label) for column, label in pairs if key(column) != key(label)]
    if len(columns) != len(trained) or any(key(c) in map(key, trained) for c, _ in renamed):
        raise InputError(
            f"the model's labels are {listing(trained)}. Leave `label_column` out, or give a "
            "column for each of them, in that order."
        )
    if renamed:
        each = ", ".join(f"{column!r} for {label!r}" for column, label in renamed)
        notify(f"These columns stand for the model's labels: {each}.")
    return trained


def _areas_over_trials(tested: Tested) -> Array:
    """Each label's mean AUC over the trials that define it, or NaN if none does."""
    areas = [
        _areas(metrics.roc_auc, tested.scores[rows], tested.targets[rows])
        for rows in tested.rows_by_trial()
    ]
    return np.ma.masked_invalid(np.array(areas, dtype=float)).mean(axis=0).filled(np.nan)


def _draw_areas(shown: Sequence[Shown], areas: Array, names: list[str], axes: "Axes") -> None:
    """Draw each shown setting's areas [setting, label], with a row for each label."""
    rows = range(len(names))
    axes.axvline(50, **GUIDE_LINE)
    for marker, setting, by_label in zip("ox", shown, areas, strict=False):
        axes.plot(100 * by_label, rows, marker, markersize=4, label=setting.name)
    axes.set_yticks(rows, [name[:24] for name in names], fontsize=8)
    axes.set(xlabel="test AUC in %", xlim=(None, 101), ylim=(-0.7, len(names) - 0.3))
    axes.grid(axis="y", color="#eef0f3")
