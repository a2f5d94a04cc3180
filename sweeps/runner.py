"""Run a study: check everything, subtract what is stored, and hand the rest to an executor."""

import json
import os
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from hybrid import allowance
from hybrid.errors import InputError
from hybrid.notices import heard_by, notify
from hybrid.reading.dataset import Dataset
from hybrid.training.job import Compute
from sweeps import console
from sweeps.execute.executor import Executor, Terms
from sweeps.execute.recorder import Recorder
from sweeps.outputs import PathLike
from sweeps.plan.cohorts import Cohort
from sweeps.plan.columns import schema_of
from sweeps.plan.default_study import default_study
from sweeps.plan.forecast import forecast
from sweeps.plan.packs import plan_packs
from sweeps.plan.study import Study, is_study, load_study
from sweeps.plan.trials import rehearse_plugins, resolve
from sweeps.store.folder import Store
from sweeps.store.manifest import Manifest
from sweeps.store.repair import Stored, archive, archive_of, repair, superseded_ids
from sweeps.store.stale import plugin_checksums
from sweeps.store.state import Status, read_rows, status_of


def run(
    study: PathLike | Mapping[str, Any] | Study,
    out: PathLike,
    *,
    workers: int | None = None,
    address: str | None = None,
    data_dir: PathLike | None = None,
    pack_size: int | None = None,
    device: str = "cpu",
    dry_run: bool = False,
    quiet: bool = False,
    plugins: Sequence[PathLike] = (),
    **read_options: Any,
) -> Status:
    """Train the trials of `study` that `out` lacks.

    `study` is a built-in name, a TOML file, a dictionary, or data to run the default comparison on,
    read with `read_options`. Packs that fail don't raise: see the result's `failures`.
    """
    _check_arguments(workers, address, pack_size, device, dry_run)
    with heard_by((lambda notice: None) if quiet else console.show):
        store = Store(out)
        earlier = store.manifest()  # refuses a folder that a later release wrote
        study, loaded = _study_of(study, data_dir, plugins, read_options)
        manifest, cells, cohorts = resolve(study, loaded, data_dir)
        rehearse_plugins(study, cohorts)
        if earlier:
            _notify_of_other_code(store, earlier, manifest)
        if dry_run:
            stored_ids = set(read_rows(store, manifest, [])[0]["trial_id"].to_pylist())
            stored_ids |= superseded_ids(store) & {trial.id for trial in manifest.trials}
            if packs := plan_packs(manifest, cells, stored_ids, pack_size):
                cores = max(1, allowance.cores() if workers is None else workers)
                notify(forecast(packs, cores, max(one.resident_bytes for one in cohorts.values())))
            return replace(status_of(store, manifest), stored=len(stored_ids))
        with store.claim():
            if study.origin is None:
                manifest = replace(manifest, command=study.command(_saved(store, study)))
            stored = _prepared(store, manifest, cohorts)
            packs = plan_packs(manifest, cells, stored.ids, pack_size, gpu=device != "cpu")
            left = sum(len(pack.trials) for pack in packs)
            notify(
                Status(manifest.name, len(manifest.trials), len(manifest.trials) - left).counts()
            )
            if packs:
                terms = Terms(schema_of(c.settings for c in study.cells), Compute(device))
                store.announce_columns([terms.schema, *stored.schemas])
                with closing(Recorder(store, packs, quiet)) as recorder:
                    _executor(address, workers).execute(packs, cohorts, terms, recorder)
            return status_of(store, manifest)


def _study_of(
    study: PathLike | Mapping[str, Any] | Study,
    data_dir: PathLike | None,
    plugins: Sequence[PathLike],
    read_options: dict[str, Any],
) -> tuple[Study, dict[str, Dataset]]:
    """With the data that had to be read to design it, by name."""
    if isinstance(study, str | os.PathLike) and not is_study(study):
        table, data = default_study(study, data_dir, read_options, plugins)
        default = load_study(table)
        return default, {default.sources[0].name: data}
    study = study if isinstance(study, Study) else load_study(study, plugins)
    if read_options:
        raise InputError(
            f"{', '.join(read_options)} can't be set for a study here. Put it into the study's "
            'entry for that data set: { path = "FILE", KEY = "VALUE" }.'
        )
    return study, {}


def _prepared(store: Store, manifest: Manifest, cohorts: Mapping[str, Cohort]) -> Stored:
    """Put away all that this study outdates, and make it the store's."""
    earlier = store.manifest()
    if earlier and earlier.algorithm != manifest.algorithm:
        archive(store, earlier)
    bag_ids = {
        cohort.checksum(name): pa.array(data.bag_ids, pa.string())
        for cohort in cohorts.values()
        for name, data in cohort.sets.items()
    }
    stored = repair(store, manifest, bag_ids)
    is_same = earlier and json.dumps(earlier.to_json()) == json.dumps(manifest.to_json())
    is_whole = all(trial.id in stored.ids for trial in manifest.trials)
    if not (is_same and is_whole) and store.remove_report():
        notify(f"Removed the report in {store.location}, as it no longer shows this study.")
    store.write_manifest(manifest)
    store.write_failures([])
    return stored


def _check_arguments(
    workers: int | None, address: str | None, pack_size: int | None, device: str, dry_run: bool
) -> None:
    for key, value, least in (("workers", workers, 0), ("pack_size", pack_size, 1)):
        if value is not None and value < least:
            raise InputError(f"`{key}` must be a whole number from {least} up, not {value}.")
    if workers == 0 and address:
        raise InputError("`workers` 0 trains in this process, so it can't go with `address`.")
    if device not in ("cpu", "cuda"):
        raise InputError(f"`device` must be cpu or cuda, not {device!r}.")
    if device != "cpu" and not address and not dry_run:
        from hybrid.engines.trainer import check_device

        check_device(device)


def _executor(address: str | None, workers: int | None) -> Executor:
    """Each takes seconds to import: one needs torch, and the other Ray."""
    if workers == 0:
        from sweeps.execute.in_process import InProcess

        return InProcess()
    from sweeps.execute.ray.executor import OnRay

    return OnRay(address, workers)


def _notify_of_other_code(store: Store, earlier: Manifest, manifest: Manifest) -> None:
    if earlier.algorithm != manifest.algorithm:
        notify(
            "Another release ran the study in this store, so all trials are trained anew. The old "
            f"ones are kept in {store.location}/{archive_of(earlier)}, which `report` can open."
        )
        return
    before, now = (dict(plugin_checksums(c.settings for c in m.cells)) for m in (earlier, manifest))
    for name, checksum in now.items():
        if before.get(name, checksum) != checksum:
            notify(f"The code of {name!r} has changed, so trials of its earlier code don't count.")


def _saved(store: Store, study: Study) -> str:
    """Give the study a file, never over one that may have been edited. Returns its path."""
    name, number = "study.toml", 1
    while (found := store.read_text(name)) is not None and not _same_study(found, study.text):
        number += 1
        name = f"study-{number}.toml"
    if found is None:
        store.write_text(name, study.text)
    notify(f"Saved the study as {store.location}/{name}. Edit and run it to try other settings.")
    return f"{store.root}/{name}" if store.is_local else name


def _same_study(one: str, other: str) -> bool:
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(one) == tomllib.loads(other)
    return False
