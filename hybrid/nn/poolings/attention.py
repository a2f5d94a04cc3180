"""Σ a·h, a = softmax over the bag of w·(tanh(Vh) ⊙ σ(Uh)) (Ilse, Tomczak and Welling 2018)."""

import math

from torch import Tensor, nn

from hybrid.nn.layers import Dense


class Pooling(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = Dense(width, width)
        self.gate = Dense(width, width)
        self.score = Dense(width, 1, bias=False)

    def forward(self, h: Tensor, mask: Tensor) -> Tensor:
        scores = self.score(self.attention(h).tanh() * self.gate(h).sigmoid()).squeeze(-1)
        return (scores.where(mask, -math.inf).softmax(1).unsqueeze(-1) * h).sum(1)
