"""Score a saved model on labelled bags, with an interval for every metric."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hybrid.checks.seen import unseen_rows
from hybrid.checks.targets import check_errors_can_be_averaged
from hybrid.errors import InputError, listing
from hybrid.notices import collected, notify
from hybrid.plugins import load_plugins
from hybrid.reading.dataset import Dataset
from hybrid.tasks import Metric, Task, curves, task_named
from hybrid.tasks.decisions import BRIER
from hybrid.tasks.instances import OF_INSTANCES
from hybrid.tasks.shares import Tested
from hybrid.trained import TrainedModel
from hybrid.training.explaining import instance_shares
from hybrid.types import Array, PathLike
from sweeps.apply.prediction import load_for, loaded, screened
from sweeps.console import aligned, printable
from sweeps.report.wording import TRAINED_MODELS, with_interval
from sweeps.statistics import intervals
from sweeps.statistics.by_units import mean_by_units, score_by_units
from sweeps.statistics.design import Design
from sweeps.statistics.evidence import Evidence
from sweeps.store.manifest import ReportOptions


class _Predictions(NamedTuple):
    outputs: Array  # [model, bag, output]
    thresholds: Array  # [model]
    targets: Array
    units: Array  # [bag]: its group, or else the bag itself

    def take(self, rows: Array) -> "_Predictions":
        return _Predictions(
            self.outputs[:, rows], self.thresholds, self.targets[rows], self.units[rows]
        )


def evaluate(
    model: PathLike | TrainedModel,
    data: Any,
    *,
    by: str | None = None,
    against: PathLike | TrainedModel | None = None,
    margin: float | None = None,
    times: Sequence[float] = (),
    data_dir: PathLike | None = None,
    plugins: Sequence[PathLike] = (),
    **read_options: Any,
) -> dict[str, Any]:
    """Score a fitted model on labelled bags that it was not trained on.

    Intervals are 95%. They count groups where there are groups, and bags otherwise.

    Parameters
    ----------
    model : path or fitted estimator
        A model file that `fit` wrote, or a fitted estimator.
    data : path, str or DataFrame
        The bags and their targets, in any form that `hybrid.load_dataset` reads.
    by : str, optional
        A column of the data. The bags with each of its values are also scored apart.
    against : path or fitted estimator, optional
        A second model of the same task, to compare with on the same bags.
    margin : float, optional
        The largest difference that counts as equivalent, in the unit in which the main metric is
        shown, as in a study's ``[report]``. The default is the task's.
    times : sequence of float, optional
        In survival, when to take the Brier score. The default is the events' quartiles.
    data_dir : path, optional
        The folder of the built-in data sets.
    plugins : sequence of paths
        The files of any plug-ins that the models need.
    **read_options
        Options of `hybrid.load_dataset`. By default the data is read as the model's own was.

    Returns
    -------
    dict
        Each metric's key, such as ``"auc"``, holds its ``value``, ``low`` and ``high`` in stored
        units, with None for what these bags don't define. Beside those are ``task``, ``bags``,
        ``groups``, ``positive_class``, ``warnings``, ``cautions`` and facts of the targets. With
        several labels, ``labels`` has each one's scores. With `by`, ``by`` has the scores for each
        value. With `against`, ``against`` has each metric's ``difference``, ``low``, ``high`` and
        ``verdict``, and the second model's score as ``other``. The ``claim`` of those verdicts is
        ``"trained models"``: two fits can't show whether the methods that made them differ. In
        survival, ``brier`` lists each ``time`` with its ``value``, ``low`` and ``high``. With the
        instances' labels, ``instance_auc`` and ``within_bag_auc`` score the instance scores.
    """
    load_plugins(*plugins)
    with collected(pass_on=True) as notices:
        estimators = [loaded(given) for given in (model, against) if given is not None]
        task, classes = estimators[0].task_, _classes(estimators, read_options)
        # Each model reads the data as it read its own, so they may use different features.
        datasets = [load_for(e, data, data_dir, read_options, classes, by) for e in estimators]
        dataset = datasets[0]
        predictions, rows = _predict(estimators, datasets, read_options)
        if margin is None:
            margin = task.default_margin(dataset.labels[rows])
        options = ReportOptions.parse({"margin": margin})
        options.check_margin(task.main_metric)
        evaluation = _scores(dataset, predictions.take(rows), options)
        if len(times) or estimators[0].baseline_ is not None:
            evaluation["brier"] = _brier(estimators[0], predictions.take(rows), times)
        if dataset.recipe.instance_label_column:
            evaluation |= _of_instances(estimators[0], dataset, predictions.units[rows], rows)
        if by:
            values = dataset.column(by)[rows]
            evaluation["by"] = {
                v or "(empty)": _scores(dataset, predictions.take(rows[values == v]), options)
                for v in sorted(set(values))
            }
    return evaluation | {
        "task": task.name,
        **({} if against is None else {"margin": options.margin, "claim": TRAINED_MODELS}),
        "positive_class": classes[1] if len(classes) == 2 else None,
        "warnings": [notice.text for notice in notices],
        "cautions": [notice.text for notice in notices if notice.is_caution],
    }


def _output_names(estimator: TrainedModel) -> list[str]:
    return list(map(str, getattr(estimator, "classes_", ())))


def _classes(estimators: list[TrainedModel], read_options: dict[str, Any]) -> list[str]:
    """The classes that the targets are to be read as, if the models' common task has any."""
    task, other = estimators[0].task_, estimators[-1].task_
    if other.name != task.name:
        raise InputError(f"the models' tasks differ: {task.name} against {other.name}.")
    classes = _output_names(estimators[0]) if task.targets_are_classes else []
    asked = read_options.get("positive_class")
    if classes and asked and str(asked).casefold() != classes[-1].casefold():
        raise InputError(
            f"the model was fitted with {classes[-1]!r} as the positive class, and is scored that "
            "way. Remove `positive_class`, or fit the model with it."
        )
    return classes


