"""Ranges of settings, and Optuna's search through them."""

import json
import math
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any, cast

from pydantic import Field

from hybrid.errors import InputError
from hybrid.options import Options
from hybrid.training.learner import Learner
from hybrid.training.settings import Settings

_CANDIDATE = "the candidate"  # no setting's name has a space


class Range(Options):
    low: float = Field(description="a number")
    high: float = Field(description="a number")
    log: bool = Field(False, description="true or false")

    @classmethod
    def of(cls, key: str, table: Mapping[str, Any]) -> "Range":
        try:
            span = cls.parse(table)
        except InputError as error:
            raise InputError(f"in the range of {key}, {error}") from None
        if span.low > span.high or (span.log and span.low <= 0):
            raise InputError(f"the range of {key} needs low ≤ high, and low above 0 if log = true.")
        return span

    def at(self, share: float, is_whole: bool) -> float | int:
        """Return the value at a share of the range. Each whole number has a stretch of its own."""
        low, high = self.low, self.high + 1 if is_whole else self.high
        value = low * (high / low) ** share if self.log else low + (high - low) * share
        return int(min(math.floor(value), self.high)) if is_whole else self.rounded(value)

    def rounded(self, value: float) -> float:
        """Round to four digits, within the range."""
        return min(max(float(f"{value:.4g}"), self.low), self.high)


def check_search(tries: int, ranges: str, halving: int, candidates: Sequence[Settings]) -> None:
    if not tries:
        if ranges != "{}":
            raise InputError("ranges are only searched with tries. Set it to a number such as 30.")
        return
    if halving > 1:
        raise InputError("a search gives every try all inner folds. Remove halving, or tries.")
    if find_spec("optuna") is None:
        raise InputError("a search needs the package optuna. Install it with: pip install optuna")
    for key, table in json.loads(ranges).items():
        Range.of(key, table)
        if key == "labelled_fraction":
            raise InputError("a search can't choose labelled_fraction. Give a value, or a list.")
        if not (readers := [candidate for candidate in candidates if key in candidate.named]):
            raise InputError(f"no candidate reads {key}. Remove its range.")
        for end in ("low", "high"):
            readers[0].learner.settings(**readers[0].named | {key: table[end]})


class Search:
    """Proposes settings by a tree-structured Parzen estimator (Bergstra and others 2011)."""

    def __init__(self, candidates: Sequence[Settings], ranges: str, seed: int) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.candidates, self.ranges = candidates, json.loads(ranges)
        self.study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))

    def ask(self) -> tuple[Settings, dict[str, Any]]:
        """Return the next settings to try, and their values of the ranges."""
        self.trial = trial = self.study.ask()
        base = self.candidates[trial.suggest_categorical(_CANDIDATE, range(len(self.candidates)))]
        point: dict[str, Any] = {}
        for key, span in self.ranges.items():
            bounds, log = (span["low"], span["high"]), span.get("log", False)
            if key in cast(Learner, base.learner).idle(base.named | point | {key: span["high"]}):
                continue
            if isinstance(base.named.get(key), int) and all(isinstance(end, int) for end in bounds):
                point[key] = trial.suggest_int(key, *bounds, log=log)
            elif key in base.named:
                point[key] = Range.of(key, span).rounded(trial.suggest_float(key, *bounds, log=log))
        return base.with_values(**point), point

    def tell(self, shortfall: float) -> None:
        """Say how the latest try did. Lower is better."""
        self.study.tell(self.trial, shortfall)
