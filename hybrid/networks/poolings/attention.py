"""Gated attention, as wide as the instances' vectors."""

from hybrid.networks.layers import GatedAttention


class Pooling(GatedAttention):
    def __init__(self, width: int) -> None:
        super().__init__(width, hidden=width)
