"""Survival over time. Targets are [bag, 2]: the time, and 1 for an event or 0 for censoring."""

import numpy as np

from hybrid.errors import InputError
from hybrid.types import Array


def life_table(targets: Array) -> tuple[Array, Array, Array]:
    """The distinct times, with the number of events and of bags at risk at each."""
    levels, level, ending = np.unique(targets[:, 0], return_inverse=True, return_counts=True)
    return levels, np.bincount(level, targets[:, 1]), np.cumsum(ending[::-1])[::-1]


def kaplan_meier(targets: Array) -> tuple[Array, Array]:
    """From time 0, the distinct times and the share that has had no event after each."""
    times, events, at_risk = life_table(targets)
    return np.append(0, times), np.append(1, np.cumprod(1 - events / at_risk))


def breslow(risks: Array, targets: Array) -> Array:
    """Give a row for each event's time, with the log of the cumulative hazard at a risk of 0."""
    times, events, at_risk = life_table(targets)
    latest_first = np.argsort(-targets[:, 0], kind="stable")
    hazards = np.logaddexp.accumulate(risks[latest_first])[at_risk - 1]
    steps = np.log(events[events > 0]) - hazards[events > 0]
    return np.c_[times[events > 0], np.logaddexp.accumulate(steps)]


def surviving(baseline: Array, risks: Array, times: Array) -> Array:
    """Give the chance of no event up to each time, [bag, time], from `breslow`'s baseline."""
    hazard = np.append(-np.inf, baseline[:, 1])[np.searchsorted(baseline[:, 0], times, "right")]
    with np.errstate(over="ignore"):
        return np.asarray(np.exp(-np.exp(risks[:, None] + hazard)))


def censoring_weights(targets: Array, times: Array) -> Array:
    """Weigh each bag at each time, [bag, time], by the inverse of its chance to be uncensored.

    A bag that was censored before that time has no weight (Graf and others 1999).
    """
    if not ((times >= 0) & (times < targets[:, 0].max())).all():
        raise InputError(
            f"the times must lie from 0 to below {targets[:, 0].max():g}, where the follow-up ends."
        )
    levels, events, at_risk = life_table(targets)
    censored = -np.diff(at_risk, append=0) - events  # which come after the events of their time
    uncensored = np.append(1, np.cumprod(1 - censored / np.maximum(at_risk - events, 1)))
    own, is_over = targets[:, [0]], targets[:, [0]] <= times
    # An event is seen unless the bag was censored before it. scikit-survival also counts censoring
    # at that very time, which makes the weights too large where times are tied.
    passed = np.where(is_over, levels.searchsorted(own), levels.searchsorted(times, "right"))
    chances = uncensored[passed]
    return np.where(is_over, targets[:, [1]], 1) / np.where(chances > 0, chances, np.inf)


def brier_terms(chances: Array, targets: Array, times: Array) -> Array:
    """Give the terms [bag, time] whose means are the Brier scores of `surviving`'s chances."""
    errors = chances - (targets[:, [0]] > times)
    return np.asarray(censoring_weights(targets, times) * errors**2)


def usual_times(targets: Array) -> Array:
    """Take the quartiles of the events' times, as far as some bag was followed for longer."""
    of_events = targets[(targets[:, 1] == 1) & (targets[:, 0] < targets[:, 0].max()), 0]
    if not len(of_events):
        return of_events
    return np.unique(np.quantile(of_events, [0.25, 0.5, 0.75], method="nearest"))
