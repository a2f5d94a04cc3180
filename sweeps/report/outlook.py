"""What would decide an open question: more repeats, more bags, or the missing twins."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import pandas as pd
import tomli_w

from hybrid.tasks import Metric
from hybrid.training.stored import PLUGIN_CHECKSUM, StoredSettings, canonical
from sweeps.report.analysis import Analysis
from sweeps.report.baselines import missing_twins
from sweeps.report.document import Block, Heading, Table, Text
from sweeps.report.results import Results
from sweeps.report.wording import in_units, roughly, some
from sweeps.statistics.intervals import UNCLEAR
from sweeps.statistics.planning import Outlook

_FEW_SPLITS = 5  # with fewer, Student's t over the splits sets an interval's width
_MOST_GRIDS = 8
_MOST_SENTENCES = 2  # more become a table
_MOST_TIMES = 100  # as many bags; more says only that the difference is next to nothing


def next_steps(analysis: Analysis) -> Iterator[Block]:
    """A section on those comparisons of the headline or the advice that ended in "can't tell"."""
    if len(rows := analysis.terms(analysis.main)):
        questions = [f"{method} against its twins" for method in rows["method"]]
    else:
        rivals = analysis.rivals.sort_values("is_reference", ascending=False, kind="stable")
        rows = rivals[rivals["verdict"] == UNCLEAR].drop_duplicates("dataset").sort_index()
        questions = [f"{row.setting} against {row.baseline}" for row in rows.itertuples()]
    is_open = (rows["verdict"] == UNCLEAR) & rows["low"].notna() & (rows["dataset"] != "")
    rows = rows.assign(question=questions)[is_open]
    if len(rows):
        yield Heading("What to do next")
    if len(rows) > _MOST_SENTENCES:
        yield _table(analysis.main, rows)
        return
    for row in rows.itertuples():
        yield Text(
            f"For {row.question} on {row.dataset}, the smallest difference that this study could "
            f"show is {analysis.main.show(row.smallest)}{analysis.main.unit}. "
            + _in_full(analysis.main, row)
        )


def to_decide(metric: Metric, question: str, row: Any) -> str:
    """One sentence on what would settle the `question` that this row leaves open."""
    if math.isnan(row.low):
        return f"{question} takes more bags or more splits: these give no interval."
    if row.repeats and not math.isnan(row.smallest_with_two):
        return f"{question} takes more than one run of folds: {_with_two(metric, row)}."
    if row.repeats and math.isnan(row.repeats_needed):
        return f"{question} takes more repeats, or more bags."
    if not row.repeats and 1 < row.splits < _FEW_SPLITS:
        return f"{question} takes more splits, such as further sites: {row.splits:.0f} show little."
    needed = "far more bags"
    if math.isfinite(row.repeats_needed):
        needed = f"about {roughly(row.repeats_needed)} repeats in all"
    elif row.times_the_bags <= _MOST_TIMES:
        needed = f"about {roughly(row.times_the_bags)} times as many bags"
    return f"{question} would take {needed}, if the difference stays as it is."


def _with_two(metric: Metric, row: Any) -> str:
    now = f"{metric.show(row.smallest)}{metric.unit}"
    return (
        f"the smallest difference that can be shown is now {now}, and two repeats would bring it "
        f"to between {metric.show(row.smallest_with_two)} and {now}"
    )


def after_one_run(analysis: Analysis) -> Iterator[str]:
    """What two repeats would give, where the study drew one run of k folds."""
    metric, rows = analysis.main, analysis.differences(analysis.main)
    if "smallest_with_two" not in rows:
        return
    rows = rows[rows["smallest_with_two"].notna() & (rows["repeats"] > 0) & (rows["smallest"] > 0)]
    for dataset, single in rows.groupby("dataset", sort=False):
        row = list(single.sort_values("smallest").itertuples())[len(single) // 2]
        yield (
            f"On {dataset}, one run of folds can decide little. For {row.setting} against "
            f"{row.baseline}, {_with_two(metric, row)}. In simulation, two repeats of 5 folds find "
            "a true gain several times as often as one run of 10."
        )


def _table(metric: Metric, rows: pd.DataFrame) -> Table:
    shown = {
        "Comparison": rows["question"],
        "Data": rows["dataset"],
        "A verdict takes": list(map(next_step, rows.itertuples())),
        "Smallest difference now": rows["smallest"].map(metric.show),
        "With endless repeats": rows["smallest_ever"].map(metric.show),
    }
    caption = (
        'For each "can\'t tell": what a verdict would take if the difference stays as it is, and '
        f"the smallest difference that this study could show in {in_units(metric)}"
    )
    data = rows[["dataset", "question", *Outlook._fields]]
    return Table("next-steps", caption, pd.DataFrame(shown), data)


def _in_full(metric: Metric, row: Any) -> str:
    if not row.repeats:
        return "Its splits are fixed, so less takes more bags, or more inits if training is noisy."
    if not math.isnan(row.smallest_with_two):
        return f"Two repeats could bring that as low as {metric.show(row.smallest_with_two)}."
    if math.isnan(row.repeats_needed):
        return "Run more repeats, to see whether more would help."
    if math.isfinite(row.repeats_needed):
        return (
            "More repeats would help: if the difference stays as it is, a verdict takes about "
            f"{roughly(row.repeats_needed)} repeats in all."
        )
    floor = metric.show(row.smallest_ever)
    if math.isfinite(row.repeats_worthwhile):
        return (
            f"More repeats would help: about {roughly(row.repeats_worthwhile)} in all would bring "
            f"that near {floor}. A verdict on this difference would still take more bags."
        )
    step = f"More repeats would bring that no lower than {floor}, so only more bags would decide it"
    if math.isfinite(row.times_the_bags):
        return f"{step}, about {roughly(row.times_the_bags)} times as many."
    return f"{step}."


def next_step(row: Any) -> str:
    """What a verdict on this row would take, in a few words for a table."""
    if row.verdict != UNCLEAR or math.isnan(row.low) or not row.dataset:
        return ""
    if row.repeats and math.isnan(row.repeats_needed):
        return "more repeats, to see" if math.isnan(row.smallest_with_two) else "a second repeat"
    if math.isfinite(row.repeats_needed):
        return f"about {roughly(row.repeats_needed)} repeats"
    if math.isfinite(row.repeats_worthwhile):
        return f"about {roughly(row.repeats_worthwhile)} repeats and more bags"
    if math.isfinite(row.times_the_bags):
        return f"about {roughly(row.times_the_bags)} times the bags"
    return "more bags"


def twins_to_add(results: Results) -> Iterator[Text]:
    """A sentence on any settings that lack a twin, and the grids that would supply them."""
    missing = missing_twins(results)
    if not missing:
        return
    alone = list(dict.fromkeys(text for texts in missing.values() for text in texts))
    names = [results.names[text] for text in alone]
    yield Text(
        f"There is no twin for {some(names)}, so a difference there can't be put down to the "
        "generative term. To find out, add this to the study and run it again:",
        "warning",
    )
    shared: dict[str, Any] = {}
    if len(missing) < results.trained_sets:
        shared["datasets"] = list(missing)
    if results.manifest:
        repeats = max(c.repeats for c in results.manifest.cells if c.settings.text in set(alone))
        if repeats != results.manifest.splits.repeats:
            shared["repeats"] = repeats
    twins = {canonical(twin): twin for twin in (_twin_keys(results.settings[t]) for t in alone)}
    grids = _as_grids(list(twins.values()))
    texts = [f"[[grid]]\n{tomli_w.dumps(grid | shared)}" for grid in grids[:_MOST_GRIDS]]
    if len(grids) > _MOST_GRIDS:
        texts.append(f"# and {len(grids) - _MOST_GRIDS} more like these")
    yield Text("\n".join(texts), "code")


def _twin_keys(settings: StoredSettings) -> dict[str, Any]:
    """The fewest keys that a grid needs to give this setting's twin."""
    twin = settings.twin or {}
    return {key: twin[key] for key in settings.changed if key in twin and key != PLUGIN_CHECKSUM}


def _as_grids(settings: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Settings with the same keys become one grid, if they are all of its crossings."""
    grids: list[dict[str, Any]] = []
    for keys, group in itertools.groupby(sorted(settings, key=list), list):
        alike = list(group)
        lists = {key: list(dict.fromkeys(setting[key] for setting in alike)) for key in keys}
        crossed = math.prod(map(len, lists.values())) == len(alike)
        grids += [{k: v if v[1:] else v[0] for k, v in lists.items()}] if crossed else alike
    return grids
