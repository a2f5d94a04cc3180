"""Attention-based multiple-instance learning (Ilse, Tomczak and Welling 2018), for slides."""

import math
from typing import TYPE_CHECKING

from hybrid.networks.architectures import Architecture
from hybrid.networks.options import FOR_SLIDES, DropoutOptions, HeadOptions, WidthOptions
from hybrid.training.settings import Settings

if TYPE_CHECKING:
    from torch import nn


def build(settings: Settings, features: int, outputs: int) -> "nn.Module":
    """Build one dense layer, gated attention with several heads, and a linear output."""
    from torch import Tensor

    from hybrid.networks.classifiers import PoolingNetwork
    from hybrid.networks.layers import Dense
    from hybrid.networks.poolings.attention import GatedAttention

    class Abmil(PoolingNetwork):
        def __init__(self, width: int, heads: int) -> None:
            super().__init__(width, settings["dropout"])
            self.instance = Dense(features, width)
            self.output = Dense(width, outputs)
            self.pooling = GatedAttention(width, math.ceil(width / 2), min(heads, width))

        def embed(self, x: Tensor) -> Tensor:
            return self.instance(x).relu()

        def head(self, pooled: Tensor, sizes: Tensor) -> Tensor:
            return self.output(pooled)

    return Abmil(settings["xi"], settings["heads"])


ARCHITECTURE = Architecture(
    title="ABMIL",
    about="A network that weighs a bag's instances by gated attention. It trains on small batches "
    "of sampled instances, which suits slides.",
    build=build,
    option_groups=(WidthOptions, HeadOptions, DropoutOptions),
    preset={"xi": 128, "dropout": 0.25, **FOR_SLIDES},
    rough_size=lambda settings: (settings["xi"], 2),
    is_ragged=True,
)
