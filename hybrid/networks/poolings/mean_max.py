"""Each unit's mean, then each unit's maximum (Bureš 2022, section 4.3)."""

import torch
from torch import Tensor, nn

from hybrid.networks.poolings.max import masked_max
from hybrid.networks.poolings.mean import masked_mean


class Pooling(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()

    def forward(self, h: Tensor, mask: Tensor) -> Tensor:
        return torch.cat([masked_mean(h, mask), masked_max(h, mask)], dim=-1)
