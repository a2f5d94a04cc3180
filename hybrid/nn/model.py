"""A trained network: prediction and, with a VAE, generation and outlier scores."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch

from hybrid.data.bags import Bags
from hybrid.data.source import BagSource
from hybrid.data.sparse import SparseBags
from hybrid.errors import InputError
from hybrid.nn import vae
from hybrid.nn.architectures import Architecture, new_architecture, running
from hybrid.nn.batches import as_rows, as_tensor, in_blocks
from hybrid.nn.layers import Weights, load_weights
from hybrid.training.model import Model
from hybrid.training.scaling import Scaler, ShiftedBags
from hybrid.training.settings import Settings
from hybrid.types import Array

_CHUNK = 20_000  # instances evaluated at once
_MIN_SIZE_SPREAD = 0.1


@dataclass(eq=False, kw_only=True)
class Network(Model, kind="network"):
    settings: Settings
    scaler: Scaler
    weights: Weights
    outputs: int
    dtype: str
    seed: int  # for a plug-in that draws random numbers even as it predicts
    # From the last layer to the target's own unit.
    shift: float = 0.0
    scale: float = 1.0

    @classmethod
    def restore(cls, fields: dict[str, Any]) -> Self:
        return cls(**(fields if "outputs" in fields else _from_format_1(fields)))

    @torch.no_grad()
    def logits(self, bags: Bags) -> Array:
        parts = []
        with running(self.settings, self.seed):
            for chunk in bags.counted_chunks(_CHUNK):
                (blocks,) = in_blocks([self.scaler.transform(chunk)], self.dtype)
                parts.append(self.classifier(self.classifier.prepared(blocks), {}).double().numpy())
        return self.shift + self.scale * np.concatenate(parts)

    @torch.no_grad()
    def part_logits(self, part: BagSource) -> Array:
        if isinstance(part, Bags):
            return self.logits(part)
        with running(self.settings, self.seed):
            (blocks,) = in_blocks([self._embedded(part)], self.dtype)
            logits = self.classifier.decide(blocks.x, self.classifier.prepared(blocks), {})
        return self.shift + self.scale * logits.double().numpy()

    @torch.no_grad()
    def attention(self, part: BagSource) -> Array | None:
        if (weigh := self.classifier.attention) is None:
            return None
        weights = [np.empty(0)]
        with running(self.settings, self.seed):
            for h in filter(len, self._embedded(part)):
                mask = torch.ones(1, len(h), dtype=torch.bool)
                found = weigh(as_tensor(h, self.dtype, "cpu").unsqueeze(0), mask)
                if getattr(found, "shape", None) != mask.shape:
                    raise InputError(
                        f"attention_weights of {self.settings.plugin} must return one tensor with "
                        "the mask's shape, [bag, instance]."
                    )
                weights.append(found[0].double().numpy())
        return np.concatenate(weights)

    def _embedded(self, part: BagSource) -> Bags:
        scaled: Iterable[Bags | ShiftedBags] = map(self.scaler.transform, part.pieces())
        if isinstance(part, SparseBags) and not self.settings.learner.needs_dense_bags(
            self.settings
        ):
            scaled = [self.scaler.transform_sparse(part)]
        rows = (as_rows(bags, int(bags.sizes.sum()), self.dtype, "cpu") for bags in scaled)
        pieces = list(map(self.classifier.embed, rows))
        return Bags(torch.cat(pieces).numpy(), part.sizes)

    @cached_property
    def classifier(self) -> Architecture:
        with running(self.settings, self.seed):
            module = new_architecture(
                self.settings, len(self.scaler.mean), self.outputs, self.dtype
            )
        saved = {k: w.shape for k, w in self.weights.items() if not k.startswith(vae.PREFIX)}
        if saved != {name: tensor.shape for name, tensor in module.state_dict().items()}:
            raise InputError(
                f"the model's weights don't fit {self.settings.plugin or 'its architecture'} as it "
                "is now. Load the model with the code that it was trained with."
            )
        load_weights(module, self.weights)
        return module.eval()


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had other names for the instance layers and the poolings' weights."""

    def renamed(name: str) -> str:
        name = re.sub(r"^instance(\d+)", r"instance.\1", name)
        return re.sub(r"^(attention|gate|score|prototypes)\.", r"pooling.\1.", name)

    weights = {renamed(name): array for name, array in fields["weights"].items()}
    bias = weights["output.bias"]
    return fields | {"weights": weights, "outputs": len(bias), "dtype": bias.dtype.name, "seed": 0}


@dataclass(eq=False, kw_only=True)
class GenerativeNetwork(Network, kind="generative_network"):
    """Given its class, a bag has a log-normal 1 + size, rounded, and independent instances.

    With several labels, the classes are each label's negative and positive, label after label.
    """

    log_prior: Array  # [class]
    log_sizes: Array  # [class, 2]: the mean and the standard deviation of log(1 + size)

    @cached_property
    def vae(self) -> vae.Vae:
        module = vae.Vae(self.settings, len(self.scaler.mean), len(self.log_prior))
        load_weights(module.to(getattr(torch, self.dtype)), self.weights, vae.PREFIX)
        return module

    @torch.no_grad()
    def terms(self, bags: Bags) -> tuple[Array, Array]:
        """The squared error at z = μ, and the KL term, each [instance, class]."""
        scaled = (self.scaler.transform(chunk).instances for chunk in bags.chunks(_CHUNK))
        parts = [self.vae(as_tensor(x, self.dtype, "cpu"), 0.0) for x in scaled]
        error, kl = (torch.cat(side).double().numpy() for side in zip(*parts, strict=True))
        return error, kl

    @torch.no_grad()
    def sample_instances(self, label: int, count: int, random: np.random.Generator) -> Array:
        z = as_tensor(random.standard_normal((count, self.settings["latent"])), self.dtype, "cpu")
        return self.scaler.inverse(self.vae.decode(z, label).numpy())

    def sample_bags(self, label: int, count: int, random: np.random.Generator) -> list[Array]:
        centre, spread = self.log_sizes[label]
        sizes = np.rint(np.expm1(random.normal(centre, spread, count))).clip(min=0)
        return [self.sample_instances(label, int(size), random) for size in sizes]

    def anomaly_scores(self, bags: Bags) -> Array:
        """−log Σ_c p(c)·p(size | c)·exp(−Σ (error + β·KL)), divided by the bag's size.

        With several labels, it is the mean over them.
        """
        error, kl = self.terms(bags)
        centre, spread = self.log_sizes.T
        log_size = np.log1p(bags.sizes)[:, None]
        size_cost = 0.5 * ((log_size - centre) / spread) ** 2 + log_size
        size_cost += np.log(spread * np.sqrt(2 * np.pi))
        cost = bags.reduce(np.add, error + self.settings["beta"] * kl) + size_cost - self.log_prior
        labels = 1 if len(self.log_prior) == self.outputs else self.outputs
        each = -np.logaddexp.reduce(-cost.reshape(len(bags), labels, -1), axis=2)
        return np.asarray(each.mean(axis=1) / np.maximum(bags.sizes, 1))


def fit_log_sizes(sizes: Array, labels: Array, classes: int) -> Array:
    """A class with no bag borrows the sizes of all."""
    samples = [sizes[labels == c] if c in labels else sizes for c in range(classes)]
    logs = map(np.log1p, samples)
    return np.array([[log.mean(), max(log.std(), _MIN_SIZE_SPREAD)] for log in logs])
