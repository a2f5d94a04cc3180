"""Score a saved model on labelled bags, with an interval for every metric."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hybrid.checks.seen import unseen_rows
from hybrid.checks.shift import Screening
from hybrid.checks.targets import check_errors_can_be_averaged
from hybrid.errors import InputError, listing
from hybrid.estimators import BagEstimator
from hybrid.notices import collected, notify
from hybrid.plugins import load_plugins
from hybrid.reading.dataset import Dataset
from hybrid.tasks import Classification, Metric, Multilabel, Task, task_named
from hybrid.tasks.classification import AUC
from hybrid.types import Array
from sweeps.apply.prediction import load_for, loaded, screened
from sweeps.console import aligned, printable
from sweeps.outputs import PathLike
from sweeps.report.wording import span
from sweeps.statistics import intervals
from sweeps.statistics.estimates import Design, Evidence
from sweeps.store.manifest import ReportOptions


@dataclass(frozen=True)
class _Scored:
    outputs: Array  # [bag, output]
    threshold: float


def evaluate(
    model: PathLike | BagEstimator,
    data: Any,
    *,
    by: str | None = None,
    against: PathLike | BagEstimator | None = None,
    margin: float | None = None,
    data_dir: PathLike | None = None,
    plugins: Sequence[PathLike] = (),
    **read_options: Any,
) -> dict[str, Any]:
    """Each metric's value, low and high. `by` adds the same for each value of that column.

    `against` adds the model's paired difference from a second one. Intervals are 95%, and count
    groups where there are groups. `margin` is that of a study's `[report]`.
    """
    load_plugins(*plugins)
    with collected(pass_on=True) as notices:
        estimators = [loaded(one) for one in (model, against) if one is not None]
        found = _evaluated(estimators, data, by, margin, data_dir, read_options)
    return found | {
        "warnings": [notice.text for notice in notices],
        "cautions": [notice.text for notice in notices if notice.is_caution],
    }


def _evaluated(
    estimators: list[BagEstimator],
    data: Any,
    by: str | None,
    margin: float | None,
    data_dir: PathLike | None,
    read_options: dict[str, Any],
) -> dict[str, Any]:
    task = estimators[0].task_
    if estimators[-1].task_.name != task.name:
        raise InputError(
            f"the models' tasks differ: {task.name} against {estimators[-1].task_.name}."
        )
    classes = _names(estimators[0]) if isinstance(task, Classification) else []
    asked = read_options.get("positive_class")
    if classes and asked and str(asked).casefold() != classes[-1].casefold():
        raise InputError(
            f"the model was fitted with {classes[-1]!r} as the positive class, and is scored that "
            "way. Remove `positive_class`, or fit the model with it."
        )
    # Each model reads the data as it read its own, so they may use different features.
    sets = [load_for(one, data, data_dir, read_options, classes, by) for one in estimators]
    dataset = sets[0]
    if sets[-1].bag_ids != dataset.bag_ids:
        raise InputError(
            "the two models divide this data into different bags, such as patients and slides, so "
            "their scores can't be paired. Name the bags for both with `bag_column`."
        )
    check_errors_can_be_averaged(dataset, read_options.get("trust_columns", []))
    rows, scored = _rows_to_score(dataset), []
    for name, estimator, own in zip(
        ("the model", "the second model"), estimators, sets, strict=False
    ):
        screening = screened(estimator, own, read_options, "are not scored")
        rows = screening.rows_to_score(rows)
        scored.append(_scored(estimator, own, screening, _names(estimators[0])))
        if not isinstance(task, Multilabel) and not np.array_equal(
            own.labels, dataset.labels, equal_nan=True
        ):
            raise InputError(
                "the models were fitted on different targets. Name the columns to score both on."
            )
        if isinstance(estimator.marks_, str):
            raise InputError(estimator.marks_)
        if estimator.marks_ is None:
            notify(
                f"There is no file of marks beside {name} that belongs to it, so all of these bags "
                "are taken to be new to it.",
                is_caution=True,
            )
        else:
            drops_overlap = read_options.get("drop_overlap", True)
            rows = unseen_rows(
                estimator.marks_, own, rows, f"{name}'s training data", drops_overlap
            )
    default = task.default_margin(dataset.labels[rows])
    options = ReportOptions.parse({"margin": default if margin is None else margin})
    options.check_margin(task.main_metric)
    found = _metrics(dataset, scored, rows, options)
    if by:
        values = dataset.column(by)[rows]
        found["by"] = {
            v or "(empty)": _metrics(dataset, scored, rows[values == v], options)
            for v in sorted(set(values))
        }
    return found | {
        "task": task.name,
        **({"margin": options.margin} if len(estimators) > 1 else {}),
        "positive_class": classes[1] if len(classes) == 2 else None,
    }


def _rows_to_score(data: Dataset) -> Array:
    rows = np.flatnonzero(data.task.known(data.labels))
    if data.splits:
        if len(data.splits.folds) > 1:
            raise InputError(
                "a model is one fit, but these are several splits. Give the one split that it was "
                "trained on, or run a study."
            )
        (split,) = data.splits.folds.values()
        rows = split.test
        notify(f"Only the {len(rows):,} bags of the split's test part are scored.")
    if not len(rows):
        raise InputError(
            "no bag has a label, so there is nothing to score. Name the label column with "
            "`label_column`, or give a table with `labels`."
        )
    return rows


def _names(estimator: BagEstimator) -> list[str]:
    return list(map(str, getattr(estimator, "classes_", ())))


def _scored(
    estimator: BagEstimator, data: Dataset, screening: Screening, names: list[str]
) -> _Scored:
    """With the outputs in the order of `names`, the first model's classes or labels."""
    own = _names(estimator)
    if sorted(own) != sorted(names):
        raise InputError(f"the models' classes differ: {listing(names)} against {listing(own)}.")
    outputs = estimator.screened_outputs(data.bags, screening)
    outputs = outputs[:, [own.index(name) for name in names] or [0]]
    return _Scored(outputs, estimator.model_.threshold * (1 if own == names else -1))


