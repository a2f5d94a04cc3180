"""A network's classifier as the engines see it, and the two ways to be one."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from itertools import repeat

import torch
from torch import Tensor, nn
from torch.nn import functional

from hybrid.networks import poolings
from hybrid.networks.adapters import PaddedModule, plugin_module
from hybrid.networks.batches import Blocks, Draws, Streams, at_places
from hybrid.networks.output import Output
from hybrid.networks.products import OneProduct
from hybrid.training.settings import Settings


class Classifier(nn.Module):
    """Maps a batch of ragged bags to logits. A long bag can go through `embed` in pieces."""

    replaces_loss = False  # if true, its own term takes the place of the task's loss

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
        """Give the logits, any loss term and any pooled vectors from the embedded instances."""

    def attention(self, h: Tensor, bags: Blocks) -> Tensor | None:
        """Weigh them as [bag, instance of the longest bag], if this network has attention."""
        return None

    def attending(self, h: Tensor, bags: Blocks, draws: Draws, targets: Tensor | None) -> Output:
        """Decide, and give the attention too."""
        output = self.decide(h, bags, draws, targets)
        with _same_draws_after(h):
            return output._replace(attention=self.attention(h, bags))


def _same_draws_after(h: Tensor) -> AbstractContextManager[None]:
    """Asking for the attention must not give a network other dropout than its twin has."""
    return torch.random.fork_rng([h.device] if h.is_cuda else [])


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
        return Output(self.head(pooled, bags.whole_sizes), pooled=pooled)

    def attention(self, h: Tensor, bags: Blocks) -> Tensor | None:
        weigh = getattr(self.pooling, "attention_weights", None)
        return _joined_weights(bags, list(map(weigh, bags.pad(h), bags.masks))) if weigh else None


class BlockNetwork(Classifier):
    """Embeds the instances, and then takes each block of padded bags at once.

    Its layers must be `Dense`, and it must draw no random numbers of its own.
    """

    def __init__(self, pooled_width: int, dropout: float) -> None:
        super().__init__()
        self.pooled_width, self.dropout = pooled_width, dropout

    @abstractmethod
    def of_block(self, h: Tensor, mask: Tensor, keep: Tensor, targets: Tensor | None) -> Output:
        """From h [bag, instance, unit], and dropout's factors [bag, unit] for the pooled vector."""

    def draw(self, streams: Streams, bags: int) -> Draws:
        return dropout_draws(streams, self.dropout, self.pooled_width, bags)

    def decide(self, h: Tensor, bags: Blocks, draws: Draws, targets: Tensor | None) -> Output:
        return _joined(bags, self._of_blocks(h, bags, draws, targets))

    def attention(self, h: Tensor, bags: Blocks) -> Tensor | None:
        return self.attending(h, bags, {}, None).attention

    def attending(self, h: Tensor, bags: Blocks, draws: Draws, targets: Tensor | None) -> Output:
        outputs = self._of_blocks(h, bags, draws, targets)
        attention = _joined_weights(bags, [output.attention for output in outputs])
        return _joined(bags, outputs)._replace(attention=attention)

    def _of_blocks(
        self, h: Tensor, bags: Blocks, draws: Draws, targets: Tensor | None
    ) -> list[Output]:
        keep = bags.split(draws.get("keep", torch.ones_like(bags.sizes).unsqueeze(-1)))
        of_targets = repeat(None) if targets is None else bags.split(targets)
        return list(map(self.of_block, bags.pad(h), bags.masks, keep, of_targets))


def _joined(bags: Blocks, outputs: list[Output]) -> Output:
    """Join the blocks' outputs, but for their attention, which is seldom wanted."""
    logits, term, pooled = bags.join([output.logits for output in outputs]), None, None
    if any(output.term is not None for output in outputs):
        term = bags.join(
            [logits.new_zeros(len(o.logits)) if o.term is None else o.term for o in outputs]
        )
    if len(every := [o.pooled for o in outputs if o.pooled is not None]) == len(outputs):
        pooled = bags.join(every)
    return Output(logits, term=term, pooled=pooled)


def _joined_weights(bags: Blocks, per_block: list[Tensor | None]) -> Tensor | None:
    longest = max(mask.shape[1] for mask in bags.masks)
    padded = [
        functional.pad(weights * mask, (0, longest - mask.shape[1]))
        for weights, mask in zip(per_block, bags.masks, strict=True)
        if weights is not None
    ]
    return bags.join(padded) if padded else None


class PaddedNetwork(Classifier):
    """Calls a module of padded bags once for each block."""

    def __init__(self, module: PaddedModule) -> None:
        super().__init__()
        self.own = module  # saved weights carry this attribute's name
        self.replaces_loss = getattr(module.module, "replaces_loss", False)

    def prepared(self, bags: Blocks) -> Blocks:
        return bags._replace(padded_x=at_places(bags.x, bags.places))

    def decide(self, h: Tensor, bags: Blocks, draws: Draws, targets: Tensor | None) -> Output:
        return _joined(bags, self._outputs(bags, targets))

    def attending(self, h: Tensor, bags: Blocks, draws: Draws, targets: Tensor | None) -> Output:
        """A second pass would have other dropout, and would move a normalisation's averages."""
        outputs = self._outputs(bags, targets)
        if outputs[0].attention is None and not hasattr(self.own.module, "attention_weights"):
            return _joined(bags, outputs)
        with _same_draws_after(h):
            each = [
                self.own.attention_weights(**block)
                if output.attention is None
                else output.attention
                for output, block in zip(outputs, self._inputs(bags, None), strict=True)
            ]
        return _joined(bags, outputs)._replace(attention=_joined_weights(bags, each))

    def _outputs(self, bags: Blocks, targets: Tensor | None) -> list[Output]:
        blocks = self._inputs(bags, targets)
        with OneProduct(bags.shared, [b["x"] for b in blocks]) if bags.shared else nullcontext():
            return [self.own.output(**block) for block in blocks]

    def attention(self, h: Tensor, bags: Blocks) -> Tensor | None:
        each = [self.own.attention_weights(**block) for block in self._inputs(bags, None)]
        return _joined_weights(bags, each)

    def _inputs(self, bags: Blocks, targets: Tensor | None) -> list[dict[str, Tensor]]:
        """Give each block's inputs by their names."""
        assert bags.padded_x is not None
        named: dict[str, Sequence[Tensor]] = {
            "x": bags.in_blocks(bags.padded_x),
            "mask": bags.masks,
        }
        if bags.coords is not None:
            named["coords"] = bags.pad(bags.coords)
        for name, per_bag in (("covariates", bags.covariates), ("targets", targets)):
            if per_bag is not None and name in self.own.wanted:
                named[name] = bags.split(per_bag)
        return [dict(zip(named, block, strict=True)) for block in zip(*named.values(), strict=True)]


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
