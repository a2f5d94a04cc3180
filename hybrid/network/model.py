"""A trained network: prediction and, with a VAE, generation and outlier scores."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hybrid.bags import Array, Bags
from hybrid.jobs import Model
from hybrid.network import vae
from hybrid.network.classifier import classify
from hybrid.network.layers import Stack, Weights, stack_weights
from hybrid.network.segments import Segments
from hybrid.scaling import Scaler
from hybrid.settings import Settings

_CHUNK = 20_000  # instances evaluated at once
_MIN_SIZE_SPREAD = 0.1


@dataclass(eq=False, kw_only=True)
class Network(Model):
    settings: Settings
    scaler: Scaler
    weights: Weights

    @torch.no_grad()
    def logits(self, bags: Bags) -> Array:
        stack, parts = stack_weights([self.weights]), []
        for chunk, x in self._scaled_chunks(bags, stack):
            segments = Segments(torch.tensor(chunk.owners), torch.tensor(chunk.sizes[None]).to(x))
            parts.append(classify(stack, self.settings, x, segments)[0].double().numpy())
        return np.concatenate(parts)

    def _scaled_chunks(self, bags: Bags, stack: Stack) -> Iterator[tuple[Bags, Tensor]]:
        for chunk in bags.chunks(_CHUNK):
            scaled = self.scaler.transform(chunk).instances
            yield chunk, torch.tensor(scaled[None], dtype=stack["empty"].dtype)


@dataclass(eq=False, kw_only=True)
class GenerativeNetwork(Network):
    """Given its class, a bag has a log-normal 1 + size, rounded, and independent instances."""

    log_prior: Array  # [class]
    log_sizes: Array  # [class, 2]: the mean and the standard deviation of log(1 + size)

    @torch.no_grad()
    def terms(self, bags: Bags) -> tuple[Array, Array]:
        """The squared error at z = μ, and the KL term, each [instance, class]."""
        stack = stack_weights([self.weights])
        parts = [vae.vae_terms(stack, x, 0.0) for _, x in self._scaled_chunks(bags, stack)]
        error, kl = (
            torch.cat(side, dim=1)[0].double().numpy() for side in zip(*parts, strict=True)
        )
        return error, kl

    @torch.no_grad()
    def sample_instances(self, label: int, count: int, random: np.random.Generator) -> Array:
        stack = stack_weights([self.weights])
        z = torch.tensor(random.standard_normal((1, count, self.settings.latent)))
        return self.scaler.inverse(vae.decode(stack, z.to(stack["empty"]), label)[0].numpy())

    def sample_bags(self, label: int, count: int, random: np.random.Generator) -> list[Array]:
        centre, spread = self.log_sizes[label]
        sizes = np.rint(np.expm1(random.normal(centre, spread, count))).clip(min=0)
        return [self.sample_instances(label, int(size), random) for size in sizes]

    def anomaly_scores(self, bags: Bags) -> Array:
        """−log Σ_c p(c)·p(size | c)·exp(−Σ (error + β·KL)), divided by the bag's size."""
        error, kl = self.terms(bags)
        centre, spread = self.log_sizes.T
        log_size = np.log1p(bags.sizes)[:, None]
        size_cost = 0.5 * ((log_size - centre) / spread) ** 2 + log_size
        size_cost += np.log(spread * np.sqrt(2 * np.pi))
        cost = bags.reduce(np.add, error + self.settings.beta * kl) + size_cost - self.log_prior
        return np.asarray(-np.logaddexp.reduce(-cost, axis=1) / np.maximum(bags.sizes, 1))


def fit_log_sizes(sizes: Array, labels: Array, classes: int) -> Array:
    """A class with no bag borrows the sizes of all."""
    samples = [sizes[labels == c] if c in labels else sizes for c in range(classes)]
    logs = map(np.log1p, samples)
    return np.array([[log.mean(), max(log.std(), _MIN_SIZE_SPREAD)] for log in logs])
