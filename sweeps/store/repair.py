"""Put a store in order before a run."""

from typing import NamedTuple

import pyarrow as pa

from sweeps.console import Tell
from sweeps.store.folder import RESULTS, SET_ASIDE, SUPERSEDED, DamagedFileError, Store
from sweeps.store.manifest import Manifest


class Stored(NamedTuple):
    ids: set[str]
    schemas: list[pa.Schema]


def repair(store: Store, manifest: Manifest, tell: Tell) -> Stored:
    """Leave one sound row a trial in results/, deleting nothing."""
    current = {data["checksum"] for data in manifest.datasets.values()}
    for name in store.names(SUPERSEDED):
        try:
            old = store.read(name, ["data_checksum"], SUPERSEDED)
        except DamagedFileError:
            continue
        if old and old["data_checksum"][0].as_py() in current:
            store.move(name, SUPERSEDED, RESULTS)

    stored: set[str] = set()
    schemas: list[pa.Schema] = []
    superseded: dict[str, int] = {}
    for name in store.names():
        try:
            rows = store.read(name)
        except DamagedFileError as error:
            store.move(name, RESULTS, SET_ASIDE)
            tell(f"Moved {RESULTS}/{name} to {SET_ASIDE}/: {error}. Missing trials run again.")
            continue
        if rows is not None and rows.schema not in schemas:
            schemas.append(rows.schema)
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
    return Stored(stored, schemas)
