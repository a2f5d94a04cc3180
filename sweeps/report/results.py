"""A store's trials, loaded for reporting."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hybrid.errors import InputError
from hybrid.training.stored import Card, StoredSettings
from hybrid.types import Array
from sweeps.report.naming import name_all
from sweeps.store import format_1
from sweeps.store.folder import Store
from sweeps.store.manifest import Manifest, ReportOptions
from sweeps.store.schema import BAG_COLUMNS, FIXED
from sweeps.store.state import read_rows

CELL = ["dataset", "settings"]
SPLIT = ["split_seed", "fold"]
_DIAGNOSTICS = ("reconstruction", "kl", "chosen", "inner_auc")
_COLUMNS = [*(c for c in FIXED if c not in (*BAG_COLUMNS, "card")), *_DIAGNOSTICS]


@dataclass(frozen=True, eq=False)
class Results:
    store: Store
    manifest: Manifest | None  # None where only the Parquet files were kept
    trials: pd.DataFrame
    cells: pd.DataFrame  # dataset, settings and the trials wanted, in the study's order
    datasets: dict[str, dict[str, Any]]
    settings: dict[str, StoredSettings]  # by canonical text, which is the column `settings`
    damaged: list[str]

    @cached_property
    def names(self) -> dict[str, str]:
        return name_all(self.settings)

    @cached_property
    def values(self) -> dict[str, dict[str, Any]]:
        return {canonical: one.values for canonical, one in self.settings.items()}

    @cached_property
    def finished(self) -> pd.DataFrame:
        return self.trials[self.trials["status"] == "ok"]

    @property
    def missing(self) -> int:
        return int(self.cells["wanted"].sum()) - len(self.trials)

    @property
    def options(self) -> ReportOptions:
        return self.manifest.report if self.manifest else ReportOptions()

    @cached_property
    def _scores(self) -> pa.Table:
        table, _ = read_rows(self.store, self.manifest, ["test_labels", "test_logits"])
        return table.take(pc.index_in(pa.array(self.trials["trial_id"]), table["trial_id"]))

    def test_scores(self, trials: pd.DataFrame) -> tuple[Array, Array, Array]:
        """The logits and labels of these finished trials' test bags, and how many each has."""
        rows = self._scores.take(trials.index.to_numpy())
        labels = pc.list_flatten(rows["test_labels"]).to_numpy()
        logits = pc.list_flatten(pc.list_flatten(rows["test_logits"])).to_numpy()
        return (
            logits.reshape(len(labels), -1).astype(np.float64),
            labels,
            trials["n_test"].to_numpy(),
        )


def load_results(out: str | os.PathLike[str]) -> Results:
    store = Store(out)
    manifest = store.manifest()
    rows, damaged = read_rows(store, manifest, _COLUMNS if manifest else [*_COLUMNS, "card"])
    trials = rows.to_pandas()
    if manifest:
        datasets = manifest.datasets
        name_of = {data["checksum"]: name for name, data in datasets.items()}
        trials["dataset"] = trials["data_checksum"].map(name_of).astype(str)
        each = manifest.splits.folds_per_repeat * manifest.splits.inits
        wanted = [(c.dataset, c.settings.text, c.repeats * each) for c in manifest.cells]
        cells = pd.DataFrame(wanted, columns=[*CELL, "wanted"])
        settings = {
            text: c.settings for (_, text, _), c in zip(wanted, manifest.cells, strict=True)
        }
    elif len(trials):
        _separate_unlike_data(trials)
        datasets = {
            n: {"checksum": c}
            for n, c in trials.groupby("dataset")["data_checksum"].first().items()
        }
        cells = trials.groupby(CELL).size().reset_index(name="wanted")
        settings = {
            text: _stored_settings(text, card)
            for text, card in trials.groupby("settings")["card"].first().items()
        }
    else:
        raise InputError(f"{out} holds no results. Give the folder that was the --out of a run.")
    return Results(store, manifest, trials, cells, datasets, settings, damaged)


def _stored_settings(text: str, card: str | None) -> StoredSettings:
    changed = json.loads(text)
    known = Card.model_validate_json(card) if isinstance(card, str) else format_1.card_of(changed)
    return StoredSettings(changed, known)


def _separate_unlike_data(trials: pd.DataFrame) -> None:
    """With no study to say which rows are wanted, other data or other splits get another name."""
    for column, length in (("data_checksum", 8), ("split_scheme", None)):
        mixed = trials.groupby("dataset")[column].transform("nunique") > 1
        trials.loc[mixed, "dataset"] += " (" + trials.loc[mixed, column].str[:length] + ")"
