"""The bag classifier (section 4.3): dense layers on instances, a pooling, dense layers on bags."""

import numpy as np
import torch
from torch import Tensor

from hybrid.network.layers import ACTIVATIONS, Stack, Weights, dense, new_dense
from hybrid.network.pooling import POOLINGS
from hybrid.network.segments import Segments
from hybrid.settings import Settings


def pooled_width(settings: Settings) -> int:
    return settings.xi * POOLINGS[settings.pooling].outputs_per_unit


def new_classifier(
    settings: Settings, features: int, classes: int, random: np.random.RandomState
) -> Weights:
    width, weights = settings.xi, {}
    for layer in range(settings.depth):
        weights.update(new_dense(f"instance{layer}", width if layer else features, width, random))
    return {
        **weights,
        **new_dense("bag", pooled_width(settings) + 1, width, random),
        **new_dense("output", width, classes, random),
        **POOLINGS[settings.pooling].new_weights(width, random),
        "empty": np.zeros(pooled_width(settings)),
    }


def classify(
    stack: Stack, settings: Settings, x: Tensor, bags: Segments, keep: Tensor | None = None
) -> Tensor:
    """x [member, instance, feature] → logits [member, bag, class]. `keep` is a dropout mask."""
    activation = ACTIVATIONS[settings.activation]
    for layer in range(settings.depth):
        x = activation(dense(stack, f"instance{layer}", x))
    pooled = POOLINGS[settings.pooling].pool(x, bags, stack, settings.pool_power)
    pooled = torch.where(bags.empty, stack["empty"].unsqueeze(1), pooled)
    if keep is not None:
        pooled = pooled * keep
    summary = torch.cat([pooled, bags.sizes.log1p().unsqueeze(-1)], dim=-1)
    return dense(stack, "output", activation(dense(stack, "bag", summary)))
