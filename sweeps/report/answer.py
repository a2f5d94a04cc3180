"""The report's first sentences, derived from its tables."""

import pandas as pd

from sweeps.report.comparisons import CE_MARGIN
from sweeps.report.results import Results
from sweeps.report.summary import mean_and_std
from sweeps.statistics.inference import BETTER, EQUIVALENT, UNCLEAR, WORSE

_GENERATIVE = ("hdgm", "hybrid_vae", "semi_supervised")


def gaps(results: Results, summary: pd.DataFrame) -> list[str]:
    """What a reader must know before comparing the means."""
    lines, stored = [], len(results.trials)
    if results.missing:
        lines.append(
            f"These results are partial: {stored:,} of {stored + results.missing:,} trials have "
            "finished."
        )
    if diverged := summary["diverged"].sum():
        lines.append(
            f"{diverged:,} trials diverged and are in no mean, which may flatter their settings."
        )
    if undefined := summary["undefined"].sum():
        lines.append(
            f"{undefined:,} trials have no AUC, because their test bags were all of one class."
        )
    if (results.cells.groupby("dataset")["wanted"].nunique() > 1).any():
        lines.append(
            "Settings ran on different numbers of splits, so their means and ranks are not "
            "strictly comparable. The paired differences are."
        )
    if results.damaged:
        lines.append(f"Damaged or foreign files were passed over: {', '.join(results.damaged)}.")
    return lines


def _tally(table: pd.DataFrame, margin: str) -> str:
    counts = table["verdict"].value_counts()
    words = {
        BETTER: "better",
        WORSE: "worse",
        EQUIVALENT: f"equivalent within {margin}",
        UNCLEAR: "too noisy to tell",
    }
    parts = [f"{counts[verdict]} {words[verdict]}" for verdict in words if verdict in counts]
    return f"{len(table)} comparison{'s' * (len(table) > 1)}: {', '.join(parts)}"


def _mean_difference(differences: pd.Series, pattern: str) -> str:
    mean = differences.mean()
    return "" if pd.isna(mean) else f" The mean difference is {pattern.format(mean)}."


def verdict_lines(results: Results, auc: pd.DataFrame, entropy: pd.DataFrame) -> list[str]:
    """The headline, then the counts behind it."""
    if auc.empty:
        return ["There is nothing to compare: no data set has finished trials and two settings."]

    def has_method(column: str, methods: tuple[str, ...]) -> pd.Series:
        return auc[column].map(lambda text: results.values[text]["method"] in methods).astype(bool)

    hybrid = has_method("settings", _GENERATIVE) & has_method(
        "baseline_settings", ("discriminative",)
    )
    margin, lines = f"{results.options.margin:g} AUC points", []
    if hybrid.any():
        lines.append(_headline(auc[hybrid], "the generative term", margin))
        lines.append(
            f"On AUC against the discriminative model, {_tally(auc[hybrid], margin)}."
            + _mean_difference(100 * auc[hybrid]["difference"], "{:+.1f} points")
        )
        lines.append(
            "On test cross-entropy, where lower is better, "
            f"{_tally(entropy[hybrid], str(CE_MARGIN))}."
            + _mean_difference(entropy[hybrid]["difference"], "{:+.2f}")
        )
    if not hybrid.all():
        if not lines:
            lines.append(_headline(auc, "leaving the baseline", margin))
        subject = "other settings" if hybrid.any() else "settings"
        lines.append(
            f"On AUC for the {subject} against their baseline, {_tally(auc[~hybrid], margin)}."
        )
    return lines


def _headline(table: pd.DataFrame, subject: str, margin: str) -> str:
    def where(verdict: str) -> str:
        return ", ".join(table["dataset"][table["verdict"] == verdict].unique())

    if where(BETTER):
        losses = f", and in some it lowers it on {where(WORSE)}" if where(WORSE) else ""
        return f"In some settings, {subject} raises the AUC on {where(BETTER)}{losses}."
    if (table["verdict"] == EQUIVALENT).all():
        return f"{subject.capitalize()} changes the AUC by less than {margin}."
    if where(WORSE):
        return (
            f"No gain in AUC from {subject} is shown. "
            f"In some settings it lowers the AUC on {where(WORSE)}."
        )
    return f"These trials can't tell whether {subject} changes the AUC."


def best_rows(summary: pd.DataFrame) -> pd.DataFrame:
    scored = summary.dropna(subset="test_auc_mean")
    return scored.loc[scored.groupby("dataset", sort=False)["test_auc_mean"].idxmax()]


def best_lines(summary: pd.DataFrame, auc: pd.DataFrame) -> list[str]:
    lines = []
    for best in best_rows(summary).itertuples():
        rivals = (summary["dataset"] == best.dataset).sum()
        score = mean_and_std(best.test_auc_mean, best.test_auc_std, "auc")
        if rivals == 1:
            lines.append(f"On {best.dataset}, {best.setting} has an AUC of {score}.")
            continue
        line = (
            f"On {best.dataset}, the highest AUC is {score}, for {best.setting} (optimistic: "
            f"picked from {rivals} on test scores)."
        )
        own = auc[(auc["dataset"] == best.dataset) & (auc["settings"] == best.settings)]
        for row in own.dropna(subset="low").itertuples():
            line += (
                f" Against {row.baseline}, that is {100 * row.difference:+.1f} points, in an "
                f"interval from {100 * row.low:+.1f} to {100 * row.high:+.1f}: {row.verdict}."
            )
        lines.append(line)
    return lines
