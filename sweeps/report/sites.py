"""A check for a shortcut: a model may know the site, and the site may tell the target."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hybrid.reading.ids import tcga_patients
from hybrid.tasks import Metric
from hybrid.types import Array
from sweeps.report.analysis import Analysis
from sweeps.report.document import Table
from sweeps.report.leaders import Leader
from sweeps.report.results import SPLIT
from sweeps.report.wording import confidence, with_interval
from sweeps.statistics.by_units import score_by_units
from sweeps.statistics.subgroups import rows_of, score_of_parts_alone, score_within

_SCORES = {"site_alone": "The site alone", "overall": "All bags together", "within": "Within sites"}


class Sites:
    """It has a row for each data set with known sites, unless its splits keep them apart."""

    def __init__(self, analysis: Analysis, best: Sequence[Leader]) -> None:
        self.analysis = analysis
        # An error in the target's own unit says nothing within sites, so a number takes its ranks.
        bounded = (
            m for m in analysis.metrics if m.higher_is_better and np.isfinite(m.bounds).all()
        )
        self.metric = next(bounded, analysis.main)
        self.rows = list(filter(None, map(self._row, best)))

    def _sites(self, leader: Leader) -> tuple[str, Array]:
        """Say where the sites come from, and give each bag's by its position."""
        results = self.analysis.results
        if column := (facts := results.bag_facts(leader.dataset)).get("site"):
            return f"the column {column}", np.array(facts["subgroups"][column], dtype=object)
        bags, first = np.unique(leader.shown.bags, return_index=True)
        ids = results.per_bag(leader.trials, "test_bag_ids")[first]
        sites = np.full(bags.max() + 1, "", dtype=object)
        sites[bags] = [barcode[5:7] for barcode in tcga_patients(ids)]
        return "the TCGA barcodes", sites

    def _row(self, leader: Leader) -> dict[str, Any] | None:
        origin, sites = self._sites(leader)
        split = leader.trials.groupby(SPLIT).ngroup().to_numpy()[leader.shown.tested.trial]
        folds = (
            pd.Series(split).groupby(sites[leader.shown.bags]).nunique().drop("", errors="ignore")
        )
        if len(folds) < 2 or (split.any() and folds.max() == 1):
            return None
        task, level = self.analysis.results.task_of(leader.dataset), self.analysis.level
        metric = task.metric_named(self.metric.key)
        tested, bags, units = leader.pooled()
        known = np.flatnonzero(sites[bags] != "")
        tested, bags, units = rows_of(tested, known), bags[known], units[known]
        once = np.unique(bags, return_index=True)[1]
        signal = task.signal(tested.targets[once])
        scores = (
            score_of_parts_alone(
                metric, rows_of(tested, once), signal, sites[bags[once]], units[once], level
            ),
            score_by_units(metric, tested, units, level),
            score_within(metric, tested, sites[bags], units, level),
        )
        row = {
            "dataset": leader.dataset,
            "setting": leader.shown.name,
            "sites": len(folds),
            "from": origin,
        }
        for name, ends in zip(_SCORES, scores, strict=True):
            row |= {
                name + end: float(e[0]) for end, e in zip(("", "_low", "_high"), ends, strict=True)
            }
        return row

    def warnings(self) -> Iterator[str]:
        for row in self.rows:
            if row["site_alone_low"] > sum(self.metric.bounds) / 2:
                alone, overall, within = (_text(self.metric, row, name) for name in _SCORES)
                beside = f", and {within} within sites."
                if np.isnan(row["within"]):
                    beside = ". Too few sites have bags with different targets to rule that out."
                yield (
                    f"On {row['dataset']}, the site alone gives {self.metric.article} "
                    f"{self.metric.title} of {alone}, so a model could take it as a shortcut. "
                    f"{row['setting']} has {overall} over all bags{beside}"
                )

    def tables(self) -> Iterator[Table]:
        if self.rows:
            data = pd.DataFrame(self.rows)
            shown = {"Data": data["dataset"], "Setting": data["setting"]}
            shown["Sites"] = [f"{row['sites']:,}, from {row['from']}" for row in self.rows]
            for name, title in _SCORES.items():
                shown[title] = [_text(self.metric, row, name) for row in self.rows]
            caption = (
                f"A check for a shortcut through the site: the {self.metric.heading}, with "
                f"{confidence(self.analysis.level)} intervals by patient. Within sites, a bag is "
                "only compared with those of its own site."
            )
            yield Table("sites", caption, pd.DataFrame(shown), data)


def _text(metric: Metric, row: dict[str, Any], name: str) -> str:
    return with_interval(metric, row[name], row[f"{name}_low"], row[f"{name}_high"])
