"""log(mean exp(r·h)) / r: the mean at small r, and the maximum at large r."""

import math

from torch import Tensor, nn


def log_mean_exp(h: Tensor, mask: Tensor, power: float) -> Tensor:
    total = (power * h).where(mask.unsqueeze(-1), -math.inf).logsumexp(1)
    return (total - mask.sum(1, keepdim=True).to(h.dtype).log()) / power


class Pooling(nn.Module):
    def __init__(self, width: int, pool_power: float) -> None:
        super().__init__()
        self.power = pool_power

    def forward(self, h: Tensor, mask: Tensor) -> Tensor:
        return log_mean_exp(h, mask, self.power)
