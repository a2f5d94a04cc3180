"""Survival data that is not read as it was meant."""

import re

import numpy as np

from hybrid.checks.sample import Sample
from hybrid.checks.trust import stop_unless_trusted
from hybrid.reading.dataset import Dataset
from hybrid.reading.options import ReadOptions
from hybrid.reading.tables import names
from hybrid.tasks import Survival
from hybrid.tasks.metrics import roc_auc
from hybrid.types import Array

_UNIT = "time|days?|weeks?|months?|years?"
_FOLLOW_UP = re.compile(
    rf"surviv|followup|(?:{_UNIT})to(?:death|event|last|relapse|recur|progress)"
    rf"|^(?:os|pfs|dfs|rfs|dss|pfi|dfi|efs|fu)(?:{_UNIT})$|^(?:{_UNIT})(?:os|pfs|dfs|fu)$"
)
_DURATION = re.compile(
    f"{_UNIT}|duration|^(?:os|pfs|dfs|rfs|dss|pfi|dfi|efs|fu|tt[edpr])[dmwy]?o?$"
)
_OUTCOME = re.compile("outcome|status|event|dead|death|died|deceased|alive|recur|relapse|progress")
_FEWEST_TIMES = 10  # different ones
_FROM_ZERO = 0.2  # the earliest events, as a share of the median time
_LOPSIDED, _FEWEST_LOST = 0.25, 3  # a difference between two shares, and a number of bags


def check_no_time_is_a_feature(data: Dataset, sample: Sample, options: ReadOptions) -> None:
    """The time of follow-up is known only afterwards, and it is shorter where there is an event."""
    if len(data.classes) != 2:
        return
    label = data.roles.get("label_name", data.roles.get("label")) or ""
    is_outcome = bool(_OUTCOME.search(" ".join([label, *data.classes]).casefold()))
    labels, every = data.labels[sample.rows], data.column_names
    may_be_time = sample.is_of_whole_bags & (sample.levels >= _FEWEST_TIMES) & (sample.ends[0] >= 0)
    for place in np.flatnonzero(may_be_time):
        name = every[sample.columns[place]]
        is_duration = _DURATION.search(names.key(name)) and "age" not in names.key(name)
        is_alone = may_be_time.sum() <= 3 and not sample.is_of_whole_bags.all()
        is_hinted = is_duration or (is_outcome and is_alone)
        if _FOLLOW_UP.search(names.key(name)) or (
            is_hinted and _ends_early(sample.ranges.low[:, place], labels)
        ):
            stop_unless_trusted(
                name,
                "looks like a time of follow-up, which gives the outcome away",
                "To predict survival, name it as `time_column`, and the outcome as `event_column` "
                "or `censored_column`. To predict the class, leave it out with `ignore_columns`",
                options,
            )


def _ends_early(times: Array, labels: Array) -> bool:
    """Whether one class's times are clearly the shorter, and begin near zero as events do."""
    is_known = ~np.isnan(times) & (labels >= 0)
    times, is_second = times[is_known], labels[is_known] == 1
    if (fewest := min(is_second.sum(), (~is_second).sum())) < 5:
        return False
    lead = roc_auc(times, is_second) - 0.5
    shorter = times[is_second == (lead < 0)]
    is_clear = abs(lead) > 3 * np.sqrt(len(times) / (12 * fewest * (len(times) - fewest)))
    return bool(is_clear and np.quantile(shorter, 0.05) < _FROM_ZERO * np.median(times))


def with_survival_checked(data: Dataset, options: ReadOptions) -> Dataset:
    if not isinstance(data.task, Survival) or not options.reads_labels:
        return data
    _check_meaning(options)
    times, events = data.labels.T
    if not np.isnan(events).all():
        _check_lost_times(np.isnan(times), events, options)
    # A time without its event says nothing, nor does the reverse.
    return data.without_targets(~data.task.known(data.labels))


def _check_meaning(options: ReadOptions) -> None:
    event, censoring = names.LIKE_AN_EVENT, names.LIKE_CENSORING
    for column, like, unlike, meaning, other in (
        (options.event_column, event, censoring, "an event", "censored_column"),
        (options.censored_column, censoring, event, "censored", "event_column"),
    ):
        if column and unlike.search(names.key(column)) and not like.search(names.key(column)):
            fault = f"has its 1 read as {meaning}, though its name says the opposite"
            stop_unless_trusted(column, fault, f"Name it with `{other}` instead", options)


def _check_lost_times(is_lost: Array, events: Array, options: ReadOptions) -> None:
    lost = [is_lost[events == kind] for kind in (0, 1)]
    shares = [own.mean() if len(own) else 0.0 for own in lost]
    kind = int(np.argmax(shares))
    counts = lost[kind].sum(), len(lost[kind])
    by_chance = 3 * np.sqrt(is_lost.mean() * sum(1 / max(len(own), 1) for own in lost))
    is_lopsided = abs(shares[0] - shares[1]) > max(_LOPSIDED, min(by_chance, 0.9))
    if is_lopsided and counts[0] >= _FEWEST_LOST:
        stop_unless_trusted(
            str(options.time_column),
            f"is empty for {counts[0]:,} of the {counts[1]:,} "
            f"{('censored bags', 'bags with an event')[kind]}, and losing those biases every score",
            "Give a column that has the time of the event, or else of the last follow-up",
            options,
        )
