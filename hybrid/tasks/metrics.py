"""What a metric is, and the arithmetic on logits that several tasks' metrics share.

scikit-learn's metrics aren't used, as their input checks alone would take a fifth of a short trial.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from hybrid.tasks.shares import Shares, Tested
from hybrid.types import Array


@dataclass(frozen=True)
class Metric:
    key: str  # its columns are train_KEY and test_KEY
    title: str
    # Each test bag's share of it, in many trials at once. Intervals are built from these.
    shares: Callable[[Tested], Shares] = field(compare=False, repr=False)
    # A quicker way to one trial's score than its shares' sum, from outputs, targets and threshold.
    score: Callable[[Array, Array, float], float | None] | None = field(
        default=None, compare=False, repr=False
    )
    # Each label's score from outputs and targets, if that is to be stored and shown too.
    by_label: Callable[[Array, Array], list[float | None]] | None = field(
        default=None, compare=False, repr=False
    )
    higher_is_better: bool = True
    in_percent: bool = True  # stored from 0 to 1, and shown from 0 to 100
    may_be_undefined: bool = False  # on some sets of test bags
    ranks_only: bool = False  # it depends on the scores' order, and not on their scale
    margin: float | None = None  # of equivalence, in its own units; the default is the study's
    bounds: tuple[float, float] = (0, 1)
    decimals: int | None = 1  # as shown; None where the target's unit decides
    article: str = "a"  # before its title

    @property
    def column(self) -> str:
        return f"test_{self.key}"

    @property
    def label_key(self) -> str:
        """The key of the list that `by_label` gives."""
        return f"{self.key}_by_label"

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1

    @property
    def scale(self) -> int:
        return 100 if self.in_percent else 1

    @property
    def heading(self) -> str:
        return f"{self.title} in %" if self.in_percent else self.title

    @property
    def unit(self) -> str:
        """What follows a difference in a sentence."""
        return " points" if self.in_percent else ""

    def show(self, value: float, sign: str = "") -> str:
        """A value as text, with NaN as a dash. `sign` is "+" for a difference."""
        if math.isnan(value):
            return "–"
        if self.decimals is None:
            return format(value, f"{sign}z#.3g" if abs(value) < 99.95 else f"{sign}.0f")
        text = f"{self.scale * value:{sign}z.{self.decimals}f}"
        return text.lstrip("+") if float(text) == 0 else text  # a small loss is no "+0.0"


def log_softmax(logits: Array) -> Array:
    return np.asarray(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))


def log_odds(logits: Array) -> Array:
    """Each class's log-odds against the rest, [bag, class]. Probabilities would saturate."""
    if logits.shape[1] == 2:
        return np.asarray(logits - logits[:, ::-1])
    # The classes before each and those after it, so that the work grows only as the classes do.
    none = np.full((len(logits), 1), -np.inf)
    before = np.logaddexp.accumulate(np.hstack([none, logits[:, :-1]]), axis=1)
    after = np.logaddexp.accumulate(np.hstack([none, logits[:, :0:-1]]), axis=1)[:, ::-1]
    return np.asarray(logits - np.logaddexp(before, after))


def decide(logits: Array, threshold: Array | float = 0.0) -> Array:
    """The predicted class. Of two, the second needs log-odds above `threshold`."""
    if logits.shape[1] == 2:
        return np.asarray(logits[:, 1] - logits[:, 0] > threshold, dtype=np.int64)
    return np.asarray(logits.argmax(axis=1))


def counts_above(scores: Array, positive: Array) -> tuple[Array, Array, Array]:
    """Distinct scores from the highest down, with the true and false positives at each."""
    order = np.argsort(-scores, kind="stable")
    last_of_tie = np.append(np.flatnonzero(np.diff(scores[order])), len(scores) - 1)
    true = np.cumsum(positive[order])[last_of_tie]
    return scores[order][last_of_tie], true, last_of_tie + 1 - true


def roc_auc(scores: Array, positive: Array) -> float:
    _, true, false = counts_above(scores, positive)
    area = np.diff(false, prepend=0) @ (true + np.append(0, true[:-1])) / 2
    return float(area / (true[-1] * false[-1]))


def average_precision(scores: Array, positive: Array) -> float:
    _, true, false = counts_above(scores, positive)
    return float(np.diff(true, prepend=0) @ (true / (true + false)) / true[-1])


def cross_entropy(logits: Array, labels: Array) -> float:
    return float(-log_softmax(logits)[np.arange(len(labels)), labels].mean())


def best_threshold(scores: Array, positive: Array) -> float:
    """The cut with the best balanced accuracy; of equals, the one nearest to zero."""
    levels, true, false = counts_above(scores, positive)
    if len(levels) < 2 or not true[-1] or not false[-1] or not np.isfinite(levels).all():
        return 0.0
    cuts = (levels[:-1] + levels[1:]) / 2
    gain = (true * false[-1] - false * true[-1])[:-1]
    return float(min(cuts[gain == gain.max()], key=abs))
