"""Classic baselines on scikit-learn. Their trained models are plain arrays, so need no pickle."""

from hybrid.errors import InputError
from hybrid.tasks import Survival, Task


def refuse_survival(method: str, task: Task) -> None:
    if isinstance(task, Survival):
        raise InputError(
            f"{method} can't learn survival, as scikit-learn has no such form of it. Set method to "
            "bag_linear, discriminative, abmil or auto2, or plug in an estimator from "
            "scikit-survival."
        )
