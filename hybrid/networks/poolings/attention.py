"""Gated attention (Ilse, Tomczak and Welling 2018)."""

import math

import torch
from torch import Tensor, nn

from hybrid.networks.layers import Dense
from hybrid.networks.poolings import head_units


class GatedAttention(nn.Module):
    """Pools to Σ a·h, where a is the softmax over the bag of w·(tanh(Vh) ⊙ σ(Uh)).

    Each head has a w of its own, and pools its own share of the units.
    """

    def __init__(self, width: int, hidden: int, heads: int = 1) -> None:
        super().__init__()
        self.attention = Dense(width, hidden)
        self.gate = Dense(width, hidden)
        self.score = Dense(hidden, heads, bias=False)
        self.units = head_units(width, heads)

    def by_head(self, h: Tensor, mask: Tensor) -> Tensor:
        """Return the attention weights as [bag, head, instance]."""
        scores = self.score(self.attention(h).tanh() * self.gate(h).sigmoid()).transpose(1, 2)
        return scores.where(mask.unsqueeze(1), -math.inf).softmax(2)

    def attention_weights(self, h: Tensor, mask: Tensor) -> Tensor:
        return self.by_head(h, mask).mean(1)

    def forward(self, h: Tensor, mask: Tensor) -> Tensor:
        pooled = self.by_head(h, mask) @ h
        return torch.cat([pooled[:, head, units] for head, units in enumerate(self.units)], 1)


class Pooling(GatedAttention):
    def __init__(self, width: int) -> None:
        super().__init__(width, hidden=width)
