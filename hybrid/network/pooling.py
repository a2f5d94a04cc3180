"""Poolings: instance activations h [member, instance, ξ] → one vector a bag.

To add one, write its function, enter it in POOLINGS and allow its name in Settings. It then works
with every objective on the torch path. What it gives an empty bag is replaced, but must be finite.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hybrid.network.layers import Stack, Weights, dense, new_dense
from hybrid.network.segments import Segments

_TINY = 1e-12


def mean(h: Tensor, bags: Segments, stack: Stack, power: float) -> Tensor:
    return bags.mean(h)


def maximum(h: Tensor, bags: Segments, stack: Stack, power: float) -> Tensor:
    return bags.max(h)


def mean_and_maximum(h: Tensor, bags: Segments, stack: Stack, power: float) -> Tensor:
    return torch.cat([bags.mean(h), bags.max(h)], dim=-1)


def log_sum_exp(h: Tensor, bags: Segments, stack: Stack, power: float) -> Tensor:
    """log(mean exp(r·h)) / r."""
    terms, top = bags.shifted_exp(power * h)
    return (top + bags.mean(terms).clamp(min=_TINY).log()) / power


def p_norm(h: Tensor, bags: Segments, stack: Stack, power: float) -> Tensor:
    """(mean |h|ᵖ)^(1/p), in logarithms so that no power overflows."""
    return log_sum_exp(h.abs().clamp(min=_TINY).log(), bags, stack, power).exp()


def gated_attention(h: Tensor, bags: Segments, stack: Stack, power: float) -> Tensor:
    """Σ a·h, a = softmax over the bag of w·(tanh(Vh) ⊙ σ(Uh)) (Ilse, Tomczak and Welling 2018)."""
    gated = dense(stack, "attention", h).tanh() * dense(stack, "gate", h).sigmoid()
    terms, _ = bags.shifted_exp(gated @ stack["score.weight"])
    return bags.sum(terms * h) / bags.sum(terms).clamp(min=_TINY)


def prototype_distances(h: Tensor, bags: Segments, stack: Stack, power: float) -> Tensor:
    """For each of ξ learned prototypes v, min ‖h − v‖² / ξ over the bag (section 4.2)."""
    prototypes = stack["prototypes.weight"]
    lengths = h.square().sum(-1, keepdim=True) + prototypes.square().sum(-2, keepdim=True)
    return -bags.max(2 * h @ prototypes - lengths) / h.shape[-1]


def _no_weights(width: int, random: np.random.RandomState) -> Weights:
    return {}


def _attention_weights(width: int, random: np.random.RandomState) -> Weights:
    return {
        **new_dense("attention", width, width, random),
        **new_dense("gate", width, width, random),
        "score.weight": new_dense("score", width, 1, random)["score.weight"],
    }


def _prototype_weights(width: int, random: np.random.RandomState) -> Weights:
    return {"prototypes.weight": random.uniform(-1, 1, (width, width))}


@dataclass(frozen=True)
class Pooling:
    pool: Callable[[Tensor, Segments, Stack, float], Tensor]
    outputs_per_unit: int = 1
    new_weights: Callable[[int, np.random.RandomState], Weights] = _no_weights


POOLINGS = {
    "mean_max": Pooling(mean_and_maximum, outputs_per_unit=2),
    "mean": Pooling(mean),
    "max": Pooling(maximum),
    "logsumexp": Pooling(log_sum_exp),
    "pnorm": Pooling(p_norm),
    "attention": Pooling(gated_attention, new_weights=_attention_weights),
    "prototypes": Pooling(prototype_distances, new_weights=_prototype_weights),
}
