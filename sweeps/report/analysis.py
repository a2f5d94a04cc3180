"""Every interval of a report, worked out once and held as tables of numbers."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from hybrid.tasks import Metric
from sweeps.report.baselines import baselines, references
from sweeps.report.evidence import StoredScores, judged
from sweeps.report.groups import UnknownGroupsError
from sweeps.report.results import CELL, Results
from sweeps.report.summary import highest, summarise
from sweeps.report.terms import Term, terms_of
from sweeps.statistics import intervals
from sweeps.statistics.estimates import Estimates, Evidence, mean_over_data_sets

Pair = tuple[str, str]
_PAIR = ["settings", "baseline_settings"]
_JUDGED = ["splits", "difference", "low", "high", "p_different", "p_equivalent", "verdict"]


class Analysis:
    """Each table has a row per result, and an empty `dataset` for a mean over data sets."""

    def __init__(self, results: Results, metrics: Sequence[Metric]) -> None:
        """The first of `metrics` is the main one."""
        self.results, self.metrics, self.level = results, metrics, results.options.level
        self.summary = summarise(results)
        self.problems: list[str] = []
        self.chance_loss: dict[str, float] = {}
        self._rows: dict[tuple[str, Metric], list[pd.DataFrame]] = defaultdict(list)
        self._by_pair: dict[Metric, list[tuple[list[Pair], Estimates]]] = defaultdict(list)
        self._by_term: dict[tuple[Metric, str], list[Estimates]] = defaultdict(list)
        for dataset in results.cells["dataset"].unique():
            if (results.finished["dataset"] == dataset).any():
                try:
                    self._add_data_set(dataset, StoredScores(results, dataset))
                except UnknownGroupsError as error:
                    self.problems.append(f"There are no intervals for {dataset}: {error}")
        for metric in metrics:
            self._add_means_over_data_sets(metric)
            own = self._table("own", metric, [*CELL, "low", "high"]).set_index(CELL)
            self.summary = self.summary.join(
                own.add_prefix(f"{metric.column}_").astype(float), on=CELL
            )

    def terms(self, metric: Metric) -> pd.DataFrame:
        return self._table("terms", metric, ["dataset", "method", *_JUDGED])

    def weights(self) -> pd.DataFrame:
        return self._table(
            "weights",
            self.metrics[0],
            ["dataset", "method", "key", "among", "weight", "in_headline", *_JUDGED],
        )

    def differences(self, metric: Metric) -> pd.DataFrame:
        """Each setting against its baseline. One without trials yet has a row with no numbers."""
        wanted = [
            (dataset, *pair)
            for dataset, cells in self.results.cells.groupby("dataset", sort=False)
            for pair in baselines(self.results, list(cells["settings"])).items()
        ]
        table = self._named(self._looked_up(wanted, metric))
        after = table.columns.get_loc("p_equivalent") + 1
        table.insert(after, "p_holm", intervals.holm(table["p_different"].to_numpy()))
        table.insert(
            after + 1, "p_equivalent_holm", intervals.holm(table["p_equivalent"].to_numpy())
        )
        return table

    def overall(self, metric: Metric) -> pd.DataFrame:
        return self._named(self._table("overall", metric, ["dataset", *_PAIR, *_JUDGED]))

    def leaders(self) -> pd.DataFrame:
        """Each data set's highest setting, against the reference unless it is that itself."""
        best, wanted = highest(self.results, self.summary), []
        for dataset, text in best[CELL].itertuples(index=False):
            own = self.summary["settings"][self.summary["dataset"] == dataset]
            wanted.append((dataset, text, references(self.results, list(own)).get(text, text)))
        compared = self._named(self._looked_up(wanted, self.metrics[0]))
        return best.merge(compared.drop(columns="setting"), on=CELL)

    def _table(self, name: str, metric: Metric, columns: list[str]) -> pd.DataFrame:
        parts = self._rows[name, metric]
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)

    def _looked_up(self, wanted: list[tuple[str, str, str]], metric: Metric) -> pd.DataFrame:
        keys = ["dataset", *_PAIR]
        found = self._table("pairs", metric, [*keys, *_JUDGED])
        table = pd.DataFrame(wanted, columns=keys, dtype=object).merge(found, "left", keys)
        table = table.astype(dict.fromkeys(_JUDGED[:-1], float))
        return table.fillna({"splits": 0, "verdict": intervals.UNCLEAR}).astype({"splits": int})

    def _named(self, table: pd.DataFrame) -> pd.DataFrame:
        table.insert(1, "setting", table["settings"].map(self.results.names))
        table.insert(2, "baseline", table["baseline_settings"].map(self.results.names))
        return table

    def _add_data_set(self, dataset: str, scores: StoredScores) -> None:
        self.chance_loss[dataset] = scores.chance_loss()
        terms: list[Term] = []
        for metric in self.metrics:
            evidence = scores.evidence(metric)
            found = intervals.of_scores(evidence.means(), self.level, metric)
            columns = {
                "settings": scores.settings,
                "low": found.low,
                "high": found.high,
            }
            self._add("own", metric, pd.DataFrame(columns), dataset=dataset)
            level = self._add_pairs(dataset, scores, evidence, metric)
            if metric == self.metrics[0]:
                terms = terms_of(self.results, scores, evidence, level)
            if terms:
                self._add_terms(dataset, scores, evidence, metric, terms)
        for term in terms:
            self._add(
                "weights", self.metrics[0], term.by_weight, dataset=dataset, method=term.title
            )

    def _add(self, name: str, metric: Metric, table: pd.DataFrame, **first: object) -> None:
        if len(table):
            self._rows[name, metric].append(table.assign(**first)[[*first, *table.columns]])

    def _add_pairs(
        self, dataset: str, scores: StoredScores, evidence: Evidence, metric: Metric
    ) -> float:
        """Returns the level of each interval."""
        # Whichever setting comes out highest is set against the reference, so all of those count.
        listed = baselines(self.results, scores.settings).items()
        pairs = list(dict.fromkeys([*listed, *references(self.results, scores.settings).items()]))
        if not pairs:
            return self.level
        estimates = evidence.differences(scores.numbered(pairs))
        level = intervals.simultaneous_level(estimates, self.level)
        table = judged(self.results, metric, estimates, level, scores.repeats(estimates))
        self._add("pairs", metric, pd.DataFrame(pairs, columns=_PAIR).join(table), dataset=dataset)
        if dataset not in self.results.external:  # whose models are another data set's
            self._by_pair[metric].append((pairs, estimates))
        return level

    def _add_terms(
        self,
        dataset: str,
        scores: StoredScores,
        evidence: Evidence,
        metric: Metric,
        terms: list[Term],
    ) -> None:
        pairs = [pair for term in terms for pair in term.pairs]
        owner = np.repeat(np.arange(len(terms)), [len(term.pairs) for term in terms])
        averages = [np.flatnonzero(owner == number) for number in range(len(terms))]
        estimates = evidence.differences(scores.numbered(pairs), averages)
        level = intervals.simultaneous_level(estimates, self.level)
        about = {
            "method": [term.title for term in terms],
            "twins": [len(term.pairs) for term in terms],
        }
        table = judged(self.results, metric, estimates, level, scores.repeats(estimates))
        self._add("terms", metric, pd.DataFrame(about).join(table), dataset=dataset)
        for number, term in enumerate(terms):
            if np.isfinite(estimates.freedom[number]) and dataset not in self.results.external:
                self._by_term[metric, term.title].append(estimates[[number]])

    def _add_means_over_data_sets(self, metric: Metric) -> None:
        by_term = {t: own for (m, t), own in self._by_term.items() if m == metric and len(own) > 1}
        for title, parts in by_term.items():
            table = judged(
                self.results, metric, mean_over_data_sets(parts), self.level / len(by_term), 0
            )
            self._add("terms", metric, table.assign(data_sets=len(parts)), dataset="", method=title)
        if len(self._by_pair[metric]) < max(
            len(self.results.datasets) - len(self.results.external), 2
        ):
            return
        places = [
            {pair: n for n, pair in enumerate(pairs) if np.isfinite(estimates.freedom[n])}
            for pairs, estimates in self._by_pair[metric]
        ]
        if common := [pair for pair in places[0] if all(pair in own for own in places)]:
            each = zip(self._by_pair[metric], places, strict=True)
            mean = mean_over_data_sets(
                [found[[own[p] for p in common]] for (_, found), own in each]
            )
            table = judged(
                self.results, metric, mean, intervals.simultaneous_level(mean, self.level), 0
            )
            self._add(
                "overall", metric, pd.DataFrame(common, columns=_PAIR).join(table), dataset=""
            )
