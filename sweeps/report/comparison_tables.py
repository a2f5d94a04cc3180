"""The tables of differences, each with its interval and its verdict."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from hybrid.tasks import Metric
from sweeps.report import naming
from sweeps.report.analysis import Analysis
from sweeps.report.document import Table
from sweeps.report.outlook import next_step
from sweeps.report.wording import confidence, file_name, in_units, some, span, with_interval
from sweeps.statistics.intervals import BETTER

MEAN_OVER_DATA = "Mean of all"


def _judged(analysis: Analysis, metric: Metric, data: pd.DataFrame) -> dict[str, Any]:
    rows = list(data.itertuples())
    shown = {
        "Data": [row.dataset or MEAN_OVER_DATA for row in rows],
        "Verdict": [
            "can't be judged" if row.models_verdict and math.isnan(row.low) else row.verdict
            for row in rows
        ],
        "Difference": [metric.show(row.difference, "+") for row in rows],
        f"{confidence(analysis.level)} interval": [span(metric, row.low, row.high) for row in rows],
    }
    if any(row.models_verdict for row in rows):
        shown["These trained models"] = [
            row.models_verdict
            and f"{row.models_verdict} ({span(metric, row.models_low, row.models_high)})"
            for row in rows
        ]
    return shown


def leaders(analysis: Analysis) -> Iterator[Table]:
    metric, data, rivals = analysis.main, analysis.leaders, analysis.rivals
    if not (data["rivals"] > 1).any():
        return
    ends = ["corrected", "corrected_low", "corrected_high"]
    by_data_set = [rivals[rivals["dataset"] == dataset] for dataset in data["dataset"]]
    close = [list(rows["baseline"][rows["verdict"] != BETTER]) for rows in by_data_set]
    data = data.assign(beaten=[(rows["verdict"] == BETTER).sum() for rows in by_data_set])
    shown = {
        "Data": data["dataset"],
        "Highest setting": data["setting"],
        f"{metric.title}, corrected": [
            with_interval(metric, *row) for row in data[ends].to_numpy()
        ],
        "Shown to beat": [
            f"{beaten} of {len(rows)}"
            for beaten, rows in zip(data["beaten"], by_data_set, strict=True)
        ],
        "Not shown to beat": [some(names, 3) if names else "" for names in close],
    }
    caption = "The highest setting on each data set, with its score corrected for picking the best."
    columns = ["dataset", "setting", *ends, f"{metric.column}_mean", "rivals", "beaten", "settings"]
    yield Table("best", caption, pd.DataFrame(shown), data[columns])


def of_rivals(analysis: Analysis) -> Iterator[Table]:
    if len(data := analysis.rivals):
        shown = {"Highest setting": list(data["setting"]), "Against": list(data["baseline"])}
        shown |= _judged(analysis, analysis.main, data)
        caption = (
            "The highest setting against each of its rivals, with intervals that allow for its "
            f"having been picked: differences in {in_units(analysis.main)}"
        )
        yield Table("rivals", caption, pd.DataFrame(shown), data, folded=True)


def of_inputs(analysis: Analysis) -> Iterator[Table]:
    if len(data := analysis.inputs):
        shown = {"Inputs": list(data["use"]), "Against": list(data["against"])}
        shown |= _judged(analysis, analysis.main, data) | {"Methods": list(data["methods"])}
        caption = (
            "The best method on some inputs against the best on others, with intervals that allow "
            f"for both having been picked: differences in {in_units(analysis.main)}"
        )
        yield Table("inputs", caption, pd.DataFrame(shown), data)


def of_terms(analysis: Analysis) -> Iterator[Table]:
    for metric in (analysis.main, analysis.results.loss_metric):
        if len(data := analysis.terms(metric)):
            shown = {"Method": list(data["method"]), **_judged(analysis, metric, data)}
            shown["Twins averaged"] = [f"{n:.0f}" if n > 0 else "" for n in data["twins"]]
            caption = (
                "Each added term against its twins, which are the same settings without it: "
                f"the mean difference in {in_units(metric)}"
            )
            folded = metric != analysis.main
            yield Table(f"term-{file_name(metric.key)}", caption, pd.DataFrame(shown), data, folded)
    if len(data := analysis.regularised):
        shown = {"Method": list(data["method"]), "Against the twins with": list(data["control"])}
        shown |= _judged(analysis, analysis.main, data)
        caption = (
            f"Each term of your own against plain regularisation, in {in_units(analysis.main)}"
        )
        yield Table("term-controls", caption, pd.DataFrame(shown), data)
    if len(data := analysis.weights):
        names = [
            f"{r.method} {naming.equation(r.key, r.weight)} {r.among}".rstrip()
            for r in data.itertuples()
        ]
        shown = {"Method": names, **_judged(analysis, analysis.main, data)}
        shown["In the average"] = ["yes" if kept else "no" for kept in data["in_headline"]]
        caption = f"The same for each weight of the term, in {in_units(analysis.main)}"
        yield Table("term-weights", caption, pd.DataFrame(shown), data, folded=len(data) > 12)


def of_settings(analysis: Analysis) -> Iterator[Table]:
    main, loss = analysis.main, analysis.results.loss_metric
    for metric in analysis.metrics:
        data = analysis.differences(metric)
        shown = {
            "Setting": list(data["setting"]),
            **_judged(analysis, metric, data),
            "Splits": list(data["splits"]),
            "Baseline": list(data["baseline"]),
            "A verdict takes": list(map(next_step, data.itertuples())),
        }
        caption = f"Each setting against its baseline: differences in {in_units(metric)}"
        name = f"differences-{file_name(metric.key)}"
        yield Table(name, caption, pd.DataFrame(shown), data, folded=metric != main)
        if metric in (main, loss) and len(data := analysis.overall(metric)):
            shown = {"Setting": list(data["setting"]), **_judged(analysis, metric, data)}
            shown = pd.DataFrame(shown | {"Baseline": list(data["baseline"])}).drop(columns="Data")
            caption = f"The same, on average over all the data sets, in {in_units(metric)}"
            data = data.loc[:, "setting":"models_verdict"]
            yield Table(f"overall-{file_name(metric.key)}", caption, shown, data, folded=True)
