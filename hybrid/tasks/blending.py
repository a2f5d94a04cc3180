"""How much each of several models weighs in a blend, by their scores on held-out bags."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hybrid.tasks.metrics import log_softmax
from hybrid.types import Array

LEAST_SPREAD = 1e-3  # so that a score that hardly varies isn't blown up
_LEAST_SLOPE = 0.005  # per standard deviation; a useless score keeps its order and little weight
_PULL = 4.0  # towards the prior's proportions, as a hundred bags can't fix the weights freely


class HeldOut(NamedTuple):
    scores: Array  # [bag, output, model]
    targets: Array  # [bag, ...]
    weights: Array  # [bag]
    class_counts: Array  # [label, class], of all training bags
    has_user_s_weights: bool


class Weights(NamedTuple):
    shares: Array  # [model], all positive
    bias: Array  # [output]


def softened(labels: Array, counts: Array) -> Array:
    """Platt's targets, [bag, class]. They keep a fit finite when the classes separate."""
    doubt = (1 / (counts[labels] + 2))[:, None]
    return np.where(labels[:, None] == np.arange(len(counts)), 1 - doubt, doubt / (len(counts) - 1))


def of_classes(held_out: HeldOut, prior: Array) -> Weights:
    """For one model, this is Platt's (1999) scaling."""
    from scipy.optimize import minimize  # slow to import, and reports don't need it

    scores = held_out.scores - held_out.scores.mean(axis=1, keepdims=True)
    centre = scores.mean(axis=0)
    spread = np.maximum((scores - centre).std(axis=(0, 1)), LEAST_SPREAD)
    scores, (classes, count) = (scores - centre) / spread, centre.shape
    weights, targets = (
        held_out.weights[:, None],
        softened(held_out.targets, held_out.class_counts[0]),
    )

    def loss(parameters: Array) -> tuple[float, Array]:
        slopes, bias = parameters[:count], parameters[count:]
        log_p, apart = log_softmax(scores @ slopes + bias), slopes - prior * slopes.sum()
        error = weights * (np.exp(log_p) - targets)
        value = _PULL * apart @ apart - (weights * targets * log_p).sum()
        of_slopes = np.tensordot(error, scores, 2) + 2 * _PULL * (apart - apart @ prior)
        return value, np.append(of_slopes, error.sum(axis=0))

    bounds = [(_LEAST_SLOPE, None)] * count + [(None, None)] * classes
    best = minimize(loss, np.append(prior, np.zeros(classes)), jac=True, bounds=bounds).x
    shares = best[:count] / spread
    return Weights(shares, best[count:] - centre @ shares)


def of_numbers(
    held_out: HeldOut, prior: Array, mean: float, misfit: Callable[[Array, Array], float | None]
) -> Weights:
    """For scores in one unit, so that the weights are drawn to a weighted mean."""
    from scipy.optimize import minimize

    scores, targets = held_out.scores, held_out.targets
    if (
        held_out.has_user_s_weights
    ):  # a fit that ignores them would undo what they did to the models
        return Weights(prior, np.zeros(scores.shape[1]))
    centre, count = scores.mean(axis=0), len(prior)

    def loss(shares: Array) -> float:
        each = misfit((scores - centre) @ shares + mean, targets) or 0.0
        return float(len(targets) * each + _PULL * count * np.sum((shares - prior) ** 2))

    shares = minimize(loss, prior, bounds=[(_LEAST_SLOPE, None)] * count).x
    return Weights(shares, mean - centre @ shares)
