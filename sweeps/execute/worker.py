"""What a worker does with a pack: split, train, score, and return one row per trial."""

import bdb
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hybrid.errors import InputError
from hybrid.learners.fusion import fit_samples
from hybrid.reading.dataset import Dataset
from hybrid.samples.inputs import used
from hybrid.samples.nodes import Node
from hybrid.splits import Place, Split
from hybrid.tasks.instances import scores_of
from hybrid.training.explaining import instance_shares
from hybrid.training.job import Compute, Job
from hybrid.training.model import Model, logits_of
from hybrid.training.settings import Settings
from hybrid.types import Array
from sweeps.execute import machine
from sweeps.execute.context import Failure, RunContext
from sweeps.plan.cohorts import Cohort
from sweeps.plan.packs import Pack
from sweeps.store.manifest import Cell


class ModelKey(NamedTuple):
    settings: Settings
    place: Place


def attempt(pack: Pack, cohort: Cohort, context: RunContext) -> pa.Table | Failure:
    """Return the pack's rows or its failure, so that an error in training spares the others."""
    try:
        return run_pack(pack, cohort, context)
    except bdb.BdbQuit:
        raise KeyboardInterrupt from None
    except InputError as error:
        return Failure(str(error), error.details)
    except Exception as error:
        return Failure(f"{type(error).__name__}: {error}")


def run_pack(pack: Pack, cohort: Cohort, context: RunContext) -> pa.Table:
    """Train the pack's models, and return a row for each of its trials."""
    started, cpu_started = time.perf_counter(), time.process_time()
    splits = _checked_splits([trial.place for trial in pack.trials], cohort)
    # Trials on a data set and on its external sets share their model.
    keys = [ModelKey(pack.cells[trial.cell].settings, trial.place) for trial in pack.trials]
    jobs = {key: cohort.job(*key, splits[key.place]) for key in keys}
    compute = context.compute if pack.uses_device else Compute()
    models = dict(zip(jobs, fit_samples(list(jobs.values()), compute), strict=True))
    described = {n: _described(cell, cohort, context.schema) for n, cell in pack.cells.items()}
    tested_on = {cohort.name, *(cell.dataset for cell in pack.cells.values())}
    # An external set that split files list has the samples of its data set.
    distinct = {id(cohort.sets[name].samples): cohort.sets[name].samples for name in tested_on}
    of_samples = {key: _stored_logits(models, samples) for key, samples in distinct.items()}
    logits = {name: of_samples[id(cohort.sets[name].samples)] for name in tested_on}
    rows = []
    for trial, key in zip(pack.trials, keys, strict=True):
        name = pack.cells[trial.cell].dataset
        data = cohort.sets[name]
        if data is cohort.data:
            test = splits[trial.place].test
        else:
            test = np.flatnonzero(data.task.known(data.labels))
        scores = _score(
            models[key], jobs[key], logits[cohort.name][key], data, logits[name][key], test
        )
        identity = {"trial_id": trial.id, **trial.place._asdict(), "seed": jobs[key].seed}
        rows.append(identity | described[trial.cell] | scores)
    shared = {
        "task": cohort.data.task.name,
        "split_scheme": cohort.plan.scheme(),
        "seconds": (time.perf_counter() - started) / len(rows),
        "cpu_seconds": (time.process_time() - cpu_started) / len(rows),
        "worker": machine.worker_name(),
        "hardware": machine.hardware(compute.device),
        "versions": machine.versions(),
    }
    return pa.Table.from_pylist([row | shared for row in rows], schema=context.schema)


def _checked_splits(places: list[Place], cohort: Cohort) -> dict[Place, Split]:
    """Return each place's split. It is drawn and checked once for all of its initialisations."""
    splits = {}
    for place in dict.fromkeys(place._replace(init=0) for place in places):
        splits[place] = cohort.split(place)
        cohort.data.check_training(splits[place].train, cohort.split_name(place))
    return {place: splits[place._replace(init=0)] for place in places}


def _described(cell: Cell[Settings], cohort: Cohort, schema: pa.Schema) -> dict[str, Any]:
    """Return the columns that all rows of a cell share: its settings and its data."""
    # A plug-in's parameter that takes both text and numbers has a column of text.
    values = {
        key: str(value) if schema.field(key).type == pa.string() else value
        for key, value in cell.settings.values.items()
        if value is not None
    }
    return values | {
        "use": "+".join(used(cell.settings["use"], cohort.data.inputs)),
        "settings": cell.settings.text,
        "card": cell.settings.info.model_dump_json(),
        "dataset": cell.dataset,
        "data_checksum": cohort.checksum(cell.dataset),
        "external_to": cohort.name if cell.dataset in cohort.external else None,
    }


def _stored_logits(models: Mapping[ModelKey, Model], bags: Node) -> dict[ModelKey, Array]:
    """Round the logits as the store does, so that a reader can reproduce every metric."""
    with np.errstate(all="ignore"):
        exact = logits_of(list(models.values()), bags)
        return {key: logits.astype(np.float32) for key, logits in zip(models, exact, strict=True)}


def _score(
    model: Model, job: Job, job_logits: Array, data: Dataset, data_logits: Array, test: Array
) -> dict[str, Any]:
    """Return a trial's outcome, from the logits of all of the job's bags and all of `data`'s."""
    row: dict[str, Any] = {
        "status": "diverged",
        "n_train": len(job.labelled_rows),
        "n_test": len(test),
    }
    if model.diverged or not (np.isfinite(data_logits).all() and np.isfinite(job_logits).all()):
        return row
    trained = job.visible().labelled_rows
    parts = {
        "train": (job_logits[trained], job.labels[trained]),
        "test": (data_logits[test], data.labels[test]),
    }
    for part, (outputs, labels) in parts.items():
        scores = job.task.evaluate(outputs.astype(np.float64), labels, model.threshold)
        row.update({f"{part}_{metric}": value for metric, value in scores.items()})
    return row | {
        "status": "ok",
        "threshold": model.threshold,
        "balanced_threshold": _balanced_threshold(model, job, job.labels[trained]),
        **_of_instances(model, data, test),
        "n_parameters": model.parameters,
        "training_seconds": model.seconds,
        **model.diagnostics,
        "test_bags": test,
        "test_bag_ids": [data.bag_ids[bag] for bag in test],
        "test_groups": None if data.groups is None else data.group_numbers[test],
        **_targets(data, test),
        "test_logits": data_logits[test].tolist(),
    }


def _balanced_threshold(model: Model, job: Job, trained: Array) -> float | None:
    """A model that chose no threshold is cut at the share of its positive training bags."""
    if not job.task.targets_are_classes or job.task.outputs != 2:
        return None
    if model.threshold or job.settings["class_weight"] == "balanced":
        return model.threshold
    return float(np.diff(job.task.prior(trained))[0])


def _of_instances(model: Model, data: Dataset, test: Array) -> dict[str, Any]:
    shares = instance_shares(model, data, test) if data.recipe.instance_label_column else None
    return {} if shares is None else scores_of(shares) | {"test_instance_shares": shares.tolist()}


def _targets(data: Dataset, test: Array) -> dict[str, Any]:
    if not data.task.targets_are_classes:
        return {"test_targets": data.labels[test].reshape(len(test), -1).tolist()}
    return {"test_labels": data.labels[test]}
