"""The tables of differences, each with its interval and its verdict."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from hybrid.tasks import Metric
from sweeps.report import naming
from sweeps.report.analysis import Analysis
from sweeps.report.document import Table
from sweeps.report.outlook import next_step
from sweeps.report.wording import confidence, file_name, in_units, span, with_interval

MEAN_OVER_DATA = "Mean of all"


def _judged(analysis: Analysis, metric: Metric, data: pd.DataFrame) -> dict[str, Any]:
    rows = list(data.itertuples())
    return {
        "Data": [row.dataset or MEAN_OVER_DATA for row in rows],
        "Verdict": [row.verdict for row in rows],
        "Difference": [metric.show(row.difference, "+") for row in rows],
        f"{confidence(analysis.level)} interval": [span(metric, row.low, row.high) for row in rows],
    }


def leaders(analysis: Analysis) -> Iterator[Table]:
    metric, data = analysis.main, analysis.leaders
    if data.empty:
        return
    ends = [f"{metric.column}_{end}" for end in ("mean", "low", "high")]
    judged = pd.DataFrame(_judged(analysis, metric, data))
    judged.loc[data["settings"] == data["baseline_settings"], judged.columns[1:]] = ""
    shown = {
        "Data": judged.pop("Data"),
        "Highest setting": data["setting"],
        metric.title: [with_interval(metric, *row) for row in data[ends].to_numpy()],
        "Against": data["baseline"].where(data["settings"] != data["baseline_settings"], ""),
    }
    caption = "What to use on each data set. These scores are optimistic: picked on test scores."
    columns = ["dataset", "setting", *ends, "baseline", "difference", "low", "high", "verdict"]
    yield Table("best", caption, pd.DataFrame(shown).join(judged), data[[*columns, "settings"]])


def of_terms(analysis: Analysis) -> Iterator[Table]:
    for metric in (analysis.main, analysis.results.loss_metric):
        if len(data := analysis.terms(metric)):
            shown = {"Method": list(data["method"]), **_judged(analysis, metric, data)}
            shown["Twins averaged"] = [f"{n:.0f}" if n > 0 else "" for n in data["twins"]]
            caption = (
                "Each generative term against its twins, which are the same settings without it: "
                f"the mean difference in {in_units(metric)}"
            )
            folded = metric != analysis.main
            yield Table(f"term-{file_name(metric.key)}", caption, pd.DataFrame(shown), data, folded)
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
            data = data.loc[:, "setting":"verdict"]
            yield Table(f"overall-{file_name(metric.key)}", caption, shown, data, folded=True)
