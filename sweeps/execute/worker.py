"""What a worker does with a pack: split, train, score, and return one row per trial."""

import bdb
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from threadpoolctl import threadpool_limits

from hybrid.errors import InputError
from hybrid.reading.dataset import Dataset
from hybrid.samples.bags import Bags
from hybrid.splits import Place
from hybrid.training.job import Job
from hybrid.training.learner import fit_pack
from hybrid.training.model import Model, logits_of
from hybrid.training.settings import Settings
from hybrid.types import Array
from sweeps.execute import machine
from sweeps.execute.executor import Failure, Terms
from sweeps.plan.cohorts import Cohort
from sweeps.plan.packs import Pack

Key = tuple[Settings, Place]  # of a model


@contextmanager
def one_thread() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(before)


def attempt(pack: Pack, cohort: Cohort, terms: Terms) -> pa.Table | Failure:
    """An error in training fails this pack alone."""
    try:
        return run_pack(pack, cohort, terms)
    except bdb.BdbQuit:
        raise KeyboardInterrupt from None
    except InputError as error:
        return Failure(str(error), error.details)
    except Exception as error:
        return Failure(f"{type(error).__name__}: {error}")


def run_pack(pack: Pack, cohort: Cohort, terms: Terms) -> pa.Table:
    started, used = time.perf_counter(), time.process_time()
    places = {trial.place[:2]: trial.place for trial in pack.trials}
    splits = {key: cohort.split(place) for key, place in places.items()}
    for split, own in zip(splits.values(), places.values(), strict=True):
        cohort.data.check_training(split.train, cohort.split_name(own))
    # Trials on a data set and on its external sets share their model.
    keys = [(pack.cells[trial.cell].settings, trial.place) for trial in pack.trials]
    jobs = {key: cohort.job(*key, splits[key[1][:2]]) for key in keys}
    models = dict(zip(jobs, fit_pack(list(jobs.values()), terms.compute), strict=True))
    described = {
        number: _described(cell.settings, terms.schema)
        | {"dataset": cell.dataset, "data_checksum": cohort.checksum(cell.dataset)}
        | {"external_to": cohort.name if cell.dataset in cohort.external else None}
        for number, cell in pack.cells.items()
    }
    tested_on = {cohort.name, *(cell.dataset for cell in pack.cells.values())}
    logits = {name: _stored_logits(models, cohort.sets[name].bags) for name in tested_on}
    rows = []
    for trial, key in zip(pack.trials, keys, strict=True):
        name = pack.cells[trial.cell].dataset
        data = cohort.sets[name]
        test = (
            splits[trial.place[:2]].test
            if data is cohort.data
            else np.flatnonzero(data.task.known(data.labels))
        )
        scores = _score(
            models[key], jobs[key], logits[cohort.name][key], data, logits[name][key], test
        )
        place = {"trial_id": trial.id, **trial.place._asdict(), "seed": jobs[key].seed}
        rows.append(place | described[trial.cell] | scores)
    shared = {
        "task": cohort.data.task.name,
        "split_scheme": cohort.plan.scheme(),
        "seconds": (time.perf_counter() - started) / len(rows),
        "cpu_seconds": (time.process_time() - used) / len(rows),
        "worker": machine.worker_name(),
        "hardware": machine.hardware(terms.compute.device),
        "versions": machine.versions(),
    }
    return pa.Table.from_pylist([row | shared for row in rows], schema=terms.schema)


def _described(settings: Settings, schema: pa.Schema) -> dict[str, Any]:
    # A plug-in's parameter that takes both text and numbers has a column of text.
    values = {
        key: str(value) if schema.field(key).type == pa.string() else value
        for key, value in settings.values.items()
        if value is not None
    }
    return values | {"settings": settings.text, "card": settings.card.model_dump_json()}


def _stored_logits(models: Mapping[Key, Model], bags: Bags) -> dict[Key, Array]:
    """Scoring the logits as they are stored lets a reader reproduce every metric."""
    with np.errstate(all="ignore"):
        found = logits_of(list(models.values()), bags)
        return {key: logits.astype(np.float32) for key, logits in zip(models, found, strict=True)}


def _score(
    model: Model, job: Job, of_training: Array, data: Dataset, stored: Array, test: Array
) -> dict[str, Any]:
    """`of_training` are the logits of the job's bags, and `stored` those of `data`."""
    row: dict[str, Any] = {
        "status": "diverged",
        "n_train": len(job.labelled_rows),
        "n_test": len(test),
    }
    if model.diverged or not (np.isfinite(stored).all() and np.isfinite(of_training).all()):
        return row
    trained = job.visible().labelled_rows
    parts = {
        "train": (of_training[trained], job.labels[trained]),
        "test": (stored[test], data.labels[test]),
    }
    for part, (outputs, labels) in parts.items():
        scores = job.task.evaluate(outputs.astype(np.float64), labels, model.threshold)
        row.update({f"{part}_{metric}": value for metric, value in scores.items()})
    return row | {
        "status": "ok",
        "threshold": model.threshold,
        **model.diagnostics,
        "test_bags": test,
        "test_bag_ids": [data.bag_ids[bag] for bag in test],
        "test_groups": None if data.groups is None else data.group_numbers[test],
        **_targets(data, test),
        "test_logits": stored[test].tolist(),
    }


def _targets(data: Dataset, test: Array) -> dict[str, Any]:
    if not data.task.targets_are_classes:
        return {"test_targets": data.labels[test].reshape(len(test), -1).tolist()}
    return {"test_labels": data.labels[test]}
