"""Further views of the main metric: by rank, by label, by source of variance, after selection."""

import numpy as np
import pandas as pd

from hybrid.tasks import Metric
from hybrid.tasks.multilabel import BY_LABEL
from hybrid.training.stored import canonical
from sweeps.report.naming import name_all
from sweeps.report.results import CELL, SPLIT, Results
from sweeps.statistics.variance import variance_components


def average_ranks(summary: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Among the settings that have the most trials on every data set. Rank 1 is the best."""
    complete = summary[summary["n"] == summary.groupby("dataset")["n"].transform("max")]
    means = complete.pivot(
        index="setting", columns="dataset", values=f"{metric.column}_mean"
    ).dropna()
    lowest_first = not metric.higher_is_better
    ranks = means.rank(ascending=lowest_first).mean(axis=1)
    table = pd.DataFrame({"average_rank": ranks, f"mean_{metric.key}": means.mean(axis=1)})
    return table.sort_values(list(table), ascending=[True, lowest_first]).reset_index()


def variance_shares(results: Results) -> pd.DataFrame:
    """For settings with several initialisations a split: where its variance comes from."""
    rows = []
    if results.finished["init"].nunique() > 1:
        for (dataset, settings), trials in results.finished.groupby(CELL, sort=False):
            scores = (
                trials.pivot(index=SPLIT, columns="init", values=results.main_metric.column)
                .dropna()
                .to_numpy()
            )
            if min(scores.shape) > 1:
                split, init = variance_components(scores)
                share = split / (split + init) if split + init else np.nan
                rows.append((dataset, results.names[settings], split**0.5, init**0.5, share))
    return pd.DataFrame(
        rows, columns=["dataset", "setting", "split_std", "init_std", "split_share"]
    )


def auc_by_label(results: Results) -> pd.DataFrame:
    """Empty unless the task has several labels."""
    column, parts = f"test_{BY_LABEL}", [pd.DataFrame()]
    for (dataset, settings), trials in results.finished.dropna(subset=column).groupby(
        CELL, sort=False
    ):
        areas = pd.DataFrame(np.stack(trials[column].tolist()))
        own = {"dataset": dataset, "setting": results.names[settings]}
        own["label"] = results.output_names(dataset)
        moments = {"auc_mean": areas.mean(), "auc_std": areas.std(), "n": areas.count()}
        parts.append(pd.DataFrame(own | moments | {"settings": settings}))
    return pd.concat(parts, ignore_index=True)


def selection_table(results: Results, summary: pd.DataFrame) -> pd.DataFrame:
    """Nested selection's score, beside the two figures that picking a winner inflates."""
    metric, rows = results.main_metric, []
    means = summary.set_index(CELL)[f"{metric.column}_mean"]
    nested = results.finished.dropna(subset="chosen")
    for (dataset, settings), trials in nested.groupby(CELL, sort=False):
        own = results.settings[settings]
        fraction = {"labelled_fraction": own["labelled_fraction"]}
        alone = [(dataset, canonical(c.named | fraction)) for c in own.stored_candidates]
        favourite = trials["chosen"].value_counts()
        rows.append(
            {
                "dataset": dataset,
                "setting": results.names[settings],
                f"nested_{metric.key}": means[dataset, settings],
                f"best_on_test_{metric.key}": metric.sign
                * (metric.sign * means.reindex(alone)).max(),
                f"inner_{metric.key}": trials[f"inner_{metric.key}"].mean(),
                "most_chosen": name_all({c.text: c for c in own.stored_candidates})[
                    favourite.index[0]
                ],
                "chosen_share": favourite.iloc[0] / len(trials),
            }
        )
    return pd.DataFrame(rows)
