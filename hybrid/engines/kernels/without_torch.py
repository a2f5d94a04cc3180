"""A built-in network's outputs in NumPy, as importing torch takes longer than most predictions.

They are the twins of the modules in `architectures` and `poolings`.
"""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.special import expit, ndtr

from hybrid.networks.heads import head_units
from hybrid.networks.options import ABMIL
from hybrid.samples.bags import Bags
from hybrid.samples.numbers import Numbers
from hybrid.training.settings import Settings
from hybrid.types import Array

SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
SMALLEST_SIZE = 1e-12  # of a unit under "pnorm"

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * ndtr(x),
    "selu": lambda x: SELU_SCALE * np.where(x > 0, x, SELU_ALPHA * np.expm1(np.minimum(x, 0))),
}


@np.errstate(all="ignore")  # a diverged network is known by its outputs
def outputs(
    settings: Settings, weights: dict[str, Array], scaled: Iterable[Numbers], sizes: Array
) -> Array:
    """[bag, output], from the pieces of the bags' scaled instances."""
    is_abmil = settings["network"] == ABMIL
    activation = _ACTIVATIONS["relu" if is_abmil else settings["activation"]]
    layers = ["instance"] if is_abmil else [f"instance.{n}" for n in range(settings["depth"])]

    def embedded(piece: Numbers) -> Array:
        h = piece.operand()
        for layer in layers:
            h = activation(_dense(weights, layer, h))
        return np.asarray(h)

    bags = Bags.of(np.concatenate(list(map(embedded, scaled))), sizes)
    h, is_filled = bags.instances, sizes[:, None] > 0
    if is_abmil:
        pooled = _attended(weights, h, bags)
        return _dense(weights, "output", np.where(is_filled, pooled, weights["empty"]))
    pooled = np.where(is_filled, _pooled(settings, weights, h, bags), weights["empty"])
    summary = np.column_stack([pooled, np.log1p(bags.sizes)])
    return _dense(weights, "output", activation(_dense(weights, "bag", summary)))


def _dense(weights: dict[str, Array], name: str, x: Array) -> Array:
    return np.asarray(x @ weights[f"{name}.weight"] + weights[f"{name}.bias"])


def _pooled(settings: Settings, weights: dict[str, Array], h: Array, bags: Bags) -> Array:
    h, power = h.astype(float), settings["pool_power"]  # float32 would lose a long bag's sum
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
    scores = ((np.tanh(content) * expit(gate)) @ weights["pooling.score.weight"]).astype(float)
    terms = np.exp(scores - bags.reduce(np.maximum, scores)[bags.owners])
    totals = bags.reduce(np.add, terms)
    return np.hstack(
        [
            bags.reduce(np.add, terms[:, [head]] * h[:, units]) / totals[:, [head]]
            for head, units in enumerate(head_units(h.shape[1], scores.shape[1]))
        ]
    )
