"""The settings compared by how well their instance scores find the instances' true labels."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from hybrid.tasks import Metric
from hybrid.tasks.instances import OF_INSTANCES
from sweeps.report.analysis import Analysis
from sweeps.report.document import Table
from sweeps.report.evidence import StoredScores
from sweeps.report.wording import confidence, with_interval
from sweeps.statistics import intervals

_MARGIN = 0.02  # of equivalence; the study's own may be in another task's unit


def of_explanations(analysis: Analysis) -> Iterator[Table]:
    parts = [
        (metric, _compared(analysis, dataset, metric))
        for dataset in analysis.scores
        for metric in OF_INSTANCES
    ]
    shown = [
        {
            "Data": row.dataset,
            "Metric": metric.title,
            "Setting": row.setting,
            "Score in %": with_interval(metric, row.score, row.score_low, row.score_high),
            "Against the highest": with_interval(metric, row.difference, row.low, row.high, "+"),
            "Verdict": row.verdict,
        }
        for metric, part in parts
        for row in part.itertuples()
    ]
    if shown:
        caption = (
            "How well the instance scores find the instances' true labels, with "
            f"{confidence(analysis.level)} intervals by patient. Within bags, a model gets no "
            "credit for knowing the bag's own label. The differences hold for all pairs together."
        )
        data = pd.concat([part for _, part in parts if len(part)])
        yield Table("instances", caption, pd.DataFrame(shown), data)


def _compared(analysis: Analysis, dataset: str, metric: Metric) -> pd.DataFrame:
    results = analysis.results
    trials = results.finished_on(dataset).dropna(subset=metric.column)
    if trials.empty:
        return pd.DataFrame()
    scores = StoredScores(results, dataset, trials)
    evidence = scores.evidence(metric)
    means = intervals.of_scores(evidence.means(), analysis.level, metric)
    ranked = np.argsort(-means.value, kind="stable")[: np.isfinite(means.value).sum()]
    table = pd.DataFrame(np.transpose(means), columns=["score", "score_low", "score_high"])
    table = table.iloc[ranked]
    table.insert(0, "setting", [results.names[scores.settings[number]] for number in ranked])
    table = table.assign(difference=np.nan, low=np.nan, high=np.nan, verdict="highest")
    if len(ranked) > 1:
        pairs = np.c_[ranked[1:], np.full(len(ranked) - 1, ranked[0])]
        level = analysis.level / (len(ranked) * (len(ranked) - 1) / 2)
        apart = intervals.intervals(evidence.differences(pairs), level)
        table.loc[ranked[1:], ["difference", "low", "high"]] = np.transpose(apart)
        table.loc[ranked[1:], "verdict"] = intervals.verdicts(apart, _MARGIN, metric.sign)
    return table.assign(dataset=dataset, metric=metric.key)[["dataset", "metric", *table.columns]]
