"""Mean ± std tables. A row is one setting on one data set, so unlike trials are never pooled."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hybrid.tasks import Metric
from sweeps.console import aligned, printable
from sweeps.report.naming import shared_settings
from sweeps.report.results import CELL, Results
from sweeps.report.uneven import shares_over_all_bags
from sweeps.report.wording import joined

_MOST_PRINTED = 100


def summarise(results: Results) -> pd.DataFrame:
    """Each cell's counts of trials, and its scores' means and standard deviations.

    `n` counts the trials that have the main metric. A standard deviation divides by n − 1.
    """
    trials, main = results.trials, results.main_metric.column
    scores = [f"{part}_{metric.key}" for part in ("test", "train") for metric in results.metrics]
    ok = trials["status"] == "ok"
    counts = trials[CELL].assign(
        n=trials[main].notna(),
        diverged=~ok,
        undefined=ok & trials[main].isna(),
        stored=1,
    )
    moments = results.finished.groupby(CELL)[scores].agg(["mean", "std"])
    moments.columns = ["_".join(column) for column in moments.columns]
    for dataset in results.uneven:
        moments.update(_over_all_bags(results, dataset))
    means = results.finished.groupby(CELL)[["reconstruction", "kl", "seconds"]].mean()
    table = results.cells.join(counts.groupby(CELL).sum(), on=CELL)
    counted = ["n", "diverged", "undefined", "stored"]
    table[counted] = table[counted].fillna(0).astype(int)
    table["missing"] = table.pop("wanted") - table.pop("stored")
    table = table.join(moments, on=CELL).join(means.add_suffix("_mean"), on=CELL)
    table.insert(1, "setting", table["settings"].map(results.names))
    return table


def _over_all_bags(results: Results, dataset: str) -> pd.DataFrame:
    trials, task = results.finished_on(dataset), results.task_of(dataset)
    tested, scores = results.tested(trials), trials[CELL].copy()
    for metric in task.metrics:
        value, weight, _ = shares_over_all_bags(metric, tested, trials["settings"].to_numpy())
        is_defined = tested.total(weight) > 0
        scores[f"{metric.column}_mean"] = np.where(is_defined, tested.total(value), np.nan)
    return scores.groupby(CELL).mean()


def about_uneven_splits(results: Results) -> str:
    """What a table of test scores must add if any of them is no plain mean."""
    if not results.uneven:
        return ""
    return (
        f" The splits of {joined(results.uneven)} differ in size, so a test score there is over "
        "all bags, and a small split counts for less."
    )


def rivals_of(results: Results, summary: pd.DataFrame) -> pd.DataFrame:
    """The rows that may be a data set's best: those with the most labels and the most trials.

    A mean over fewer splits, or without the trials that diverged, is not comparable.
    """
    rivals = summary.dropna(subset=f"{results.main_metric.column}_mean")
    rivals = rivals[~rivals["dataset"].isin(results.external)]
    rivals = rivals.assign(share=rivals["settings"].map(results.labelled_fraction))
    for column in ("share", "n"):
        rivals = rivals[rivals[column] == rivals.groupby("dataset")[column].transform("max")]
    return rivals.drop(columns="share")


def highest(results: Results, summary: pd.DataFrame) -> pd.DataFrame:
    """Each data set's best row, with the number of its `rivals`, itself among them.

    An external set chooses nothing: it gets the row of the setting that its data set chose.
    """
    metric, rivals = results.main_metric, rivals_of(results, summary)
    scored = summary.dropna(subset=f"{metric.column}_mean")
    signed = (metric.sign * rivals[f"{metric.column}_mean"]).groupby(rivals["dataset"], sort=False)
    best = rivals.assign(rivals=signed.transform("size")).loc[signed.idxmax()]
    chosen = (
        scored["dataset"].map(results.external).map(best.set_index("dataset")["settings"].to_dict())
    )
    return pd.concat([best, scored[scored["settings"] == chosen].assign(rivals=0)])


def pooled_scores(results: Results) -> pd.Series:
    """The main metric of all folds together, averaged over whole repeats.

    It is for k-fold splits, and for given ones that differ in size.
    """
    schemes, is_uneven = (
        results.finished["split_scheme"],
        results.finished["dataset"].isin(results.uneven),
    )
    trials = results.finished[
        schemes.str.startswith("kfold") | (is_uneven & schemes.str.startswith("given"))
    ]
    trials = trials[~trials["dataset"].isin(results.external)]
    repeat = [*CELL, "split_seed", "init"]
    drawn = trials["split_scheme"].str.extract(r"^kfold:(\d+)")[0].astype(float)
    folds = drawn.fillna(trials.groupby("dataset")["fold"].transform("nunique"))
    trials = trials[trials.groupby(repeat)["fold"].transform("size") == folds]
    means = []
    for dataset, on_data in trials.groupby("dataset"):
        repeats, by_fold = on_data.groupby(repeat), results.tested(on_data)
        pooled = replace(by_fold, trial=repeats.ngroup().to_numpy()[by_fold.trial])
        value, weight, _ = results.task_of(dataset).shares(results.main_metric, pooled)
        scores = pd.Series(pooled.total(value), repeats.size().index)
        means.append((scores / pooled.total(weight)).groupby(CELL).mean())
    return pd.concat(means) if means else pd.Series(dtype=float)


def mean_and_std(mean: float, std: float, metric: Metric) -> str:
    return metric.show(mean) + ("" if np.isnan(std) else f" ± {metric.show(std)}")


def wide_table(summary: pd.DataFrame, metric: Metric, part: str = "test") -> pd.DataFrame:
    """A table of mean ± std as text, with n and any trials that are left out."""

    def cell(row: Any) -> str:
        if metric.may_be_undefined and part == "test":
            count, gaps = row.n, ["diverged", "undefined", "missing"]
        else:
            count, gaps = row.n + row.undefined, ["diverged", "missing"]
        notes = [f"n={count}", *(f"{getattr(row, gap)} {gap}" for gap in gaps if getattr(row, gap))]
        mean, std = (getattr(row, f"{part}_{metric.key}_{moment}") for moment in ("mean", "std"))
        return f"{mean_and_std(mean, std, metric)} ({', '.join(notes)})"

    return across_data_sets(summary, cell)


def across_data_sets(summary: pd.DataFrame, cell: Callable[[Any], str]) -> pd.DataFrame:
    """A table of each row's `cell`, with the settings down and the data sets across."""
    texts = summary[["setting", "dataset"]].assign(text=[cell(row) for row in summary.itertuples()])
    table = texts.pivot(index="setting", columns="dataset", values="text")
    table = table.loc[summary["setting"].unique(), summary["dataset"].unique()].fillna("")
    return table.rename_axis(index="Setting", columns=None).reset_index(allow_duplicates=True)


def printed_table(results: Results, summary: pd.DataFrame) -> str:
    metric = results.main_metric
    table = wide_table(summary, metric)
    lines = aligned([list(table.columns), *table.head(_MOST_PRINTED).to_numpy().tolist()])
    shared = shared_settings(results.settings.values())
    title = f"Test {metric.heading}, mean ± std" + (
        f" (where they apply, {shared})" if shared else ""
    )
    if len(table) > _MOST_PRINTED:
        lines.append(f"… and {len(table) - _MOST_PRINTED} more settings, which the report lists.")
    if results.uneven:
        lines += ["", printable(about_uneven_splits(results).lstrip())]
    return "\n".join([title + (", partial" if results.missing else ""), "", *lines])
