"""The report's tables of scores, as people read them and as numbers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from hybrid.tasks import Metric
from hybrid.training.stored import canonical
from sweeps.report.analysis import Analysis
from sweeps.report.document import Table
from sweeps.report.naming import name_all
from sweeps.report.results import CELL, SPLIT, Results
from sweeps.report.searches import of_searches
from sweeps.report.summary import (
    about_uneven_splits,
    across_data_sets,
    mean_and_std,
    pooled_scores,
    wide_table,
)
from sweeps.report.wording import confidence, file_name, with_interval
from sweeps.statistics.estimates import variance_components
from sweeps.statistics.intervals import BETTER


def of_scores(analysis: Analysis) -> Iterator[Table]:
    """Every table of scores that the study has the trials for, in the report's order."""
    results, summary = analysis.results, analysis.summary
    yield _for_a_paper(analysis)
    yield from _by_metric(results, summary, _marks(analysis))
    yield from _costs(results)
    yield from _pooled(results, summary)
    yield from _vae_terms(summary)
    for metric in results.metrics:
        if metric.by_label:
            yield from _by_label(results, metric)
    yield from _after_selection(results, summary)
    yield from of_searches(results)
    yield from _ranks(results, summary)
    yield from _by_split(results)
    yield from _variance(results)


def _text(values: pd.Series, pattern: str) -> pd.Series:
    return values.map(lambda value: "–" if np.isnan(value) else format(value, pattern))


def _cells(data: pd.DataFrame, columns: dict[str, Any]) -> pd.DataFrame:
    """These columns, after each row's data set and setting."""
    return pd.DataFrame({"Data": data["dataset"], "Setting": data["setting"], **columns})


def _for_a_paper(analysis: Analysis) -> Table:
    metric, summary = analysis.main, analysis.summary
    columns = [f"{metric.column}_{part}" for part in ("mean", "low", "high")]

    corrected = ["corrected", "corrected_low", "corrected_high"]
    winners = analysis.leaders.query("rivals > 1").dropna(subset="corrected")
    summary = summary.join(winners[corrected])

    def cell(row: Any) -> str:
        if np.isnan(row.corrected):
            return with_interval(metric, *(getattr(row, column) for column in columns))
        score = with_interval(metric, *(getattr(row, column) for column in corrected))
        return f"{score}, best, corrected"

    caption = (
        f"Test {metric.heading}, with each score's own {confidence(analysis.level)} interval. Two "
        "intervals can overlap where the paired difference is clear."
    )
    if len(winners):
        caption += (
            " The best score is corrected for having been picked, which can put it behind another."
        )
    caption += about_uneven_splits(analysis.results)
    data = summary[["dataset", "setting", *columns, *corrected, "n", "settings"]]
    return Table("paper", caption, across_data_sets(summary, cell), data, marks=_marks(analysis))


def _marks(analysis: Analysis) -> pd.DataFrame | None:
    """Mark each data set's best setting, and the rivals that it is not shown to beat."""
    rivals = analysis.rivals[
        analysis.rivals["dataset"].isin(analysis.leaders.query("rivals > 1")["dataset"])
    ]
    if rivals.empty:
        return None
    marks = {
        (r.dataset, r.baseline_settings): "tied" for r in rivals.itertuples() if r.verdict != BETTER
    }
    marks |= {(r.dataset, r.settings): "best" for r in rivals.itertuples()}
    table = across_data_sets(
        analysis.summary, lambda row: marks.get((row.dataset, row.settings), "")
    )
    table.iloc[:, 0] = ""
    return table


def _costs(results: Results) -> Iterator[Table]:
    columns = ["n_parameters", "training_seconds"]
    timed = results.finished.reindex(columns=[*CELL, *columns]).dropna(subset="training_seconds")
    if len(timed):
        data = results.cells[CELL].join(timed.groupby(CELL)[columns].median(), on=CELL, how="inner")
        data.insert(1, "setting", data["settings"].map(results.names))
        shown = {
            "Parameters": _text(data[columns[0]], ",.0f"),
            "Seconds": _text(data[columns[1]], ".3g"),
        }
        caption = (
            "The number of weights of each network, and the median time to train one model. "
            "Models that trained together share their time."
        )
        yield Table("costs", caption, _cells(data, shown), data, folded=True)


