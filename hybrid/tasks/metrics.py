"""Scores from logits. scikit-learn's input checks alone would take a fifth of a short trial."""

from collections.abc import Callable

import numpy as np

from hybrid.types import Array


def log_softmax(logits: Array) -> Array:
    return np.asarray(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))


def log_odds(logits: Array) -> Array:
    """Each class against the rest, [bag, class]. Unlike probabilities, these don't saturate."""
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


def one_against_rest(
    metric: Callable[[Array, Array], float], logits: Array, labels: Array
) -> float | None:
    """The positive class's score or, of more classes, the mean over those present."""
    present = np.unique(labels)
    if len(present) < 2:
        return None
    odds = log_odds(logits)
    scored = [1] if logits.shape[1] == 2 else present
    return float(np.mean([metric(odds[:, c], labels == c) for c in scored]))


def best_threshold(scores: Array, positive: Array) -> float:
    """The cut with the best balanced accuracy; of equals, the one nearest to zero."""
    levels, true, false = counts_above(scores, positive)
    if len(levels) < 2 or not true[-1] or not false[-1] or not np.isfinite(levels).all():
        return 0.0
    cuts = (levels[:-1] + levels[1:]) / 2
    gain = (true * false[-1] - false * true[-1])[:-1]
    return float(min(cuts[gain == gain.max()], key=abs))
