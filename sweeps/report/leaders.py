"""The few settings of a data set that figures and clinical tables show, with their test bags."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from hybrid.tasks.presentation import Shown
from hybrid.tasks.shares import Tested
from hybrid.types import Array
from sweeps.report.analysis import Analysis
from sweeps.report.baselines import baselines
from sweeps.report.results import Results
from sweeps.statistics.subgroups import rows_of

_MOST = 4
_POOLED_ROWS = 6000  # comparing pairs costs their square


class Leader(NamedTuple):
    dataset: str
    settings: str
    trials: pd.DataFrame
    shown: Shown
    rivals: int  # the number of settings among which the best was picked by these test scores

    def pooled(self) -> tuple[Tested, Array, Array]:
        """Take its predictions as one test set, with each row's bag and unit.

        Of very many repeats, each bag keeps its first few predictions. Scores are measured from
        their model's threshold, if that is all that models have in common.
        """
        bags, tested = self.shown.bags, self.shown.tested
        earlier = pd.Series(bags).groupby(bags).cumcount().to_numpy()
        rows = np.flatnonzero(earlier < max(_POOLED_ROWS // len(set(bags)), 1))
        pooled = rows_of(tested, rows)
        if pooled.scores.shape[1] == 1:
            pooled.scores[:, 0] -= pooled.thresholds
        return pooled, bags[rows], self.shown.units[rows]


def leaders_of(analysis: Analysis) -> dict[str, list[Leader]]:
    """List a data set's best, the best with other inputs, its baseline, and then the next best."""
    results, main, leaders = analysis.results, analysis.main, {}
    for best in analysis.leaders.itertuples():
        trained = results.external.get(best.dataset, best.dataset)
        rivals = analysis.ranked.get(trained, [])
        by_use = {results.values[text].get("use"): text for text in reversed(rivals)}
        baseline = baselines(results, results.settings_on(best.dataset)).get(best.settings)
        of_inputs = [text for text in rivals if text in by_use.values()]
        finished = results.finished_on(best.dataset)
        seeds = finished["split_seed"][finished["settings"] == best.settings]
        scores = analysis.scores.get(best.dataset)
        leaders[best.dataset] = of_set = list[Leader]()
        for text in dict.fromkeys(filter(None, [best.settings, *of_inputs, baseline, *rivals])):
            trials = finished[(finished["settings"] == text) & finished["split_seed"].isin(seeds)]
            if len(of_set) == _MOST:
                break
            if trials[main.column].notna().any():  # a partial run may share no split
                bags = results.per_bag(trials, "test_bags")
                units = bags if scores is None or scores.groups is None else scores.groups[bags]
                patients = patients_by_bag(results, best.dataset, bags)
                patients = units if patients is None else patients
                shown = Shown(results.names[text], results.tested(trials), bags, units, patients)
                of_set.append(Leader(best.dataset, text, trials, shown, max(best.rivals, 1)))
    return leaders


def patients_by_bag(results: Results, dataset: str, bags: Array) -> Array | None:
    """Number these bags' patients, if the store has them. A bag of none is a patient of its own."""
    if not (names := results.bag_facts(dataset).get("patients")):
        return None
    return pd.factorize(np.array([name or bag for bag, name in enumerate(names)], object))[0][bags]
