"""Dense layers over a stack of members. Weights are plain dictionaries of arrays."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hybrid.bags import Array

Weights = dict[str, Array]  # of one member
Stack = dict[str, Tensor]  # the same, with a leading member axis

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh,
    "relu": torch.relu,
    "gelu": functional.gelu,
    "selu": functional.selu,
}


def new_dense(name: str, inputs: int, outputs: int, random: np.random.RandomState) -> Weights:
    """Glorot-uniform weights [input, output] and zero biases."""
    limit = np.sqrt(6 / (inputs + outputs))
    return {
        f"{name}.weight": random.uniform(-limit, limit, (inputs, outputs)),
        f"{name}.bias": np.zeros(outputs),
    }


def dense(stack: Stack, name: str, inputs: Tensor) -> Tensor:
    """[member, sample, input] → [member, sample, output]."""
    return torch.baddbmm(stack[f"{name}.bias"].unsqueeze(1), inputs, stack[f"{name}.weight"])


def stack_weights(members: list[Weights], device: str = "cpu") -> Stack:
    return {
        name: torch.from_numpy(np.stack([weights[name] for weights in members])).to(device)
        for name in members[0]
    }
