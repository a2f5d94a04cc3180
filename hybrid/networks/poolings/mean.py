"""The mean of each unit."""

from torch import Tensor, nn


def masked_mean(h: Tensor, mask: Tensor) -> Tensor:
    return h.sum(1) / mask.sum(1, keepdim=True)


class Pooling(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()

    def forward(self, h: Tensor, mask: Tensor) -> Tensor:
        return masked_mean(h, mask)
