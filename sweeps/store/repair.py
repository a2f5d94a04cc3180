"""Put a store in order before a run."""

from collections.abc import Mapping
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from sweeps.console import Tell
from sweeps.store.folder import RESULTS, SET_ASIDE, SUPERSEDED, Store
from sweeps.store.manifest import Manifest
from sweeps.store.result_file import DamagedFileError


class Stored(NamedTuple):
    ids: set[str]
    schemas: list[pa.Schema]


def repair(store: Store, manifest: Manifest, bag_ids: Mapping[str, pa.Array], tell: Tell) -> Stored:
    """Leave one sound row a trial in results/, deleting nothing. `bag_ids` are by checksum."""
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
    with_new_ids: set[str] = set()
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
        if (own := bag_ids.get(rows["data_checksum"][0].as_py())) and (
            renamed := _with_ids(rows, own)
        ):
            store.write_rows(name, rows := renamed)
            with_new_ids.add(dataset)
        if not stored.isdisjoint(ids):
            store.move(name, RESULTS, SET_ASIDE)
            tell(f"Moved {RESULTS}/{name} to {SET_ASIDE}/: it repeats trials of another file.")
            if new := rows.filter([id_ not in stored for id_ in ids]):
                store.publish(new)
        stored.update(ids)
    for dataset, count in superseded.items():
        tell(f"The data of {dataset} has changed. Moved its {count} old trials to {SUPERSEDED}/.")
    for dataset in sorted(with_new_ids):
        tell(f"The bags of {dataset} have new ids. Its stored trials now carry those.")
    return Stored(stored, schemas)


def _with_ids(rows: pa.Table, bag_ids: pa.Array) -> pa.Table | None:
    """None if they have these ids already. A checksum leaves ids out, as they change no score."""
    bags = rows["test_bags"].combine_chunks()
    ids = bag_ids.take(bags.values)
    if ids.equals(pc.list_flatten(rows["test_bag_ids"]).combine_chunks()):
        return None
    column = pa.ListArray.from_arrays(bags.offsets, ids, mask=bags.is_null())
    return rows.set_column(rows.schema.names.index("test_bag_ids"), "test_bag_ids", column)
