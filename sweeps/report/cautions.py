"""What a reader must know before trusting the answer."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import tomli_w

from hybrid.training.stored import PLUGIN_CHECKSUM, StoredSettings, canonical
from sweeps.report.analysis import Analysis
from sweeps.report.results import Results
from sweeps.report.summary import highest
from sweeps.report.terms import missing_twins
from sweeps.report.wording import joined

_MOST_GRIDS = 8


def gaps(analysis: Analysis) -> Iterator[str]:
    results, summary = analysis.results, analysis.summary
    metric, stored = results.main_metric, len(results.trials)
    if results.missing:
        yield (
            f"These results are partial: {stored:,} of {stored + results.missing:,} trials have "
            "finished."
        )
    if diverged := summary["diverged"].sum():
        yield f"{diverged:,} trials diverged and are in no mean, which may flatter their settings."
    if undefined := summary["undefined"].sum():
        yield f"{undefined:,} trials have no {metric.title}, because {results.task.undefined_when}."
    if len(results.datasets) - len(results.external) > 1:
        yield from results.task.cautions_across(list(results.datasets.values()))
    if results.damaged:
        yield f"Damaged or foreign files were passed over: {', '.join(results.damaged)}."
    yield from analysis.problems
    yield from of_data(results)


def of_data(results: Results) -> Iterator[str]:
    for name, data in results.datasets.items():
        yield from (f"{name}: {caution}" for caution in data.get("cautions", ()))


def unranked(analysis: Analysis) -> Iterator[str]:
    """Settings whose mean looks the best, but rests on fewer splits."""
    metric, summary = analysis.results.main_metric, analysis.summary
    signed = metric.sign * summary[f"{metric.column}_mean"]
    found = []
    for best in highest(analysis.results, summary).query("rivals > 0").itertuples():
        fewer = (summary["dataset"] == best.dataset) & (summary["n"] < best.n)
        above = signed[fewer & (signed > signed[best.Index])]
        if len(above):
            found.append(f"{summary['setting'][above.idxmax()]} on {best.dataset}")
    if found:
        yield (
            "Settings with fewer trials than their rivals are not ranked, though some have a "
            f"better mean: {joined(found)}. The table of differences compares them fairly."
        )


def overfitting(analysis: Analysis) -> Iterator[str]:
    """Settings that fit their training bags well, yet do worse than guessing on test bags."""
    summary, task, loss = analysis.summary, analysis.results.task, analysis.results.loss_metric
    chance = summary["dataset"].map(analysis.chance_loss).astype(float)
    train, test = summary[f"train_{loss.key}_mean"], summary[f"{loss.column}_mean"]
    perfect = loss.bounds[loss.higher_is_better]
    on_train, on_test = ((score - perfect) / (chance - perfect) for score in (train, test))
    gross = summary[(on_test > 1) & (on_train < 1 / 2)]
    if len(gross):
        worst, names = on_test[gross.index].idxmax(), gross["dataset"].unique()
        yield (
            f"On {joined(names)}, {len(gross):,} of {summary['dataset'].isin(names).sum():,} "
            f"results overfit grossly: their {task.outputs_called} are worse than guessing. At "
            f"worst, {summary['setting'][worst]} on {summary['dataset'][worst]} has {loss.article} "
            f"{loss.title} of {loss.show(train[worst])} in training and {loss.show(test[worst])} "
            f"in testing, where guessing has {loss.show(chance[worst])}. {task.overfitting_advice}"
        )


def twins_to_add(results: Results) -> tuple[str, str] | None:
    """A sentence on the settings that lack a twin, and the grids that would supply them."""
    missing = missing_twins(results)
    if not missing:
        return None
    alone = list(dict.fromkeys(text for texts in missing.values() for text in texts))
    twins = {canonical(twin): twin for twin in (_twin_keys(results.settings[t]) for t in alone)}
    grids = _as_grids(list(twins.values()))
    shared: dict[str, Any] = (
        {"datasets": list(missing)}
        if len(missing) + len(results.external) < len(results.datasets)
        else {}
    )
    if results.manifest:
        repeats = max(c.repeats for c in results.manifest.cells if c.settings.text in set(alone))
        shared |= {"repeats": repeats} if repeats != results.manifest.splits.repeats else {}
    text = "\n".join(f"[[grid]]\n{tomli_w.dumps(grid | shared)}" for grid in grids[:_MOST_GRIDS])
    more = f"\n# and {len(grids) - _MOST_GRIDS} more like these" * (len(grids) > _MOST_GRIDS)
    names = [results.names[one] for one in alone[:3]] + [f"{len(alone) - 3} more"] * (
        len(alone) > 3
    )
    return (
        f"There is no twin for {joined(names)}, so a difference there can't be put down to the "
        "generative term. To find out, add this to the study and run it again:",
        text + more,
    )


def _twin_keys(settings: StoredSettings) -> dict[str, Any]:
    """As few as a grid needs to give its twin."""
    twin = settings.twin or {}
    return {key: twin[key] for key in settings.changed if key in twin and key != PLUGIN_CHECKSUM}


def _as_grids(settings: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Settings with the same keys become one grid, if they are all of its crossings."""
    grids: list[dict[str, Any]] = []
    for keys, group in itertools.groupby(sorted(settings, key=list), list):
        alike = list(group)
        lists = {key: list(dict.fromkeys(one[key] for one in alike)) for key in keys}
        crossed = math.prod(map(len, lists.values())) == len(alike)
        grids += [{k: v if v[1:] else v[0] for k, v in lists.items()}] if crossed else alike
    return grids
