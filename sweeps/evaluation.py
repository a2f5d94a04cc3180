"""Score a saved model on labelled bags, with an interval for every metric."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hybrid.data.dataset import Dataset
from hybrid.data.remembered import overlap_warnings, unit_warnings
from hybrid.errors import InputError, listing
from hybrid.estimator import BagClassifier
from hybrid.plugins import load_plugins
from hybrid.tasks import Classification, Metric
from hybrid.tasks.metrics import log_odds
from hybrid.tasks.shares import Tested
from hybrid.types import Array
from sweeps.console import printable
from sweeps.models import PathLike, load_for, loaded
from sweeps.report.summary import aligned
from sweeps.report.wording import span
from sweeps.statistics import intervals
from sweeps.statistics.estimates import Design, Evidence
from sweeps.store.manifest import ReportOptions


@dataclass(frozen=True)
class _Scored:
    odds: Array  # [bag, class]
    threshold: float


def evaluate(
    model: PathLike | BagClassifier,
    data: Any,
    *,
    by: str | None = None,
    against: PathLike | BagClassifier | None = None,
    data_dir: PathLike | None = None,
    plugins: Sequence[PathLike] = (),
    **read_options: Any,
) -> dict[str, Any]:
    """Each metric's value, low and high. `by` adds the same for each value of that column.

    `against` adds the model's paired difference from a second one. Intervals are 95%, and count
    groups where there are groups.
    """
    load_plugins(*plugins)
    classifiers = [loaded(one) for one in (model, against) if one is not None]
    classes = list(map(str, classifiers[0].classes_))
    if str(read_options.get("positive_class") or classes[-1]).casefold() != classes[-1].casefold():
        raise InputError(
            f"the model was fitted with {classes[-1]!r} as the positive class, and is scored that "
            "way. Remove `positive_class`, or fit the model with it."
        )
    # Each model reads the data as it read its own, so they may use different features.
    sets = [load_for(one, data, data_dir, read_options, classes, by) for one in classifiers]
    dataset, warnings = sets[0], list(sets[0].notices)
    warnings += unit_warnings(classifiers[0].read_options_, dataset)
    rows = _rows_to_score(dataset, warnings)
    scored = []
    for name, classifier, own in zip(
        ("the model", "the second model"), classifiers, sets, strict=False
    ):
        scored.append(_scored(classifier, own, classes))
        if classifier.training_marks_ is None:
            warnings.append(
                f"Version 0.1.0 saved {name}, so its training bags can't be recognised."
            )
        else:
            warnings += overlap_warnings(
                classifier.training_marks_, own, rows, f"{name}'s training data"
            )
    found = _metrics(dataset, scored, rows)
    if by:
        values = dataset.column(by)[rows]
        found["by"] = {
            v or "(empty)": _metrics(dataset, scored, rows[values == v])
            for v in sorted(set(values))
        }
    return found | {
        "positive_class": classes[1] if len(classes) == 2 else None,
        "warnings": warnings,
    }


def _rows_to_score(data: Dataset, warnings: list[str]) -> Array:
    rows = np.flatnonzero(data.task.known(data.labels))
    if data.splits:
        if len(data.splits.folds) > 1:
            raise InputError(
                "a model is one fit, but these are several splits. Give the one split that it was "
                "trained on, or run a study."
            )
        (split,) = data.splits.folds.values()
        rows = split.test
        warnings.append(f"Only the {len(rows):,} bags of the split's test part are scored.")
    if not len(rows):
        raise InputError(
            "no bag has a label, so there is nothing to score. Name the label column with "
            "`label_column`, or give a table with `labels`."
        )
    return rows


def _scored(classifier: BagClassifier, data: Dataset, classes: list[str]) -> _Scored:
    own = list(map(str, classifier.classes_))
    if sorted(own) != sorted(classes):
        raise InputError(f"the models' classes differ: {listing(classes)} against {listing(own)}.")
    odds = log_odds(classifier.predict_log_proba(data.bags))[:, [own.index(c) for c in classes]]
    if not np.isfinite(odds).all():
        raise InputError(
            "the model gives no finite score for some bags. Check their features' scale."
        )
    return _Scored(odds, classifier.model_.threshold * (1 if own == classes else -1))


def _metrics(data: Dataset, scored: list[_Scored], rows: Array) -> dict[str, Any]:
    units = rows if data.groups is None else data.groups[rows]
    models, options = np.arange(len(scored)), ReportOptions()
    tested = Tested(
        np.repeat(models, len(rows)),
        np.tile(data.labels[rows], len(scored)),
        np.concatenate([one.odds[rows] for one in scored]),
        np.repeat([one.threshold for one in scored], len(rows)),
    )
    design = Design.of(
        tested, np.tile(units, len(scored)), len(scored), models, 0 * models, 0 * models
    )
    found: dict[str, Any] = {
        "bags": len(rows),
        "groups": None if data.groups is None else len(set(units)),
    }
    for metric in data.task.metrics:
        evidence = Evidence(design, tested, data.task.shares(metric, tested), factor=1)
        own = intervals.of_scores(evidence.own(), options.level, metric.in_percent)
        found[metric.key] = _numbers(own, 0)
        if len(scored) > 1:
            apart = intervals.intervals(evidence.differences(np.array([[0, 1]])), options.level)
            (verdict,) = intervals.verdicts(apart, options.margin_of(metric), metric.sign)
            numbers = _numbers(apart, 0)
            found.setdefault("against", {})[metric.key] = {
                "difference": numbers.pop("value"),
                **numbers,
                "verdict": str(verdict),
                "other": _numbers(own, 1),
            }
    return found


def _numbers(found: intervals.Intervals, row: int) -> dict[str, float | None]:
    return {k: None if math.isnan(v[row]) else float(v[row]) for k, v in found._asdict().items()}


def _cell(metric: Metric, numbers: dict[str, Any]) -> str:
    sign = "+" * ("difference" in numbers)
    value, low, high = (math.nan if v is None else v for v in list(numbers.values())[:3])
    interval = "" if math.isnan(low) else f" ({span(metric, low, high, sign)})"
    return f"{metric.show(value, sign)}{interval} {numbers.get('verdict', '')}".rstrip()


def describe(found: dict[str, Any]) -> str:
    """`evaluate`'s result as tables."""
    parts, metrics = [("All", found), *found.get("by", {}).items()], Classification.metrics
    header = ["", "Bags", *(metric.heading for metric in metrics)]
    unit = "groups" if found["groups"] else "bags"
    lines = [f"Scores, with 95% intervals that count {found['groups'] or found['bags']:,} {unit}."]
    if found["positive_class"]:
        lines[0] += printable(f" The positive class is {found['positive_class']!r}.")
    lines += [
        "",
        *aligned(
            [
                header,
                *([n, str(p["bags"]), *(_cell(m, p[m.key]) for m in metrics)] for n, p in parts),
            ]
        ),
    ]
    if "against" in found:
        rows = [
            [n, str(p["bags"]), *(_cell(m, p["against"][m.key]) for m in metrics)] for n, p in parts
        ]
        lines += [
            "",
            "The model minus the second model. Each interval stands on its own.",
            "",
            *aligned([header, *rows]),
        ]
    return "\n".join(lines)
