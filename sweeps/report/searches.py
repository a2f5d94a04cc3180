"""What each search chose, and which of its ranges mattered."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from sweeps.report.document import Table
from sweeps.report.naming import symbol
from sweeps.report.results import CELL, Results

_DEGREE = 2  # so that a best value may lie inside its range


def of_searches(results: Results) -> Iterator[Table]:
    rows, searched = [], results.finished.reindex(columns=[*CELL, "chosen", "tried"]).dropna()
    for (dataset, text), trials in searched.groupby(CELL, sort=False):
        chosen = pd.DataFrame(map(json.loads, trials["chosen"]))
        candidates = pd.DataFrame(c.named for c in results.settings[text].stored_candidates)
        about = {"dataset": dataset, "setting": results.names[text]}
        for key in (ranges := json.loads(results.values[text]["ranges"])):
            low, median, high = chosen[key].quantile([0, 0.5, 1])
            share = np.mean([explained_share(json.loads(tried), key) for tried in trials["tried"]])
            choice = f"{median:.3g} ({low:.3g} to {high:.3g})"
            rows.append(about | {"key": key, "chosen": choice, "explains": max(share, 0)})
        for key in candidates.columns[candidates.nunique() > 1].difference(list(ranges), False):
            shares = chosen[key].value_counts(normalize=True)
            rows.append(about | {"key": key, "chosen": f"{shares.index[0]} ({shares.iloc[0]:.0%})"})
    if len(data := pd.DataFrame(rows, columns=["dataset", "setting", "key", "chosen", "explains"])):
        shown = {
            "Data": data["dataset"],
            "Setting": data["setting"],
            "Key": data["key"].map(symbol),
            "Chosen": data["chosen"],
            "Explains": data["explains"].map(lambda s: "–" if np.isnan(s) else f"{s:.0%}"),
        }
        caption = (
            "What each search chose inside the training sets: a range's median with its extremes, "
            "and a list's commonest value. The last column is the share of the variation among the "
            "tries' inner scores that this key alone explains."
        )
        yield Table("search", caption, pd.DataFrame(shown), data)


def explained_share(tried: list[dict[str, Any]], key: str) -> float:
    """Return the adjusted R² of a parabola through the ranks of a key and of the scores."""
    ranks = pd.DataFrame([(t["point"][key], t["score"]) for t in tried if key in t["point"]]).rank()
    if len(ranks) <= _DEGREE + 1 or not ranks[1].var():
        return 0.0
    powers = np.vander(ranks[0], _DEGREE + 1)
    errors = ranks[1] - powers @ np.linalg.lstsq(powers, ranks[1])[0]
    return float(1 - (errors**2).sum() / (len(ranks) - _DEGREE - 1) / ranks[1].var())
