"""Compare two sets of predictions, from a study or from any other tool."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from hybrid.data.labels import order_classes, spelling
from hybrid.errors import InputError, inside, listing
from hybrid.tasks import Classification, Metric
from hybrid.tasks.classification import AUC, PR_AUC
from hybrid.tasks.metrics import log_odds
from hybrid.tasks.shares import Tested
from hybrid.types import Array
from sweeps.report.wording import difference
from sweeps.statistics import intervals
from sweeps.statistics.estimates import TRAINING_FACTOR, Design, Evidence
from sweeps.store.manifest import ReportOptions

_KEYS = ["split", "bag"]
_LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Comparison:
    """a − b, in the metric's stored units: an AUC runs from 0 to 1."""

    difference: float
    low: float
    high: float
    verdict: str  # on a: better, worse, equivalent or can't tell
    score_a: float
    score_b: float
    splits: int
    metric: Metric = field(repr=False)
    level: float = field(repr=False)

    def __str__(self) -> str:
        return f"{self.metric.title}: {self.verdict} ({difference(self.metric, self, self.level)})"


def compare(
    a: pd.DataFrame,
    b: pd.DataFrame,
    metric: str = "auc",
    *,
    margin: float | None = None,
    level: float = 0.05,
    positive_class: Any = None,
    classes: Sequence[Any] | None = None,
    fixed_models: bool = False,
) -> Comparison:
    """Is `a` better than `b`? Each has the columns split, bag, label and score, and perhaps group.

    `classes` gives the order within scores that are arrays, unless the labels are numbers.
    `margin` is in the metric's stored units, so the default of 2 AUC points is 0.02. Set
    `fixed_models` to ask about two trained models on bags that neither has seen, and not about the
    methods that made them.
    """
    chosen = _metric(metric)
    if margin is None:
        margin = ReportOptions().margin_of(chosen)
    if not 0 < level <= 0.5 or not 0 <= margin < (1 if chosen.in_percent else np.inf):
        raise InputError(
            "level must be above 0 and at most 0.5, and margin in the metric's stored units: 2 AUC "
            "points are 0.02."
        )
    frames = []
    for name, frame in (("a", a), ("b", b)):
        with inside(name):
            frames.append(_checked(frame))
    orders = [_order_in_arrays(frame, classes) for frame in (a, b)]
    for own, other in ((0, 1), (1, 0)):  # a study's class numbers, against another tool's names
        named = frames[own].attrs.get("classes")
        if named and not set(frames[other]["label"]) <= set(map(str, range(len(named)))):
            orders[own] = words = [spelling(name) for name in named]
            frames[own]["label"] = frames[own]["label"].astype(int).map(words.__getitem__)
            positive_class = named[1] if len(named) == 2 else None
    rows = pd.concat(frames, keys=[0, 1], names=["side", None]).reset_index("side")
    _check_agreement(rows)
    notices: list[str] = []
    found_classes = order_classes(set(rows["label"]), positive_class, notices)
    if len(found_classes) < 2 or notices:
        raise InputError(
            f"the labels are {listing(found_classes)}. There must be at least two, and of two "
            "words, `positive_class` must say which one a high score stands for."
        )
    scores = []
    for name, frame, order in zip("ab", frames, orders, strict=True):
        with inside(name):
            scores.append(_log_odds(frame, found_classes, order, chosen not in (AUC, PR_AUC)))
    evidence = _evidence(rows, np.concatenate(scores), found_classes, chosen, fixed_models)
    estimates = evidence.differences(np.array([[0, 1]]))
    if not estimates.splits[0]:
        raise InputError(f"no split tests two classes, so there is no {chosen.title} to compare.")
    found = intervals.intervals(estimates, level)
    (verdict,) = intervals.verdicts(found, margin, chosen.sign)
    ends = (float(end[0]) for end in (found.value, found.low, found.high))
    score_a, score_b = evidence.own().value.tolist()
    return Comparison(*ends, str(verdict), score_a, score_b, rows["split"].nunique(), chosen, level)  # type: ignore[call-arg, arg-type]


def _metric(key: str) -> Metric:
    known = {metric.key: metric for metric in Classification.metrics}
    if key.removeprefix("test_") not in known:
        raise InputError(f"metric must be one of {', '.join(known)}, not {key!r}.")
    return known[key.removeprefix("test_")]


def _checked(frame: Any) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame) or frame.empty:
        raise InputError(
            "predictions must be a DataFrame with a row for each test bag of each split."
        )
    if absent := [column for column in ("bag", "label") if column not in frame]:
        raise InputError(
            f"the columns {listing(absent)} are missing. It has {listing(frame.columns)}."
        )
    frame = frame.assign(**{c: frame.get(c, 0) for c in ("split", "init", "threshold")})
    for column in {"split", "bag", "label", "init", "threshold", "group"} & set(frame.columns):
        if frame[column].isna().any():
            raise InputError(
                f"the column {column!r} has empty cells. Fill them, or drop those rows."
            )
    if not pd.api.types.is_numeric_dtype(frame["threshold"]):
        raise InputError("the column 'threshold' must hold numbers.")
    # As text, so that 7 from one tool is "7" from another.
    frame = frame.astype({"bag": str, "split": str})
    frame["label"] = (
        frame["label"].astype(object).map(lambda v: spelling(int(v) if isinstance(v, bool) else v))
    )
    if (twice := frame.duplicated([*_KEYS, "init"])).any():
        row = frame[twice].iloc[0]
        raise InputError(
            f"bag {row['bag']!r} comes twice in split {row['split']}. Give each fold of each "
            "repeat its own split, and number reruns of a split in a column init."
        )
    return frame


