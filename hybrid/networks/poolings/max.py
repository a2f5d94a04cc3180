"""The maximum of each unit. Tied maxima share their gradient equally."""

import math

from torch import Tensor, nn


def masked_max(h: Tensor, mask: Tensor) -> Tensor:
    return h.where(mask.unsqueeze(-1), -math.inf).amax(1)


class Pooling(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()

    def forward(self, h: Tensor, mask: Tensor) -> Tensor:
        return masked_max(h, mask)
