"""What a worker does with a pack: split, train, score, and return one row a trial."""

import time
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from threadpoolctl import threadpool_limits

from hybrid.bags import Array
from hybrid.dataset import Dataset
from hybrid.jobs import Compute, Job, Model, fit_pack
from hybrid.metrics import evaluate
from hybrid.splits import Splits, trial_seed
from sweeps import machine
from sweeps.packs import Pack
from sweeps.schema import SCHEMA


@cache
def use_one_thread() -> None:
    torch.set_num_threads(1)
    threadpool_limits(1)


def run_pack(pack: Pack, data: Dataset, splits: Splits, compute: Compute) -> pa.Table:
    started = time.perf_counter()
    places = {(trial.split_seed, trial.fold) for trial in pack.trials}
    split_at = {place: splits.split(data.labels, *place, data.groups) for place in places}
    jobs = [
        Job(
            pack.settings[trial.cell],
            data.bags,
            data.labels,
            split_at[trial.split_seed, trial.fold].train,
            len(data.classes),
            trial_seed(trial.split_seed, trial.fold),
            trial.init,
            data.groups,
        )
        for trial in pack.trials
    ]
    described = {c: {**s.in_effect(), "settings": s.canonical()} for c, s in pack.settings.items()}
    rows = [
        {
            "trial_id": trial.id,
            "split_seed": trial.split_seed,
            "fold": trial.fold,
            "init": trial.init,
            "seed": job.seed,
            **described[trial.cell],
            **_score(model, job, data, split_at[trial.split_seed, trial.fold].test),
        }
        for trial, job, model in zip(pack.trials, jobs, fit_pack(jobs, compute), strict=True)
    ]
    shared = {
        "dataset": pack.dataset,
        "data_checksum": data.fingerprint,
        "split_scheme": splits.scheme(),
        "seconds": (time.perf_counter() - started) / len(rows),
        "worker": machine.worker_name(),
        "hardware": machine.hardware(compute.device),
        "versions": machine.versions(),
    }
    return pa.Table.from_pylist([row | shared for row in rows], schema=SCHEMA)


def _score(model: Model, job: Job, data: Dataset, test: Array) -> dict[str, Any]:
    row: dict[str, Any] = {
        "status": "diverged",
        "n_train": len(job.labelled_rows),
        "n_test": len(test),
    }
    with np.errstate(all="ignore"):
        # Scoring the logits as they are stored lets a reader reproduce every metric.
        stored = model.logits(data.bags).astype(np.float32)
    if not np.isfinite(stored).all():
        return row
    for part, bags in (("train", job.visible().labelled_rows), ("test", test)):
        scores = evaluate(stored[bags].astype(np.float64), data.labels[bags], model.threshold)
        row.update({f"{part}_{metric}": value for metric, value in scores.items()})
    return row | {
        "status": "ok",
        "threshold": model.threshold,
        **model.diagnostics,
        "test_bags": test,
        "test_bag_ids": [data.bag_ids[bag] for bag in test],
        "test_labels": data.labels[test],
        "test_logits": stored[test].tolist(),
    }
