"""The bag classifier of the thesis (Bureš 2022, section 4.3)."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from hybrid.networks.architectures import Architecture
from hybrid.networks.options import DropoutOptions, PoolingOptions, WidthOptions
from hybrid.options import Options, whole
from hybrid.training.settings import Settings

if TYPE_CHECKING:
    from torch import nn


class LayerOptions(Options):
    activation: Literal["tanh", "relu", "gelu", "selu"] = Field(
        "tanh",
        description="tanh, relu, gelu or selu",
        title='The classifier\'s activation. The others are `"relu"`, `"gelu"` and `"selu"`.',
    )
    depth: int = whole(1, 1, 16, "The number of dense layers before the pooling.")


def build(settings: Settings, features: int, outputs: int) -> "nn.Module":
    import torch
    from torch import Tensor, nn

    from hybrid.networks.classifiers import PoolingNetwork, new_pooling, pooled_width
    from hybrid.networks.layers import Dense

    activation = getattr(nn.functional, settings["activation"])

    class Thesis(PoolingNetwork):
        def __init__(self, width: int, depth: int) -> None:
            super().__init__(pooled_width(settings), settings["dropout"])
            # The order of these assignments is that of the first weights' random stream.
            self.instance = nn.ModuleList(
                Dense(width if layer else features, width) for layer in range(depth)
            )
            self.bag = Dense(pooled_width(settings) + 1, width)
            self.output = Dense(width, outputs)
            self.pooling = new_pooling(settings)

        def embed(self, x: Tensor) -> Tensor:
            for layer in self.instance:
                x = activation(layer(x))
            return x

        def head(self, pooled: Tensor, sizes: Tensor) -> Tensor:
            summary = torch.cat([pooled, sizes.unsqueeze(-1).log1p()], dim=-1)
            return self.output(activation(self.bag(summary)))

    return Thesis(settings["xi"], settings["depth"])


ARCHITECTURE = Architecture(
    title="the thesis's network",
    about="Dense layers on each instance, a pooling, and dense layers on the bag.",
    build=build,
    option_groups=(WidthOptions, PoolingOptions, LayerOptions, DropoutOptions),
    rough_size=lambda settings: (settings["xi"], settings["depth"]),
    is_ragged=True,
)
