"""The headline: what each generative term does against its twins, over all else that was swept."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hybrid.training.stored import TERM_CHECKSUM
from sweeps.report import naming
from sweeps.report.baselines import twins
from sweeps.report.controls import is_control, regularised_twins
from sweeps.report.evidence import Pair, StoredScores, family_level
from sweeps.report.results import Results
from sweeps.statistics.evidence import Evidence
from sweeps.statistics.intervals import WORSE, kept_weights


@dataclass(frozen=True)
class Term:
    """One generative method on one data set."""

    title: str
    pairs: list[Pair]  # each setting that the headline averages, with its twin
    by_weight: pd.DataFrame  # empty unless several were tried
    controls: list[str]  # its settings that are in no average


def terms_of(scores: StoredScores, evidence: Evidence, level: float) -> list[Term]:
    """The terms that have run with a twin. `level` is that of the settings' own intervals."""
    results, by_method = scores.results, defaultdict(list)
    ran = dict(zip(scores.settings, np.isfinite(evidence.scores), strict=True))
    for text, twin in twins(results, scores.settings).items():
        setting = results.settings[text]
        if setting.info.weight and (ran[text] & ran[twin]).any():
            by_method[naming.title_of(setting), setting.info.weight].append((text, twin))
    terms = []
    for (title, key), pairs in by_method.items():
        controls = [text for text, _ in pairs if is_control(results, scores.dataset, text)]
        if len(controls) == len(pairs):  # then they are what the study asks about
            controls = []
        real = [pair for pair in pairs if pair[0] not in controls]
        averaged, by_weight = _averaged(scores, evidence, level, key, real)
        terms.append(Term(_title(results, title, real), averaged, by_weight, controls))
    return terms


def against_regularisation(scores: StoredScores, evidence: Evidence, term: Term) -> pd.DataFrame:
    """Return a row for each control of a user's term. Their intervals hold all together."""
    results, by_control = scores.results, defaultdict(list)
    for text, twin in term.pairs if is_a_user_s(results, term) else ():
        for name, control in regularised_twins(results, scores.settings, twin).items():
            by_control[name].append((text, control))
    if not by_control:
        return pd.DataFrame()
    estimates = scores.mean_differences(evidence, by_control.values())
    level = family_level(estimates, results.options.level)
    judged = scores.judged(results.main_metric, estimates, level)
    return pd.DataFrame({"control": list(by_control)}).join(judged)


def is_a_user_s(results: Results, term: Term) -> bool:
    return TERM_CHECKSUM in results.settings[term.pairs[0][0]].named


def _title(results: Results, method: str, pairs: list[Pair]) -> str:
    """The name that the study gives these settings, if they have one that no other method has."""
    names = {results.given_names.get(text) for text, _ in pairs}
    named = [text for text, name in results.given_names.items() if name in names]
    methods = {naming.title_of(results.settings[text]) for text in named}
    return str(names.pop()) if len(names) == 1 and methods == {method} else method


def _averaged(
    scores: StoredScores, evidence: Evidence, level: float, key: str, pairs: list[Pair]
) -> tuple[list[Pair], pd.DataFrame]:
    """The pairs to average, and a row for each weight `key`. They go from weak to strong."""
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
        return pairs, pd.DataFrame()
    weights = swept.drop_duplicates().sort_values(
        ["among", "weight"], ascending=[True, TERM_CHECKSUM in settings[0].named], ignore_index=True
    )
    members = [np.flatnonzero((places == place).all(axis=1)) for _, place in weights.iterrows()]
    estimates = evidence.differences(scores.numbered(pairs), members)
    # With one pair for each weight these are rows of the settings' table, and need its verdicts.
    if len(swept) > len(weights) or results.options.baseline:
        level = family_level(estimates, results.options.level)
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
    return averaged, table.assign(in_headline=kept)
