"""Features that give the target away, such as its copies, instances' labels or follow-up times."""

import math
import re
from dataclasses import replace

import numpy as np
import pandas as pd

from hybrid.checks.excerpt import Excerpt, count_levels
from hybrid.checks.trust import stop_unless_trusted, to_leave_out
from hybrid.errors import listing
from hybrid.notices import notify
from hybrid.reading.dataset import Dataset
from hybrid.samples.numbers import Ranges
from hybrid.spelling import key
from hybrid.tasks.metrics import roc_auc
from hybrid.types import Array

_NEARLY = 0.05  # the share of a class that may be on the wrong side
_NEARLY_IN_A_CLASS = 0.15  # where that share of all bags is at most the above
_FEW_VALUES, _FEWEST_OF_A_CLASS, _MOST_DUMMIES = 10, 5, 50
_BLURRED = 20  # classes that lie this many of their own spreads apart are a copy with noise
_CLOSE, _CLOSER, _SAME = 0.98, 0.99, 0.9995  # rank correlations
_FEWEST = 15  # bags; with fewer, such a correlation may be chance
_AGREEING = 0.9  # the AUC of a bag's mean of what seem to be its instances' labels
_LIKE_TRUTH = re.compile(r"(?i:(^|[\W_])(labels?|truth|gt|annotation)$)|[a-z]Label$")
_REASON = "named like the instances' labels"
_REMEDY = "Leave it out with `ignore_columns`"

_UNIT = "time|days?|weeks?|months?|years?"
_FOLLOW_UP = re.compile(
    rf"surviv(?!in)|followup|(?:{_UNIT})to(?:death|event|last|relapse|recur|progress)"
    rf"|^(?:os|pfs|dfs|rfs|dss|pfi|dfi|efs|fu)(?:{_UNIT})$|^(?:{_UNIT})(?:os|pfs|dfs|fu)$"
)
_ENDPOINTS = "os|pfs|dfs|rfs|dss|pfi|dfi|efs|vital"
_OTHER_ENDPOINT = re.compile(f"{_FOLLOW_UP.pattern}|^(?:{_ENDPOINTS})(?:status|event)$")
_DURATION = re.compile(
    f"{_UNIT}|duration|^(?:os|pfs|dfs|rfs|dss|pfi|dfi|efs|fu|tt[edpr])[dmwy]?o?$"
)
_OUTCOME = re.compile("outcome|status|event|dead|death|died|deceased|alive|recur|relapse|progress")
_FEWEST_TIMES = 10  # different ones
_FROM_ZERO = 0.2  # the earliest events, as a share of the median time


def without_labels(data: Dataset, excerpt: Excerpt) -> Dataset:
    names = data.column_names
    is_coded = (excerpt.levels <= 2 * _FEW_VALUES) & (excerpt.ends % 1 == 0).all(axis=0)
    coded = [names[column] for column in excerpt.columns[is_coded & ~excerpt.is_of_whole_bags]]
    like_truth = to_leave_out(list(filter(_LIKE_TRUTH.search, coded)), _REASON, data.recipe)
    if data.label_may_be_last and len(names) > 1 and _last_is_the_label(data, excerpt):
        reason = "equal to the label"
        data = data.without_features(to_leave_out(names[-1:], reason, data.recipe), reason)
    if data.recipe.structure:  # JSON often repeats its label at other paths
        reason = "a copy of the target"
        copies = [names[column] for column in excerpt.columns[_exact_copies(data, excerpt)]]
        data = data.without_features(to_leave_out(copies, reason, data.recipe), reason)
    return data.without_features(
        [name for name in like_truth if name in data.column_names], _REASON
    )


def _exact_copies(data: Dataset, excerpt: Excerpt) -> Array:
    labels, numbers, _ = data.task.secrets(data.labels[excerpt.rows])
    is_copy = np.zeros(len(excerpt.columns), bool)
    for classes in labels.T:
        is_copy |= _copies(excerpt, classes)
    if numbers is not None:
        is_copy |= excerpt.is_of_whole_bags & (
            _rank_correlations(excerpt.ranges.high, numbers) > _SAME
        )
    return is_copy


def _last_is_the_label(data: Dataset, excerpt: Excerpt) -> bool:
    if excerpt.columns[-1] != data.bags.features - 1:
        return False
    last = replace(excerpt, ranges=excerpt.ranges_of(slice(-1, None)))
    targets = data.labels[excerpt.rows]
    if not data.task.targets_are_classes:
        columns = targets.reshape(len(targets), -1)
        return bool(np.isclose(last.ranges.high, columns, equal_nan=True).all(axis=0).any())
    if last.levels[0] > max(len(data.classes), 2):
        return False
    written = pd.to_numeric(np.array([*data.classes, ""], dtype=object), errors="coerce")[targets]
    is_equal = (last.ranges.high[:, 0] == written)[targets >= 0].all()
    return bool(is_equal or _copies(last, targets)[0] or _deciding(last.ranges, targets)[0])


