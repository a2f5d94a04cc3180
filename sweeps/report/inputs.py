"""Whether an input adds to others, and whether one beats another, whichever method is chosen."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from hybrid.samples.inputs import ALL, COVARIATES, in_order
from hybrid.tasks import Metric
from hybrid.training.stored import canonical
from hybrid.types import Array
from sweeps.report.evidence import StoredScores, family_level
from sweeps.report.results import Results
from sweeps.statistics import intervals
from sweeps.statistics.evidence import Evidence


class Question(NamedTuple):
    """The best of some methods on the inputs `use`, against the best of them on `against`."""

    use: tuple[str, ...]
    against: tuple[str, ...]
    settings: list[str]
    rivals: list[str]  # the same methods, in the same order


def questions(results: Results, dataset: str) -> list[Question]:
    """Compare inputs where one side only adds to the other, or exchanges one of them."""
    inputs = list(results.datasets[dataset].get("inputs", ()))
    scored = results.finished_on(dataset).dropna(subset=results.main_metric.column)
    by_use: dict[tuple[str, ...], dict[str, str]] = {}
    for text in filter(set(scored["settings"]).__contains__, results.settings_on(dataset)):
        use = results.values[text]["use"]
        names = tuple(in_order(inputs if use == ALL else use.split("+")))
        by_use.setdefault(names, {})[canonical(_but_for_use(results.settings[text].named))] = text
    asked = []
    for use, against in itertools.permutations(by_use, 2):
        added, removed = set(use) - set(against), set(against) - set(use)
        is_exchange = len(added) == len(removed) == 1 and COVARIATES not in added | removed
        is_first = in_order(added | removed)[0] in removed
        methods = [method for method in by_use[use] if method in by_use[against]]
        if methods and (not removed or (is_exchange and is_first)):
            sides = ([by_use[side][method] for method in methods] for side in (use, against))
            asked.append(Question(use, against, *sides))
    # A reviewer asks first what is added to the covariates, and then which encoder to take.
    return sorted(asked, key=lambda q: (q.against != (COVARIATES,), len(q.use) > len(q.against)))


def _but_for_use(named: dict[str, object]) -> dict[str, object]:
    kept = {key: value for key, value in named.items() if key != "use"}
    if isinstance(candidates := kept.get("candidates"), list):
        kept["candidates"] = list(map(_but_for_use, candidates))
    return kept


def compared_inputs(scores: StoredScores, evidence: Evidence, metric: Metric) -> pd.DataFrame:
    """Return a row for each question. Their intervals hold all together."""
    results = scores.results
    if not (asked := questions(results, scores.dataset)):
        return pd.DataFrame()
    each = [list(itertools.product(question.settings, question.rivals)) for question in asked]
    estimates = evidence.differences(scores.numbered([pair for pairs in each for pair in pairs]))
    judged = scores.judged(metric, estimates, family_level(estimates, results.options.level))
    ends = np.cumsum([0, *map(len, each)])
    return pd.DataFrame(
        _row(question, judged.iloc[start:stop], metric, results.margin(metric))
        for question, start, stop in zip(asked, ends, ends[1:], strict=False)
    )


def _row(
    question: Question, pairs: pd.DataFrame, metric: Metric, margin: float
) -> dict[str, object]:
    def of_best(column: str) -> float:
        by_method = pairs[column].to_numpy(float).reshape(len(question.settings), -1)
        return best_against_best(by_method, metric.sign)

    def claim(prefix: str) -> Iterator[tuple[str, object]]:
        ends = [
            np.array([of_best(name)]) for name in ("difference", f"{prefix}low", f"{prefix}high")
        ]
        yield f"{prefix}low", ends[1][0]
        yield f"{prefix}high", ends[2][0]
        yield (
            f"{prefix}verdict",
            str(intervals.verdicts(intervals.Intervals(*ends), margin, metric.sign)[0]),
        )

    row = {"use": "+".join(question.use), "against": "+".join(question.against)}
    numbers = {"methods": len(question.settings), "difference": of_best("difference")}
    is_fixed = (pairs["models_verdict"] != "").all()
    return (
        row
        | numbers
        | dict(claim(""))
        | dict(claim("models_"))
        | ({} if is_fixed else {"models_verdict": ""})
    )


def best_against_best(differences: Array, sign: int) -> float:
    """From each [setting, rival] difference to that of the best setting and the best rival.

    It never falls as any difference rises. So bounds that hold for all pairs together give bounds
    for the truly best two, and no luck in picking them can flatter a side.
    """
    return float(sign * (sign * differences).min(axis=1).max())
