"""Modules that map bags to logits: the thesis's network, ABMIL, and a user's own."""

import math
from abc import abstractmethod
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache

import torch
from torch import Tensor, nn

from hybrid.networks import poolings
from hybrid.networks.adapters import Attention, PluginModule, attention_of
from hybrid.networks.batches import Blocks
from hybrid.networks.draws import Draws, Streams
from hybrid.networks.layers import ACTIVATIONS, Dense, GatedAttention
from hybrid.networks.options import ABMIL
from hybrid.training.settings import Settings


class Architecture(nn.Module):
    """`embed` treats each instance alone, so a long bag can go through it in pieces."""

    def prepared(self, bags: Blocks) -> Blocks:
        """Add what every step would otherwise work out again."""
        return bags

    def draw(self, streams: Streams, bags: int) -> Draws:
        """The random numbers of one step."""
        return {}

    def forward(self, bags: Blocks, draws: Draws) -> Tensor:
        """Logits, [bag, output]."""
        return self.decide(self.embed(bags.x), bags, draws)

    def embed(self, x: Tensor) -> Tensor:
        """[instance, feature] → [instance, unit]."""
        return x

    @abstractmethod
    def decide(self, h: Tensor, bags: Blocks, draws: Draws) -> Tensor:
        """The embedded instances → logits."""

    @property
    @abstractmethod
    def attention(self) -> Attention | None:
        """What weighs the embedded instances, if anything does."""


class PoolingNetwork(Architecture):
    """Pools the embedded instances, with dropout on the result."""

    dropout: float
    pooling: nn.Module
    empty: nn.Parameter  # what an empty bag pools to

    def draw(self, streams: Streams, bags: int) -> Draws:
        if not self.dropout:
            return {}
        kept = streams.uniform("dropout", len(self.empty), bags) >= self.dropout
        return {"keep": (kept / (1 - self.dropout)).T}

    def pooled(self, h: Tensor, bags: Blocks, draws: Draws) -> Tensor:
        pooled = bags.join(list(map(self.pooling, bags.pad(h), bags.masks)))
        pooled = pooled.where(bags.sizes.unsqueeze(-1) > 0, self.empty)
        return pooled * draws["keep"] if "keep" in draws else pooled

    @property
    def attention(self) -> Attention | None:
        return attention_of(self.pooling)


class ThesisNetwork(PoolingNetwork):
    """Dense layers on instances, a pooling, and dense layers on bags (Bureš 2022, section 4.3)."""

    def __init__(self, settings: Settings, features: int, outputs: int) -> None:
        super().__init__()
        width = settings["xi"]
        self.activation, self.dropout = ACTIVATIONS[settings["activation"]], settings["dropout"]
        pooled = _pooled_width(settings)
        # The order of these assignments is that of the first weights' random stream.
        self.instance = nn.ModuleList(
            Dense(width if layer else features, width) for layer in range(settings["depth"])
        )
        self.bag = Dense(pooled + 1, width)
        self.output = Dense(width, outputs)
        self.pooling = _pooling(settings)
        self.empty = nn.Parameter(torch.zeros(pooled))

    def embed(self, x: Tensor) -> Tensor:
        for layer in self.instance:
            x = self.activation(layer(x))
        return x

    def decide(self, h: Tensor, bags: Blocks, draws: Draws) -> Tensor:
        summary = [self.pooled(h, bags, draws), bags.whole_sizes.unsqueeze(-1).log1p()]
        return self.output(self.activation(self.bag(torch.cat(summary, dim=-1))))


class AttentionNetwork(PoolingNetwork):
    """ABMIL: one dense layer, gated attention with several heads, and a linear output."""

    def __init__(self, settings: Settings, features: int, outputs: int) -> None:
        super().__init__()
        width, self.dropout = settings["xi"], settings["dropout"]
        self.instance = Dense(features, width)
        self.output = Dense(width, outputs)
        self.pooling = GatedAttention(width, math.ceil(width / 2), min(settings["heads"], width))
        self.empty = nn.Parameter(torch.zeros(width))

    def embed(self, x: Tensor) -> Tensor:
        return self.instance(x).relu()

    def decide(self, h: Tensor, bags: Blocks, draws: Draws) -> Tensor:
        return self.output(self.pooled(h, bags, draws))


class OwnNetwork(Architecture):
    def __init__(self, settings: Settings, features: int, outputs: int) -> None:
        super().__init__()
        self.own = PluginModule(settings, features, outputs)

    def prepared(self, bags: Blocks) -> Blocks:
        return bags._replace(padded_x=tuple(bags.pad(bags.x)))

    def decide(self, h: Tensor, bags: Blocks, draws: Draws) -> Tensor:
        return bags.join(list(map(self.own, bags.padded_x, bags.masks)))

    @property
    def attention(self) -> Attention | None:
        return attention_of(self.own)


def new_architecture(settings: Settings, features: int, outputs: int, dtype: str) -> Architecture:
    """Call it within `running`. Its dense layers are zeros until they are drawn or loaded."""
    built_in = AttentionNetwork if settings["network"] == ABMIL else ThesisNetwork
    module = (OwnNetwork if settings.has_own_network else built_in)(settings, features, outputs)
    return module if dtype == "float32" else module.to(getattr(torch, dtype))


def running(settings: Settings, seed: int) -> AbstractContextManager[None]:
    """Around anything that may call a plug-in's code."""
    return settings.plugin.running(seed) if settings.plugin else nullcontext()


def _pooling(settings: Settings) -> nn.Module:
    if settings.plugin:
        return PluginModule(settings, settings["xi"])
    name = settings["pooling"]
    arguments = {key: settings[key] for key in poolings.setting_keys(name)}
    return poolings.pooling_class(name)(settings["xi"], **arguments)


@lru_cache(maxsize=256)
@torch.no_grad()
def _pooled_width(settings: Settings) -> int:
    with running(settings, seed=0):  # so that being cached or not moves no generator
        h, mask = torch.ones(2, 2, settings["xi"]), torch.ones(2, 2, dtype=torch.bool)
        return int(_pooling(settings).eval()(h, mask).shape[-1])
