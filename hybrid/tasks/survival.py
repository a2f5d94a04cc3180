"""The time to an event. The one output is a risk: the logarithm of a bag's relative hazard.

Targets are [bag, 2]: the time, and 1 if the event was seen then or 0 if the bag was censored.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from hybrid.errors import InputError
from hybrid.notices import notify
from hybrid.spelling import key
from hybrid.tasks import blending, curves
from hybrid.tasks.curves import life_table
from hybrid.tasks.metrics import Metric
from hybrid.tasks.presentation import Plot, Plots, ReadOut, Shown
from hybrid.tasks.risk_groups import draw_risk_groups
from hybrid.tasks.shares import Shares, Tested
from hybrid.tasks.targets import Doubt, Rows, Targets, as_flags, as_floats, one_for_each_bag, vector
from hybrid.tasks.task import OWN_LOSS, UNLABELLED, Task
from hybrid.types import Array

if TYPE_CHECKING:
    from torch import Tensor

COX, POISSON = "cox", "poisson"
_PAIRS = 2**22  # compared at once
HIGHEST_RISK = 30.0  # above it the Poisson loss stays finite by growing no faster

_LIKE_AN_EVENT = re.compile("(?:event|relapse)(?!free)|dead|death|died|deceased|uncensored")
_LIKE_CENSORING = re.compile(
    "(?<!un)(?<!not)cens|cnsr|alive|living|survived|lost|(?:event|relapse)free"
)
_STATUSES = {
    **dict.fromkeys(("dead", "deceased", "died"), "1"),
    **dict.fromkeys(("alive", "living", "censored"), "0"),
    "unknown": "",
}
_LOPSIDED, _FEWEST_LOST = 0.25, 3  # a difference between two shares, and a number of bags

# Metrics


def pair_counts(risks: Array, targets: Array) -> Array:
    """How many concordant pairs, and how many comparable ones, each bag is in, [2, bag].

    By Harrell's rule a pair is comparable if one bag outlasted the other's event, or was censored
    at that very time. Equal risks count as half concordant.
    """
    (times, events), counts = targets.T, np.zeros((2, len(risks)))
    with_event = np.flatnonzero(events)
    for first in np.array_split(with_event, len(with_event) * len(risks) // _PAIRS + 1):
        time, risk = times[first, None], risks[first, None]
        comparable = (times > time) | ((times == time) & (events == 0))
        concordant = comparable * (1 + np.sign(risk - risks)) / 2
        for by_bag, pairs in zip(counts, (concordant, comparable), strict=True):
            by_bag += pairs.sum(axis=0)
            by_bag[first] += pairs.sum(axis=1)
    return counts


def _c_index(outputs: Array, targets: Array, threshold: float) -> float | None:
    concordant, comparable = pair_counts(outputs[:, 0], targets).sum(axis=1)
    return float(concordant / comparable) if comparable else None


def _c_index_shares(tested: Tested) -> Shares:
    value, weight = np.zeros((2, len(tested.trial)))
    for rows in tested.rows_by_trial():
        counts = pair_counts(tested.scores[rows, 0], tested.targets[rows])
        value[rows], weight[rows] = counts / max(counts[1].sum() / 2, 1)
    return Shares(value, weight)


C_INDEX = Metric(
    "c_index",
    "C-index",
    _c_index_shares,
    _c_index,
    in_percent=False,
    may_be_undefined=True,
    ranks_only=True,
    decimals=3,
)


class _RiskReadOut(ReadOut):
    about = "it predicts a risk"
    favours = "an early event"
    opposite = "a late event"

    @property
    def neutral(self) -> float:
        return self.threshold

    def columns(self, outputs: Array) -> dict[str, Any]:
        risks = outputs[:, 0]
        return {"risk": risks, "risk_group": np.where(risks > self.threshold, "high", "low")}

    def in_words(self, outputs: Array) -> str:
        return f"{'high' if outputs[0] > self.threshold else 'low'} risk, {outputs[0]:+.2f}"


@dataclass(frozen=True)
class Survival(Task):
    name = "survival"
    metrics = (C_INDEX,)
    main_metric = loss_metric = C_INDEX
    default_loss = COX
    losses = (COX, POISSON)
    cuts_on_training = True

    column_options = ("time_column", "event_column", "censored_column")
    options = (*column_options, "label_column", "classes")
    rival_options = (column_options[1:],)
    listing_options = ("time_column",)

    @classmethod
    def check_options(cls, given: Mapping[str, Any], has_target: bool) -> None:
        columns = given.keys() & set(cls.column_options)
        if has_target and not (len(columns) == 2 and "time_column" in columns):
            raise InputError(
                "survival needs `time_column` and one of two more, as tools disagree on what 1 "
                "means: `event_column` if 1 is an event, or `censored_column` if 1 is censored."
            )
        if "label_column" in given and "classes" not in given:
            raise InputError("in survival, `label_column` only serves `classes`. Remove it.")

    @classmethod
    def read(cls, rows: Rows, given: Mapping[str, Any], trained: Sequence[str]) -> Targets:
        if column := given.get("event_column"):
            events = rows.flags(
                column, "event_column", "1 for an event and 0 for censoring", _status
            )
            meaning, other, like, unlike = (
                "an event",
                "censored_column",
                _LIKE_AN_EVENT,
                _LIKE_CENSORING,
            )
        else:
            column = given["censored_column"]
            allowed = "1 for censoring and 0 for an event (words go with `event_column`)"
            events = 1 - rows.flags(column, "censored_column", allowed)
            meaning, other, like, unlike = (
                "censored",
                "event_column",
                _LIKE_CENSORING,
                _LIKE_AN_EVENT,
            )
        events, doubts = one_for_each_bag(rows, event=events)[:, 0], []
        targets = np.c_[_times(rows, given["time_column"], events), events]
        if unlike.search(key(column)) and not like.search(key(column)):
            fault = f"has its 1 read as {meaning}, though its name says the opposite"
            doubts.append(Doubt(column, fault, f"Name it with `{other}` instead"))
        doubts += _doubts_about_lost_times(targets, given["time_column"])
        remark = f" In {column!r}, 1 is read as {meaning}."
        return cls().announced(Targets(_whole_pairs(targets), (), doubts), rows, remark)

    def no_targets(self, bags: int) -> Array:
        return np.full((bags, 2), np.nan)

    @classmethod
    def from_y(cls, y: Any, bags: int) -> Targets:
        records = list(getattr(getattr(y, "dtype", None), "names", None) or ())
        fields = list(y) if isinstance(y, Mapping | pd.DataFrame) else records
        flags, time = [name for name in ("event", "censored") if name in fields], "time"
        # By scikit-survival's convention the event comes first, under any name.
        is_conventional = len(records) == 2 and y.dtype[0].kind == "b" and not flags
        if is_conventional and not _LIKE_CENSORING.search(records[0].lower()):
            flags, time = [records[0]], records[1]
        if len(flags) != 1 or time not in fields:
            raise InputError(
                "y must say what 1 means, as tools disagree. Give a DataFrame with the columns "
                "time and either event or censored, or one of scikit-survival's structured arrays."
            )
        (flag,), times = flags, as_floats(vector(y[time], bags, time), time)
        events = as_flags(vector(y[flag], bags, flag), flag)
        if len(negative := np.flatnonzero(times < 0)):
            raise InputError(
                f"bag {negative[0]} has the time {times[negative[0]]:g}, but a time can't be "
                "negative. Correct it, or give NaN if it is unknown."
            )
        if flag not in ("event", "censored"):
            notify(f"True in {flag!r} is read as an event, which gives {events.sum():,.0f} events.")
        return Targets(_whole_pairs(np.c_[times, 1 - events if flag == "censored" else events]))

    def as_y(self, targets: Array) -> Array:
        """As in scikit-survival: the fields `event` and `time`, which is NaN where unknown."""
        records = np.empty(len(targets), [("event", bool), ("time", float)])
        records["event"], records["time"] = targets[:, 1] == 1, targets[:, 0]
        return records

    def secrets(self, targets: Array) -> tuple[Array, Array | None, str]:
        return self.strata(targets)[:, None], targets[:, 0], "the event"

    def known(self, targets: Array) -> Array:
        return np.asarray(~np.isnan(targets).any(axis=1))

    def strata(self, targets: Array) -> Array:
        return np.where(self.known(targets), targets[:, 1] == 1, UNLABELLED)

    def check(self, targets: Array) -> None:
        times, events = targets.T
        if not events.any():
            raise InputError(
                f"there is no event: all {len(targets):,} bags are censored, so there is nothing "
                "to learn. Check whether 1 means an event (`event_column`) or censoring "
                "(`censored_column`), or add bags with an event."
            )
        if not np.ptp(times):
            raise InputError(
                f"the time is constant: every bag has {times[0]:g}. Check `time_column`, or "
                "predict the event as a class."
            )

        first = times[events == 1].min()
        if not ((times > first) | ((times == first) & (events == 0))).any():
            raise InputError(
                f"no two bags can be compared: every event is at the time {first:g}, and no bag "
                "was followed for longer. Check `time_column`, or predict the event as a class."
            )

    def facts(self, targets: Array) -> dict[str, Any]:
        events = int(targets[:, 1].sum())
        return {"events": events, "censored": len(targets) - events}

    def describe(self, targets: Array) -> str:
        times, events = targets.T
        return (
            f"{events.sum():,.0f} events and {(1 - events).sum():,.0f} censored bags, at times "
            f"from {times.min():.6g} to {times.max():.6g}"
        )

    def encoded(self, targets: Array, trained: Array) -> Array:
        """Each bag's rank in time, which float32 keeps apart, its event, and the usual hazard.

        That is Nelson and Aalen's cumulative hazard of the training bags, up to the bag's time.
        """
        levels, events, at_risk = life_table(targets[trained])
        passed = np.searchsorted(levels, targets[:, 0], "right")
        hazard = np.append(0, np.cumsum(events / at_risk))[passed]
        return np.where(self.known(targets)[:, None], np.c_[passed, targets[:, 1], hazard], 0)

    def loss_named(self, asked: str, in_one_batch: bool) -> str:
        return (COX if in_one_batch else POISSON) if asked == OWN_LOSS else asked

    def loss(self, outputs: "Tensor", targets: "Tensor", weights: "Tensor", name: str) -> "Tensor":
        risks, (times, events, hazards) = outputs[:, 0], targets.unbind(-1)
        if name == COX:
            return cox_loss(risks, times, events, weights)
        # The full likelihood at a fixed baseline hazard, in which no bag depends on another.
        capped = risks.clamp(max=HIGHEST_RISK)
        return (weights * (hazards * capped.exp() * (1 + risks - capped) - events * risks)).sum()

    def validation_loss(self, outputs: Array, targets: Array) -> float | None:
        """Cox's, with Breslow's simpler rule for ties."""
        if not targets[:, 1].any():
            return None
        order = np.argsort(-targets[:, 0], kind="stable")
        risks, (times, events) = outputs[order, 0], targets[order].T
        at_risk = np.logaddexp.accumulate(risks)[np.searchsorted(-times, -times, "right") - 1]
        return float(np.mean(events * (at_risk - risks)))

    def threshold(self, held_out: Sequence[tuple[Array, Array]]) -> float:
        """The median risk, above which a bag counts as high-risk."""
        return float(np.median(np.concatenate([o for o, _ in held_out]))) if held_out else 0.0

    def baseline(self, outputs: Array, targets: Array) -> Array:
        return curves.breslow(outputs[:, 0], targets)

    def blend_weights(self, held_out: blending.HeldOut, prior: Array) -> blending.Weights:
        """An overfitted model has the widest risks, so all are first brought to one spread."""
        spread = np.maximum(held_out.scores.std(axis=(0, 1)), blending.LEAST_SPREAD)
        shares, bias = super().blend_weights(
            held_out._replace(scores=held_out.scores / spread), prior
        )
        return blending.Weights(shares / spread, bias)

    # Events are few, so most of these stop early.
    blended_networks: ClassVar = {
        "brief network": {"steps": 60, "weight_decay": 0.2},
        "mean network": {"steps": 15, "pooling": "mean"},
        "abmil": {"epochs": 6},
    }

    def kinds(self, targets: Array) -> Array:
        return np.asarray(targets[:, 1, None, None] == 1)

    def signal(self, targets: Array) -> Array:
        """The martingale residual: the event, less the hazard that a usual bag has by that time."""
        _, events, hazards = self.encoded(targets, np.arange(len(targets))).T
        return np.asarray(events - hazards)[:, None]

    def chance_loss(self, targets: Array) -> float:
        return 0.5

    # What the user sees

    read_out = _RiskReadOut
    undefined_when = "none of their test bags outlasted another's event"

    def plots(self, shown: Sequence[Shown], names: Sequence[str]) -> Plots:
        files = ("kaplan-meier", "kaplan-meier-second")
        return Plots(
            "Kaplan–Meier curves of the test bags. A trial calls a bag high-risk if its risk is "
            "above the median of that trial's training bags. Each patient counts once, by the "
            "mean distance from that median. Ticks mark censoring.",
            [
                Plot(name, setting.name, partial(draw_risk_groups, setting), 3.6)
                for name, setting in zip(files, shown, strict=False)
            ],
        )

    def remarks(self, evaluation: Mapping[str, Any]) -> list[str]:
        return [f"There are {evaluation['events']:,} events."]

    # Tables of predictions

    target_columns = ("time", "event")
    row_needs = "a `time` from 0 up, an `event` of 1 or 0, and a risk as `score`"

    @classmethod
    def is_task_of(cls, row: Mapping[str, Any]) -> bool:
        return "time" in row and "label" not in row

    def prediction_columns(self, targets: Array, outputs: Array) -> dict[str, Any]:
        return {"time": targets[:, 0], "event": targets[:, 1].astype(int), "score": outputs[:, 0]}

    def accepts_targets(self, numbers: Array) -> bool:
        if not super().accepts_targets(numbers):
            return False
        times, events = numbers.T
        return times.min() >= 0 and set(events) <= {0, 1}


def _status(cell: str) -> str:
    """The GDC writes Dead and Alive, and cBioPortal 1:DECEASED and 0:LIVING."""
    return cell[0] if cell[:2] in ("0:", "1:") else _STATUSES.get(cell, cell)


def _times(rows: Rows, written: str, events: Array) -> Array:
    """Take each bag's time from the first of these columns that has one."""
    columns = [written] if rows.has(written) else [name.strip() for name in written.split(",")]
    times = np.full(len(events), np.nan)
    for column in columns:
        is_of_the_gdc = "daysto" in key(column)  # which has a few follow-ups before the diagnosis
        values = rows.numbers(column, "time_column", is_time=not is_of_the_gdc)
        if count := int((values < 0).sum()):
            notify(
                f"The negative times in {column!r}, of which there are {count:,}, count as unknown."
            )
            values = np.where(values < 0, np.nan, values)
        values = one_for_each_bag(rows, time=values)[:, 0]
        is_of_events = np.isnan(values[events == 0]).all() and np.isfinite(times[events == 0]).any()
        if is_of_events and (abs(values - times)[events == 1] > 0).any():
            raise InputError(
                f"{column!r} has the times of the events, but an earlier column of `time_column` "
                f"would give them other times. Put {column!r} first."
            )
        times = np.where(np.isnan(times), values, times)
    return times