def check_telling_columns(data: Dataset, excerpt: Excerpt) -> None:
    labels, numbers, told = data.task.secrets(data.labels[excerpt.rows])
    # Beside features that vary within bags, one that doesn't was written down for the bag.
    is_of_bag = excerpt.is_of_whole_bags & ~excerpt.is_of_whole_bags.all()
    names = np.array(data.column_names, dtype=object)[excerpt.columns]
    is_of_bag |= np.isin(names, data.recipe.covariates)
    is_category = np.isin(names, data.recipe.categories) & excerpt.is_of_whole_bags
    faults, strong = dict[int, str](), np.zeros(len(excerpt.columns), bool)

    def blame(features: Array, fault: str) -> None:
        for place in np.flatnonzero(features).tolist():
            faults.setdefault(place, fault)

    for classes in labels.T:
        deciding = _deciding(excerpt.ranges, classes)
        strong |= deciding
        blame(_copies(excerpt, classes), f"equals {told}")
        blame(deciding & (is_of_bag | _is_blurred_copy(excerpt, classes)), f"all but equals {told}")
        blame(_untidy_copies(excerpt, classes, is_of_bag), f"all but equals {told}")
        blame(_finer_labels(excerpt, classes, is_category), f"all but gives {told}")
        blame(_dummies(excerpt, classes), f"marks one class of {told}")
        blame(_telling_gaps(excerpt, classes), f"gives {told} away by where it is missing")
        blame(_instance_labels(data, excerpt, classes), "looks like the labels of the instances")
    if numbers is not None:
        closeness = _rank_correlations(excerpt.ranges.high, numbers)
        strong |= closeness > _CLOSE
        is_copy = excerpt.is_of_whole_bags & (closeness > np.where(is_of_bag, _CLOSER, _SAME))
        blame(is_copy, "has nearly the same order as the target")
        blame(_are_steps(excerpt, numbers), "is the target rounded, or cut into steps")
    for place, fault in sorted(faults.items()):
        stop_unless_trusted(
            names[place], f"{fault}, which flatters every score", _REMEDY, data.recipe
        )
    if rest := [names[place] for place in np.flatnonzero(strong) if place not in faults]:
        notify(f"A single feature all but decides the target: {listing(rest, 5)}.")


def _log_orders(labels: Array) -> float:
    """Return the log of the ways to deal these classes. With few, some column fits by luck."""
    counts = np.unique(labels, return_counts=True)[1]
    if len(counts) < 2:
        return 0.0
    return math.lgamma(counts.sum() + 1) - sum(math.lgamma(n + 1) for n in (*counts, len(counts)))


def _copies(excerpt: Excerpt, labels: Array) -> Array:
    """Mark the features that have one value in each class, and a different one in each."""
    rows = np.flatnonzero(labels >= 0)
    classes, firsts, member = np.unique(labels[rows], return_index=True, return_inverse=True)
    is_copy = excerpt.is_of_whole_bags & (excerpt.levels >= max(len(classes), 2))
    if _log_orders(labels[rows]) < math.log(20 * max(is_copy.sum(), 1)):
        return np.zeros_like(is_copy)
    values = excerpt.ranges.low[rows][:, is_copy]
    is_distinct = count_levels(np.sort(values[firsts], axis=0)) == len(classes)
    is_copy[is_copy] = is_distinct & (values == values[firsts][member]).all(axis=0)
    return np.asarray(is_copy)


def _deciding(ranges: Ranges, labels: Array) -> Array:
    """Mark the features whose highest or lowest value in a bag all but gives the class."""
    rows, decides = np.flatnonzero(labels >= 0), np.zeros(ranges.low.shape[1], bool)
    if _log_orders(labels[rows]) < math.log(2000 * len(decides)):
        return decides
    rows = rows[np.argsort(labels[rows], kind="stable")]
    cuts = np.flatnonzero(np.diff(labels[rows])) + 1
    for values in (ranges.high[rows], ranges.low[rows]):
        decides |= _are_apart(np.split(values, cuts))
        levels = count_levels(np.sort(values, axis=0))
        # With two values, the test above has already said it.
        is_coded = (levels > 2) & (levels <= min(max(_FEW_VALUES, len(cuts) + 1), len(rows) / 4))
        for column in np.flatnonzero(is_coded & ~decides):
            decides[column] = _errors_as_a_code(values[:, column], labels[rows]).max() <= _NEARLY
    return decides


