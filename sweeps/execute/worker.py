"""What a worker does with a pack: split, train, score, and return one row per trial."""

import bdb
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from threadpoolctl import threadpool_limits

from hybrid.data.dataset import Dataset
from hybrid.data.source import BagSource
from hybrid.errors import InputError
from hybrid.training.job import Job
from hybrid.training.learner import fit_pack
from hybrid.training.model import Model
from hybrid.training.settings import Settings
from hybrid.types import Array
from sweeps.execute import machine
from sweeps.execute.executor import Failure, Terms
from sweeps.plan.cohorts import Cohort
from sweeps.plan.packs import Pack

_CHUNK = 10**6  # instances scored at once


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
    started = time.perf_counter()
    places = {trial.place[:2]: trial.place for trial in pack.trials}
    splits = {key: cohort.split(place) for key, place in places.items()}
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
    rows = []
    for trial, key in zip(pack.trials, keys, strict=True):
        data = cohort.sets[pack.cells[trial.cell].dataset]
        test = (
            splits[trial.place[:2]].test
            if data is cohort.data
            else np.flatnonzero(data.task.known(data.labels))
        )
        scores = _score(models[key], jobs[key], data, test)
        place = {"trial_id": trial.id, **trial.place._asdict(), "seed": jobs[key].seed}
        rows.append(place | described[trial.cell] | scores)
    shared = {
        "split_scheme": cohort.plan.scheme(),
        "seconds": (time.perf_counter() - started) / len(rows),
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


def _stored_logits(model: Model, bags: BagSource) -> Array:
    """Scoring the logits as they are stored lets a reader reproduce every metric."""
    with np.errstate(all="ignore"):
        return np.concatenate(list(map(model.logits, bags.chunks(_CHUNK))), dtype=np.float32)


def _score(model: Model, job: Job, data: Dataset, test: Array) -> dict[str, Any]:
    row: dict[str, Any] = {
        "status": "diverged",
        "n_train": len(job.labelled_rows),
        "n_test": len(test),
    }
    stored = _stored_logits(model, data.bags)
    of_training = stored if job.bags is data.bags else _stored_logits(model, job.bags)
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
        "test_labels": data.labels[test],
        "test_logits": stored[test].tolist(),
    }