def _whole_pairs(targets: Array) -> Array:
    """A time without its event says nothing, nor does the reverse."""
    return np.where(np.isnan(targets).any(axis=1, keepdims=True), np.nan, targets)


def _doubts_about_lost_times(targets: Array, column: str) -> Iterator[Doubt]:
    is_lost, events = np.isnan(targets[:, 0]), targets[:, 1]
    by_kind = [is_lost[events == kind] for kind in (0, 1)]
    shares = [lost.mean() if len(lost) else 0.0 for lost in by_kind]
    kind = int(np.argmax(shares))
    by_chance = 3 * np.sqrt(is_lost.mean() * sum(1 / max(len(lost), 1) for lost in by_kind))
    is_lopsided = abs(shares[0] - shares[1]) > max(_LOPSIDED, min(by_chance, 0.9))
    if is_lopsided and by_kind[kind].sum() >= _FEWEST_LOST:
        yield Doubt(
            column,
            f"is empty for {by_kind[kind].sum():,} of the {len(by_kind[kind]):,} "
            f"{('censored bags', 'bags with an event')[kind]}, and losing those biases every score",
            "Give a column that has the time of the event, or else of the last follow-up, or name "
            "both columns with a comma between them",
        )


def cox_loss(risks: "Tensor", times: "Tensor", events: "Tensor", weights: "Tensor") -> "Tensor":
    """−log of Cox's partial likelihood, with Efron's (1977) rule for ties. All are [bag].

    The k-th of d events at one time, from 0, has the term log(R − k/d·D) − risk. R is the weighted
    sum of exp(risk) over the bags at risk, and D the same over those d.
    """
    if risks.device.type == "mps":  # which has no float64
        return cox_loss(risks.cpu(), times.cpu(), events.cpu(), weights.cpu()).to(risks.device)
    times, order = times.sort(descending=True)
    # In float64, as exp of an overfitted network's risks would vanish.
    risk, weight = risks.gather(0, order).double(), weights.gather(0, order).double()
    event, risk = events.gather(0, order).double() * (weight > 0), risk - risk.max().detach()
    first, last = _first_of_ties(times), len(times) - 1 - _first_of_ties(times.flip(0)).flip(0)

    def before(values: "Tensor") -> "Tensor":
        return values.cumsum(0) - values

    def over_ties(values: "Tensor") -> "Tensor":
        return values.cumsum(0).gather(0, last) - before(values).gather(0, first)

    hazard, tied = weight * risk.exp(), over_ties(event).clamp(min=1)
    place = before(event) - before(event).gather(0, first)
    at_risk = hazard.cumsum(0).gather(0, last) - place / tied * over_ties(event * hazard)
    # Tied events share their terms, so that their order doesn't matter where weights differ.
    shared = over_ties(event * at_risk.clamp(min=1e-300).log()) / tied
    return (weight * event * (shared - risk)).sum().to(risks.dtype)


def _first_of_ties(ordered: "Tensor") -> "Tensor":
    """For each of these sorted values, the place of the first that equals it."""
    places = ordered.new_ones(len(ordered)).long().cumsum(0) - 1
    return (places * (ordered != ordered.roll(1))).cummax(0).values
