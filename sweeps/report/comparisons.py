"""Each setting against its baseline, on the splits that they share."""

import numpy as np
import pandas as pd

from hybrid.training.stored import canonical
from sweeps.report.naming import name_all
from sweeps.report.results import CELL, SPLIT, Results
from sweeps.statistics import inference

CE_MARGIN = 0.05
_COLUMNS = [*CELL, "baseline_settings", *inference.Paired._fields]


def baselines(results: Results, candidates: list[str]) -> dict[str, str]:
    """The baseline of each of one data set's settings, but for those that are their own.

    A generative term is judged against the discriminative model of the same shape, so that nothing
    else differs. Anything else is judged against the study's plainest discriminative model or, with
    none, its first setting. `[report] baseline` overrides both. Label budgets are never mixed.
    """
    values, asked = results.values, results.options.baseline
    found: dict[str, str] = {}
    for fraction in dict.fromkeys(values[c]["labelled_fraction"] for c in candidates):
        peers = [c for c in candidates if values[c]["labelled_fraction"] == fraction]
        plain = [c for c in peers if values[c]["method"] == "discriminative"]
        if asked:
            plain = [c for c in peers if asked.items() <= values[c].items()]
        if plain or not asked:
            reference = min(plain, key=lambda c: len(results.settings[c].changed), default=peers[0])
            for one in peers:
                twin = canonical(results.settings[one].twin or {})
                found[one] = twin if twin in plain and not asked else reference
    return {one: baseline for one, baseline in found.items() if one != baseline}


def compare(results: Results, metric: str = "test_auc") -> pd.DataFrame:
    """One row a comparison. Holm's correction runs over all of them, across data sets."""
    options, lower_is_better = results.options, metric.endswith("_ce")
    margin = CE_MARGIN if lower_is_better else options.margin / 100
    parts = [pd.DataFrame(columns=_COLUMNS).astype(dict.fromkeys(_COLUMNS[4:], float) | {"n": int})]
    for dataset, cells in results.cells.groupby("dataset", sort=False):
        pairs = baselines(results, list(cells["settings"]))
        trials = results.finished[results.finished["dataset"] == dataset]
        if not pairs or trials.empty:
            continue
        # Initialisations of one split are not further splits.
        scores = trials.groupby(["settings", *SPLIT])[metric].mean().unstack(SPLIT)
        own, other = (scores.reindex(list(side)).to_numpy() for side in (pairs, pairs.values()))
        ratio = trials["n_test"].mean() / trials["n_train"].mean()
        paired, guarded = (
            inference.corrected_t(own - other, factor * ratio, options.level, margin)
            for factor in (1, inference.GUARD)
        )
        paired = paired._replace(p_different=guarded.p_different, p_equivalent=guarded.p_equivalent)
        names = {
            "dataset": dataset,
            "settings": list(pairs),
            "baseline_settings": list(pairs.values()),
        }
        parts.append(pd.DataFrame(names | paired._asdict()))
    table = pd.concat(parts, ignore_index=True).rename(
        columns={"mean": "difference", "n": "splits"}
    )
    table["p_holm"] = inference.holm(table["p_different"].to_numpy())
    table["p_equivalent_holm"] = inference.holm(table["p_equivalent"].to_numpy())
    gain = table["difference"] * (-1 if lower_is_better else 1)
    table["verdict"] = inference.verdicts(
        gain, table["p_holm"], table["p_equivalent_holm"], options.level
    )
    table.insert(1, "setting", table["settings"].map(results.names))
    table.insert(2, "baseline", table["baseline_settings"].map(results.names))
    return table


def average_ranks(summary: pd.DataFrame) -> pd.DataFrame:
    """Ranks by mean AUC, among the settings that ran on every data set. Rank 1 is the best."""
    means = summary.pivot(index="setting", columns="dataset", values="test_auc_mean").dropna()
    ranks = means.rank(ascending=False).mean(axis=1)
    table = pd.DataFrame({"average_rank": ranks, "mean_auc": means.mean(axis=1)})
    return table.sort_values(["average_rank", "mean_auc"], ascending=[True, False]).reset_index()


def variance_shares(results: Results) -> pd.DataFrame:
    """For settings with several initialisations a split: where the AUC's variance comes from."""
    rows = []
    if results.finished["init"].nunique() > 1:
        for (dataset, settings), trials in results.finished.groupby(CELL, sort=False):
            scores = (
                trials.pivot(index=SPLIT, columns="init", values="test_auc").dropna().to_numpy()
            )
            if min(scores.shape) > 1:
                split, init = inference.variance_components(scores)
                share = split / (split + init) if split + init else np.nan
                rows.append((dataset, results.names[settings], split**0.5, init**0.5, share))
    return pd.DataFrame(
        rows, columns=["dataset", "setting", "split_std", "init_std", "split_share"]
    )


def selection_table(results: Results, summary: pd.DataFrame) -> pd.DataFrame:
    """Nested selection's AUC, beside the two figures that picking a winner inflates."""
    means, rows = summary.set_index(CELL)["test_auc_mean"], []
    nested = results.finished.dropna(subset="chosen")
    for (dataset, settings), trials in nested.groupby(CELL, sort=False):
        own = results.settings[settings]
        fraction = {k: v for k, v in own.changed.items() if k == "labelled_fraction"}
        alone = [(dataset, canonical(c.changed | fraction)) for c in own.stored_candidates]
        favourite = trials["chosen"].value_counts()
        rows.append(
            {
                "dataset": dataset,
                "setting": results.names[settings],
                "nested_auc": means[dataset, settings],
                "best_on_test_auc": means.reindex(alone).max(),
                "inner_auc": trials["inner_auc"].mean(),
                "most_chosen": name_all({c.text: c for c in own.stored_candidates})[
                    favourite.index[0]
                ],
                "chosen_share": favourite.iloc[0] / len(trials),
            }
        )
    return pd.DataFrame(rows)
