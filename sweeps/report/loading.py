"""From a store to its `Results`, with or without its study.json."""

import os

import pandas as pd

from hybrid.errors import InputError
from hybrid.tasks import DEFAULT_TASK, TASKS
from hybrid.training.stored import canonical
from sweeps.report.results import CELL, Results
from sweeps.store.folder import Store
from sweeps.store.schema import BAG_COLUMNS, FIXED, stored_settings
from sweeps.store.state import read_rows

_DIAGNOSTICS = (
    "reconstruction",
    "kl",
    "chosen",
    *(f"inner_{task.main_metric.key}" for task in TASKS),
)
_FOR_REPORTS = [*(c for c in FIXED if c not in ("card", "test_bag_ids")), *_DIAGNOSTICS]


def read_results(out: str | os.PathLike[str]) -> Results:
    """The trials of the study in `out`. `trials` is a DataFrame, with every scalar column."""
    return load_results(out, columns=None)


def load_results(out: str | os.PathLike[str], columns: list[str] | None = _FOR_REPORTS) -> Results:
    store = Store(out)
    manifest = store.manifest()
    rows, damaged = read_rows(store, manifest, columns and [*columns, *["card"] * (not manifest)])
    bag_columns = [name for name in BAG_COLUMNS if name in rows.schema.names]
    trials = rows.drop_columns(bag_columns).to_pandas()
    if manifest:
        datasets = manifest.datasets
        name_of = {data["checksum"]: name for name, data in datasets.items()}
        trials["dataset"] = trials["data_checksum"].map(name_of).astype(str)
        texts = {t.id: manifest.cells[t.cell].settings.text for t in manifest.trials}
        trials["settings"] = trials["trial_id"].map(texts).astype(str)
        wanted = [(c.dataset, c.settings.text, len(manifest.places(c))) for c in manifest.cells]
        cells = pd.DataFrame(wanted, columns=[*CELL, "wanted"])
        settings = {cell.settings.text: cell.settings for cell in manifest.cells}
    elif len(trials):
        _separate_unlike_data(trials)
        checksums = trials.groupby("dataset")["data_checksum"].first()
        tasks = trials["task"].fillna(DEFAULT_TASK.name).unique()
        if len(tasks) > 1:
            raise InputError(
                f"{out} holds trials of {' and '.join(tasks)}, and no study that says which are "
                "wanted. Run one of the studies into it again."
            )
        datasets = {name: {"checksum": own, "task": tasks[0]} for name, own in checksums.items()}
        cards = trials.groupby("settings")["card"].first()
        stored = {text: stored_settings(text, card) for text, card in cards.items()}
        trials["settings"] = trials["settings"].map({t: one.text for t, one in stored.items()})
        cells = trials.groupby(CELL).size().reset_index(name="wanted")
        settings = {one.text: one for one in stored.values()}
        for name, main in trials.groupby("dataset")["external_to"].first().dropna().items():
            datasets[name]["external_to"] = main
        for name, with_cards in trials["card"].notna().groupby(trials["dataset"]).any().items():
            datasets[name]["groups_unknown"] = not with_cards  # format 1 stored neither
    else:
        raise InputError(f"{out} holds no results. Give the folder that was the --out of a run.")
    trials = trials.drop(columns="card", errors="ignore")
    # Rows of formats 1 to 3 give the chosen candidate by what differs from the defaults.
    candidates = (one for nested in settings.values() for one in nested.stored_candidates)
    if in_full := {canonical(one.changed): one.text for one in candidates}:
        trials["chosen"] = trials.get("chosen", pd.Series(dtype=str)).replace(in_full)
    return Results(
        store, manifest, trials, rows.select(bag_columns), cells, datasets, settings, damaged
    )


def _separate_unlike_data(trials: pd.DataFrame) -> None:
    """With no study to say which rows are wanted, other data or other splits get another name."""
    for column, length in (("data_checksum", 8), ("split_scheme", None)):
        mixed = trials.groupby("dataset")[column].transform("nunique") > 1
        trials.loc[mixed, "dataset"] += " (" + trials.loc[mixed, column].str[:length] + ")"
