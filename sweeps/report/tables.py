"""The report's tables, as people read them and as numbers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from hybrid.tasks import Classification
from sweeps.report import breakdowns
from sweeps.report.analysis import Analysis
from sweeps.report.comparison_tables import file_name
from sweeps.report.document import Table
from sweeps.report.results import CELL, Results
from sweeps.report.summary import across_data_sets, mean_and_std, pooled_auc, wide_table
from sweeps.report.wording import confidence, with_interval


def text(values: pd.Series, pattern: str, scale: float = 1) -> pd.Series:
    return values.map(lambda value: "–" if np.isnan(value) else format(scale * value, pattern))


def paper_table(analysis: Analysis) -> Iterator[Table]:
    metric, summary = analysis.results.main_metric, analysis.summary
    columns = [f"{metric.column}_{part}" for part in ("mean", "low", "high")]

    def cell(row: Any) -> str:
        return with_interval(metric, *(getattr(row, column) for column in columns))

    caption = (
        f"Test {metric.heading}, with each score's own {confidence(analysis.level)} interval. Two "
        "intervals can overlap where the paired difference is clear."
    )
    data = summary[["dataset", "setting", *columns, "n", "settings"]]
    yield Table("paper", caption, across_data_sets(summary, cell), data)


def score_tables(results: Results, summary: pd.DataFrame) -> Iterator[Table]:
    main, loss = results.main_metric, results.loss_metric
    parts = [
        ("test", main),
        ("test", loss),
        ("train", loss),
        *(("test", m) for m in results.metrics),
    ]
    for part, metric in dict.fromkeys(parts):
        stem, is_test = f"{part}_{metric.key}", part == "test"
        columns = ["dataset", "setting", f"{stem}_mean", f"{stem}_std"]
        columns += ["n", "diverged", "undefined", "missing", "settings"]
        columns += [f"{stem}_low", f"{stem}_high"] * is_test
        yield Table(
            file_name(metric) if is_test else f"train-{file_name(metric)}",
            f"{'Test' if is_test else 'Training'} {metric.heading}, mean ± std over n trials.",
            wide_table(summary, metric, part),
            summary[columns],
            folded=metric != main,
        )
    if results.task is Classification and len(pooled := pooled_auc(results)):
        data = summary[["dataset", "setting", "settings", "test_auc_mean"]].join(
            pooled.rename("pooled_auc"), on=CELL
        )
        shown = {
            "Data": data["dataset"],
            "Setting": data["setting"],
            "Mean of folds": text(data["test_auc_mean"], ".1f", 100),
            "Pooled": text(data["pooled_auc"], ".1f", 100),
        }
        caption = "AUC in %: the mean of the folds' AUC, and the AUC of each repeat's folds pooled."
        yield Table("pooled-auc", caption, pd.DataFrame(shown), data, folded=True)
    if len(
        data := summary.dropna(subset="kl_mean")[
            ["dataset", "setting", "reconstruction_mean", "kl_mean"]
        ]
    ):
        shown = {
            "Data": data["dataset"],
            "Setting": data["setting"],
            "Reconstruction": text(data["reconstruction_mean"], ".4g"),
            "KL": text(data["kl_mean"], ".3g"),
        }
        caption = "The VAE's terms for a training instance and its bag's label, at z = μ."
        yield Table("vae-terms", caption, pd.DataFrame(shown), data, folded=True)


def label_table(results: Results) -> Iterator[Table]:
    if len(data := breakdowns.auc_by_label(results)):
        shown = {
            "Data": data["dataset"],
            "Setting": data["setting"],
            "Label": data["label"],
            "AUC in %": [
                f"{mean_and_std(row.auc_mean, row.auc_std, results.main_metric)} (n={row.n})"
                for row in data.itertuples()
            ],
        }
        caption = "Each label's test AUC, mean ± std over the n trials whose test bags define it."
        yield Table("auc-by-label", caption, pd.DataFrame(shown), data, folded=True)


def rank_table(results: Results, summary: pd.DataFrame) -> Iterator[Table]:
    metric = results.main_metric
    summary = summary[~summary["dataset"].isin(results.external)]
    count = summary["dataset"].nunique()
    if count > 1 and len(data := breakdowns.average_ranks(summary, metric)) > 1:
        shown = {
            "Setting": data["setting"],
            "Average rank": text(data["average_rank"], ".2f"),
            f"Mean {metric.title}": data[f"mean_{metric.key}"].map(metric.show),
        }
        caption = (
            f"Ranks by mean test {metric.title}, averaged over the {count} data "
            "sets, among the settings that ran on all their splits. The top rows are optimistic, "
            "as test scores put them there."
        )
        yield Table("ranks", caption, pd.DataFrame(shown), data)


def split_table(results: Results) -> Iterator[Table]:
    """Given splits often stand for something, such as the hospital that was left out."""
    metric = results.main_metric
    names = {
        name: data["splits"]["names"]
        for name, data in results.datasets.items()
        if data.get("splits")
    }
    trials = results.finished[results.finished["dataset"].isin(names)]
    if len(trials):
        data = (
            trials.groupby([*CELL, "fold"], sort=False)[["n_test", metric.column]]
            .mean()
            .reset_index()
        )
        data.insert(1, "setting", data.pop("settings").map(results.names))
        data.insert(2, "split", [names[row.dataset][str(row.fold)] for row in data.itertuples()])
        shown = {
            "Data": data["dataset"],
            "Setting": data["setting"],
            "Split": data["split"],
            "Test bags": data["n_test"].astype(int),
            metric.heading: data[metric.column].map(metric.show),
        }
        yield Table(
            "by-split",
            f"Test {metric.heading} on each given split.",
            pd.DataFrame(shown),
            data,
            True,
        )


def variance_table(results: Results) -> Iterator[Table]:
    metric = results.main_metric
    if len(data := breakdowns.variance_shares(results)):
        shown = {
            "Setting": data["setting"],
            "Data": data["dataset"],
            "Split's share": text(data["split_share"], ".0%"),
            "Initialisation's share": text(1 - data["split_share"], ".0%"),
            "Std from splits": data["split_std"].map(metric.show),
            "Std from initialisations": data["init_std"].map(metric.show),
        }
        yield Table(
            "variance",
            f"Where the variance of the test {metric.title} comes from.",
            pd.DataFrame(shown),
            data,
        )


def selection_table(results: Results, summary: pd.DataFrame) -> Iterator[Table]:
    metric = results.main_metric
    if len(data := breakdowns.selection_table(results, summary)):
        shown = {
            "Setting": data["setting"],
            "Data": data["dataset"],
            "Nested": data[f"nested_{metric.key}"].map(metric.show),
            "Best on test (optimistic)": data[f"best_on_test_{metric.key}"].map(metric.show),
            "Winner's inner score (optimistic)": data[f"inner_{metric.key}"].map(metric.show),
            "Most often chosen": data["most_chosen"]
            + " ("
            + text(data["chosen_share"], ".0%")
            + ")",
        }
        caption = (
            f"{metric.heading} after choosing a setting. The nested figure chose inside each "
            "training set, and is the one to expect on new bags."
        )
        yield Table("selection", caption, pd.DataFrame(shown), data)