def _by_metric(
    results: Results, summary: pd.DataFrame, marks: pd.DataFrame | None
) -> Iterator[Table]:
    main, loss = results.main_metric, results.loss_metric
    leading = [("test", main), ("test", loss), ("train", loss)]
    for part, metric in dict.fromkeys([*leading, *(("test", m) for m in results.metrics)]):
        stem = f"{part}_{metric.key}"
        columns = ["dataset", "setting", f"{stem}_mean", f"{stem}_std"]
        columns += ["n", "diverged", "undefined", "missing", "settings"]
        if part == "test":
            name, title = file_name(metric.key), "Test"
            columns += [f"{stem}_low", f"{stem}_high"]
        else:
            name, title = file_name(stem), "Training"
        caption = f"{title} {metric.heading}, mean ± std over n trials."
        if part == "test":
            caption += about_uneven_splits(results)
        shown = wide_table(summary, metric, part)
        yield Table(
            name,
            caption,
            shown,
            summary[columns],
            metric != main,
            marks if (part, metric) == ("test", main) else None,
        )


def _pooled(results: Results, summary: pd.DataFrame) -> Iterator[Table]:
    metric = results.main_metric
    if results.task.pools_folds and len(scores := pooled_scores(results)):
        mean, pooled = f"{metric.column}_mean", f"pooled_{metric.key}"
        data = summary[["dataset", "setting", "settings", mean]].join(
            scores.rename(pooled), on=CELL
        )
        shown = {
            "Mean of folds": data[mean].map(metric.show),
            "Pooled": data[pooled].map(metric.show),
        }
        caption = (
            f"{metric.heading}: the mean of the folds' {metric.title}, and the {metric.title} of "
            f"each repeat's folds pooled.{about_uneven_splits(results)}"
        )
        yield Table(file_name(pooled), caption, _cells(data, shown), data, folded=True)


def _vae_terms(summary: pd.DataFrame) -> Iterator[Table]:
    data = summary[["dataset", "setting", "reconstruction_mean", "kl_mean"]].dropna(
        subset="kl_mean"
    )
    if len(data):
        shown = {
            "Reconstruction": _text(data["reconstruction_mean"], ".4g"),
            "KL": _text(data["kl_mean"], ".3g"),
        }
        caption = "The VAE's terms for a training instance and its bag's label, at z = μ."
        yield Table("vae-terms", caption, _cells(data, shown), data, folded=True)


def _by_label(results: Results, metric: Metric) -> Iterator[Table]:
    column, mean, std = f"test_{metric.label_key}", f"{metric.key}_mean", f"{metric.key}_std"
    scored, parts = results.finished.dropna(subset=column), []
    for (dataset, settings), trials in scored.groupby(CELL, sort=False):
        scores = pd.DataFrame(np.stack(trials[column].tolist()))
        part = {
            "dataset": dataset,
            "setting": results.names[settings],
            "label": results.output_names(dataset),
            **{mean: scores.mean(), std: scores.std(), "n": scores.count()},
            "settings": settings,
        }
        parts.append(pd.DataFrame(part))
    if parts:
        data = pd.concat(parts, ignore_index=True)
        texts = [
            f"{mean_and_std(row[mean], row[std], metric)} (n={row['n']})"
            for row in data.to_dict("records")
        ]
        shown = _cells(data, {"Label": data["label"], metric.heading: texts})
        caption = (
            f"Each label's test {metric.title}, mean ± std over the n trials whose test bags "
            "define it."
        )
        yield Table(file_name(metric.label_key), caption, shown, data, folded=True)


def _after_selection(results: Results, summary: pd.DataFrame) -> Iterator[Table]:
    """Nested selection's score, beside the two figures that picking a winner inflates."""
    metric, rows = results.main_metric, []
    nested, best, inner = (f"{kind}_{metric.key}" for kind in ("nested", "best_on_test", "inner"))
    means = summary.set_index(CELL)[f"{metric.column}_mean"]
    selecting = results.finished.dropna(subset="chosen")
    selecting = (
        selecting[[not results.values[text].get("tries") for text in selecting["settings"]]]
        if len(selecting)
        else selecting
    )
    for (dataset, text), trials in selecting.groupby(CELL, sort=False):
        candidates = results.settings[text].stored_candidates
        fraction = {"labelled_fraction": results.labelled_fraction(text)}
        alone = means.reindex([(dataset, canonical(c.named | fraction)) for c in candidates])
        choices = trials["chosen"].value_counts()
        rows.append(
            {
                "dataset": dataset,
                "setting": results.names[text],
                nested: means[dataset, text],
                best: alone.max() if metric.higher_is_better else alone.min(),
                inner: trials[inner].mean(),
                "most_chosen": name_all({c.text: c for c in candidates})[choices.index[0]],
                "chosen_share": choices.iloc[0] / len(trials),
            }
        )
    if len(data := pd.DataFrame(rows)):
        shown = {
            "Setting": data["setting"],
            "Data": data["dataset"],
            "Nested": data[nested].map(metric.show),
            "Best on test (optimistic)": data[best].map(metric.show),
            "Winner's inner score (optimistic)": data[inner].map(metric.show),
            "Most often chosen": [f"{r['most_chosen']} ({r['chosen_share']:.0%})" for r in rows],
        }
        caption = (
            f"{metric.heading} after choosing a setting. The nested figure chose inside each "
            "training set, and is the one to expect on new bags."
        )
        yield Table("selection", caption, pd.DataFrame(shown), data)


