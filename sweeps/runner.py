"""Run a study: check everything, subtract what is stored, and hand the rest to an executor."""

import os
import time
import tomllib
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from hybrid import allowance
from hybrid.errors import InputError
from hybrid.notices import heard_by, notify
from hybrid.reading.dataset import Dataset
from hybrid.training.job import Compute
from hybrid.types import PathLike
from sweeps import console
from sweeps.execute.context import RunContext
from sweeps.execute.recorder import Recorder
from sweeps.plan import budget as budgets
from sweeps.plan.cohorts import Cohort
from sweeps.plan.columns import schema_of
from sweeps.plan.default_study import default_study
from sweeps.plan.packs import Pack, plan_packs
from sweeps.plan.study import Study, is_study, load_study
from sweeps.plan.trials import rehearse_plugins, resolve
from sweeps.store.folder import Store
from sweeps.store.manifest import Manifest
from sweeps.store.repair import notify_of_other_code, prepare, reusable_ids
from sweeps.store.state import Status, status_of


class _Limit(NamedTuple):
    seconds: float
    workers: int | None
    began: float  # by `time.monotonic`


def run(
    study: PathLike | Mapping[str, Any] | Study,
    out: PathLike,
    *,
    workers: int | None = None,
    address: str | None = None,
    data_dir: PathLike | None = None,
    pack_size: int | None = None,
    device: str = "cpu",
    speedups: Sequence[str] = (),
    budget: str | float | None = None,
    dry_run: bool = False,
    quiet: bool = False,
    plugins: Sequence[PathLike] = (),
    **read_options: Any,
) -> Status:
    """Train the trials of a study that its store doesn't have yet.

    Parameters
    ----------
    study : str, path, dict or Study
        A built-in study's name, a TOML file, a dictionary with such a file's keys, or what
        `load_study` returned. Given data instead, it compares the default methods on that data.
    out : str or path
        The store for the results: a folder, or an address such as ``s3://bucket/prefix``.
    workers : int, optional
        How many packs of trials train at once. The default is one for each core that the job has.
        With 0, they train in this process, without Ray.
    address : str, optional
        The Ray cluster to run on, as ``"auto"`` or ``"HOST:PORT"``. The default is a local Ray.
    data_dir : str or path, optional
        A folder of benchmark sets. The default is ``$HYBRID_MIL_DATA``.
    pack_size : int, optional
        The number of trials in a pack. By default it is chosen from their cost.
    device : {"cpu", "cuda", "mps"}, default "cpu"
        Where networks train. Only packs of networks ask for a GPU.
    speedups : sequence of {"bf16", "graphs", "compile"}, optional
        With ``"cuda"``, whether to use mixed precision, CUDA graphs and `torch.compile`.
    budget : str or float, optional
        If `study` is data, the time to size its study to, such as ``"10m"``, or in seconds.
    dry_run : bool, default False
        Only count the trials, and estimate their time and memory. Nothing is written.
    quiet : bool, default False
        Print neither notices nor progress.
    plugins : sequence of str or path, optional
        Python files of plug-ins to load, beside those that the study names.
    **read_options
        If `study` is data, the options of `hybrid.load_dataset` that say how to read it. The option
        `external` adds a cohort to test every model on, as in a study's entry for a data set.

    Returns
    -------
    Status
        How far the study has come. A pack that fails raises nothing, but is listed in `failures`.
    """
    began, compute = time.monotonic(), Compute.checked(device, speedups)
    _check_arguments(workers, address, pack_size, compute, dry_run)
    limit = None if budget is None else _Limit(_checked_budget(budget, address), workers, began)
    with heard_by((lambda notice: None) if quiet else console.show):
        store = Store(out)
        earlier = store.manifest()  # refuses a folder that a later release wrote
        study, loaded = _study_of(study, data_dir, plugins, read_options, limit, earlier)
        manifest, cells, cohorts = resolve(study, loaded, data_dir)
        rehearse_plugins(study, cohorts)
        if earlier:
            notify_of_other_code(store, earlier, manifest)
        if dry_run:
            stored_ids = reusable_ids(store, manifest)
            if packs := plan_packs(manifest, cells, stored_ids, pack_size):
                notify(_forecast(packs, cohorts, workers))
            return replace(status_of(store, manifest), stored=len(stored_ids))
        with store.claim():
            if study.origin is None:
                manifest = replace(manifest, command=study.command(_save(store, study)))
            stored = prepare(store, manifest, _bag_ids(cohorts))
            packs = plan_packs(manifest, cells, stored.ids, pack_size, gpu=device != "cpu")
            wanted, left = len(manifest.trials), sum(len(pack.trials) for pack in packs)
            notify(Status(manifest.name, wanted, wanted - left).counts())
            if packs:
                schema = schema_of(cell.settings for cell in study.cells)
                store.announce_columns([schema, *stored.schemas])
                context = RunContext(schema, compute)
                with closing(Recorder(store, packs, quiet)) as recorder:
                    _executor(address, workers)(packs, cohorts, context, recorder)
            return status_of(store, manifest)


