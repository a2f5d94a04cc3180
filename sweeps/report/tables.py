"""The report's tables, as people read them and as numbers."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from sweeps.report import comparisons
from sweeps.report.document import Table
from sweeps.report.results import CELL, Results
from sweeps.report.summary import pooled_auc, wide_table

_TITLES = {
    "test_auc": "Test AUC in %",
    "test_ce": "Test cross-entropy",
    "train_ce": "Training cross-entropy",
    "test_pr_auc": "Test PR AUC (average precision) in %",
    "test_accuracy": "Test accuracy in %",
    "test_balanced_accuracy": "Test balanced accuracy in %",
}


def text(values: pd.Series, pattern: str, scale: float = 1) -> pd.Series:
    return values.map(lambda value: "–" if np.isnan(value) else format(scale * value, pattern))


def score_tables(results: Results, summary: pd.DataFrame) -> Iterator[Table]:
    for metric, title in _TITLES.items():
        name, is_main = metric.removeprefix("test_").replace("_", "-"), metric == "test_auc"
        columns = [
            "dataset",
            "setting",
            f"{metric}_mean",
            f"{metric}_std",
            "n",
            "diverged",
            "undefined",
            "missing",
            "settings",
        ]
        caption = f"{title}, mean ± std over n trials."
        yield Table(
            name, caption, wide_table(summary, metric), summary[columns], folded=not is_main
        )
    if len(pooled := pooled_auc(results)):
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


def comparison_table(data: pd.DataFrame, metric: str, level: float) -> Table:
    is_auc = metric == "auc"
    pattern, scale = ("+.1f", 100) if is_auc else ("+.2f", 1)
    shown = {
        "Setting": data["setting"],
        "Data": data["dataset"],
        "Verdict": data["verdict"],
        "Difference": text(data["difference"], pattern, scale),
        f"{100 * (1 - level):g}% interval": text(data["low"], pattern, scale)
        + " to "
        + text(data["high"], pattern, scale),
        "p (Holm)": text(data["p_holm"], ".2g"),
        "Splits": data["splits"],
        "Baseline": data["baseline"],
    }
    caption = (
        "Differences in test AUC, in points."
        if is_auc
        else "Differences in test cross-entropy. Lower is better."
    )
    return Table(f"differences-{metric}", caption, pd.DataFrame(shown), data, folded=not is_auc)


def rank_table(results: Results, summary: pd.DataFrame) -> Iterator[Table]:
    if len(results.datasets) > 1 and len(data := comparisons.average_ranks(summary)) > 1:
        shown = {
            "Setting": data["setting"],
            "Average rank": text(data["average_rank"], ".2f"),
            "Mean AUC": text(data["mean_auc"], ".1f", 100),
        }
        caption = (
            f"Ranks by mean test AUC, averaged over the {len(results.datasets)} data sets, "
            "among the settings that ran on all. The top rows are optimistic, as test scores put "
            "them there."
        )
        yield Table("ranks", caption, pd.DataFrame(shown), data)


def variance_table(results: Results) -> Iterator[Table]:
    if len(data := comparisons.variance_shares(results)):
        shown = {
            "Setting": data["setting"],
            "Data": data["dataset"],
            "Split's share": text(data["split_share"], ".0%"),
            "Initialisation's share": text(1 - data["split_share"], ".0%"),
            "Std from splits": text(data["split_std"], ".1f", 100),
            "Std from initialisations": text(data["init_std"], ".1f", 100),
        }
        yield Table(
            "variance", "Where the variance of the test AUC comes from.", pd.DataFrame(shown), data
        )


def selection_table(results: Results, summary: pd.DataFrame) -> Iterator[Table]:
    if len(data := comparisons.selection_table(results, summary)):
        shown = {
            "Setting": data["setting"],
            "Data": data["dataset"],
            "Nested": text(data["nested_auc"], ".1f", 100),
            "Best on test (optimistic)": text(data["best_on_test_auc"], ".1f", 100),
            "Winner's inner score (optimistic)": text(data["inner_auc"], ".1f", 100),
            "Most often chosen": data["most_chosen"]
            + " ("
            + text(data["chosen_share"], ".0%")
            + ")",
        }
        caption = (
            "AUC in % after choosing a setting. The nested figure chose inside each training set, "
            "and is the one to expect on new bags."
        )
        yield Table("selection", caption, pd.DataFrame(shown), data)
