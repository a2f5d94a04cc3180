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
from hybrid.errors import InputError
from hybrid.training.job import Job
from hybrid.training.learner import fit_pack
from hybrid.training.model import Model
from hybrid.training.settings import Settings
from hybrid.types import Array
from sweeps.execute import machine
from sweeps.execute.executor import Failure, Terms
from sweeps.plan.packs import Pack
from sweeps.plan.trials import job_at, split_at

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


def attempt(pack: Pack, data: Dataset, terms: Terms) -> pa.Table | Failure:
    """An error in training fails this pack alone."""
    try:
        return run_pack(pack, data, terms)
    except bdb.BdbQuit:
        raise KeyboardInterrupt from None
    except InputError as error:
        return Failure(str(error), error.details)
    except Exception as error:
        return Failure(f"{type(error).__name__}: {error}")


def run_pack(pack: Pack, data: Dataset, terms: Terms) -> pa.Table:
    started = time.perf_counter()
    places = {trial.place[:2]: trial.place for trial in pack.trials}
    drawn = {key: split_at(place, data, terms.splits) for key, place in places.items()}
    splits = [drawn[trial.place[:2]] for trial in pack.trials]
    jobs = [
        job_at(trial.place, pack.settings[trial.cell], data, split.train)
        for trial, split in zip(pack.trials, splits, strict=True)
    ]
    described = {cell: _described(one, terms.schema) for cell, one in pack.settings.items()}
    models = fit_pack(jobs, terms.compute)
    rows = [
        {
            "trial_id": trial.id,
            **trial.place._asdict(),
            "seed": job.seed,
            **described[trial.cell],
            **_score(model, job, data, split.test),
        }
        for trial, split, job, model in zip(pack.trials, splits, jobs, models, strict=True)
    ]
    shared = {
        "dataset": pack.dataset,
        "data_checksum": data.fingerprint,
        "split_scheme": terms.splits.scheme(),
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


def _score(model: Model, job: Job, data: Dataset, test: Array) -> dict[str, Any]:
    row: dict[str, Any] = {
        "status": "diverged",
        "n_train": len(job.labelled_rows),
        "n_test": len(test),
    }
    with np.errstate(all="ignore"):
        # Scoring the logits as they are stored lets a reader reproduce every metric.
        stored = np.concatenate(list(map(model.logits, data.bags.chunks(_CHUNK))), dtype=np.float32)
    if not np.isfinite(stored).all():
        return row
    for part, bags in (("train", job.visible().labelled_rows), ("test", test)):
        outputs = stored[bags].astype(np.float64)
        scores = job.task.evaluate(outputs, data.labels[bags], model.threshold)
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
