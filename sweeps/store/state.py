"""What a store holds, set against what its study wants."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from hybrid.errors import DamagedFileError, InputError
from hybrid.types import PathLike
from sweeps.console import printable
from sweeps.store import schema
from sweeps.store.folder import RESULTS, Store
from sweeps.store.manifest import Manifest


@dataclass(frozen=True)
class Status:
    """A status says how far a study has come. It prints as the command `status` does.

    Attributes
    ----------
    study : str
        The study's name.
    wanted, stored, left : int
        How many trials the study has, how many of those are stored, and how many are not.
    complete : bool
        Whether no trial is left.
    diverged : int
        How many of the stored trials diverged, and so have no scores.
    failures : list of dict
        One for each pack that failed in the latest run, with its `dataset`, its number of `trials`,
        the `cause` and, if a plug-in raised, the `traceback`.
    damaged : list of str
        The files in results/ that can't be read. The next run sets them aside.
    """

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
        causes = Counter[tuple[str, str, str]]()
        for failure in self.failures:
            key = failure["dataset"], failure["cause"], failure.get("traceback", "")
            causes[key] += failure["trials"]
        for (data, cause, traceback), count in causes.items():
            lines += [f"{count} trials on {data} failed: {cause}", *traceback.splitlines()]
        lines += [
            f"{name} is damaged or foreign; a run will set it aside." for name in self.damaged
        ]
        return "\n".join(map(printable, lines))


def read_rows(
    store: Store, manifest: Manifest | None, columns: Sequence[str] | None = None
) -> tuple[pa.Table, list[str]]:
    """Return a row for each wanted, stored trial, in the study's order, and the damaged files.

    A column that a file lacks is null there. The default is every column of any file.
    """
    asked = None if columns is None else dict.fromkeys(["trial_id", *columns])
    tables, damaged = [], []
    for name in store.names():
        try:
            if (table := store.read(name, asked)) is not None:
                tables.append(table)
        except DamagedFileError:
            damaged.append(f"{RESULTS}/{name}")
    schemas = {table.schema: None for table in tables}
    present = {name for of_file in schemas for name in of_file.names}
    absent = {
        c: schema.FIXED.get(c, pa.float64()) for c in asked or schema.FIXED if c not in present
    }
    wide = schema.unified([*schemas, pa.schema(absent)])
    tables = [wide.empty_table(), *(schema.conformed(table, wide) for table in tables)]
    rows = pa.concat_tables(tables).combine_chunks()
    tables.clear()  # or a large study would be in memory three times
    row_of = {trial: row for row, trial in enumerate(rows["trial_id"].to_pylist())}
    wanted = row_of if manifest is None else (trial.id for trial in manifest.trials)
    return rows.take(np.array([row_of[id_] for id_ in wanted if id_ in row_of], np.int64)), damaged


def require_manifest(store: Store) -> Manifest:
    manifest = store.manifest()
    if manifest is None:
        raise InputError(
            f"{store.location} holds no study. Give the folder that was the --out of a run."
        )
    return manifest


def status_of(store: Store, manifest: Manifest) -> Status:
    rows, damaged = read_rows(store, manifest, ["status"])
    return status_from(store, manifest, rows["status"].to_pylist(), damaged)


def status_from(store: Store, manifest: Manifest, states: list[str], damaged: list[str]) -> Status:
    """Count the study's trials. `states` holds the column `status` of those that are stored."""
    wanted, stored = len(manifest.trials), len(states)
    failures = store.failures() if stored < wanted else []
    return Status(manifest.name, wanted, stored, states.count("diverged"), failures, damaged)


def status(out: PathLike) -> Status:
    """Say how far the study in a store has come. This is safe during a run.

    Parameters
    ----------
    out : str or path
        The store: a folder, or an address such as ``s3://bucket/prefix``.

    Returns
    -------
    Status
        The numbers of trials that are `wanted`, `stored` and `left`, and any `failures`.
    """
    store = Store(out)
    return status_of(store, require_manifest(store))


def export(out: PathLike, target: PathLike) -> Status:
    """Copy a study's trials to a new store, with one Parquet file a data set and no host names.

    The bags' covariates are left out, and so are their subgroups that the study doesn't name.

    Parameters
    ----------
    out : str or path
        The store to copy from. Only the trials of its latest study are copied.
    target : str or path
        The new store: a folder or an ``s3://`` address that holds no results.

    Returns
    -------
    Status
        The status of the copy.
    """
    source, copy = Store(out), Store(target)
    manifest = require_manifest(source)
    rows, _ = read_rows(source, manifest)
    rows = rows.set_column(
        rows.schema.names.index("worker"), "worker", pa.nulls(len(rows), pa.string())
    )
    with copy.claim():
        if copy.names():
            raise InputError(f"{target} already holds results. Choose an empty folder.")
        copy.write_manifest(manifest.for_sharing())
        copy.publish(rows)
    return status_of(copy, manifest)
