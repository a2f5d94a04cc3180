"""The headline: what each generative term does against its twins, over all else that was swept."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweeps.report import naming
from sweeps.report.baselines import twins
from sweeps.report.evidence import StoredScores, judged
from sweeps.report.results import Results
from sweeps.statistics.estimates import Evidence
from sweeps.statistics.intervals import WORSE, kept_weights, simultaneous_level


@dataclass(frozen=True)
class Term:
    """One generative method on one data set."""

    title: str
    pairs: list[tuple[str, str]]  # each setting that the headline averages, with its twin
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
    """`key` is the term's weight. The smaller that is, the stronger the term."""
    settings = [results.settings[text] for text, _ in pairs]
    # These change what a weight means, so each choice of them has its own point where it hurts.
    others = [
        k
        for k in naming.varying_keys(settings)
        if k != key and k in (*settings[0].card.term, "scaling")
    ]
    among = [
        " ".join(f"{naming.symbol(k)}={naming.show(one[k])}" for k in others) for one in settings
    ]
    places = pd.DataFrame({"among": among, "weight": [one[key] for one in settings]})
    swept = places[places.groupby("among")["weight"].transform("nunique") > 1]
    if swept.empty:
        return Term(title, pairs, pd.DataFrame())
    doses = swept.drop_duplicates().sort_values(
        ["among", "weight"], ascending=[True, False], ignore_index=True
    )
    members = [np.flatnonzero((places == dose).all(axis=1)) for _, dose in doses.iterrows()]
    estimates = evidence.differences(scores.numbered(pairs), members)
    # With one pair for each weight these are rows of that table, and must have its verdicts.
    if len(swept) > len(doses) or results.options.baseline:
        level = simultaneous_level(estimates, results.options.level)
    metric = results.main_metric
    table = doses.join(judged(results, metric, estimates, level, scores.repeats(estimates)))
    kept = np.concatenate(
        [
            kept_weights(
                metric.sign * rows["difference"].to_numpy(),
                (rows["verdict"] == WORSE).to_numpy(),
                results.margin(metric),
            )
            for _, rows in table.groupby("among", sort=False)
        ]
    )
    left_out = {pair for own, stays in zip(members, kept, strict=True) if not stays for pair in own}
    table.insert(0, "key", key)
    averaged = [pair for number, pair in enumerate(pairs) if number not in left_out]
    return Term(title, averaged, table.assign(in_headline=kept))


def missing_twins(results: Results) -> dict[str, list[str]]:
    """The settings with a generative term but no twin, by data set."""
    missing = {}
    for dataset, cells in results.cells.groupby("dataset", sort=False):
        paired = twins(results, cells["settings"])
        alone = [
            t for t in cells["settings"] if results.settings[t].card.weight and t not in paired
        ]
        if alone and dataset not in results.external:
            missing[dataset] = alone
    return missing