def _are_apart(by_class: list[Array]) -> Array:
    """Mark the features where the classes' values don't overlap once strays are set aside."""
    ends = []
    for values in by_class:
        ordered, strays = np.sort(values, axis=0), int(_NEARLY * len(values))
        ends.append((ordered[strays], ordered[-1 - strays]))
    low, high = np.array(ends).transpose(1, 0, 2)
    order = np.argsort(low, axis=0)
    low, high = (np.take_along_axis(end, order, axis=0) for end in (low, high))
    return np.asarray((high[:-1] < low[1:]).all(axis=0))


def _errors_as_a_code(values: Array, labels: Array) -> Array:
    """For each bag, return the share of its class whose value goes with another class."""
    codes, classes = (pd.factorize(x, use_na_sentinel=False)[0] for x in (values, labels))
    table = np.zeros((codes.max() + 1, classes.max() + 1))
    np.add.at(table, (codes, classes), 1)
    shares = table / table.sum(axis=0)
    caught = (shares * (shares.argmax(axis=1)[:, None] == np.arange(shares.shape[1]))).sum(axis=0)
    return np.asarray(1 - caught[classes])


def _untidy_copies(excerpt: Excerpt, labels: Array, is_of_bag: Array) -> Array:
    """Mark the features that code the class, but for some empty cells or a few errors."""
    values, classes = excerpt.ranges.low, len(np.unique(labels[labels >= 0]))
    has_gaps = excerpt.is_of_whole_bags & np.isnan(values).any(axis=0)
    is_copy = (is_of_bag | has_gaps) & (excerpt.levels >= classes) & (excerpt.levels <= classes + 1)
    needed = math.log(2000 * max(is_copy.sum(), 1))
    for place in np.flatnonzero(is_copy):
        rows = (labels >= 0) & ~np.isnan(values[:, place])
        is_copy[place] = False
        if _log_orders(labels[rows]) > needed:
            errors = _errors_as_a_code(values[rows, place], labels[rows])
            is_copy[place] = errors.mean() <= _NEARLY and errors.max() <= _NEARLY_IN_A_CLASS
    return np.asarray(is_copy)


def _finer_labels(excerpt: Excerpt, labels: Array, is_category: Array) -> Array:
    """Mark the categories whose levels each lie within one class, as subtypes do."""
    rows, tells = np.flatnonzero(labels >= 0), np.zeros_like(is_category)
    for place in np.flatnonzero(is_category & (4 * excerpt.levels <= len(rows))):
        # Each level fits its first bag for free.
        repeats = pd.Index(values := excerpt.ranges.low[rows, place]).duplicated()
        is_beyond_chance = _log_orders(labels[rows][repeats]) > math.log(2000 * is_category.sum())
        tells[place] = is_beyond_chance and _errors_as_a_code(values, labels[rows]).max() <= _NEARLY
    return tells


def _dummies(excerpt: Excerpt, labels: Array) -> Array:
    """Mark the features that tell one class from all others, as one-hot columns do."""
    is_dummy, counts = np.zeros(len(excerpt.columns), bool), np.bincount(labels[labels >= 0])
    if len(counts) > 2 and excerpt.is_of_whole_bags.any():
        for label in np.flatnonzero(counts >= _FEWEST_OF_A_CLASS)[:_MOST_DUMMIES]:
            is_dummy |= _copies(excerpt, np.where(labels < 0, -1, labels == label))
    return is_dummy


def _are_steps(excerpt: Excerpt, numbers: Array) -> Array:
    """Mark the features that never fall, or never rise, as the target rises."""
    is_stepped = excerpt.is_of_whole_bags & (excerpt.levels > 1)
    needed = math.log(2000 * max(is_stepped.sum(), 1))
    rows = np.argsort(numbers)[: (~np.isnan(numbers)).sum()]
    steps = np.diff(excerpt.ranges.low[rows][:, is_stepped], axis=0)
    is_stepped[is_stepped] = ~(steps > 0).any(axis=0) | ~(steps < 0).any(axis=0)
    for place in np.flatnonzero(is_stepped):
        values = excerpt.ranges.low[rows, place]
        is_stepped[place] = not np.isnan(values).any() and _log_orders(values) > needed
    return np.asarray(is_stepped)


def _is_blurred_copy(excerpt: Excerpt, labels: Array) -> Array:
    """Mark the features where each class's instances lie close together, far from the others."""
    by_class = [excerpt.ranges.mean[labels == label] for label in np.unique(labels[labels >= 0])]
    if len(by_class) < 2:
        return np.zeros(len(excerpt.columns), bool)
    within = (excerpt.ranges.high - excerpt.ranges.low).mean(axis=0) / 2
    spread = within + np.mean([means.std(axis=0) for means in by_class], axis=0)
    centres = np.sort([means.mean(axis=0) for means in by_class], axis=0)
    return np.asarray(np.diff(centres, axis=0).min(axis=0) > _BLURRED * spread)