def _study_of(
    study: PathLike | Mapping[str, Any] | Study,
    data_dir: PathLike | None,
    plugins: Sequence[PathLike],
    read_options: dict[str, Any],
    limit: _Limit | None,
    earlier: Manifest | None,
) -> tuple[Study, dict[str, Dataset]]:
    """Return the study, and by name any data that had to be read in order to design it."""
    if isinstance(study, str | os.PathLike) and not is_study(study):
        table, data = default_study(study, data_dir, read_options, plugins)
        default = load_study(table)
        if limit:
            default = _within(limit, table, data, default, earlier)
        return default, {default.sources[0].name: data}
    if limit:
        raise InputError(
            "`budget` sizes the default study, and this one states its own size. Remove it, or "
            "give the data in place of the study."
        )
    study = study if isinstance(study, Study) else load_study(study, plugins)
    if read_options:
        raise InputError(
            f"{', '.join(read_options)} can't be set for a study here. Put it into the study's "
            'entry for that data set: { path = "FILE", KEY = "VALUE" }.'
        )
    return study, {}


def _within(
    limit: _Limit, table: dict[str, Any], data: Dataset, default: Study, earlier: Manifest | None
) -> Study:
    """Size the default study. Timings vary, so a run that resumes takes the size that it had."""
    if earlier and earlier.description == budgets.description(limit.seconds):
        before, usual = tomllib.loads(earlier.text), tomllib.loads(default.text)
        if all(before.get(key) == usual.get(key) for key in ("datasets", "plugins")):
            return load_study(before)
    workers = allowance.cores() if limit.workers is None else min(limit.workers, allowance.cores())
    return load_study(budgets.sized(table, data, limit.seconds, workers, limit.began))


def _checked_budget(budget: str | float, address: str | None) -> float:
    if address:
        raise InputError(
            "`budget` times this machine, so it can't size a study for a cluster. Remove it, and "
            "edit the study's repeats instead."
        )
    return budgets.seconds_in(budget)


def _bag_ids(cohorts: Mapping[str, Cohort]) -> dict[str, pa.Array]:
    """Return the ids of each data set's bags, by the checksum that its rows are stored with."""
    return {
        cohort.checksum(name): pa.array(data.bag_ids, pa.string())
        for cohort in cohorts.values()
        for name, data in cohort.sets.items()
    }


def _forecast(packs: list[Pack], cohorts: Mapping[str, Cohort], workers: int | None) -> str:
    """Say how much time and memory these packs are likely to need."""
    cores = min(max(1, allowance.cores() if workers is None else workers), len(packs))
    seconds = [pack.seconds for pack in packs]
    time = f"{console.duration(sum(seconds))} on one core"
    if cores > 1:
        time += f", or {console.duration(max(sum(seconds) / cores, *seconds))} on {cores}"
    data_bytes = max(cohort.resident_bytes for cohort in cohorts.values())
    memory = max(pack.memory for pack in packs) + data_bytes
    return (
        f"Estimated time: {time}. Estimated memory: {memory / 1e9:.1f} GB per worker. "
        "Either can be off by a factor of about three."
    )


def _check_arguments(
    workers: int | None, address: str | None, pack_size: int | None, compute: Compute, dry_run: bool
) -> None:
    for key, value, least in (("workers", workers, 0), ("pack_size", pack_size, 1)):
        if value is not None and value < least:
            raise InputError(f"`{key}` must be a whole number from {least} up, not {value}.")
    if workers == 0 and address:
        raise InputError("`workers` 0 trains in this process, so it can't go with `address`.")
    if compute.device != "cpu" and not address and not dry_run:
        from hybrid.engines.torch import devices

        devices.check(compute)


def _executor(
    address: str | None, workers: int | None
) -> Callable[[list[Pack], Mapping[str, Cohort], RunContext, Recorder], None]:
    """Import only the executor in use, as torch and Ray each take seconds to load."""
    if workers == 0:
        from sweeps.execute.in_process import train_in_process

        return train_in_process
    from sweeps.execute.ray.executor import train_on_ray

    return partial(train_on_ray, address=address, workers=workers)


def _save(store: Store, study: Study) -> str:
    """Give the study a file, never over one that may have been edited, and return its path."""
    name, number = "study.toml", 1
    while (saved := store.read_text(name)) is not None and not _same_study(saved, study.text):
        number += 1
        name = f"study-{number}.toml"
    if saved is None:
        store.write_text(name, study.text)
    notify(f"Saved the study as {store.location}/{name}. Edit and run it to try other settings.")
    return f"{store.root}/{name}" if store.is_local else name


def _same_study(text: str, other_text: str) -> bool:
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(text) == tomllib.loads(other_text)
    return False
