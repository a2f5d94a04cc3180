"""From a store to its `Results`, with or without its study.json."""

import os
from typing import Any

import pandas as pd

from hybrid.errors import InputError
from hybrid.tasks import DEFAULT_TASK, TASKS
from hybrid.training.stored import StoredSettings, canonical
from sweeps.report.results import CELL, Results
from sweeps.store.folder import Store
from sweeps.store.manifest import Manifest
from sweeps.store.schema import BAG_COLUMNS, FIXED, stored_settings
from sweeps.store.state import read_rows

_DIAGNOSTICS = (
    "reconstruction",
    "kl",
    "chosen",
    "tried",
    *(f"inner_{task.main_metric.key}" for task in TASKS),
)
_FOR_REPORTS = [*(c for c in FIXED if c != "card"), *_DIAGNOSTICS]
# The cells, data sets and settings, as `Results` holds them.
_Study = tuple[pd.DataFrame, dict[str, dict[str, Any]], dict[str, StoredSettings]]


def read_results(out: str | os.PathLike[str]) -> Results:
    """Read the trials that a study has stored, whether or not it has finished.

    Parameters
    ----------
    out : path or str
        The study's store: the folder or the S3 address that was the `out` of its run.

    Returns
    -------
    Results
        Its ``trials`` is a DataFrame of shape (n_trials, n_columns) with every scalar column, and
        its method ``predictions`` gives one setting's scores bag by bag.
    """
    return load_results(out, columns=None)


def load_results(out: str | os.PathLike[str], columns: list[str] | None = _FOR_REPORTS) -> Results:
    """The results with these columns alone, or with all for None."""
    store = Store(out)
    manifest = store.manifest()
    if columns and not manifest:
        columns = [*columns, "card"]
    rows, damaged = read_rows(store, manifest, columns)
    bag_columns = [name for name in BAG_COLUMNS if name in rows.schema.names]
    trials = rows.drop_columns(bag_columns).to_pandas()
    cells, datasets, settings = _planned(trials, manifest) if manifest else _inferred(trials, out)
    trials = trials.drop(columns="card", errors="ignore")
    # Rows of formats 1 to 3 give the chosen candidate by what differs from the defaults.
    candidates = [c for nested in settings.values() for c in nested.stored_candidates]
    if in_full := {canonical(candidate.changed): candidate.text for candidate in candidates}:
        trials["chosen"] = trials.get("chosen", pd.Series(dtype=str)).replace(in_full)
    return Results(
        store, manifest, trials, rows.select(bag_columns), cells, datasets, settings, damaged
    )


def _planned(trials: pd.DataFrame, manifest: Manifest) -> _Study:
    """What the study wants. The trials take its names for their data sets and settings."""
    name_of = {data["checksum"]: name for name, data in manifest.datasets.items()}
    trials["dataset"] = trials["data_checksum"].map(name_of).astype(str)
    texts = {t.id: manifest.cells[t.cell].settings.text for t in manifest.trials}
    trials["settings"] = trials["trial_id"].map(texts).astype(str)
    wanted = [(c.dataset, c.settings.text, len(manifest.places(c))) for c in manifest.cells]
    settings = {cell.settings.text: cell.settings for cell in manifest.cells}
    return pd.DataFrame(wanted, columns=[*CELL, "wanted"]), manifest.datasets, settings


def _inferred(trials: pd.DataFrame, out: str | os.PathLike[str]) -> _Study:
    """What the trials alone show of their study. They take its names for data sets and settings."""
    if trials.empty:
        raise InputError(f"{out} holds no results. Give the folder that was the --out of a run.")
    tasks = trials["task"].fillna(DEFAULT_TASK.name).unique()
    if len(tasks) > 1:
        raise InputError(
            f"{out} holds trials of {' and '.join(tasks)}, and no study that says which are "
            "wanted. Run one of the studies into it again."
        )
    # With no study to say which rows are wanted, other data or other splits get another name.
    for column, length in (("data_checksum", 8), ("split_scheme", None)):
        mixed = trials.groupby("dataset")[column].transform("nunique") > 1
        trials.loc[mixed, "dataset"] += " (" + trials.loc[mixed, column].str[:length] + ")"
    datasets = {}
    firsts = trials.groupby("dataset")[["data_checksum", "card", "external_to"]].first()
    for name, first in firsts.iterrows():
        datasets[name] = {
            "checksum": first["data_checksum"],
            "task": tasks[0],
            "groups_unknown": pd.isna(first["card"]),  # format 1 stored neither
        }
        if pd.notna(first["external_to"]):
            datasets[name]["external_to"] = first["external_to"]
    infos = trials.groupby("settings")["card"].first()
    stored = {text: stored_settings(text, info) for text, info in infos.items()}
    trials["settings"] = trials["settings"].map({old: new.text for old, new in stored.items()})
    cells = trials.groupby(CELL).size().reset_index(name="wanted")
    return cells, datasets, {settings.text: settings for settings in stored.values()}
