"""Which kinds of instance, such as cell types, speak for what across patients."""

import numpy as np
import pandas as pd
from scipy import stats

from hybrid.checks.patients import with_patients_grouped
from hybrid.errors import InputError, listing, suggestion
from hybrid.notices import collected
from hybrid.reading.dataset import Dataset
from hybrid.reading.recipe import fields_of
from hybrid.samples import Categories
from hybrid.samples.inputs import MAIN, inputs_of
from hybrid.spelling import key, spelling
from hybrid.tasks.presentation import ReadOut
from hybrid.types import Array
from sweeps.apply.explanation.instances import Explained
from sweeps.apply.explanation.page import Listing

_MOST_KINDS, _FEWEST_PATIENTS, _LEVEL = 1000, 5, 0.05
_UNCLEAR = "can't tell"


class Kinds:
    """A kind's lift is its mean score in a bag, less that of the bag's other instances."""

    def __init__(self, data: Dataset, column: str) -> None:
        self.column, self._offsets = column, data.bags.offsets
        self._kinds = _of_instances(data, column)
        with collected():  # its notice speaks of splits
            data = with_patients_grouped(data, None)
        self._patients = data.patients or data.group_names or ("",) * len(data.bags)
        self._by_bag: list[pd.DataFrame] = []
        if (count := len(set(self._kinds))) > _MOST_KINDS:
            raise InputError(
                f"{column!r} has {count:,} values, and the limit is {_MOST_KINDS:,}. Give `by` a "
                "column of kinds, such as cell types."
            )

    def add(self, number: int, bag: Explained) -> None:
        kinds = self._kinds[self._offsets[number] : self._offsets[number + 1]]
        ours = bag.instances.columns.drop(bag.user_columns)
        names = [name for name in ours if name.startswith("score_")] or ["score"]
        for name in names if bag.evidence else ():
            sums = bag.instances[name].groupby(kinds).agg(["sum", "size"])
            others = (sums["sum"].sum() - sums["sum"]) / (len(kinds) - sums["size"]).replace(
                0, np.nan
            )
            mean = sums["sum"] / sums["size"]
            rows = {"score": name, "instances": sums["size"], "mean": mean, "lift": mean - others}
            self._by_bag.append(
                pd.DataFrame(rows).assign(patient=self._patients[number] or f" {number}")
            )

    def table(self, read_out: ReadOut) -> pd.DataFrame:
        """Each patient counts once, and all intervals hold together."""
        if not self._by_bag:
            raise InputError("no bag has a prediction, so `by` has nothing to sum up. Remove it.")
        rows = pd.concat(self._by_bag).rename_axis("kind").reset_index().query("kind != ''")
        totals = {"instances": "sum", "mean": "mean", "lift": "mean"}
        by_patient = (
            rows.groupby(["score", "kind", "patient"]).agg(totals).groupby(["score", "kind"])
        )
        table = by_patient.agg(totals).assign(patients=by_patient.size())
        counts = by_patient["lift"].count()
        freedom = (counts - 1).where(counts >= _FEWEST_PATIENTS)
        reach = stats.t.ppf(1 - _LEVEL / 2 / max(len(table), 1), freedom) * by_patient["lift"].sem()
        table = table.assign(low=table["lift"] - reach, high=table["lift"] + reach).reset_index()
        is_single, named = table["score"] == "score", table["score"].str.removeprefix("score_")
        table["speaks_for"] = np.select(
            [table["low"] > 0, table["high"] < 0],
            [
                named.mask(is_single, read_out.favours),
                ("not " + named).mask(is_single, read_out.opposite),
            ],
            _UNCLEAR,
        )
        first = ["kind", "score", "patients"]
        table = table[[*first, *table.columns.drop(first)]].rename(columns={"mean": "mean_score"})
        return table.sort_values(["score", "lift"], ascending=[True, False])

    def listing(self, table: pd.DataFrame) -> Listing:
        caption = (
            f"What each kind of {self.column} speaks for. Its lift is its mean score less that of "
            "the bag's other instances. The 95% intervals count patients, and hold together."
        )
        rows = [
            [
                r.kind,
                r.score,
                f"{r.patients:,}",
                f"{r.lift:+.3g}",
                f"{r.low:+.3g} to {r.high:+.3g}",
                r.speaks_for,
            ]
            for r in table.itertuples()
        ]
        rows = [[("–" if "+nan" in cell else cell) for cell in row] for row in rows]
        return Listing(
            caption, ["kind", "score", "patients", "lift", "interval", "speaks for"], rows
        )


def _of_instances(data: Dataset, column: str) -> Array:
    """The column may be one of the model's own categories."""
    fields = fields_of(inputs_of(data.samples).get(MAIN))
    categories = {name: node for name, node in fields.items() if isinstance(node, Categories)}
    for name, node in categories.items():
        if key(name) == key(column):
            return np.array([*node.levels, ""], dtype=object)[node.codes]
    for name in data.user_columns:
        if key(name) == key(column):
            codes, written = pd.factorize(data.user_columns[name])
            return np.array([*map(spelling, written), ""], dtype=object)[codes]
    if data.stored:
        raise InputError(
            "`by` needs a column of the instances, which a folder of matrices doesn't have. "
            "Remove it, or give the instances as a table or an .h5ad file."
        )
    known = [*categories, *data.user_columns]
    raise InputError(
        f"the instances have no column {column!r} of kinds.{suggestion(column, known)} "
        f"They have {listing(known) or 'none beside their features'}."
    )
