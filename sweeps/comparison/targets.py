"""Two tools' predictions of a number, of survival or of several labels."""

import numpy as np
import pandas as pd
from scipy.special import logit

from hybrid.errors import InputError, inside
from hybrid.tasks import Metric, Multilabel, Regression, Survival
from hybrid.tasks.classification import CROSS_ENTROPY
from hybrid.types import Array
from sweeps.comparison.classes import LEAST_PROBABILITY
from sweeps.comparison.frames import check_not_probabilities, joined, numbers_in, scores_in

_WANTED = {
    Regression.name: "a number as `label`, and one as `score`",
    Survival.name: "a `time` from 0 up, an `event` of 1 or 0, and a risk as `score`",
    Multilabel.name: "an array of 1, 0 or NaN as `label`, and an equally long one as `score`",
}


def target_columns(task: str) -> list[str]:
    return ["time", "event"] if task == Survival.name else ["label"]


def read_targets(
    frames: list[pd.DataFrame], task: str, metric: Metric
) -> tuple[pd.DataFrame, Array, Array]:
    """The rows of both, their targets, and their outputs."""
    found = []
    for name, frame in zip("ab", frames, strict=True):
        with inside(name):
            found.append(_read(frame, task, metric))
    first = pd.DataFrame(found[0][0], frames[0]["bag"]).groupby(level=0).first()
    for frame, (targets, _) in zip(frames, found, strict=True):
        frame["label"] = _spelled(targets, first.reindex(frame["bag"]).to_numpy())
    rows = joined(frames)
    targets, outputs = (np.concatenate(side) for side in zip(*found, strict=True))
    return rows, targets[:, 0] if task == Regression.name else targets, outputs


def _spelled(targets: Array, usual: Array) -> list[str]:
    """As text. One that differs from its bag's usual target only as float32 does, counts as it."""
    if targets.shape == usual.shape:
        targets = np.where(np.isclose(targets, usual, rtol=1e-6, atol=0), usual, targets)
    return [", ".join(map(str, row)) for row in targets.tolist()]


def _read(frame: pd.DataFrame, task: str, metric: Metric) -> tuple[Array, Array]:
    targets = np.hstack([numbers_in(frame, column) for column in target_columns(task)])
    column, outputs = scores_in(frame, may_be_probabilities=task == Multilabel.name)
    if task == Multilabel.name:
        known = targets[~np.isnan(targets)]
        fits = outputs.shape == targets.shape and len(known) > 0 and set(known) <= {0, 1}
    else:
        widths = targets.shape[1], outputs.shape[1]
        fits = bool(np.isfinite(targets).all()) and widths == (len(target_columns(task)), 1)
    if task == Survival.name:
        fits = fits and targets[:, 0].min() >= 0 and set(targets[:, 1]) <= {0, 1}
    if not fits or not np.isfinite(outputs).all():
        raise InputError(f"for {task}, every row needs {_WANTED[task]}, with no infinity.")
    if metric == CROSS_ENTROPY:
        check_not_probabilities(column, outputs)
    if column == "probability" and metric == CROSS_ENTROPY:
        outputs = logit(outputs.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))
    return targets, outputs
