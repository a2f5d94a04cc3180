"""A network's classifier as the engines see it, and the two ways to be one."""

from abc import abstractmethod
from contextlib import nullcontext
from functools import lru_cache

import torch
from torch import Tensor, nn

from hybrid.networks import poolings
from hybrid.networks.adapters import Output, PaddedModule, plugin_module
from hybrid.networks.batches import Blocks, Draws, Streams, at_places
from hybrid.networks.products import OneProduct
from hybrid.training.settings import Settings


class Classifier(nn.Module):
    """Maps a batch of ragged bags to logits. A long bag can go through `embed` in pieces."""

    def prepared(self, bags: Blocks) -> Blocks:
        """Add to the bags what every step would otherwise work out again."""
        return bags

    def draw(self, streams: Streams, bags: int) -> Draws:
        """Draw the random numbers of one step."""
        return {}

    def forward(self, bags: Blocks, draws: Draws, targets: Tensor | None = None) -> Output:
        return self.decide(self.embed(bags.x), bags, draws, targets)

    def embed(self, x: Tensor) -> Tensor:
        """Map each instance alone, from [instance, feature] to [instance, unit]."""
        return x

    @abstractmethod
    def decide(self, h: Tensor, bags: Blocks, draws: Draws, targets: Tensor | None) -> Output:
        """Give the logits and any loss term from the embedded instances."""

    @abstractmethod
    def attention_weights(self, h: Tensor, mask: Tensor) -> Tensor | None:
        """Weigh padded, embedded instances as [bag, instance], if this network has attention."""


def dropout_draws(streams: Streams, rate: float, units: int, bags: int) -> Draws:
    """Draw the factors "keep", [bag, unit]."""
    if not rate:
        return {}
    return {"keep": ((streams.uniform("dropout", units, bags) >= rate) / (1 - rate)).T}


class PoolingNetwork(Classifier):
    """Embeds the instances, pools each bag with dropout, and gives the result to a head.

    Its layers must be `Dense`, and it must draw no random numbers of its own.
    """

    pooling: nn.Module

    def __init__(self, pooled_width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.empty = nn.Parameter(torch.zeros(pooled_width))  # what an empty bag pools to

    @abstractmethod
    def head(self, pooled: Tensor, sizes: Tensor) -> Tensor:
        """Map the pooled bags [bag, unit] and their sizes before sampling to [bag, output]."""

    def draw(self, streams: Streams, bags: int) -> Draws:
        return dropout_draws(streams, self.dropout, len(self.empty), bags)

    def decide(self, h: Tensor, bags: Blocks, draws: Draws, targets: Tensor | None) -> Output:
        pooled = bags.join(list(map(self.pooling, bags.pad(h), bags.masks)))
        pooled = pooled.where(bags.sizes.unsqueeze(-1) > 0, self.empty)
        if "keep" in draws:
            pooled = pooled * draws["keep"]
        return Output(self.head(pooled, bags.whole_sizes))

    def attention_weights(self, h: Tensor, mask: Tensor) -> Tensor | None:
        weigh = getattr(self.pooling, "attention_weights", None)
        return weigh(h, mask) if weigh else None


class PaddedNetwork(Classifier):
    """Calls a module of padded bags once for each block."""

    def __init__(self, module: PaddedModule) -> None:
        super().__init__()
        self.own = module  # saved weights carry this attribute's name

    def prepared(self, bags: Blocks) -> Blocks:
        return bags._replace(padded_x=at_places(bags.x, bags.places))

    def decide(self, h: Tensor, bags: Blocks, draws: Draws, targets: Tensor | None) -> Output:
        assert bags.padded_x is not None
        inputs = [blocks := bags.in_blocks(bags.padded_x), bags.masks]
        if targets is not None and self.own.takes_targets:
            inputs.append(bags.split(targets))
        with OneProduct(bags.shared, blocks) if bags.shared else nullcontext():
            outputs = list(map(self.own.output, *inputs))
        logits = bags.join([output.logits for output in outputs])
        if all(output.term is None for output in outputs):
            return Output(logits)
        terms = [logits.new_zeros(len(o.logits)) if o.term is None else o.term for o in outputs]
        return Output(logits, term=bags.join(terms))

    def attention_weights(self, h: Tensor, mask: Tensor) -> Tensor | None:
        return self.own.attention_weights(h, mask)


def new_pooling(settings: Settings) -> nn.Module:
    """Build the pooling that the settings name, for instances of the width `xi`."""
    width, name = settings["xi"], settings["pooling"]
    if settings.plugin:
        return PaddedModule(plugin_module(settings, width), str(settings.plugin), width)
    arguments = {key: settings[key] for key in poolings.setting_keys(name)}
    return poolings.pooling_class(name)(width, **arguments)


@lru_cache(maxsize=256)
@torch.no_grad()
def pooled_width(settings: Settings) -> int:
    h, mask = torch.ones(2, 2, settings["xi"]), torch.ones(2, 2, dtype=torch.bool)
    # A plug-in is seeded apart, so that being cached or not moves no generator.
    with settings.plugin.running(seed=0) if settings.plugin else nullcontext():
        return int(new_pooling(settings).eval()(h, mask).shape[-1])
