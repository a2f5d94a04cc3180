"""A trained network's torch modules, and what is asked of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from hybrid.errors import InputError
from hybrid.networks import vae
from hybrid.networks.architectures import Architecture, new_architecture, running
from hybrid.networks.batches import as_tensor, in_blocks
from hybrid.networks.layers import Weights, load_weights
from hybrid.samples.bags import Bags
from hybrid.samples.numbers import Numbers
from hybrid.training.settings import Settings
from hybrid.types import Array


@dataclass(eq=False)
class Modules:
    """The fields are those of `model.Network`. Outputs are the last layer's, in float64."""

    settings: Settings
    features: int
    weights: Weights
    outputs: int
    dtype: str
    seed: int

    def load(self, weights: Weights) -> None:
        self.weights = weights
        load_weights(self.classifier, weights)

    @torch.no_grad()
    def logits(self, scaled: Iterable[Numbers], sizes: Array) -> Array:
        with running(self.settings, self.seed):
            blocks = in_blocks(self._embedded(scaled, sizes), self.dtype)
            logits = self.classifier.decide(blocks.x, self.classifier.prepared(blocks), {})
        return logits.double().numpy()

    @torch.no_grad()
    def attention(self, scaled: Iterable[Numbers], sizes: Array) -> Array | None:
        if (weigh := self.classifier.attention) is None:
            return None
        weights = [np.empty(0)]
        with running(self.settings, self.seed):
            for h in filter(len, self._embedded(scaled, sizes)):
                mask = torch.ones(1, len(h), dtype=torch.bool)
                found = weigh(as_tensor(h, self.dtype, "cpu").unsqueeze(0), mask)
                if getattr(found, "shape", None) != mask.shape:
                    raise InputError(
                        f"attention_weights of {self.settings.plugin} must return one tensor with "
                        "the mask's shape, [bag, instance]."
                    )
                weights.append(found[0].double().numpy())
        return np.concatenate(weights)

    def _embedded(self, scaled: Iterable[Numbers], sizes: Array) -> Bags:
        rows = (piece.tensor(lambda array: as_tensor(array, self.dtype, "cpu")) for piece in scaled)
        return Bags.of(torch.cat(list(map(self.classifier.embed, rows))).numpy(), sizes)

    @cached_property
    def classifier(self) -> Architecture:
        with running(self.settings, self.seed):
            module = new_architecture(self.settings, self.features, self.outputs, self.dtype)
        saved = {k: w.shape for k, w in self.weights.items() if not k.startswith(vae.PREFIX)}
        if saved != {name: tensor.shape for name, tensor in module.state_dict().items()}:
            raise InputError(
                f"the model's weights don't fit {self.settings.plugin or 'its architecture'} as it "
                "is now. Load the model with the code that it was trained with."
            )
        load_weights(module, self.weights)
        return module.eval()


class VaeModule:
    def __init__(
        self, settings: Settings, weights: Weights, features: int, classes: int, dtype: str
    ) -> None:
        self.module, self.dtype = vae.Vae(settings, features, classes), dtype
        load_weights(self.module.to(getattr(torch, dtype)), weights, vae.PREFIX)

    @torch.no_grad()
    def terms(self, scaled: Iterable[Bags]) -> tuple[Array, Array]:
        parts = [self.module(as_tensor(bags.instances, self.dtype, "cpu"), 0.0) for bags in scaled]
        error, kl = (torch.cat(side).double().numpy() for side in zip(*parts, strict=True))
        return error, kl

    @torch.no_grad()
    def decode(self, z: Array, label: int) -> Array:
        return self.module.decode(as_tensor(z, self.dtype, "cpu"), label).numpy()
