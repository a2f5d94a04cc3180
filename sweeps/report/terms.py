"""The headline: what each generative term does against its twins, over all else that was swept."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweeps.report import naming
from sweeps.report.baselines import twins
from sweeps.report.evidence import Pair, StoredScores
from sweeps.statistics.estimates import Evidence
from sweeps.statistics.intervals import WORSE, kept_weights, simultaneous_level


@dataclass(frozen=True)
class Term:
    """One generative method on one data set."""

    title: str
    pairs: list[Pair]  # each setting that the headline averages, with its twin
    by_weight: pd.DataFrame  # empty unless several were tried


def terms_of(scores: StoredScores, evidence: Evidence, level: float) -> list[Term]:
    """The terms that have run with a twin. `level` is that of the settings' own intervals."""
    by_method = defaultdict(list)
    ran = dict(zip(scores.settings, np.isfinite(evidence.scores), strict=True))
    for text, twin in twins(scores.results, scores.settings).items():
        info = scores.results.settings[text].info
        if info.weight and (ran[text] & ran[twin]).any():
            by_method[info.title, info.weight].append((text, twin))
    return [_term(scores, evidence, level, *method, pairs) for method, pairs in by_method.items()]


def _term(
    scores: StoredScores, evidence: Evidence, level: float, title: str, key: str, pairs: list[Pair]
) -> Term:
    """The term whose weight is the setting `key`. The smaller that is, the stronger the term."""
    results, metric = scores.results, scores.results.main_metric
    settings = [results.settings[text] for text, _ in pairs]
    # These change what a weight means, so each choice of them has its own point where it hurts.
    related = {*settings[0].info.term, "scaling"} - {key}
    others = [other for other in naming.varying_keys(settings) if other in related]
    places = pd.DataFrame(
        [(" ".join(naming.equation(k, s[k]) for k in others), s[key]) for s in settings],
        columns=["among", "weight"],
    )
    swept = places[places.groupby("among")["weight"].transform("nunique") > 1]
    if swept.empty:
        return Term(title, pairs, pd.DataFrame())
    weights = swept.drop_duplicates().sort_values(
        ["among", "weight"], ascending=[True, False], ignore_index=True
    )
    members = [np.flatnonzero((places == place).all(axis=1)) for _, place in weights.iterrows()]
    estimates = evidence.differences(scores.numbered(pairs), members)
    # With one pair for each weight these are rows of the settings' table, and need its verdicts.
    if len(swept) > len(weights) or results.options.baseline:
        level = simultaneous_level(estimates, results.options.level)
    table = weights.join(scores.judged(metric, estimates, level))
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
    left_out = {number for weight in np.flatnonzero(~kept) for number in members[weight]}
    averaged = [pair for number, pair in enumerate(pairs) if number not in left_out]
    table.insert(0, "key", key)
    return Term(title, averaged, table.assign(in_headline=kept))