def _metrics(
    data: Dataset, scored: list[_Scored], rows: Array, options: ReportOptions
) -> dict[str, Any]:
    task, targets = data.task, data.labels[rows]
    units = rows if data.groups is None else data.groups[rows]
    scored = [_Scored(one.outputs[rows], one.threshold) for one in scored]
    found: dict[str, Any] = {
        "bags": len(rows),
        "groups": None if data.groups is None else len(set(units)),
        **task.facts(targets),
        **_intervals(task, targets, scored, units, options),
    }
    for n, name in enumerate(task.labels if isinstance(task, Multilabel) else ()):
        alone = [_Scored(scored[0].outputs[:, [n]], 0)]
        own = _intervals(Multilabel((name,)), targets[:, [n]], alone, units, options)
        found["labels"][name] = {"positives": found["labels"][name], **own}
    return found


def _intervals(
    task: Task, targets: Array, scored: list[_Scored], units: Array, options: ReportOptions
) -> dict[str, Any]:
    models, found = np.arange(len(scored)), dict[str, Any]()
    tested = task.tested(
        np.repeat(models, len(units)),
        np.concatenate([targets] * len(scored)),
        np.concatenate([one.outputs for one in scored]),
        np.repeat([one.threshold for one in scored], len(units)),
    )
    design = Design.of(
        tested, np.tile(units, len(scored)), len(scored), models, 0 * models, 0 * models
    )
    for metric in task.metrics:
        evidence = Evidence(design, tested, task.shares(metric, tested), factor=1)
        own = intervals.of_scores(evidence.own(), options.level, metric)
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
    parts = [("All", found), *found.get("by", {}).items()]
    metrics = task_named(found["task"], ()).metrics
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
    if "events" in found:
        lines[0] += f" There are {found['events']:,} events."
    if "labels" in found:
        each = [[n, str(p["positives"]), _cell(AUC, p["auc"])] for n, p in found["labels"].items()]
        lines += ["", *aligned([["Label", "Positive bags", AUC.heading], *each])]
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
    cautions = [printable(text) for text in found["cautions"]]
    return "\n".join([*lines, "", *cautions] if cautions else lines)