def _predict(
    estimators: list[TrainedModel], datasets: list[Dataset], read_options: dict[str, Any]
) -> tuple[_Predictions, Array]:
    """Each model's predictions, in the first one's order of outputs, and the rows to score."""
    first, names = datasets[0], _output_names(estimators[0])
    if datasets[-1].bag_ids != first.bag_ids:
        raise InputError(
            "the two models divide this data into different bags, such as patients and slides, so "
            "their scores can't be paired. Name the bags for both with `bag_column`."
        )
    check_errors_can_be_averaged(first)
    rows, outputs, thresholds = _labelled_rows(first), [], []
    titles = ("the model", "the second model")
    for title, estimator, dataset in zip(titles, estimators, datasets, strict=False):
        screening = screened(estimator, dataset, read_options, "are not scored")
        rows = screening.rows_to_score(rows)
        order = _output_names(estimator)
        if sorted(order) != sorted(names):
            raise InputError(
                f"the models' classes differ: {listing(names)} against {listing(order)}."
            )
        columns = [order.index(name) for name in names] or slice(None)
        outputs.append(estimator.screened_outputs(dataset.samples, screening)[:, columns])
        thresholds.append(estimator.model_.threshold * (1 if order == names else -1))
        read_alike = order == names or first.task.targets_are_classes
        if read_alike and not np.array_equal(dataset.labels, first.labels, equal_nan=True):
            raise InputError(
                "the models were fitted on different targets. Name the columns to score both on."
            )
        rows = _new_to(estimator, title, dataset, rows, read_options.get("drop_overlap", True))
    units = np.arange(len(first.bags)) if first.groups is None else first.groups
    return _Predictions(np.stack(outputs), np.array(thresholds), first.labels, units), rows


def _labelled_rows(data: Dataset) -> Array:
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


def _new_to(
    estimator: TrainedModel, title: str, data: Dataset, rows: Array, drop_overlap: bool
) -> Array:
    """Those of `rows` that the model was not trained on."""
    if isinstance(estimator.marks_, str):
        raise InputError(estimator.marks_)
    if estimator.marks_ is None:
        notify(
            f"There is no file of marks beside {title} that belongs to it, so all of these bags "
            "are taken to be new to it.",
            is_caution=True,
        )
        return rows
    return unseen_rows(estimator.marks_, data, rows, f"{title}'s training data", drop_overlap)


def _scores(data: Dataset, predictions: _Predictions, options: ReportOptions) -> dict[str, Any]:
    task, (outputs, _, targets, units) = data.task, predictions
    scores: dict[str, Any] = {
        "bags": len(targets),
        "groups": None if data.groups is None else len(set(units)),
        **task.facts(targets),
        **_intervals(task, predictions, options),
    }
    if any(metric.by_label for metric in task.metrics):
        for n, (label, positives) in enumerate(scores["labels"].items()):
            alone = _Predictions(outputs[:1, :, [n]], np.zeros(1), targets[:, [n]], units)
            of_label = _intervals(task.with_outputs([label]), alone, options)
            scores["labels"][label] = {"positives": positives, **of_label}
    return scores