def _telling_gaps(excerpt: Excerpt, labels: Array) -> Array:
    gaps = np.isnan(excerpt.ranges.mean)
    tells = np.asarray(gaps.any(axis=0))
    if tells.any():
        flags = gaps[:, tells].astype(np.float32)
        tells[tells] = _deciding(Ranges(flags, flags, flags), labels)
    return np.asarray(tells)


def _instance_labels(data: Dataset, excerpt: Excerpt, labels: Array) -> Array:
    """Mark any lone code among measurements whose mean in a bag all but gives the class."""
    rows, is_label = np.flatnonzero(labels >= 0), np.zeros(len(excerpt.columns), bool)
    classes = np.unique(labels[rows])
    is_coded = (excerpt.levels <= len(classes) + 1) & ~excerpt.is_of_whole_bags
    is_measured = excerpt.levels > len(excerpt.rows) / 2
    if is_coded.sum() > 2 or not is_measured.any() or _log_orders(labels[rows]) < math.log(1e4):
        return is_label
    for place in np.flatnonzero(is_coded):
        instances = data.bags.thinned(excerpt.rows[:20], 50).instances
        means = np.nan_to_num(excerpt.ranges.mean[rows, place])
        areas = np.array([roc_auc(means, labels[rows] == label) for label in classes])
        is_code = len(np.unique(instances[:, excerpt.columns[place]])) <= len(classes) + 1
        is_label[place] = is_code and abs(areas - 0.5).max() > _AGREEING - 0.5
    return is_label


def _rank_correlations(values: Array, numbers: Array) -> Array:
    """Return each feature's absolute rank correlation with `numbers`, in the bags that have it."""
    has_it = ~np.isnan(values) & ~np.isnan(numbers)[:, None]
    sides = (
        pd.DataFrame(np.where(has_it, side, np.nan)).rank() for side in (values, numbers[:, None])
    )
    ranks, target = (side - side.mean() for side in sides)
    closeness = (ranks * target).sum().abs() / np.sqrt((ranks**2).sum() * (target**2).sum())
    return np.where(has_it.sum(axis=0) >= _FEWEST, closeness.fillna(0), 0)


def check_no_time_is_a_feature(data: Dataset, excerpt: Excerpt) -> None:
    """The time of follow-up is known only afterwards, and it is shorter where there is an event."""
    names = data.column_names
    for column in excerpt.columns[excerpt.is_of_whole_bags] if data.recipe.time_column else ():
        # Among measurements, a bare EFS is a gene, and Os is an element.
        is_bare = (name := names[column]) in data.recipe.covariates
        if _OTHER_ENDPOINT.search(key(name)) or (is_bare and re.fullmatch(_ENDPOINTS, key(name))):
            fault = "is named like another endpoint, which is known only after the follow-up"
            stop_unless_trusted(name, fault, _REMEDY, data.recipe)
    if len(data.classes) != 2:
        return
    label = data.recipe.label or ""
    is_outcome = bool(_OUTCOME.search(" ".join([label, *data.classes]).casefold()))
    labels = data.labels[excerpt.rows]
    may_be_time = (
        excerpt.is_of_whole_bags & (excerpt.levels >= _FEWEST_TIMES) & (excerpt.ends[0] >= 0)
    )
    for place in np.flatnonzero(may_be_time):
        name = names[excerpt.columns[place]]
        is_duration = _DURATION.search(key(name)) and "age" not in key(name)
        is_alone = may_be_time.sum() <= 3 and not excerpt.is_of_whole_bags.all()
        is_hinted = is_duration or (is_outcome and is_alone)
        if _FOLLOW_UP.search(key(name)) or (
            is_hinted and _ends_early(excerpt.ranges.low[:, place], labels)
        ):
            stop_unless_trusted(
                name,
                "looks like a time of follow-up, which gives the outcome away",
                "To predict survival, name it as `time_column`, and the outcome as `event_column` "
                "or `censored_column`. To predict the class, leave it out with `ignore_columns`",
                data.recipe,
            )


def _ends_early(times: Array, labels: Array) -> bool:
    """Say whether one class's times are clearly the shorter, and begin near zero as events do."""
    is_known = ~np.isnan(times) & (labels >= 0)
    times, is_second = times[is_known], labels[is_known] == 1
    if (fewest := min(is_second.sum(), (~is_second).sum())) < 5:
        return False
    lead = roc_auc(times, is_second) - 0.5
    shorter = times[is_second == (lead < 0)]
    is_clear = abs(lead) > 3 * np.sqrt(len(times) / (12 * fewest * (len(times) - fewest)))
    return bool(is_clear and np.quantile(shorter, 0.05) < _FROM_ZERO * np.median(times))
