"""The headline: what each generative term does against its twins, over all else that was swept."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sweeps.report.baselines import twins
from sweeps.report.evidence import StoredScores, judged
from sweeps.report.results import Results
from sweeps.statistics.estimates import Evidence
from sweeps.statistics.intervals import WORSE, simultaneous_level
from sweeps.statistics.weights import kept_weights


@dataclass(frozen=True)
class Term:
    """One generative method on one data set."""

    title: str
    key: str  # of its weight. The smaller that is, the stronger the term.
    pairs: list[tuple[str, str]]  # each setting that the headline averages, with its twin
    hurts_from: Any  # the weakest weight that is shown to hurt, if several were tried
    by_weight: pd.DataFrame  # empty unless several were tried


def terms_of(
    results: Results, scores: StoredScores, evidence: Evidence, level: float
) -> list[Term]:
    """`level` is that of each interval in the table of settings against their baselines."""
    by_method = defaultdict(list)
    ran = dict(zip(scores.settings, np.isfinite(evidence.scores), strict=True))
    for text, twin in twins(results, scores.settings).items():
        card = results.settings[text].card
        if card.weight and (ran[text] & ran[twin]).any():
            by_method[card.title, card.weight].append((text, twin))
    return [
        _term(results, scores, evidence, level, *key, pairs) for key, pairs in by_method.items()
    ]


def _term(
    results: Results,
    scores: StoredScores,
    evidence: Evidence,
    level: float,
    title: str,
    key: str,
    pairs: list[tuple[str, str]],
) -> Term:
    of_pair = np.array([results.values[text][key] for text, _ in pairs])
    weights = np.unique(of_pair)[::-1]  # from the weakest term to the strongest
    if len(weights) == 1:
        return Term(title, key, pairs, None, pd.DataFrame())
    estimates = evidence.differences(
        scores.numbered(pairs), [np.flatnonzero(of_pair == w) for w in weights]
    )
    # With one pair for each weight these are rows of that table, and must have its verdicts.
    if len(pairs) > len(weights) or results.options.baseline:
        level = simultaneous_level(estimates, results.options.level)
    table = judged(results, results.main_metric, estimates, level, scores.repeats(estimates))
    metric, worse = results.main_metric, (table["verdict"] == WORSE).to_numpy()
    kept = weights[kept_weights(metric.sign * estimates.value, worse, results.margin(metric))]
    table.insert(0, "weight", weights)
    table.insert(0, "key", key)
    return Term(
        title,
        key,
        [pair for pair, weight in zip(pairs, of_pair, strict=True) if weight in kept],
        weights[worse][0].item() if worse.any() else None,
        table.assign(in_headline=np.isin(weights, kept)),
    )


def missing_twins(results: Results) -> dict[str, list[str]]:
    """The settings with a generative term but no twin, by data set."""
    missing = {}
    for dataset, cells in results.cells.groupby("dataset", sort=False):
        paired = twins(results, cells["settings"])
        alone = [
            t for t in cells["settings"] if results.settings[t].card.weight and t not in paired
        ]
        if alone:
            missing[dataset] = alone
    return missing
