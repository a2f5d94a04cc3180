"""From the numbers that a reader found to one target a bag, for any task but classification."""

import numpy as np

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.reading.options import ReadOptions
from hybrid.reading.raw import Raw
from hybrid.reading.tables import names
from hybrid.reading.tables.targets import labels_as_targets
from hybrid.tasks import Multilabel, Regression, Survival, Task, task_named
from hybrid.types import Array


def task_read(raw: Raw, options: ReadOptions) -> Task:
    """A model's labels keep their names, whatever the columns that stand for them are called."""
    given = raw.roles.get("target", {}).get("label_columns", options.label_columns)
    trained = options.expected.target.get("label_columns", given) if options.expected else given
    here, there = (list(map(names.key, side)) for side in (given, trained))
    if len(here) != len(there) or any(
        a != b and a in there for a, b in zip(here, there, strict=True)
    ):
        raise InputError(
            f"the model's labels are {listing(trained)}. Leave `label_column` out, or give a "
            "column for each of them, in that order."
        )
    if renamed := [
        f"{a!r} for {b!r}"
        for a, b in zip(given, trained, strict=True)
        if names.key(a) != names.key(b)
    ]:
        notify(f"These columns stand for the model's labels: {', '.join(renamed)}.")
    return task_named(str(options.task), trained)


def targets_of(raw: Raw, options: ReadOptions, task: Task) -> Array:
    """Each bag's target. A time or an event is NaN where it is missing, even beside the other."""
    width = 2 if isinstance(task, Survival) else task.outputs
    low, high = np.full((2, len(raw.bag_ids), width), np.nan)
    if not options.expected or options.expected.scored:
        if raw.targets is None and raw.labels is not None and isinstance(task, Regression):
            labels_as_targets(raw, options)
        if raw.targets is None:
            raise InputError(
                f"{task.name} needs a target for each bag, and this format has none. Give a table "
                "of them with `labels`."
            )
        np.fmin.at(low, raw.targets.owners, raw.targets.texts)
        np.fmax.at(high, raw.targets.owners, raw.targets.texts)
        _settle_differences(raw, task, low, high)
    if options.classes:
        raw.roles["kept_classes"] = list(map(str, options.classes))
    targets = high[:, 0] if isinstance(task, Regression) else high
    known = task.known(targets)
    if not known.any():
        return targets
    notify(f"The task is {task.name}: {task.describe(targets[known])}.{_source(options)}")
    if not known.all():
        notify(
            f"{(~known).sum():,} of the bags have no target, and are never tested on: "
            f"{listing(np.array(raw.bag_ids)[~known], 3)}."
        )
    return targets


def _settle_differences(raw: Raw, task: Task, low: Array, high: Array) -> None:
    mixed, column = np.nonzero(high > low)
    if len(mixed) and isinstance(task, Multilabel):
        bags = np.array(raw.bag_ids)[np.unique(mixed)]
        notify(
            f"Labels differ inside {len(bags)} of the bags ({listing(bags, 3)}). Such a bag has a "
            "label if any of its rows has."
        )
    elif len(mixed):
        what = ("time", "event")[column[0]] if isinstance(task, Survival) else "target"
        raise InputError(
            f"bag {raw.bag_ids[mixed[0]]!r} has both {low[mixed[0], column[0]]:.15g} and "
            f"{high[mixed[0], column[0]]:.15g} as its {what}. Give each bag one value, such as "
            "the mean of repeated measurements."
        )


def _source(options: ReadOptions) -> str:
    if options.event_column:
        return f" In {options.event_column!r}, 1 is read as an event."
    return f" In {options.censored_column!r}, 1 is read as censored." * bool(
        options.censored_column
    )