def _check_agreement(rows: pd.DataFrame) -> None:
    sides = rows.groupby(_KEYS, sort=False)["side"].agg(["nunique", "first"])
    if len(alone := sides[sides["nunique"] == 1]):
        (split, bag), side = alone.index[0], "ab"[alone["first"].iloc[0]]
        raise InputError(
            f"the splits disagree: only {side} tests bag {bag!r} in split {split}, and "
            f"{len(alone) - 1:,} more rows have no partner. Score both on the same splits, or keep "
            "the splits that they share."
        )
    for column in {"label", "group"} & set(rows.columns):
        # Two tools may name the same groups differently, but each must be consistent in itself.
        keys = ["bag"] if column == "label" else ["bag", "side"]
        values = rows.groupby(keys, sort=False)[column].nunique()
        if (values > 1).any():
            bag = values[values > 1].index.get_level_values("bag")[0]
            raise InputError(
                f"the {column}s disagree: bag {bag!r} has "
                f"{listing(rows[column][rows['bag'] == bag].dropna().unique())}. Give each bag one."
            )


def _units(rows: pd.DataFrame) -> Array:
    """Groups, if either side has them. Where both do, they must be the same groups."""
    if "group" not in rows:
        return np.asarray(rows["bag"])
    by_side = rows.dropna(subset="group").groupby(["bag", "side"])["group"].first().unstack()
    if len(by_side.drop_duplicates()) != by_side.nunique().min():
        raise InputError(
            "the groups disagree: a and b put different bags together. Use one grouping."
        )
    return np.asarray(rows["bag"].map(by_side.iloc[:, 0]))


def _order_in_arrays(frame: pd.DataFrame, classes: Sequence[Any] | None) -> list[str] | None:
    """None where only the caller can know it: tools sort words in different ways."""
    if "classes" in frame.attrs:
        return [str(number) for number in range(len(frame.attrs["classes"]))]
    if classes is not None:
        return [spelling(name) for name in classes]
    is_numeric = pd.api.types.is_numeric_dtype(frame["label"])
    return [spelling(n) for n in np.unique(frame["label"].astype(float))] if is_numeric else None


def _log_odds(
    frame: pd.DataFrame, classes: list[str], order: list[str] | None, needs_scale: bool
) -> Array:
    """[row, class]. An area needs only the order of single scores, so those may be anything."""
    columns = [name for name in ("score", "probability") if name in frame]
    if len(columns) != 1:
        raise InputError(
            f"it needs one column score or probability, but has {listing(frame.columns)}."
        )
    (column,) = columns
    try:
        values = np.array(frame[column].tolist(), dtype=float).reshape(len(frame), -1)
    except (TypeError, ValueError):
        values = np.full((1, 1), np.nan)
    if not np.isfinite(values).all() or (values.shape[1] == 1 and len(classes) > 2):
        each = "a number" if len(classes) == 2 else "an array with a number for each class"
        raise InputError(f"the column {column!r} must hold {each} in every row, and no infinity.")
    within_0_and_1 = ((values >= 0) & (values <= 1)).all()
    if column == "probability" and not within_0_and_1:
        raise InputError(
            "the column 'probability' must run from 0 to 1. Call other scores 'score'."
        )
    if values.shape[1] == 1 and not needs_scale:
        return np.c_[-values, values]
    if column == "score" and within_0_and_1 and values.any():
        raise InputError(
            "these scores would be taken as logits, but they look like probabilities. If they are, "
            "call the column 'probability'."
        )
    if values.shape[1] == 1:
        values, order = (
            np.c_[1 - values if column == "probability" else 0 * values, values],
            classes,
        )
    if order is None or len(order) != values.shape[1] or not set(classes) <= set(order):
        raise InputError(
            f"each row has {values.shape[1]} scores. Give `classes`, the labels in that order, "
            "such as a scikit-learn model's classes_."
        )
    logits = np.log(values.clip(_LEAST_PROBABILITY)) if column == "probability" else values
    return log_odds(logits)[:, [order.index(name) for name in classes]]


def _evidence(
    rows: pd.DataFrame, scores: Array, classes: list[str], metric: Metric, fixed_models: bool
) -> Evidence:
    keys = ["side", "split", "init"]
    trial, trials = rows.groupby(keys, sort=False).ngroup().to_numpy(), rows[keys].drop_duplicates()
    labels = pd.Index(classes).get_indexer(rows["label"])
    tested = Tested(trial, labels, scores, rows["threshold"].to_numpy(dtype=float))
    design = Design.of(tested, _units(rows), 2, *(trials[key].to_numpy() for key in keys))
    shares = Classification(len(classes)).shares(metric, tested)
    return Evidence(design, tested, shares, 1.0 if fixed_models else TRAINING_FACTOR)
