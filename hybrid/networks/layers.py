"""Layers whose first weights come from a frozen NumPy stream, so they outlast torch's releases."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hybrid.networks.heads import head_units
from hybrid.types import Array

Weights = dict[str, Array]

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh,
    "relu": torch.relu,
    "gelu": functional.gelu,
    "selu": functional.selu,
}


def glorot_limit(inputs: int, outputs: int) -> float:
    return float(np.sqrt(6 / (inputs + outputs)))


class Dense(nn.Module):
    """Weights are [input, output], and start uniform within ± `limit`. Biases start at zero."""

    def __init__(
        self, inputs: int, outputs: int, bias: bool = True, limit: float | None = None
    ) -> None:
        super().__init__()
        self.limit = limit or glorot_limit(inputs, outputs)
        self.weight = nn.Parameter(torch.zeros(inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight if self.bias is None else x @ self.weight + self.bias


class GatedAttention(nn.Module):
    """Σ a·h, a = softmax over the bag of w·(tanh(Vh) ⊙ σ(Uh)) (Ilse, Tomczak and Welling 2018).

    Each head has a w of its own, and pools its own share of the units.
    """

    def __init__(self, width: int, hidden: int, heads: int = 1) -> None:
        super().__init__()
        self.attention = Dense(width, hidden)
        self.gate = Dense(width, hidden)
        self.score = Dense(hidden, heads, bias=False)
        self.units = head_units(width, heads)

    def by_head(self, h: Tensor, mask: Tensor) -> Tensor:
        """The weights, [bag, head, instance]."""
        scores = self.score(self.attention(h).tanh() * self.gate(h).sigmoid()).transpose(1, 2)
        return scores.where(mask.unsqueeze(1), -math.inf).softmax(2)

    def attention_weights(self, h: Tensor, mask: Tensor) -> Tensor:
        return self.by_head(h, mask).mean(1)

    def forward(self, h: Tensor, mask: Tensor) -> Tensor:
        pooled = self.by_head(h, mask) @ h
        return torch.cat([pooled[:, head, units] for head, units in enumerate(self.units)], 1)


def drawn_weights(module: nn.Module, random: np.random.RandomState, prefix: str = "") -> Weights:
    """The module's weights, with its dense layers drawn in the order of their assignment."""
    weights = weights_of(module, prefix)
    for name, layer in module.named_modules():
        if isinstance(layer, Dense):
            start = weights[f"{prefix}{name}.weight"]
            start[:] = random.uniform(-layer.limit, layer.limit, start.shape)
    return weights


def weights_of(module: nn.Module, prefix: str = "") -> Weights:
    state = module.state_dict(prefix=prefix)
    return {name: tensor.cpu().numpy().copy() for name, tensor in state.items()}


def load_weights(module: nn.Module, weights: Weights, prefix: str = "") -> None:
    """Take the weights that the module has, by their names after `prefix`."""
    module.load_state_dict({k: torch.tensor(weights[prefix + k]) for k in module.state_dict()})
