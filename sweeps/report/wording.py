"""Numbers and lists as a sentence has them."""

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from types import SimpleNamespace
from typing import Any

from hybrid.tasks import Metric
from sweeps.statistics.intervals import BETTER, EQUIVALENT, UNCLEAR, WORSE

TRAINED_MODELS, METHODS = "trained models", "methods"  # what a verdict can be a claim about
_HOW_THEY_COMPARE = {
    BETTER: "differ in favour of {0}",
    WORSE: "differ in favour of {1}",
    EQUIVALENT: "are equivalent",
    UNCLEAR: "can't be told apart",
}


def joined(words: Iterable[str]) -> str:
    """The words as in "a, b and c"."""
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def some(words: Sequence[str], most: int = 4) -> str:
    """The words as in "a, b, c and 5 more"."""
    if len(words) <= most:
        return joined(words)
    return joined([*words[: most - 1], f"{len(words) - most + 1:,} more"])


def without_backticks(text: str) -> str:
    """Messages mark an option's name for the terminal, and a page would show those marks."""
    return re.sub(r"`([^`]+)`", r"\1", text)


def span(metric: Metric, low: float, high: float, sign: str = "+") -> str:
    """An interval's ends. One that isn't zero never shows as zero, as the verdict hangs on that."""
    if math.isnan(low):
        return "–"
    ends = [metric.show(end, sign) for end in (low, high)]
    for place, end in enumerate((low, high)):
        if sign and float(ends[place]) == 0 and abs(end) > 1e-9:
            ends[place] = f"{Decimal(f'{metric.scale * end:.1g}'):+f}"  # with no exponent
    return " to ".join(ends)


def difference(metric: Metric, row: Any, level: float) -> str:
    """A row's difference, as in "+1.2 points, 95% interval −0.4 to +2.8"."""
    size = f"{metric.show(row.difference, '+')}{metric.unit}"
    if math.isnan(row.low):
        return f"{size}, from too few bags or splits for an interval"
    return f"{size}, {confidence(level)} interval {span(metric, row.low, row.high)}"


def both_claims(metric: Metric, row: Any, level: float, sides: tuple[str, str]) -> str:
    """What a row from a fixed test set shows of the trained models, and of the methods.

    Its difference is the first of `sides` minus the second.
    """
    models = SimpleNamespace(difference=row.difference, low=row.models_low, high=row.models_high)
    finding = _HOW_THEY_COMPARE[row.models_verdict].format(*sides)
    of_models = f"{finding} ({difference(metric, models, level)})"
    of_methods = "whether these methods differ can't be judged from these splits"
    if not math.isnan(row.low):
        interval = span(metric, row.low, row.high)
        of_methods = f"these methods {_HOW_THEY_COMPARE[row.verdict].format(*sides)} ({interval})"
    return f"these trained models {of_models}, and {of_methods}"


def confidence(level: float) -> str:
    return f"{100 * (1 - level):.4g}%"


def p_value(p: float) -> str:
    if math.isnan(p):
        return "–"
    return "below 0.0001" if p < 1e-4 else f"{p:.2g}"


def roughly(number: float) -> str:
    """An estimate of what is needed, rounded up to two digits."""
    step = 10 ** max(math.floor(math.log10(max(number, 1))) - 1, 0)
    return f"{math.ceil(number / step) * step:,}"


def with_interval(metric: Metric, value: float, low: float, high: float, sign: str = "") -> str:
    """A value with its interval if it has one, as in "85.0 (80.1 to 89.9)"."""
    interval = "" if math.isnan(low) else f" ({span(metric, low, high, sign)})"
    return metric.show(value, sign) + interval


def file_name(key: str) -> str:
    return key.replace("_", "-")


def in_units(metric: Metric) -> str:
    """The end of a caption, which says what its table's differences are in."""
    unit = ", in points" if metric.in_percent else ""
    direction = "" if metric.higher_is_better else " Lower is better."
    return f"test {metric.title}{unit}.{direction}"
