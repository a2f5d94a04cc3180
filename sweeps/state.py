"""What a store holds, set against what its study wants."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from hybrid.errors import InputError
from sweeps.console import printable
from sweeps.manifest import Manifest
from sweeps.schema import SCHEMA
from sweeps.store import RESULTS, SET_ASIDE, SUPERSEDED, DamagedFileError, Store


@dataclass(frozen=True)
class Status:
    study: str
    wanted: int
    stored: int
    diverged: int = 0
    failures: list[dict[str, Any]] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)

    @property
    def left(self) -> int:
        return self.wanted - self.stored

    @property
    def complete(self) -> bool:
        return not self.left

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "left": self.left, "complete": self.complete}

    def counts(self) -> str:
        return f"{self.study}: {self.wanted} trials wanted, {self.stored} stored, {self.left} left"

    def __str__(self) -> str:
        lines = [f"{self.counts()} ({'complete' if self.complete else 'partial'})"]
        if self.diverged:
            lines.append(f"{self.diverged} of the stored trials diverged.")
        causes: dict[tuple[str, str], int] = {}
        for failure in self.failures:
            key = failure["dataset"], failure["cause"]
            causes[key] = causes.get(key, 0) + failure["trials"]
        lines += [f"{n} trials on {data} failed: {cause}" for (data, cause), n in causes.items()]
        lines += [
            f"{name} is damaged or foreign; a run will set it aside." for name in self.damaged
        ]
        return "\n".join(map(printable, lines))


def read_rows(
    store: Store, manifest: Manifest | None, columns: Sequence[str]
) -> tuple[pa.Table, list[str]]:
    """One row for each stored trial that is wanted, in the study's order, and the damaged files."""
    columns = list(dict.fromkeys(["trial_id", *columns]))
    tables, damaged = [SCHEMA.empty_table().select(columns)], []
    for name in store.names():
        try:
            if (table := store.read(name, columns)) is not None:
                tables.append(table.cast(tables[0].schema))
        except DamagedFileError:
            damaged.append(f"{RESULTS}/{name}")
    rows = pa.concat_tables(tables).combine_chunks()
    place = {trial: row for row, trial in enumerate(rows["trial_id"].to_pylist())}
    wanted = place if manifest is None else (trial.id for trial in manifest.trials)
    return rows.take(np.array([place[id_] for id_ in wanted if id_ in place], np.int64)), damaged


def require_manifest(store: Store) -> Manifest:
    manifest = store.manifest()
    if manifest is None:
        raise InputError(
            f"{store.location} holds no study. Give the folder that was the --out of a run."
        )
    return manifest


def status_of(store: Store, manifest: Manifest) -> Status:
    rows, damaged = read_rows(store, manifest, ["status"])
    diverged = rows["status"].to_pylist().count("diverged")
    failures = store.failures() if len(rows) < len(manifest.trials) else []
    return Status(manifest.name, len(manifest.trials), len(rows), diverged, failures, damaged)


def status(out: str | os.PathLike[str]) -> Status:
    """How far the study in `out` has come. Safe to call during a run."""
    store = Store(out)
    return status_of(store, require_manifest(store))


def repair(store: Store, manifest: Manifest, tell: Callable[[str], None]) -> set[str]:
    """Leave one sound row a trial in results/, deleting nothing. Returns the stored ids."""
    current = {data["checksum"] for data in manifest.datasets.values()}
    for name in store.names(SUPERSEDED):
        try:
            old = store.read(name, ["data_checksum"], SUPERSEDED)
        except DamagedFileError:
            continue
        if old and old["data_checksum"][0].as_py() in current:
            store.move(name, SUPERSEDED, RESULTS)

    stored: set[str] = set()
    superseded: dict[str, int] = {}
    for name in store.names():
        try:
            rows = store.read(name)
        except DamagedFileError as error:
            store.move(name, RESULTS, SET_ASIDE)
            tell(f"Moved {RESULTS}/{name} to {SET_ASIDE}/: {error}. Missing trials run again.")
            continue
        if not rows:
            continue
        ids, dataset = rows["trial_id"].to_pylist(), rows["dataset"][0].as_py()
        if dataset in manifest.datasets and rows["data_checksum"][0].as_py() not in current:
            store.move(name, RESULTS, SUPERSEDED)
            superseded[dataset] = superseded.get(dataset, 0) + len(rows)
            continue
        if not stored.isdisjoint(ids):
            store.move(name, RESULTS, SET_ASIDE)
            tell(f"Moved {RESULTS}/{name} to {SET_ASIDE}/: it repeats trials of another file.")
            if new := rows.filter([id_ not in stored for id_ in ids]):
                store.publish(new)
        stored.update(ids)
    for dataset, count in superseded.items():
        tell(f"The data of {dataset} has changed. Moved its {count} old trials to {SUPERSEDED}/.")
    return stored


def export(out: str | os.PathLike[str], target: str | os.PathLike[str]) -> Status:
    """Copy a study's trials to a new store with one Parquet file a data set, and no host names."""
    source, copy = Store(out), Store(target)
    manifest = require_manifest(source)
    rows, _ = read_rows(source, manifest, SCHEMA.names)
    rows = rows.set_column(SCHEMA.names.index("worker"), "worker", pa.nulls(len(rows), pa.string()))
    with copy.claim():
        if copy.names():
            raise InputError(f"{target} already holds results. Choose an empty folder.")
        copy.write_manifest(manifest)
        checksums = rows["data_checksum"].to_numpy()
        for checksum in dict.fromkeys(checksums):
            copy.publish(rows.filter(checksums == checksum))
    return status_of(copy, manifest)
