"""Layers whose first weights come from a frozen NumPy stream, so they outlast torch's releases."""

import numpy as np
import torch
from torch import Tensor, nn

from hybrid.types import Array

Weights = dict[str, Array]


def glorot_limit(inputs: int, outputs: int) -> float:
    return float(np.sqrt(6 / (inputs + outputs)))


class Dense(nn.Module):
    """Weights are [input, output], and start uniform in `centre` ± `limit`. Biases start at 0."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        bias: bool = True,
        limit: float | None = None,
        centre: float = 0.0,
    ) -> None:
        super().__init__()
        self.centre, self.limit = centre, limit or glorot_limit(inputs, outputs)
        self.weight = nn.Parameter(torch.zeros(inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight if self.bias is None else x @ self.weight + self.bias


def drawn_weights(module: nn.Module, random: np.random.RandomState, prefix: str = "") -> Weights:
    """Return the module's weights, with its dense layers drawn in the order of their assignment."""
    weights = weights_of(module, prefix)
    for name, layer in module.named_modules():
        if isinstance(layer, Dense):
            start = weights[f"{prefix}{name}.weight"]
            start[:] = layer.centre + random.uniform(-layer.limit, layer.limit, start.shape)
    return weights


def weights_of(module: nn.Module, prefix: str = "") -> Weights:
    state = module.state_dict(prefix=prefix)
    return {name: tensor.cpu().numpy().copy() for name, tensor in state.items()}


def load_weights(module: nn.Module, weights: Weights, prefix: str = "") -> None:
    """Take the weights that the module has, by their names after `prefix`."""
    module.load_state_dict({k: torch.tensor(weights[prefix + k]) for k in module.state_dict()})


def set_dtype(module: nn.Module, dtype: str) -> None:
    """Convert the module's weights. In float32, a plug-in keeps whatever types it chose."""
    if dtype != "float32":
        module.to(getattr(torch, dtype))
