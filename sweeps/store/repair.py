"""Put a store in order before a run."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from hybrid.notices import notify
from sweeps.store import stale
from sweeps.store.folder import RESULTS, SET_ASIDE, SUPERSEDED, Store
from sweeps.store.manifest import Manifest
from sweeps.store.result_file import DamagedFileError


class Stored(NamedTuple):
    ids: set[str]
    schemas: list[pa.Schema]


def repair(store: Store, manifest: Manifest, bag_ids: Mapping[str, pa.Array]) -> Stored:
    """Leave one sound row a trial in results/, deleting nothing. `bag_ids` are by checksum."""
    staleness = stale.Staleness(manifest)
    wanted = {trial.id for trial in manifest.trials}
    for name, ids in _superseded(store):
        if not wanted.isdisjoint(ids):
            store.move(name, SUPERSEDED, RESULTS)
    stored: set[str] = set()
    schemas: list[pa.Schema] = []
    with_new_ids: set[str] = set()
    superseded = Counter[str]()
    for name in store.names():
        try:
            rows = store.read(name)
        except DamagedFileError as error:
            store.move(name, RESULTS, SET_ASIDE)
            notify(f"Moved {RESULTS}/{name} to {SET_ASIDE}/: {error}. Missing trials run again.")
            continue
        if rows is not None and rows.schema not in schemas:
            schemas.append(rows.schema)
        if not rows:
            continue
        changes = staleness.changes(rows)
        superseded.update(filter(None, changes))
        if all(changes):
            store.move(name, RESULTS, SUPERSEDED)
            continue
        if any(changes):
            store.publish(rows.filter(list(map(bool, changes))), SUPERSEDED)
            store.write_rows(name, rows := rows.filter([not change for change in changes]))
        ids, dataset = rows["trial_id"].to_pylist(), rows["dataset"][0].as_py()
        if (own := bag_ids.get(rows["data_checksum"][0].as_py())) and (
            renamed := _with_ids(rows, own)
        ):
            store.write_rows(name, rows := renamed)
            with_new_ids.add(dataset)
        if not stored.isdisjoint(ids):
            store.move(name, RESULTS, SET_ASIDE)
            notify(f"Moved {RESULTS}/{name} to {SET_ASIDE}/: it repeats trials of another file.")
            if new := rows.filter([id_ not in stored for id_ in ids]):
                store.publish(new)
        stored.update(ids)
    for change, count in superseded.items():
        notify(f"{change}. Moved {count} old trials to {SUPERSEDED}/.")
    for dataset in sorted(with_new_ids):
        notify(f"The bags of {dataset} have new ids. Its stored trials now carry those.")
    return Stored(stored, schemas)


def _superseded(store: Store) -> Iterator[tuple[str, list[str]]]:
    """Each file's name, and its trials' ids."""
    for name in store.names(SUPERSEDED):
        with suppress(DamagedFileError):
            if rows := store.read(name, ["trial_id"], SUPERSEDED):
                yield name, rows["trial_id"].to_pylist()


def superseded_ids(store: Store) -> set[str]:
    """Trials that a run would bring back if it wanted them."""
    return {trial for _, ids in _superseded(store) for trial in ids}


def archive_of(earlier: Manifest) -> str:
    """The folder that keeps a study of another release, as a store of its own."""
    return f"{SUPERSEDED}/version-{earlier.algorithm}"


def archive(store: Store, earlier: Manifest) -> None:
    folder = archive_of(earlier)
    store.write_text(f"{folder}/study.json", store.read_text("study.json") or "")
    for name in store.names():
        store.move(name, RESULTS, f"{folder}/{RESULTS}")


def _with_ids(rows: pa.Table, bag_ids: pa.Array) -> pa.Table | None:
    """None if they have these ids already. A checksum leaves ids out, as they change no score."""
    bags = rows["test_bags"].combine_chunks()
    ids = bag_ids.take(bags.values)
    if ids.equals(pc.list_flatten(rows["test_bag_ids"]).combine_chunks()):
        return None
    column = pa.ListArray.from_arrays(bags.offsets, ids, mask=bags.is_null())
    return rows.set_column(rows.schema.names.index("test_bag_ids"), "test_bag_ids", column)
