"""Cautions about features that give the target away."""

import numpy as np
import pandas as pd

from hybrid.data import checks
from hybrid.data.bags import Bags
from hybrid.errors import listing
from hybrid.seeds import stream
from hybrid.tasks import Regression, Survival, Task
from hybrid.types import Array

_CLOSE = 0.98  # a rank correlation
_FEWEST, _SAMPLED = 15, 300  # bags; with fewer, such a correlation may be chance


def leak_cautions(bags: Bags, task: Task, targets: Array, names: list[str]) -> list[str]:
    labels, numbers = task.class_numbers(targets), None
    if isinstance(task, Regression):
        numbers = targets
    elif isinstance(task, Survival):
        labels, numbers = task.strata(targets)[:, None], targets[:, 0]
    copies = sorted({c for own in labels.T for c in checks.label_copies(bags, own)})
    deciding = {c for own in labels.T for c in checks.deciding_features(bags, own)} - set(copies)
    following = [] if numbers is None else _following_features(bags, numbers)
    cautions = [
        f"The feature {names[column]!r} equals the {'label' if task.has_classes else 'event'}, so "
        "every score will be too good. Leave it out, with `ignore_columns` or in the file."
        for column in copies
    ]
    separated = "the classes" if task.has_classes else "events from censoring"
    for columns, fact, made in (
        (sorted(deciding), f"alone separates {separated}", "the label was made from it"),
        (
            sorted(set(_telling_gaps(bags, labels)) - deciding - set(following)),
            f"separates {separated} by where it is missing",
            "it was recorded only for one of them",
        ),
        (following, "has the same order as the target", "one was made from the other"),
    ):
        if columns:
            subject = "The feature" if len(columns) == 1 else "Each of the features"
            cautions.append(
                f"{subject} {listing((names[c] for c in columns), 5)} {fact}, or nearly. If "
                f"{made}, or it is unknown for new bags, every score will be too good: leave it "
                "out with `ignore_columns`."
            )
    return cautions


def _following_features(bags: Bags, numbers: Array) -> list[int]:
    """Those whose highest value in a bag rises or falls with its number, as Ki does with pKi."""
    rows = stream("leaks").permutation(np.flatnonzero(~np.isnan(numbers) & (bags.sizes > 0)))
    if len(rows := rows[:_SAMPLED]) < _FEWEST:
        return []
    highest = np.stack([np.fmax.reduce(bags[row]) for row in rows])
    # Each feature counts only the bags that have it, as only the dead have a day of death.
    has_it = ~np.isnan(highest)
    sides = (
        pd.DataFrame(side).rank()
        for side in (highest, np.where(has_it, numbers[rows, None], np.nan))
    )
    own, theirs = (side - side.mean() for side in sides)
    is_close = (own * theirs).sum().abs() > _CLOSE * np.sqrt((own**2).sum() * (theirs**2).sum())
    return np.flatnonzero(is_close & (has_it.sum(axis=0) >= _FEWEST)).tolist()


def _telling_gaps(bags: Bags, labels: Array) -> list[int]:
    """Features whose being missing gives a label away."""
    columns = np.flatnonzero(np.isnan(bags.instances.sum(axis=0)))
    if not len(columns):
        return []
    gaps = Bags(np.isnan(bags.instances[:, columns]).astype(np.float32), bags.sizes)
    return sorted(
        {int(columns[c]) for own in labels.T for c in checks.deciding_features(gaps, own)}
    )
