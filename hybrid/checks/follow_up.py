"""A time of follow-up among the features, which gives a class away."""

import re

import numpy as np

from hybrid.checks.sample import Sample
from hybrid.checks.trust import stop_unless_trusted
from hybrid.reading.dataset import Dataset
from hybrid.spelling import key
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


def check_no_time_is_a_feature(data: Dataset, sample: Sample) -> None:
    """The time of follow-up is known only afterwards, and it is shorter where there is an event."""
    if len(data.classes) != 2:
        return
    label = data.recipe.label or ""
    is_outcome = bool(_OUTCOME.search(" ".join([label, *data.classes]).casefold()))
    labels, every = data.labels[sample.rows], data.column_names
    may_be_time = sample.is_of_whole_bags & (sample.levels >= _FEWEST_TIMES) & (sample.ends[0] >= 0)
    for place in np.flatnonzero(may_be_time):
        name = every[sample.columns[place]]
        is_duration = _DURATION.search(key(name)) and "age" not in key(name)
        is_alone = may_be_time.sum() <= 3 and not sample.is_of_whole_bags.all()
        is_hinted = is_duration or (is_outcome and is_alone)
        if _FOLLOW_UP.search(key(name)) or (
            is_hinted and _ends_early(sample.ranges.low[:, place], labels)
        ):
            stop_unless_trusted(
                name,
                "looks like a time of follow-up, which gives the outcome away",
                "To predict survival, name it as `time_column`, and the outcome as `event_column` "
                "or `censored_column`. To predict the class, leave it out with `ignore_columns`",
                data.recipe,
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
