"""What is predicted: one file a task. Nothing here imports torch."""

from collections.abc import Mapping, Sequence
from typing import Any

from hybrid.errors import InputError
from hybrid.tasks.classification import Classification
from hybrid.tasks.metrics import Metric
from hybrid.tasks.multilabel import Multilabel
from hybrid.tasks.regression import Regression
from hybrid.tasks.survival import Survival
from hybrid.tasks.task import Task

__all__ = [
    "DEFAULT_TASK",
    "TASKS",
    "Classification",
    "Metric",
    "Multilabel",
    "Regression",
    "Survival",
    "Task",
    "task_named",
    "task_of",
    "task_type",
]

TASKS: tuple[type[Task], ...] = (Classification, Multilabel, Regression, Survival)
DEFAULT_TASK: type[Task] = Classification  # where nothing names one

_LOSSES = [loss for task in TASKS for loss in {task.default_loss, *task.losses}]
assert len(_LOSSES) == len(set(_LOSSES)), "engines know a loss by its name, so no two may share one"


def task_type(name: str) -> type[Task]:
    known = {task.name: task for task in TASKS}
    if name not in known:
        raise InputError(f"task must be one of {', '.join(known)}, not {name!r}.")
    return known[name]


def task_named(name: str, outputs: Sequence[str]) -> Task:
    """The task of this name, for the classes or labels that `outputs` names."""
    return task_type(name).with_outputs(outputs)


def task_of(summary: Mapping[str, Any]) -> Task:
    """The task of a data set, from the summary that a store keeps of it."""
    names = summary.get("labels") or summary["classes"]
    return task_named(summary.get("task", DEFAULT_TASK.name), list(names))
