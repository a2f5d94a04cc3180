"""What is predicted: one file a task. Nothing here imports torch."""

from collections.abc import Mapping, Sequence
from typing import Any

from hybrid.tasks.classification import Classification
from hybrid.tasks.multilabel import Multilabel
from hybrid.tasks.regression import Regression
from hybrid.tasks.survival import Survival
from hybrid.tasks.task import Metric, Task

__all__ = [
    "TASKS",
    "Classification",
    "Metric",
    "Multilabel",
    "Regression",
    "Survival",
    "Task",
    "task_named",
    "task_of",
]

TASKS: tuple[type[Task], ...] = (Classification, Multilabel, Regression, Survival)


def task_named(name: str, outputs: Sequence[str]) -> Task:
    """`outputs` are the names of the classes or of the labels."""
    tasks = (Classification(len(outputs)), Multilabel(tuple(outputs)), Regression(), Survival())
    return {task.name: task for task in tasks}[name]


def task_of(summary: Mapping[str, Any]) -> Task:
    """The task of a data set, from the summary that a store keeps of it."""
    names = summary.get("labels") or summary["classes"]
    return task_named(summary.get("task", Classification.name), list(names))