def comparable_means(results: Results, summary: pd.DataFrame) -> pd.DataFrame:
    """Give [setting, data set] for the settings that have the most trials on every data set."""
    metric = results.main_metric
    summary = summary[~summary["dataset"].isin(results.external)]
    peers = summary.groupby(["dataset", summary["settings"].map(results.labelled_fraction)])
    complete = summary[summary["n"] == peers["n"].transform("max")]
    return complete.pivot(
        index="settings", columns="dataset", values=f"{metric.column}_mean"
    ).dropna()


def _ranks(results: Results, summary: pd.DataFrame) -> Iterator[Table]:
    metric, mean = results.main_metric, f"mean_{results.main_metric.key}"
    means, lowest_first = comparable_means(results, summary), not metric.higher_is_better
    if min(means.shape) < 2:
        return
    shares = means.index.map(results.labelled_fraction)
    ranks = means.groupby(shares).rank(ascending=lowest_first).mean(axis=1)
    data = pd.DataFrame(
        {"labelled_fraction": shares, "average_rank": ranks, mean: means.mean(axis=1)}
    )
    data = data.sort_values(list(data), ascending=[False, True, lowest_first])
    data = data.rename(index=results.names).reset_index(names="setting")
    data = data[["setting", "average_rank", mean, "labelled_fraction"]]
    shown = {
        "Setting": data["setting"],
        "Average rank": _text(data["average_rank"], ".2f"),
        f"Mean {metric.title}": data[mean].map(metric.show),
    }
    caption = (
        f"Ranks by mean test {metric.title}, averaged over the {means.shape[1]} data sets, among "
        "the settings that ran on all their splits. The top rows are optimistic, as test scores "
        "put them there."
    )
    if shares.nunique() > 1:
        shown["Labels"] = data["labelled_fraction"].map(lambda share: f"{100 * share:g}%")
        caption += " Each share of the labels is ranked apart."
    yield Table("ranks", caption, pd.DataFrame(shown), data)


def _by_split(results: Results) -> Iterator[Table]:
    """The score on each given split, which may stand for a hospital that was left out."""
    metric = results.main_metric
    given = {name: data["splits"] for name, data in results.datasets.items() if data.get("splits")}
    trials = results.finished[results.finished["dataset"].isin(given)]
    if trials.empty:
        return
    by_split = trials.groupby([*CELL, "fold"], sort=False)
    data = by_split[["n_test", metric.column]].mean().reset_index()
    data.insert(1, "setting", data.pop("settings").map(results.names))
    data.insert(2, "split", [given[r.dataset]["names"][str(r.fold)] for r in data.itertuples()])
    shown = {
        "Split": data["split"],
        "Test bags": data["n_test"].astype(int),
        metric.heading: data[metric.column].map(metric.show),
    }
    caption = f"Test {metric.heading} on each given split."
    yield Table("by-split", caption, _cells(data, shown), data, folded=True)


def _variance(results: Results) -> Iterator[Table]:
    """Where the variance comes from, for settings with several initialisations on each split."""
    if results.finished["init"].nunique() < 2:
        return
    metric, rows = results.main_metric, []
    for (dataset, settings), trials in results.finished.groupby(CELL, sort=False):
        scores = trials.pivot(index=SPLIT, columns="init", values=metric.column).dropna()
        if min(scores.shape) > 1:
            split, init = variance_components(scores.to_numpy())
            share = split / (split + init) if split + init else np.nan
            rows.append((dataset, results.names[settings], split**0.5, init**0.5, share))
    data = pd.DataFrame(
        rows, columns=["dataset", "setting", "split_std", "init_std", "split_share"]
    )
    if len(data):
        shown = {
            "Setting": data["setting"],
            "Data": data["dataset"],
            "Split's share": _text(data["split_share"], ".0%"),
            "Initialisation's share": _text(1 - data["split_share"], ".0%"),
            "Std from splits": data["split_std"].map(metric.show),
            "Std from initialisations": data["init_std"].map(metric.show),
        }
        caption = f"Where the variance of the test {metric.title} comes from."
        yield Table("variance", caption, pd.DataFrame(shown), data)
