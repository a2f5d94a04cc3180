"""For each of ξ learned prototypes v, min ‖h − v‖² / ξ over the bag (Bureš 2022, section 4.2)."""

from torch import Tensor, nn

from hybrid.networks.layers import Dense
from hybrid.networks.poolings.max import masked_max


class Pooling(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.prototypes = Dense(width, width, bias=False, limit=1)

    def forward(self, h: Tensor, mask: Tensor) -> Tensor:
        lengths = h.square().sum(-1, keepdim=True) + self.prototypes.weight.square().sum(0)
        return -masked_max(2 * self.prototypes(h) - lengths, mask) / h.shape[-1]
