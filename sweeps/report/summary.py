"""Mean ± std tables. A row is one setting on one data set, so unlike trials are never pooled."""

import numpy as np
import pandas as pd

from hybrid.tasks import Classification
from hybrid.tasks.metrics import one_against_rest, roc_auc
from sweeps.console import printable
from sweeps.report.naming import shared_settings
from sweeps.report.results import CELL, Results

SCORES = [f"{part}_{m.key}" for part in ("test", "train") for m in Classification.metrics]
_MOST_PRINTED = 100


def summarise(results: Results) -> pd.DataFrame:
    """`n` counts the trials that have an AUC. The standard deviation divides by n − 1."""
    trials = results.trials
    ok = trials["status"] == "ok"
    counts = trials[CELL].assign(
        n=trials["test_auc"].notna(),
        diverged=~ok,
        undefined=ok & trials["test_auc"].isna(),
        stored=1,
    )
    moments = results.finished.groupby(CELL)[SCORES].agg(["mean", "std"])
    moments.columns = ["_".join(column) for column in moments.columns]
    means = results.finished.groupby(CELL)[["reconstruction", "kl", "seconds"]].mean()
    table = results.cells.join(counts.groupby(CELL).sum(), on=CELL)
    counted = ["n", "diverged", "undefined", "stored"]
    table[counted] = table[counted].fillna(0).astype(int)
    table["missing"] = table.pop("wanted") - table.pop("stored")
    table = table.join(moments, on=CELL).join(means.add_suffix("_mean"), on=CELL)
    table.insert(1, "setting", table["settings"].map(results.names))
    return table


def pooled_auc(results: Results) -> pd.Series:
    """For k-fold splits: the AUC of all folds' test bags together, averaged over whole repeats."""
    trials = results.finished[results.finished["split_scheme"].str.startswith("kfold")]
    repeat = [*CELL, "split_seed", "init"]
    folds = trials["split_scheme"].map(lambda scheme: int(scheme.split(":")[1]))
    trials = trials[trials.groupby(repeat)["fold"].transform("size") == folds].sort_values(repeat)
    areas = {}
    for _, of_data in trials.groupby("dataset"):
        logits, labels, _ = results.test_scores(of_data)
        sizes = of_data.groupby(repeat, sort=False)["n_test"].sum()
        for key, size, stop in zip(sizes.index, sizes, sizes.cumsum(), strict=True):
            areas[key] = one_against_rest(
                roc_auc, logits[stop - size : stop], labels[stop - size : stop]
            )
    if not areas:
        return pd.Series(dtype=float)
    return pd.Series(areas, dtype=float).rename_axis(repeat).groupby(CELL).mean()


def mean_and_std(mean: float, std: float, metric: str) -> str:
    if np.isnan(mean):
        return "–"
    scale, digits = (1, 2) if metric.endswith("_ce") else (100, 1)
    spread = "" if np.isnan(std) else f" ± {scale * std:.{digits}f}"
    return f"{scale * mean:.{digits}f}{spread}"


def wide_table(summary: pd.DataFrame, metric: str = "test_auc") -> pd.DataFrame:
    """Settings down and data sets across, as text, with n and any trial that it leaves out."""
    needs_two_classes = metric.endswith("auc")

    def cell(row: pd.Series) -> str:
        gaps = ["diverged", *["undefined"] * needs_two_classes, "missing"]
        count = row.n + (0 if needs_two_classes else row.undefined)
        notes = [f"n={count}", *(f"{getattr(row, gap)} {gap}" for gap in gaps if getattr(row, gap))]
        value = mean_and_std(getattr(row, f"{metric}_mean"), getattr(row, f"{metric}_std"), metric)
        return f"{value} ({', '.join(notes)})"

    texts = summary[["setting", "dataset"]].assign(text=[cell(row) for row in summary.itertuples()])
    table = texts.pivot(index="setting", columns="dataset", values="text")
    table = table.loc[summary["setting"].unique(), summary["dataset"].unique()].fillna("")
    return table.rename_axis(index="Setting", columns=None).reset_index(allow_duplicates=True)


def printed_table(results: Results) -> str:
    table = wide_table(summarise(results))
    shown = [list(table.columns), *table.head(_MOST_PRINTED).to_numpy().tolist()]
    rows = [[printable(cell) for cell in row] for row in shown]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    shared = shared_settings(results.settings.values())
    title = "Test AUC in %, mean ± std" + (f" ({shared})" if shared else "")
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if len(table) > _MOST_PRINTED:
        lines.append(f"… and {len(table) - _MOST_PRINTED} more settings, which the report lists.")
    return "\n".join([title + (", partial" if results.missing else ""), "", *lines])
