"""A number for each bag. Targets are [bag], and the one output is in the target's own unit."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hybrid.errors import InputError
from hybrid.tasks import shares
from hybrid.tasks.shares import Ranking, Shares, Tested
from hybrid.tasks.task import UNLABELLED, Metric, Task
from hybrid.types import Array

if TYPE_CHECKING:
    from torch import Tensor

RMSE = Metric(
    "rmse", "RMSE", higher_is_better=False, in_percent=False, bounds=(0, math.inf), decimals=None
)
MAE = replace(RMSE, key="mae", title="MAE")
R2 = Metric(
    "r2",
    "R²",
    in_percent=False,
    may_be_undefined=True,
    margin=0.05,
    bounds=(-math.inf, 1),
    decimals=3,
)
SPEARMAN = replace(R2, key="spearman", title="Spearman correlation", bounds=(-1, 1))

_STRATA, _LEAST_IN_STRATUM = 5, 10
HUBER_KNEE = 0.5  # in the target's standard deviations; a good model's errors stay below it
_MARGIN = 0.05  # the same
# Predictions are stored in float32, and verdicts take a difference of 1e-12 for rounding.
_SPREADS, _LEAST_RELATIVE_SPREAD = (1e-8, 1e15), 1e-5


@dataclass(frozen=True)
class Regression(Task):
    name = "regression"
    metrics = (RMSE, MAE, R2, SPEARMAN)
    main_metric = loss_metric = RMSE
    undefined_when = "they tested no bag"
    default_loss = "squared"
    losses = ("squared", "huber")

    def known(self, targets: Array) -> Array:
        return np.asarray(~np.isnan(targets))

    def strata(self, targets: Array) -> Array:
        """Fifths of the targets, or fewer parts of few bags."""
        known = self.known(targets)
        ordered = np.sort(targets[known])
        count = min(_STRATA, len(ordered) // _LEAST_IN_STRATUM)
        edges = ordered[np.arange(1, count) * len(ordered) // max(count, 1)]
        return np.where(known, np.searchsorted(edges, targets, "right"), UNLABELLED)

    def check(self, targets: Array) -> None:
        if not np.ptp(targets):
            raise InputError(
                f"the target is constant: every bag has {targets[0]:g}, so there is nothing to "
                "learn. Check the target's column."
            )
        mean, spread = self.output_scale(targets)
        if not _SPREADS[0] < spread < _SPREADS[1] or spread < _LEAST_RELATIVE_SPREAD * abs(mean):
            raise InputError(
                f"the target has a mean of {mean:.3g} and a standard deviation of {spread:.3g}, "
                "which rounding would distort. Change its unit, subtract its offset, or take its "
                "logarithm."
            )

    def facts(self, targets: Array) -> dict[str, Any]:
        moments = ("min", "max", "mean", "std")
        return {"target": {name: float(getattr(targets, name)()) for name in moments}}

    def describe(self, targets: Array) -> str:
        return (
            f"a number from {targets.min():.6g} to {targets.max():.6g}, with a mean of "
            f"{targets.mean():.6g} and a standard deviation of {targets.std():.3g}"
        )

    def output_scale(self, targets: Array) -> tuple[float, float]:
        return float(targets.mean()), float(targets.std()) or 1.0

    def encoded(self, targets: Array, trained: Array) -> Array:
        mean, spread = self.output_scale(targets[trained])
        return np.nan_to_num((targets - mean) / spread)

    def loss(self, outputs: "Tensor", targets: "Tensor", weights: "Tensor", name: str) -> "Tensor":
        """½e². Huber's loss goes on as a straight line from its knee."""
        error = outputs[:, 0] - targets
        slope = error.clamp(-HUBER_KNEE, HUBER_KNEE) if name == "huber" else error
        return (weights * slope * (error - slope / 2)).sum()

    def validation_loss(self, outputs: Array, targets: Array) -> float:
        return float(np.log(np.mean((outputs[:, 0] - targets) ** 2) + 1e-100) / 2)

    def score(
        self, metric: Metric, outputs: Array, targets: Array, threshold: float = 0.0
    ) -> float | None:
        found = self.shares(metric, self.tested(np.zeros(len(targets), int), targets, outputs))
        return float(found.value.sum() / found.weight.sum()) if found.weight.any() else None

    def tested(
        self, trial: Array, targets: Array, outputs: Array, thresholds: Array | float = 0.0
    ) -> Tested:
        return Tested(trial, targets, outputs, own_kinds=np.ones((len(trial), 1, 1), bool))

    def shares(self, metric: Metric, tested: Tested) -> Shares:
        if metric == SPEARMAN:
            return _of_spearman(tested)
        errors, unit = tested.scores[:, 0] - tested.labels, self.output_scale(tested.labels)[1]
        if metric == MAE:
            return shares.of_mean(tested, abs(errors))._replace(unit=unit)
        if metric == RMSE:
            root = np.sqrt(_trial_mean(tested, errors**2))
            tangent = (root + errors**2 / np.where(root > 0, root, 1)) / 2
            return shares.of_mean(tested, tangent)._replace(unit=unit)
        squares = (tested.labels - _trial_mean(tested, tested.labels)) ** 2
        # Equal targets have squares of exactly zero only as ranks.
        varies = _trial_mean(tested, _Ranks(tested, tested.labels).of_row ** 2) > 0
        each = varies / np.where(varies, tested.total(squares)[tested.trial], 1)
        return Shares(each * (squares - errors**2), each * squares)

    def chance_loss(self, targets: Array) -> float:
        return float(targets.std())

    def default_margin(self, targets: Array) -> float:
        return float(f"{_MARGIN * targets.std():.2g}")


def _trial_mean(tested: Tested, values: Array) -> Array:
    """[row] → [row]."""
    return np.asarray((tested.total(values) / tested.sizes)[tested.trial])


class _Ranks:
    """Ranks within each trial, from −½ to ½. Ties share their middle rank."""

    def __init__(self, tested: Tested, values: Array) -> None:
        self._tested, every = tested, np.ones(len(values), bool)
        self._ranking = Ranking(tested, values, every)
        self.of_row = self.mean_below(every) - 0.5

    def mean_below(self, values: Array) -> Array:
        below, tied = self._ranking.below_and_tied(values)
        return np.asarray((below + tied / 2) / self._tested.sizes[self._tested.trial])


def _of_spearman(tested: Tested) -> Shares:
    """A bag brings the product of its two ranks, and also moves the ranks of the bags above it."""

    def covariance(a: _Ranks, b: _Ranks) -> tuple[Array, Array]:
        product = a.of_row * b.of_row
        influence = product - a.mean_below(b.of_row) - b.mean_below(a.of_row)
        return _trial_mean(tested, product), influence - _trial_mean(tested, influence)

    x, y = _Ranks(tested, tested.scores[:, 0]), _Ranks(tested, tested.labels)
    (xy, on_xy), (xx, on_xx), (yy, on_yy) = covariance(x, y), covariance(x, x), covariance(y, y)
    # A constant prediction counts as 0, so that every setting has a score on the same splits.
    defined, xx, yy = yy > 0, np.where(xx > 0, xx, 1), np.where(yy > 0, yy, 1)
    value = (xy + on_xy - xy / 2 * (on_xx / xx + on_yy / yy)) / np.sqrt(xx * yy)
    weight = defined / tested.sizes[tested.trial]
    return Shares(weight * value, weight)
