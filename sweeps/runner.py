"""Run a study: check everything, subtract what is stored, and dispatch the rest."""

import os
import shlex
import sys
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from hybrid.data import load_dataset
from hybrid.dataset import Dataset
from hybrid.errors import InputError
from hybrid.jobs import Compute
from sweeps import console
from sweeps.manifest import Manifest
from sweeps.packs import Pack, plan_packs
from sweeps.recorder import Recorder
from sweeps.scratch import Interruption, scratch_folder
from sweeps.state import Status, repair, status_of
from sweeps.store import Store
from sweeps.study import Study, comparison_text, is_study, load_study, parse_study

PathLike = str | os.PathLike[str]
_COMPARISON_FOLDS = 5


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
    **read_options: Any,
) -> Status:
    """Train the trials of `study` that `out` lacks.

    `study` is a built-in name, a TOML file, a dictionary, or data to run the default comparison on,
    read with `read_options`. Packs that fail don't raise: see the result's `failures`.
    """
    _check_arguments(workers, pack_size, device, local=not address and not dry_run)
    tell = console.silent if quiet else console.tell
    store = Store(out)
    datasets: dict[str, Dataset] = {}
    if isinstance(study, str | os.PathLike) and not is_study(study):
        data = load_dataset(study, data_dir, **read_options)
        study, to_save = _comparison(study, data, read_options), True
        datasets[study.sources[0].name] = data
    elif read_options:
        raise InputError(
            f"{', '.join(read_options)} can't be set for a study here. Put it into the study's "
            'entry for that data set: { path = "FILE", KEY = "VALUE" }.'
        )
    else:
        study, to_save = study if isinstance(study, Study) else load_study(study), False
    manifest = resolve(study, datasets, data_dir, tell)
    store.manifest()  # refuses a folder that a later release, or something else, wrote
    if dry_run:
        return status_of(store, manifest)

    with store.claim():
        if to_save:
            _save_study(store, study, tell)
        stored = repair(store, manifest, tell)
        store.write_manifest(manifest)
        store.write_failures([])
        packs = plan_packs(manifest, stored, pack_size, gpu=device != "cpu")
        left = sum(len(pack.trials) for pack in packs)
        tell(Status(manifest.name, len(manifest.trials), len(manifest.trials) - left).counts())
        if packs:
            _train(packs, datasets, manifest, store, address, workers, Compute(device), quiet)
        return status_of(store, manifest)


def _check_arguments(workers: int | None, pack_size: int | None, device: str, local: bool) -> None:
    for flag, value in (("--workers", workers), ("--pack-size", pack_size)):
        if value is not None and value < 1:
            raise InputError(f"{flag} must be a whole number from 1 up, not {value}.")
    if device not in ("cpu", "cuda"):
        raise InputError(f"--device must be cpu or cuda, not {device!r}.")
    if device != "cpu" and local:
        from hybrid.network.trainer import check_device

        check_device(device)


def _comparison(source: PathLike, data: Dataset, read_options: dict[str, Any]) -> Study:
    data.require_classes()
    units = data.groups if data.groups is not None else range(len(data.bags))
    classes = [c for c, _ in set(zip(data.labels, units, strict=True))]
    rarest = min(classes.count(c) for c in range(len(data.classes)))
    text = comparison_text(source, read_options, folds=max(2, min(_COMPARISON_FOLDS, rarest)))
    return parse_study(text, Path.cwd(), "study.toml")


def _save_study(store: Store, study: Study, tell: Callable[[str], None]) -> None:
    """Never over a file that the user may have edited."""
    name, number = "study.toml", 1
    while store.read_text(name) not in (None, study.text):
        number += 1
        name = f"study-{number}.toml"
    store.write_text(name, study.text)
    tell(f"Saved the study as {store.location}/{name}. Edit and run it to try other settings.")


def resolve(
    study: Study,
    datasets: dict[str, Dataset],
    data_dir: PathLike | None,
    tell: Callable[[str], None],
) -> Manifest:
    """Load and check the data that `datasets` still lacks."""
    names_by_checksum: dict[str, str] = {}
    for source in study.sources:
        if source.name not in datasets:
            datasets[source.name] = load_dataset(source.source, data_dir, **source.options)
        data = datasets[source.name]
        try:
            data.require_classes()
            study.splits.check(data.labels, data.groups)
        except InputError as error:
            raise InputError(f"{source.name}: {error}") from None
        if (twin := names_by_checksum.setdefault(data.fingerprint, source.name)) != source.name:
            raise InputError(f"{twin} and {source.name} hold the same bags. List only one of them.")
        for notice in data.notices:
            tell(f"{source.name}: {notice}")
    return Manifest(
        study.name,
        study.description,
        {name: data.summary() for name, data in datasets.items()},
        study.splits,
        study.cells,
        study.report,
        study.text,
        f"hybrid-mil run {shlex.quote(study.origin)} --out DIR",
    )


def _train(
    packs: list[Pack],
    datasets: dict[str, Dataset],
    manifest: Manifest,
    store: Store,
    address: str | None,
    workers: int | None,
    compute: Compute,
    quiet: bool,
) -> None:
    from sweeps.dispatch import Placement, dispatch, ray_session

    stream = None if quiet else sys.stderr  # as it is before Ray's output is redirected
    data_bytes = sum(data.bags.instances.nbytes for data in datasets.values())
    with (
        Interruption() as interruption,
        scratch_folder() as scratch,
        ray_session(address, workers, scratch, data_bytes),
        closing(Recorder(store, packs, interruption, stream)) as recorder,
    ):
        interruption.listen()
        placement = Placement(compute, workers, bool(address), scratch)
        dispatch(packs, datasets, manifest.splits, placement, recorder)
