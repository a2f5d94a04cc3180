"""What is predicted: one file a task. Nothing here imports torch."""

from collections.abc import Mapping
from typing import Any

from hybrid.tasks.classification import Classification
from hybrid.tasks.task import Metric, Task

__all__ = ["TASKS", "Classification", "Metric", "Task", "task_of"]

TASKS: tuple[type[Task], ...] = (Classification,)


def task_of(summary: Mapping[str, Any]) -> Task:
    """The task of a data set, from the summary that a store keeps of it."""
    return Classification(len(summary["classes"]))
