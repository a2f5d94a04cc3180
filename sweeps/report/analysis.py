"""Every interval of a report, worked out once and held as tables of numbers."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from hybrid.tasks import Metric
from hybrid.types import Array
from sweeps.report.baselines import baselines, references
from sweeps.report.evidence import Pair, StoredScores, family_level, judged
from sweeps.report.groups import UnknownGroupsError
from sweeps.report.inputs import compared_inputs
from sweeps.report.results import CELL, Results
from sweeps.report.sharing import SharedUnits, shared_units
from sweeps.report.summary import highest, rivals_of, summarise
from sweeps.report.terms import Term, against_regularisation, terms_of
from sweeps.statistics import intervals
from sweeps.statistics.estimates import Estimates, mean_over_data_sets
from sweeps.statistics.evidence import Evidence

_PAIR = ["settings", "baseline_settings"]
_NUMBERS = ["splits", "difference", "low", "high", "p_different", "p_equivalent"]
_JUDGED = [*_NUMBERS, "verdict", "models_low", "models_high", "models_verdict"]
_MOST_DRAWN_PAIRS = 200  # more get Bonferroni's level, and not a simulated one
_COLUMNS = {  # that each kind of table has, even with no rows
    "scores": [*CELL, "low", "high"],
    "pairs": ["dataset", *_PAIR, *_JUDGED],
    "overall": ["dataset", *_PAIR, *_JUDGED],
    "rivals": ["dataset", *_PAIR, *_JUDGED, "is_reference"],
    "terms": ["dataset", "method", *_JUDGED],
    "regularised": ["dataset", "method", "control", *_JUDGED],
    "inputs": ["dataset", "use", "against", "methods", *_JUDGED],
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
        self.scores: dict[str, StoredScores] = {}
        self.terms_on: dict[str, list[Term]] = {}
        self.chance_loss: dict[str, float] = {}
        self._parts: dict[tuple[str, Metric], list[pd.DataFrame]] = defaultdict(list)
        # For the means over data sets, with an item for each set that is not external.
        self._by_pair: dict[Metric, dict[str, tuple[list[Pair], Estimates]]] = defaultdict(dict)
        self._by_term: dict[tuple[Metric, str], dict[str, Estimates]] = defaultdict(dict)
        # By the main metric: the evidence, and the level of each listed pair's interval.
        self._evidence: dict[str, Evidence] = {}
        self._levels: dict[str, dict[Pair, float]] = defaultdict(dict)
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

    @cached_property
    def shared(self) -> SharedUnits:
        trained = {name: scores for name, scores in self.scores.items() if not scores.is_external}
        return shared_units(self.results, trained) if len(trained) > 1 else SharedUnits({}, [])

    @property
    def margin_in_words(self) -> str:
        return f"{self.main.scale * self.results.margin(self.main):g}{self.main.unit}"

    def terms(self, metric: Metric) -> pd.DataFrame:
        """Each generative term against its twins."""
        return self._table("terms", metric)

    @cached_property
    def regularised(self) -> pd.DataFrame:
        """Each user's term against its twins with each kind of plain regularisation."""
        return self._table("regularised", self.main)

    @cached_property
    def inputs(self) -> pd.DataFrame:
        """Some inputs against others, each with its best method, by the main metric."""
        return self._table("inputs", self.main)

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
        """Each data set's highest setting, with its score corrected for having been picked."""
        best, column = highest(self.results, self.summary), self.main.column
        shifts = [
            self._correction(row.dataset) if row.rivals > 1 else 0 for row in best.itertuples()
        ]
        ends = {"corrected": "mean", "corrected_low": "low", "corrected_high": "high"}
        corrected = best.assign(
            **{
                name: (best[f"{column}_{end}"] + shifts).clip(*self.main.bounds)
                for name, end in ends.items()
            }
        )
        # A perfect score stays possible, though the estimate moves away from it.
        is_perfect = np.isclose(best[f"{column}_high"], self.main.bounds[1])
        corrected.loc[is_perfect, "corrected_high"] = self.main.bounds[1]
        return corrected

    @cached_property
    def rivals(self) -> pd.DataFrame:
        """The highest setting against each of its rivals, on each data set and on average."""
        for dataset, scores in self.scores.items():
            ranked = self.ranked.get(self.results.external.get(dataset, dataset), [])
            self._add_rivals(dataset, [scores], ranked)
        trained = [scores for scores in self.scores.values() if not scores.is_external]
        if len(trained) >= max(self.results.trained_sets, 2):
            rows = rivals_of(self.results, self.summary)
            means = rows.pivot(
                index="settings", columns="dataset", values=f"{self.main.column}_mean"
            )
            means = means.reindex(rows["settings"].unique(), columns=[s.dataset for s in trained])
            signed = -self.main.sign * means.dropna().mean(axis=1)
            self._add_rivals("", trained, list(signed.sort_values(kind="stable").index))
        return self._named(self._table("rivals", self.main))

    @cached_property
    def ranked(self) -> dict[str, list[str]]:
        """The settings that may be each data set's best, from the best down."""
        rows = rivals_of(self.results, self.summary).sort_values(
            f"{self.main.column}_mean", ascending=not self.main.higher_is_better, kind="stable"
        )
        return {str(name): list(texts) for name, texts in rows.groupby("dataset")["settings"]}

    def _correction(self, dataset: str) -> float:
        if dataset not in self._evidence:
            return np.nan
        (settings,) = self.scores[dataset].numbered([self.ranked[dataset]])
        winner = self._evidence[dataset].winner(settings, self.main.sign)
        return winner.corrected - winner.score

    def _add_rivals(self, dataset: str, sets: list[StoredScores], ranked: list[str]) -> None:
        def on_each(pairs: Sequence[Pair]) -> dict[str, Estimates]:
            return {
                s.dataset: self._evidence[s.dataset].differences(s.numbered(pairs)) for s in sets
            }

        if len(ranked) < 2:
            return
        pairs = [(ranked[0], rival) for rival in ranked[1:]]
        any_pair = self._level_of_any_pair(ranked, lambda pairs: self._mean(on_each(pairs)))
        # A pair that was listed before the best was known keeps its interval in every table.
        listed = self._levels[dataset]
        levels = np.array([listed.get(pair, listed.get(pair[::-1], any_pair)) for pair in pairs])
        table = pd.DataFrame(pairs, columns=_PAIR).join(
            self._judged(self.main, on_each(pairs), levels)
        )
        plainest = references(self.results, sets[0].settings).get(ranked[0])
        table["is_reference"] = table["baseline_settings"] == plainest
        self._add("rivals", self.main, table, dataset=dataset)

    def _level_of_any_pair(
        self, settings: Collection[str], differences: Callable[[list[Pair]], Estimates]
    ) -> float:
        """Any setting might have come out best, so all of their pairs must hold together."""
        if (count := len(settings) * (len(settings) - 1) // 2) > _MOST_DRAWN_PAIRS:
            return self.level / count
        return family_level(differences(list(itertools.combinations(settings, 2))), self.level)

    def _mean(self, parts: dict[str, Estimates]) -> Estimates:
        if len(parts) == 1:
            return next(iter(parts.values()))
        return mean_over_data_sets(list(parts.values()), [self.shared.numbers[n] for n in parts])

    def _judged(
        self, metric: Metric, parts: dict[str, Estimates], level: Array | float
    ) -> pd.DataFrame:
        repeats = np.min([self.scores[name].repeats(part) for name, part in parts.items()], axis=0)
        return judged(self.results, metric, self._mean(parts), level, repeats)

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
        table = table.astype(dict.fromkeys([*_NUMBERS, "models_low", "models_high"], float))
        table = table.fillna({"splits": 0, "verdict": intervals.UNCLEAR, "models_verdict": ""})
        return self._named(table.astype({"splits": int}))

    def _named(self, table: pd.DataFrame) -> pd.DataFrame:
        table.insert(1, "setting", table["settings"].map(self.results.names))
        table.insert(2, "baseline", table["baseline_settings"].map(self.results.names))
        return table

    def _add_data_set(self, scores: StoredScores) -> None:
        dataset = scores.dataset
        self.scores[dataset], self.chance_loss[dataset] = scores, scores.chance_loss()
        terms: list[Term] = []
        for metric in self.metrics:
            evidence = scores.evidence(metric)
            _, low, high = intervals.of_scores(evidence.means(), self.level, metric)
            ends = pd.DataFrame({"settings": scores.settings, "low": low, "high": high})
            self._add("scores", metric, ends, dataset=dataset)
            level = self._add_pairs(scores, evidence, metric)
            if metric == self.main:
                self._evidence[dataset] = evidence
                self._add(
                    "inputs", metric, compared_inputs(scores, evidence, metric), dataset=dataset
                )
                terms = self.terms_on[dataset] = terms_of(scores, evidence, level)
            if terms:
                self._add_terms(scores, evidence, metric, terms)
        for term in terms:
            self._add("weights", self.main, term.by_weight, dataset=dataset, method=term.title)
            table = against_regularisation(scores, self._evidence[dataset], term)
            self._add("regularised", self.main, table, dataset=dataset, method=term.title)

    def _add_pairs(self, scores: StoredScores, evidence: Evidence, metric: Metric) -> float:
        """Add each setting against its baseline, and return the level of each interval."""
        # Whichever setting comes out highest is set against the reference, so all of those count.
        listed = baselines(self.results, scores.settings).items()
        pairs = list(dict.fromkeys([*listed, *references(self.results, scores.settings).items()]))
        if not pairs:
            return self.level
        estimates = evidence.differences(scores.numbered(pairs))
        level = family_level(estimates, self.level)
        table = pd.DataFrame(pairs, columns=_PAIR).join(scores.judged(metric, estimates, level))
        self._add("pairs", metric, table, dataset=scores.dataset)
        if metric == self.main:
            self._levels[scores.dataset] = dict.fromkeys(pairs, level)
        if not scores.is_external:
            self._by_pair[metric][scores.dataset] = pairs, estimates
        return level

    def _add_terms(
        self, scores: StoredScores, evidence: Evidence, metric: Metric, terms: list[Term]
    ) -> None:
        counts = [len(term.pairs) for term in terms]
        estimates = scores.mean_differences(evidence, [term.pairs for term in terms])
        level = family_level(estimates, self.level)
        table = pd.DataFrame({"method": [term.title for term in terms], "twins": counts})
        table = table.join(scores.judged(metric, estimates, level))
        self._add("terms", metric, table, dataset=scores.dataset)
        for number, term in enumerate(terms):
            if np.isfinite(estimates.freedom[number]) and not scores.is_external:
                self._by_term[metric, term.title][scores.dataset] = estimates[[number]]

    def _add_mean_terms(self, metric: Metric) -> None:
        by_term = {
            t: parts for (m, t), parts in self._by_term.items() if m == metric and len(parts) > 1
        }
        for title, parts in by_term.items():
            table = self._judged(metric, parts, self.level / len(by_term))
            self._add("terms", metric, table.assign(data_sets=len(parts)), dataset="", method=title)

    def _add_mean_pairs(self, metric: Metric) -> None:
        """Add the means of those pairs that have an interval on every data set."""
        by_data_set = self._by_pair[metric]
        if len(by_data_set) < max(self.results.trained_sets, 2):
            return
        row_numbers = [
            {pair: row for row, pair in enumerate(pairs) if np.isfinite(estimates.freedom[row])}
            for pairs, estimates in by_data_set.values()
        ]
        if common := [pair for pair in row_numbers[0] if all(pair in rows for rows in row_numbers)]:
            parts = {
                name: estimates[[rows[pair] for pair in common]]
                for (name, (_, estimates)), rows in zip(
                    by_data_set.items(), row_numbers, strict=True
                )
            }
            level = family_level(self._mean(parts), self.level)
            if metric == self.main:
                self._levels[""] = dict.fromkeys(common, level)
            table = self._judged(metric, parts, level)
            self._add(
                "overall", metric, pd.DataFrame(common, columns=_PAIR).join(table), dataset=""
            )
