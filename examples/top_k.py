"""A pooling of your own. It takes the place of the mean and the maximum in the thesis's network."""

import torch
from torch import Tensor

import hybrid


@hybrid.register_pooling("top_k")
class TopK(torch.nn.Module):
    """The mean of each unit's k largest values in the bag."""

    def __init__(self, width: int, k: int = 3) -> None:
        super().__init__()
        self.k = k

    def forward(self, h: Tensor, mask: Tensor) -> Tensor:
        real = h.masked_fill(~mask.unsqueeze(-1), -torch.inf)
        largest = real.topk(min(self.k, h.shape[1]), dim=1).values
        counted = largest > -torch.inf  # a bag may have fewer than k instances
        return largest.where(counted, 0).sum(1) / counted.sum(1)
