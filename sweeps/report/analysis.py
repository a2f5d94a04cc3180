"""Every interval of a report, worked out once and held as tables of numbers."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from hybrid.tasks import Metric
from sweeps.report.baselines import baselines, references
from sweeps.report.evidence import Pair, StoredScores, judged
from sweeps.report.groups import UnknownGroupsError
from sweeps.report.results import CELL, Results
from sweeps.report.summary import highest, summarise
from sweeps.report.terms import Term, terms_of
from sweeps.statistics import intervals
from sweeps.statistics.estimates import Estimates, Evidence, mean_over_data_sets

_PAIR = ["settings", "baseline_settings"]
_JUDGED = ["splits", "difference", "low", "high", "p_different", "p_equivalent", "verdict"]
_COLUMNS = {  # that each kind of table has, even with no rows
    "scores": [*CELL, "low", "high"],
    "pairs": ["dataset", *_PAIR, *_JUDGED],
    "overall": ["dataset", *_PAIR, *_JUDGED],
    "terms": ["dataset", "method", *_JUDGED],
    "weights": ["dataset", "method", "key", "among", "weight", "in_headline", *_JUDGED],
}


class Analysis:
    """A study's results by some metrics, of which the first is the main one.

    Each table has a row for each result, and an empty `dataset` for a mean over data sets.
    """

    def __init__(self, results: Results, metrics: Sequence[Metric]) -> None:
        self.results, self.metrics, self.main = results, metrics, metrics[0]
        self.level = results.options.level
        self.summary = summarise(results)
        self.problems: list[str] = []
        self.chance_loss: dict[str, float] = {}
        self._parts: dict[tuple[str, Metric], list[pd.DataFrame]] = defaultdict(list)
        # For the means over data sets, with an item for each set that is not external.
        self._by_pair: dict[Metric, list[tuple[list[Pair], Estimates]]] = defaultdict(list)
        self._by_term: dict[tuple[Metric, str], list[Estimates]] = defaultdict(list)
        for dataset in results.cells["dataset"].unique():
            if len(results.finished_on(dataset)):
                try:
                    self._add_data_set(StoredScores(results, dataset))
                except UnknownGroupsError as error:
                    self.problems.append(f"There are no intervals for {dataset}: {error}")
        for metric in metrics:
            self._add_mean_terms(metric)
            self._add_mean_pairs(metric)
            ends = self._table("scores", metric).set_index(CELL).astype(float)
            self.summary = self.summary.join(ends.add_prefix(f"{metric.column}_"), on=CELL)

    def terms(self, metric: Metric) -> pd.DataFrame:
        """Each generative term against its twins."""
        return self._table("terms", metric)

    @cached_property
    def weights(self) -> pd.DataFrame:
        """Each weight of each generative term against its twins, by the main metric."""
        return self._table("weights", self.main)

    def differences(self, metric: Metric) -> pd.DataFrame:
        """Each setting against its baseline. One without trials yet has a row with no numbers."""
        wanted = [
            (dataset, *pair)
            for dataset in self.results.cells["dataset"].unique()
            for pair in baselines(self.results, self.results.settings_on(dataset)).items()
        ]
        table = self._looked_up(wanted, metric)
        after = table.columns.get_loc("p_equivalent") + 1
        table.insert(after, "p_holm", intervals.holm(table["p_different"].to_numpy()))
        table.insert(
            after + 1, "p_equivalent_holm", intervals.holm(table["p_equivalent"].to_numpy())
        )
        return table

    def overall(self, metric: Metric) -> pd.DataFrame:
        """Each setting against its baseline and its reference, on average over the data sets."""
        return self._named(self._table("overall", metric))

    @cached_property
    def leaders(self) -> pd.DataFrame:
        """Each data set's highest setting, against the reference unless it is that itself."""
        best, wanted = highest(self.results, self.summary), []
        for dataset, text in best[CELL].itertuples(index=False):
            reference_of = references(self.results, self.results.settings_on(dataset))
            wanted.append((dataset, text, reference_of.get(text, text)))
        return best.merge(self._looked_up(wanted, self.main).drop(columns="setting"), on=CELL)

    def _table(self, kind: str, metric: Metric) -> pd.DataFrame:
        if parts := self._parts[kind, metric]:
            return pd.concat(parts, ignore_index=True)
        return pd.DataFrame(columns=_COLUMNS[kind])

    def _add(self, kind: str, metric: Metric, table: pd.DataFrame, **first: object) -> None:
        """Add rows to a table, with the columns `first` in front."""
        if len(table):
            self._parts[kind, metric].append(table.assign(**first)[[*first, *table.columns]])

    def _looked_up(self, wanted: list[tuple[str, str, str]], metric: Metric) -> pd.DataFrame:
        keys = ["dataset", *_PAIR]
        table = pd.DataFrame(wanted, columns=keys, dtype=object)
        table = table.merge(self._table("pairs", metric), "left", keys)
        table = table.astype(dict.fromkeys(_JUDGED[:-1], float))
        table = table.fillna({"splits": 0, "verdict": intervals.UNCLEAR})
        return self._named(table.astype({"splits": int}))

    def _named(self, table: pd.DataFrame) -> pd.DataFrame:
        table.insert(1, "setting", table["settings"].map(self.results.names))
        table.insert(2, "baseline", table["baseline_settings"].map(self.results.names))
        return table

    def _add_data_set(self, scores: StoredScores) -> None:
        dataset = scores.dataset
        self.chance_loss[dataset] = scores.chance_loss()
        terms: list[Term] = []
        for metric in self.metrics:
            evidence = scores.evidence(metric)
            _, low, high = intervals.of_scores(evidence.means(), self.level, metric)
            ends = pd.DataFrame({"settings": scores.settings, "low": low, "high": high})
            self._add("scores", metric, ends, dataset=dataset)
            level = self._add_pairs(scores, evidence, metric)
            if metric == self.main:
                terms = terms_of(scores, evidence, level)
            if terms:
                self._add_terms(scores, evidence, metric, terms)
        for term in terms:
            self._add("weights", self.main, term.by_weight, dataset=dataset, method=term.title)

    def _add_pairs(self, scores: StoredScores, evidence: Evidence, metric: Metric) -> float:
        """Add each setting against its baseline, and return the level of each interval."""
        # Whichever setting comes out highest is set against the reference, so all of those count.
        listed = baselines(self.results, scores.settings).items()
        pairs = list(dict.fromkeys([*listed, *references(self.results, scores.settings).items()]))
        if not pairs:
            return self.level
        estimates = evidence.differences(scores.numbered(pairs))
        level = intervals.simultaneous_level(estimates, self.level)
        table = pd.DataFrame(pairs, columns=_PAIR).join(scores.judged(metric, estimates, level))
        self._add("pairs", metric, table, dataset=scores.dataset)
        if not scores.is_external:
            self._by_pair[metric].append((pairs, estimates))
        return level

    def _add_terms(
        self, scores: StoredScores, evidence: Evidence, metric: Metric, terms: list[Term]
    ) -> None:
        pairs = [pair for term in terms for pair in term.pairs]
        counts = [len(term.pairs) for term in terms]
        averages = np.split(np.arange(len(pairs)), np.cumsum(counts)[:-1])
        estimates = evidence.differences(scores.numbered(pairs), averages)
        level = intervals.simultaneous_level(estimates, self.level)
        table = pd.DataFrame({"method": [term.title for term in terms], "twins": counts})
        table = table.join(scores.judged(metric, estimates, level))
        self._add("terms", metric, table, dataset=scores.dataset)
        for number, term in enumerate(terms):
            if np.isfinite(estimates.freedom[number]) and not scores.is_external:
                self._by_term[metric, term.title].append(estimates[[number]])

    def _add_mean_terms(self, metric: Metric) -> None:
        by_term = {t: parts for (m, t), parts in self._by_term.items() if m == metric and parts[1:]}
        for title, parts in by_term.items():
            level = self.level / len(by_term)
            table = judged(self.results, metric, mean_over_data_sets(parts), level, 0)
            self._add("terms", metric, table.assign(data_sets=len(parts)), dataset="", method=title)

    def _add_mean_pairs(self, metric: Metric) -> None:
        """Add the means of those pairs that have an interval on every data set."""
        by_data_set = self._by_pair[metric]
        if len(by_data_set) < max(self.results.trained_sets, 2):
            return
        row_numbers = [
            {pair: row for row, pair in enumerate(pairs) if np.isfinite(estimates.freedom[row])}
            for pairs, estimates in by_data_set
        ]
        if common := [pair for pair in row_numbers[0] if all(pair in rows for rows in row_numbers)]:
            parts = [
                estimates[[rows[pair] for pair in common]]
                for (_, estimates), rows in zip(by_data_set, row_numbers, strict=True)
            ]
            mean = mean_over_data_sets(parts)
            level = intervals.simultaneous_level(mean, self.level)
            table = judged(self.results, metric, mean, level, 0)
            self._add(
                "overall", metric, pd.DataFrame(common, columns=_PAIR).join(table), dataset=""
            )
