"""Classic baselines on scikit-learn. Their trained models are plain arrays, so need no pickle."""

from hybrid.errors import InputError
from hybrid.tasks import Task


def check_has_classic_form(method: str, task: Task) -> None:
    if not task.has_classic_methods:
        raise InputError(
            f"{method} can't learn {task.name}, as scikit-learn has no such form of it. Set "
            "method to bag_linear, discriminative, abmil or auto2, or plug in an estimator from "
            "scikit-survival."
        )
