"""Put a store in order before a run. Nothing is deleted: what must go is moved out of results/."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from hybrid.errors import DamagedFileError
from hybrid.notices import notify
from sweeps.store.folder import RESULTS, SET_ASIDE, SUPERSEDED, Store
from sweeps.store.manifest import Manifest
from sweeps.store.stale import Staleness, plugin_checksums
from sweeps.store.state import read_rows


class Stored(NamedTuple):
    ids: set[str]  # of the trials in results/
    schemas: list[pa.Schema]  # of its files


def notify_of_other_code(store: Store, earlier: Manifest, manifest: Manifest) -> None:
    """Say so if the store's earlier study ran with another release, or with other plug-ins."""
    if earlier.algorithm != manifest.algorithm:
        notify(
            "Another release ran the study in this store, so all trials are trained anew. The old "
            f"ones are kept in {store.location}/{_archive_of(earlier)}, which `report` can open."
        )
        return
    before, now = (dict(plugin_checksums(c.settings for c in m.cells)) for m in (earlier, manifest))
    for name, checksum in now.items():
        if before.get(name, checksum) != checksum:
            notify(f"The code of {name!r} has changed, so trials of its earlier code don't count.")


def reusable_ids(store: Store, manifest: Manifest) -> set[str]:
    """Return the study's trials that `prepare` would keep or bring back, and change nothing."""
    superseded = {trial for _, ids in _superseded(store) for trial in ids}
    rows, _ = read_rows(store, manifest, [])
    return {*rows["trial_id"].to_pylist(), *(t.id for t in manifest.trials if t.id in superseded)}


def prepare(store: Store, manifest: Manifest, bag_ids: Mapping[str, pa.Array]) -> Stored:
    """Put away all that a study outdates, and make it the store's. `bag_ids` are by checksum."""
    earlier = store.manifest()
    if earlier and earlier.algorithm != manifest.algorithm:
        archive = _archive_of(earlier)
        store.write_text(f"{archive}/study.json", store.read_text("study.json") or "")
        for name in store.names():
            store.move(name, RESULTS, f"{archive}/{RESULTS}")
    stored = _repair(store, manifest, bag_ids)
    is_same = earlier and json.dumps(earlier.to_json()) == json.dumps(manifest.to_json())
    is_whole = all(trial.id in stored.ids for trial in manifest.trials)
    if not (is_same and is_whole) and store.remove_report():
        notify(f"Removed the report in {store.location}, as it no longer shows this study.")
    store.write_manifest(manifest)
    store.write_failures([])
    return stored


def _repair(store: Store, manifest: Manifest, bag_ids: Mapping[str, pa.Array]) -> Stored:
    """Leave one sound, current row for each trial in results/."""
    staleness = Staleness(manifest)
    wanted = {trial.id for trial in manifest.trials}
    for name, ids in _superseded(store):
        if not wanted.isdisjoint(ids):
            store.move(name, SUPERSEDED, RESULTS)
    stored: set[str] = set()
    schemas: list[pa.Schema] = []
    rescued: list[pa.Table] = []  # the other rows of files that repeat some trials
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
        # Rows of other data, splits or code are put away.
        changes = staleness.changes(rows)
        superseded.update(filter(None, changes))
        if all(changes):
            store.move(name, RESULTS, SUPERSEDED)
            continue
        if any(changes):
            store.publish(rows.filter(list(map(bool, changes))), SUPERSEDED)
            store.write_rows(name, rows := rows.filter([not change for change in changes]))
        # Bags that were renamed get their new ids.
        current_bag_ids = bag_ids.get(rows["data_checksum"][0].as_py())
        if current_bag_ids and (renamed := _with_ids(rows, current_bag_ids)):
            store.write_rows(name, rows := renamed)
            with_new_ids.add(rows["dataset"][0].as_py())
        # A trial counts once, in the first file that has it.
        ids = rows["trial_id"].to_pylist()
        if not stored.isdisjoint(ids):
            store.move(name, RESULTS, SET_ASIDE)
            notify(f"Moved {RESULTS}/{name} to {SET_ASIDE}/: it repeats trials of another file.")
            if new := rows.filter([id_ not in stored for id_ in ids]):
                rescued.append(new)
        stored.update(ids)
    # Only now, as they may get the name of a later file, which would then count as a repeat.
    for rows in rescued:
        store.publish(rows)
    for change, count in superseded.items():
        notify(f"{change}. Moved {count} old trials to {SUPERSEDED}/.")
    for dataset in sorted(with_new_ids):
        notify(f"The bags of {dataset} have new ids. Its stored trials now carry those.")
    return Stored(stored, schemas)


def _superseded(store: Store) -> Iterator[tuple[str, list[str]]]:
    """Yield the name of each sound file in superseded/, with its trials' ids."""
    for name in store.names(SUPERSEDED):
        with suppress(DamagedFileError):
            if rows := store.read(name, ["trial_id"], SUPERSEDED):
                yield name, rows["trial_id"].to_pylist()


def _archive_of(earlier: Manifest) -> str:
    """Name the folder that keeps a study of another release, as a store of its own."""
    return f"{SUPERSEDED}/version-{earlier.algorithm}"


def _with_ids(rows: pa.Table, bag_ids: pa.Array) -> pa.Table | None:
    """Give the rows' test bags these ids, or return None if they have them already.

    A data set's checksum leaves the ids out, as they change no score.
    """
    bags = rows["test_bags"].combine_chunks()
    ids = bag_ids.take(bags.values)
    if ids.equals(pc.list_flatten(rows["test_bag_ids"]).combine_chunks()):
        return None
    column = pa.ListArray.from_arrays(bags.offsets, ids, mask=bags.is_null())
    return rows.set_column(rows.schema.names.index("test_bag_ids"), "test_bag_ids", column)
