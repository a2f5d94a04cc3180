"""A number for each bag. Targets are [bag], and the one output is in the target's own unit."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from hybrid.errors import InputError
from hybrid.tasks import shares
from hybrid.tasks.metrics import Metric
from hybrid.tasks.presentation import GUIDE_LINE, Plot, Plots, Shown
from hybrid.tasks.shares import Ranking, Shares, Tested
from hybrid.tasks.targets import Doubt
from hybrid.tasks.task import UNLABELLED, Task
from hybrid.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from torch import Tensor

_STRATA, _LEAST_IN_STRATUM = 5, 10
_SKEWED = 100  # times the median
HUBER_KNEE = 0.5  # in the target's standard deviations; a good model's errors stay below it
_MARGIN = 0.05  # the same
# Predictions are stored in float32, and verdicts take a difference of 1e-12 for rounding.
_SPREADS, _LEAST_RELATIVE_SPREAD = (1e-8, 1e15), 1e-5
_UNLIKE = 3  # times another data set's spread

# Metrics


def _errors(tested: Tested) -> Array:
    return np.asarray(tested.scores[:, 0] - tested.targets)


def _shares_in_unit(tested: Tested, values: Array) -> Shares:
    """The shares of a mean of `values`, which are in the target's unit."""
    return shares.of_mean(tested, values)._replace(unit=float(tested.targets.std()) or 1.0)


def _mae_shares(tested: Tested) -> Shares:
    return _shares_in_unit(tested, abs(_errors(tested)))


def _rmse_shares(tested: Tested) -> Shares:
    squares = _errors(tested) ** 2
    root = np.sqrt(_trial_mean(tested, squares))
    tangent = (root + squares / np.where(root > 0, root, 1)) / 2
    return _shares_in_unit(tested, tangent)


def _r2_shares(tested: Tested) -> Shares:
    squares = (tested.targets - _trial_mean(tested, tested.targets)) ** 2
    # Equal targets have squares of exactly zero only as ranks.
    varies = _trial_mean(tested, _Ranks(tested, tested.targets).of_row ** 2) > 0
    scale = varies / np.where(varies, tested.total(squares)[tested.trial], 1)
    return Shares(scale * (squares - _errors(tested) ** 2), scale * squares)


def _trial_mean(tested: Tested, values: Array) -> Array:
    """For each row, the mean of `values` over its trial."""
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


def _spearman_shares(tested: Tested) -> Shares:
    """A bag brings the product of its two ranks, and also moves the ranks of the bags above it."""

    def covariance(a: _Ranks, b: _Ranks) -> tuple[Array, Array]:
        product = a.of_row * b.of_row
        influence = product - a.mean_below(b.of_row) - b.mean_below(a.of_row)
        return _trial_mean(tested, product), influence - _trial_mean(tested, influence)

    x, y = _Ranks(tested, tested.scores[:, 0]), _Ranks(tested, tested.targets)
    (xy, on_xy), (xx, on_xx), (yy, on_yy) = covariance(x, y), covariance(x, x), covariance(y, y)
    # A constant prediction counts as 0, so that every setting has a score on the same splits.
    defined, xx, yy = yy > 0, np.where(xx > 0, xx, 1), np.where(yy > 0, yy, 1)
    value = (xy + on_xy - xy / 2 * (on_xx / xx + on_yy / yy)) / np.sqrt(xx * yy)
    weight = defined / tested.sizes[tested.trial]
    return Shares(weight * value, weight)


RMSE = Metric(
    "rmse",
    "RMSE",
    _rmse_shares,
    higher_is_better=False,
    in_percent=False,
    bounds=(0, math.inf),
    decimals=None,
    article="an",
)
MAE = replace(RMSE, key="mae", title="MAE", shares=_mae_shares)
R2 = Metric(
    "r2",
    "R²",
    _r2_shares,
    in_percent=False,
    may_be_undefined=True,
    margin=0.05,
    bounds=(-math.inf, 1),
    decimals=3,
)
SPEARMAN = replace(
    R2, key="spearman", title="Spearman correlation", shares=_spearman_shares, bounds=(-1, 1)
)


@dataclass(frozen=True)
class Regression(Task):
    name = "regression"
    metrics = (RMSE, MAE, R2, SPEARMAN)
    main_metric = loss_metric = RMSE
    default_loss = "squared"
    losses = ("squared", "huber")

    blended_networks: ClassVar = {"network": {"weight_decay": 0.01}}

    def doubts_about_intervals(self, targets: Array, column: str) -> list[Doubt]:
        if not targets.any() or targets.min() < 0:
            return []
        if (times := targets.max() / np.median(targets[targets > 0])) <= _SKEWED:
            return []
        fault = (
            f"has a largest value {times:,.0f} times its median, so a few bags decide the RMSE "
            "and its intervals fail"
        )
        return [Doubt(column, fault, "Predict its logarithm, such as pKi in place of Ki")]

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

    def default_margin(self, targets: Array) -> float:
        return float(f"{_MARGIN * targets.std():.2g}")

    # What the user sees

    undefined_when = "they tested no bag"

    def plots(self, shown: Sequence[Shown], names: Sequence[str]) -> Plots:
        return Plots(
            "Each point is a bag, with the prediction of the first trial that tested it. A perfect "
            "model would lie on the dotted line.",
            [
                Plot(name, setting.name, partial(_draw_fit, setting), height=4)
                for name, setting in zip(("predicted", "predicted-baseline"), shown, strict=False)
            ],
        )

    def cautions_across(self, summaries: Sequence[Mapping[str, Any]]) -> list[str]:
        spreads = [summary["target"]["std"] for summary in summaries if "target" in summary]
        if not spreads or max(spreads) <= _UNLIKE * min(spreads):
            return []
        return [
            f"The targets' standard deviations run from {min(spreads):.3g} to {max(spreads):.3g}, "
            "so the widest decides any mean over the data sets. Read each data set's own result."
        ]


def _draw_fit(setting: Shown, axes: "Axes") -> None:
    # A mean over trials would be an ensemble, and look better than the setting is.
    first = np.unique(setting.bags, return_index=True)[1]
    true, predicted = setting.tested.targets[first], setting.tested.scores[first, 0]
    ends = [min(true.min(), predicted.min()), max(true.max(), predicted.max())]
    axes.plot(ends, ends, **GUIDE_LINE)
    axes.scatter(true, predicted, s=9, alpha=0.6, linewidths=0, rasterized=len(true) > 5000)
    axes.set(xlabel="true", ylabel="predicted", aspect="equal")