def _intervals(task: Task, predictions: _Predictions, options: ReportOptions) -> dict[str, Any]:
    outputs, thresholds, targets, units = predictions
    models, bags = outputs.shape[:2]
    model, bag = np.divmod(np.arange(models * bags), bags)
    tested = task.tested(model, targets[bag], outputs[model, bag], thresholds[model])
    design = Design.of(tested, units[bag], models, np.arange(models), np.zeros(models, int))
    scores: dict[str, Any] = {}
    for metric in task.metrics:
        evidence = Evidence(design, metric.shares)
        by_model = intervals.of_scores(evidence.means(), options.level, metric)
        scores[metric.key] = _numbers(by_model, 0)
        if models > 1:
            apart = intervals.intervals(evidence.differences(np.array([[0, 1]])), options.level)
            (verdict,) = intervals.verdicts(apart, options.margin_of(metric), metric.sign)
            numbers = _numbers(apart, 0)
            scores.setdefault("against", {})[metric.key] = {
                "difference": numbers.pop("value"),
                **numbers,
                "verdict": str(verdict),
                "other": _numbers(by_model, 1),
            }
    return scores


def _of_instances(
    estimator: TrainedModel, data: Dataset, units: Array, rows: Array
) -> dict[str, Any]:
    shares = instance_shares(estimator.model_, data, rows)
    if shares is None:
        raise InputError("this model scores no instances. Remove `instance_label_column`.")
    tested, scores = Tested(np.zeros(len(rows), int), rows, shares, np.empty(0)), {}
    for metric in OF_INSTANCES:
        counted = replace(tested, kinds=(metric.shares(tested).weight > 0)[:, None, None])
        scores[metric.key] = _numbers(
            score_by_units(metric, counted, units, ReportOptions().level), 0
        )
    return scores


def _brier(
    estimator: TrainedModel, predictions: _Predictions, asked: Sequence[float]
) -> list[dict[str, float | None]]:
    outputs, _, targets, units = predictions
    times = np.array(asked, float) if len(asked) else curves.usual_times(targets)
    terms = curves.brier_terms(estimator.chances_of_no_event(outputs[0], times), targets, times)
    means = mean_by_units(terms, units, ReportOptions().level)
    return [{"time": float(time), **_numbers(means, n)} for n, time in enumerate(times)]


def _numbers(ranges: intervals.Intervals, row: int) -> dict[str, float | None]:
    return {k: None if math.isnan(v[row]) else float(v[row]) for k, v in ranges._asdict().items()}


def describe(evaluation: dict[str, Any]) -> str:
    """The result of `evaluate` as tables for a terminal."""
    task = task_named(evaluation["task"], ())
    parts = [("All", evaluation), *evaluation.get("by", {}).items()]
    unit = "groups" if evaluation["groups"] else "bags"
    opening = [
        f"Scores, with 95% intervals that count {evaluation[unit]:,} {unit}.",
        *task.remarks(evaluation),
    ]
    rows = [(name, part["bags"], part) for name, part in parts]
    paragraphs = [[printable(" ".join(opening))], _table(["", "Bags"], task.metrics, rows)]
    if by_label := [metric for metric in task.metrics if metric.by_label]:
        rows = [(name, part["positives"], part) for name, part in evaluation["labels"].items()]
        paragraphs.append(_table(["Label", "Positive bags"], by_label, rows))
    if OF_INSTANCES[0].key in evaluation:
        paragraphs.append(
            _table(["", "Bags"], OF_INSTANCES, [("All", evaluation["bags"], evaluation)])
        )
    if evaluation.get("brier"):
        body = [[f"{row['time']:g}", _cell(BRIER, row)] for row in evaluation["brier"]]
        paragraphs.append(aligned([["Time", "Brier score"], *body]))
    if "against" in evaluation:
        rows = [(name, part["bags"], part["against"]) for name, part in parts]
        paragraphs.append(
            [
                "The model minus the second model. Each interval stands on its own.",
                "The verdicts say whether these trained models differ. Whether these methods "
                "differ can't be judged from one fit of each: that takes a study.",
            ]
        )
        paragraphs.append(_table(["", "Bags"], task.metrics, rows))
    if evaluation["cautions"]:
        paragraphs.append(list(map(printable, evaluation["cautions"])))
    return "\n\n".join(map("\n".join, paragraphs))


def _table(
    header: list[str], metrics: Sequence[Metric], rows: list[tuple[str, int, dict[str, Any]]]
) -> list[str]:
    """The lines of a table, each of whose rows is a name, a count and the metrics' scores."""
    body = [
        [name, str(count), *(_cell(metric, scores[metric.key]) for metric in metrics)]
        for name, count, scores in rows
    ]
    return aligned([[*header, *(metric.heading for metric in metrics)], *body])


def _cell(metric: Metric, numbers: dict[str, Any]) -> str:
    centre, sign = ("difference", "+") if "difference" in numbers else ("value", "")
    ends = (numbers[key] for key in (centre, "low", "high"))
    value, low, high = (math.nan if end is None else end for end in ends)
    return f"{with_interval(metric, value, low, high, sign)} {numbers.get('verdict', '')}".rstrip()
