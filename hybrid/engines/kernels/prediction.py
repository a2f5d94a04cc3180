"""A listed network's outputs in NumPy, as importing torch takes longer than most predictions.

These functions are the twins of the modules in `architectures` and `poolings`.
"""

from collections.abc import Callable, Iterable

import numpy as np
import scipy  # which loads each of its parts, slowly, on first use

from hybrid.networks.poolings import head_units
from hybrid.samples.bags import Bags
from hybrid.samples.numbers import Numbers
from hybrid.training.settings import Settings
from hybrid.types import Array

SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
SMALLEST_SIZE = 1e-12  # of a unit under "pnorm"

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * scipy.special.ndtr(x),
    "selu": lambda x: SELU_SCALE * np.where(x > 0, x, SELU_ALPHA * np.expm1(np.minimum(x, 0))),
}


@np.errstate(all="ignore")  # a diverged network is known by its outputs
def last_layer(
    settings: Settings, weights: dict[str, Array], scaled: Iterable[Numbers], sizes: Array
) -> Array:
    """Compute [bag, output] from the pieces of the bags' scaled instances."""

    def embedded(layers: list[str], activation: str) -> Bags:
        pieces = []
        for piece in scaled:
            h = piece.operand()
            for layer in layers:
                h = _ACTIVATIONS[activation](_dense(weights, layer, h))
            pieces.append(h)
        return Bags.of(np.concatenate(pieces), sizes)

    def or_empty(pooled: Array) -> Array:
        return np.where(sizes[:, None] > 0, pooled, weights["empty"])

    match settings["network"]:
        case "abmil":
            bags = embedded(["instance"], "relu")
            return _dense(weights, "output", or_empty(_attended(weights, bags.instances, bags)))
        case "thesis":
            activation = settings["activation"]
            bags = embedded([f"instance.{n}" for n in range(settings["depth"])], activation)
            summary = np.column_stack([or_empty(_pooled(settings, weights, bags)), np.log1p(sizes)])
            hidden = _ACTIVATIONS[activation](_dense(weights, "bag", summary))
            return _dense(weights, "output", hidden)
    raise NotImplementedError(settings["network"])


def _dense(weights: dict[str, Array], name: str, x: Array) -> Array:
    return np.asarray(x @ weights[f"{name}.weight"] + weights[f"{name}.bias"])


def _pooled(settings: Settings, weights: dict[str, Array], bags: Bags) -> Array:
    h = bags.instances.astype(float)  # float32 would lose a long bag's sum
    power = settings["pool_power"]
    match settings["pooling"]:
        case "mean":
            return bags.mean(h)
        case "max":
            return bags.reduce(np.maximum, h)
        case "mean_max":
            return np.hstack([bags.mean(h), bags.reduce(np.maximum, h)])
        case "logsumexp":
            return _log_mean_exp(h, bags, power)
        case "pnorm":
            return np.asarray(
                np.exp(_log_mean_exp(np.log(abs(h).clip(SMALLEST_SIZE)), bags, power))
            )
        case "attention":
            return _attended(weights, h, bags)
        case "prototypes":
            centres = weights["pooling.prototypes.weight"]
            lengths = np.square(h).sum(1, keepdims=True) + np.square(centres).sum(0)
            return np.asarray(bags.reduce(np.minimum, lengths - 2 * h @ centres) / h.shape[1])
    raise NotImplementedError(settings["pooling"])


def _log_mean_exp(h: Array, bags: Bags, power: float) -> Array:
    top = bags.reduce(np.maximum, h)
    return np.asarray(top + np.log(bags.mean(np.exp(power * (h - top[bags.owners])))) / power)


def _attended(weights: dict[str, Array], h: Array, bags: Bags) -> Array:
    content, gate = _dense(weights, "pooling.attention", h), _dense(weights, "pooling.gate", h)
    sigmoid = 0.5 + 0.5 * np.tanh(0.5 * gate)  # which is several times as fast as SciPy's
    scores = ((np.tanh(content) * sigmoid) @ weights["pooling.score.weight"]).astype(float)
    terms = np.exp(scores - bags.reduce(np.maximum, scores)[bags.owners])
    totals = bags.reduce(np.add, terms)
    return np.hstack(
        [
            bags.reduce(np.add, terms[:, [head]] * h[:, units]) / totals[:, [head]]
            for head, units in enumerate(head_units(h.shape[1], scores.shape[1]))
        ]
    )
