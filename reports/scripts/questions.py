"""questions.md: every comparison behind the four answers."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from hybrid.tasks import Metric
from hybrid.tasks.classification import AUC, CROSS_ENTROPY
from reports.scripts.comparisons import WITHIN_BAGS, compared, of_classic_sets, of_cohorts
from reports.scripts.shared import COHORTS, FOLDER, table, verdict_table
from sweeps.report.analysis import Analysis
from sweeps.report.document import Block, Heading, Table, Text
from sweeps.report.loading import load_results
from sweeps.statistics.intervals import BETTER, EQUIVALENT, UNCLEAR, WORSE


class Questions:
    def __init__(self) -> None:
        classic = [compared(FOLDER / name, own) for name, own in of_classic_sets().items()]
        cohorts = [pd.read_csv(COHORTS / f"{name}.csv") for name in of_cohorts()]
        self.rows = pd.concat([*classic, *cohorts], ignore_index=True)
        self.cohorts = set(pd.concat(cohorts)["dataset"])

    def of(self, family: str, metric: Metric) -> pd.DataFrame:
        return self.rows[(self.rows["family"] == family) & (self.rows["metric"] == metric.key)]

    def table(self, caption: str, heading: str, family: str, metric: Metric) -> Table:
        return verdict_table(caption, heading, self.of(family, metric), metric)

    def blocks(self) -> Iterator[Block]:
        yield Text(
            "Each cell has a difference, its 95% interval and the verdict on the first of the two "
            "settings. Unless it says otherwise, a comparison has 50 splits. The intervals in one "
            "column of a table hold all together. Differences in AUC are in points, and in "
            "cross-entropy lower is better. A study's own page groups its comparisons differently, "
            "and its headline averages over the data sets too. So its estimates, intervals and "
            "verdicts can differ. The tables here are the ones that the answers rest on."
        )
        yield from self._terms()
        yield from self._regularisation()
        yield from self._unlabelled()
        yield from self._new_ground()
        yield from self._many_splits()
        yield from _verdicts_of_follow_up()

    def _terms(self) -> Iterator[Block]:
        yield Heading("1. Does either term help where there are enough bags?")
        caption = "Main comparison: the AUC with the term, minus that without it."
        yield self.table(caption, "Term and network", "terms", AUC)
        yield self.table("The same in cross-entropy.", "Term and network", "terms", CROSS_ENTROPY)
        for metric in (AUC, CROSS_ENTROPY):
            caption = f"The same in {metric.title}, with every training slide in every step."
            yield self.table(caption, "Term and network", "full batch", metric)

    def _regularisation(self) -> Iterator[Block]:
        yield Heading("2. Is HDGM's lower cross-entropy more than regularisation?")
        yield Text(
            "Fox and Tiger share bags, and the two Musk sets describe related molecules. So the "
            "bags' variance is doubled for the mean, which covers any dependence in each pair."
        )
        for caption, scaling, metric in (
            (
                "Main comparison, in the last column: HDGM's cross-entropy minus that of D with a "
                "remedy, on raw features.",
                "none",
                CROSS_ENTROPY,
            ),
            ("The same in AUC.", "none", AUC),
            ("The same in cross-entropy, on standardised features.", "standard", CROSS_ENTROPY),
            ("The same in AUC, on standardised features.", "standard", AUC),
        ):
            yield self.table(caption, "HDGM against", f"remedies, {scaling}", metric)
        caption = "HDGM's cross-entropy minus D's, when both are treated alike."
        yield self.table(caption, "Both have", "twins", CROSS_ENTROPY)

    def _unlabelled(self) -> Iterator[Block]:
        yield Heading("3. Do unlabelled bags help when labels are few?")
        caption = (
            "Main comparison: the AUC minus that of D with the same labels. It is averaged over "
            "the shares of labels in the next two tables."
        )
        yield self.table(caption, "Model", "unlabelled", AUC)
        shares = self.of("shares", AUC)
        for is_cohort, rows in shares.groupby(shares["dataset"].isin(self.cohorts)):
            data = "cohorts" if is_cohort else "small sets"
            caption = f"The same for each share, and for the controls, on the {data}."
            yield verdict_table(caption, "Model", rows, AUC)
        caption = (
            "The term alone: the AUC minus that of the control with next to no term. It is "
            "averaged over 10% and 25% of the labels on the small sets. The cohorts have 5% alone."
        )
        yield self.table(caption, "Model", "term alone", AUC)

    def _new_ground(self) -> Iterator[Block]:
        yield Heading("4. Does a term help where the thesis didn't look?")
        for family, metric, second, where in (
            ("networks", AUC, CROSS_ENTROPY, "the slide networks, on 15 splits"),
            ("nested", AUC, CROSS_ENTROPY, "nested data, on 20 splits"),
            ("hospitals", AUC, CROSS_ENTROPY, "hospitals that were left out in turn"),
            ("explanations", WITHIN_BAGS, AUC, "explanations, on 20 splits"),
        ):
            caption = (
                f"Main comparison for {where}: the {metric.title} with the term, minus that "
                "without it."
            )
            yield self.table(caption, "Term and network", family, metric)
            caption = f"The same in the bags' {second.title}."
            yield self.table(caption, "Term and network", family, second)

    def _many_splits(self) -> Iterator[Block]:
        yield Heading("The classic sets, with many splits")
        yield Text("Musk1 has 2,000 splits, and the other sets have 500 each.")
        for metric in (AUC, CROSS_ENTROPY):
            yield self.table(f"Differences in {metric.title}.", "Settings", "many splits", metric)


def _verdicts_of_follow_up() -> Iterator[Block]:
    yield Heading("How much the follow-up study decides")
    rows = Analysis(load_results(FOLDER / "follow-up"), [AUC]).differences(AUC)
    verdicts = [BETTER, WORSE, EQUIVALENT, UNCLEAR]

    def counts(name: str, own: pd.DataFrame) -> list[str]:
        needed = own.loc[own["verdict"] == UNCLEAR, "repeats_needed"]
        found = [len(own), *((own["verdict"] == one).sum() for one in verdicts)]
        splits = ", ".join(f"{n:.0f}" for n in sorted(needed[np.isfinite(needed)]))
        return [name, *map(str, found), str(np.isinf(needed).sum()), splits]

    body = [counts(*item) for item in rows.groupby("dataset", sort=False)]
    yield table(
        "The verdicts of its comparisons in AUC. The last two columns divide the open ones into "
        "those that no number of splits would settle, and the others. Both assume that the "
        "differences stay as they are.",
        ["Data", "Comparisons", *map(str.capitalize, verdicts), "Need more bags", "Splits needed"],
        [*body, counts("All", rows)],
    )
