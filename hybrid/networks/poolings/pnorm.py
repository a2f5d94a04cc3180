"""(mean |h|ᵖ)^(1/p), in logarithms so that no power overflows."""

from torch import Tensor, nn

from hybrid.networks.poolings.logsumexp import log_mean_exp

_TINY = 1e-12


class Pooling(nn.Module):
    def __init__(self, width: int, pool_power: float) -> None:
        super().__init__()
        self.power = pool_power

    def forward(self, h: Tensor, mask: Tensor) -> Tensor:
        return log_mean_exp(h.abs().clamp(min=_TINY).log(), mask, self.power).exp()
