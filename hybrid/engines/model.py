"""A trained network: prediction and, with a VAE, generation and outlier scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hybrid.engines.choice import engine_for
from hybrid.engines.engine import Work
from hybrid.engines.torch.engine import TorchEngine
from hybrid.networks.architectures import has_padded_module
from hybrid.samples.bags import Bags, counted
from hybrid.samples.numbers import Numbers
from hybrid.samples.scaling import Scaler
from hybrid.training.job import Compute
from hybrid.training.model import Model, Predictor
from hybrid.training.settings import Settings
from hybrid.types import Array

if TYPE_CHECKING:
    from hybrid.engines.torch.inference import VaeModule

_CHUNK, _CHUNK_BAGS = 20_000, 4096  # the most instances and bags that are evaluated at once
_MIN_SIZE_SPREAD = 0.1


@dataclass(frozen=True, eq=False)
class OnDevice:
    """Predicts with the networks that were one stack, on the device where they were trained."""

    compute: Compute

    def __call__(self, networks: Sequence["Network"], source: Bags, bags: Array) -> list[Array]:
        layers = TorchEngine().predict_stack(networks, source, bags, self.compute)
        return [n.shift + n.scale * layer for n, layer in zip(networks, layers, strict=True)]


@dataclass(eq=False, kw_only=True)
class Network(Model, kind="network"):
    settings: Settings
    scaler: Scaler
    weights: dict[str, Array]
    outputs: int
    dtype: str
    seed: int  # for a plug-in that draws random numbers even as it predicts
    # From the last layer to the target's own unit. For classes, `scale` is 1 / any temperature.
    shift: float = 0.0
    scale: float = 1.0
    on_device: OnDevice | None = None  # neither a file nor a pickle keeps it

    def stored_fields(self) -> dict[str, Any]:
        return {key: value for key, value in super().stored_fields().items() if key != "on_device"}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"on_device": None}

    @property
    def predictor(self) -> Predictor:
        return self.on_device or super().predictor

    @property
    def features(self) -> int:
        return len(self.scaler.mean)

    @property
    def parameters(self) -> int:
        return sum(weight.size for weight in self.weights.values())

    def is_sound(self) -> bool:
        """Our layers start from random weights, so a matrix that ends in zeros has been wiped."""
        if has_padded_module(self.settings):
            return True
        matrices = [weight for weight in self.weights.values() if weight.ndim == 2]
        is_decayed = self.settings["weight_decay"] > 0  # which can bring a dead unit's to zero
        return all(matrix.any() and (is_decayed or matrix[-1].any()) for matrix in matrices)

    def logits(self, bags: Bags) -> Array:
        engine, chunks = (
            engine_for(Work(self.settings)),
            counted(bags.chunks(_CHUNK, _CHUNK_BAGS), len(bags)),
        )
        last_layer = [engine.predict(self, self._scaled(chunk), chunk) for chunk in chunks]
        return self.shift + self.scale * np.concatenate(last_layer)

    def _scaled(self, bags: Bags) -> Iterator[Numbers]:
        """Yield the scaled instances, as many at a time as fit in memory."""
        if not self.settings.needs_dense_bags:
            return map(self.scaler.for_product, bags.numbers.pieces())
        pieces = (Bags(piece, np.array([len(piece)])) for piece in bags.numbers.dense_pieces())
        return (self.scaler.transform(piece).numbers for piece in pieces)

    def attention(self, part: Bags) -> Array | None:
        from hybrid.engines.torch import inference  # importing torch takes seconds

        return inference.attention(self, self._scaled(part), part)


@dataclass(eq=False, kw_only=True)
class GenerativeNetwork(Network, kind="generative_network"):
    """Given its class, a bag has a log-normal 1 + size, rounded, and independent instances.

    With several labels, the classes are each label's negative and positive, label after label.
    """

    log_prior: Array  # [class]
    log_sizes: Array  # [class, 2]: the mean and the standard deviation of log(1 + size)

    @cached_property
    def _vae(self) -> "VaeModule":
        from hybrid.engines.torch.inference import VaeModule

        return VaeModule(self, len(self.log_prior))

    def error_and_kl(self, bags: Bags) -> tuple[Array, Array]:
        """Return the squared error at z = μ, and the KL term, each [instance, class]."""
        return self._vae.error_and_kl(map(self.scaler.transform, bags.chunks(_CHUNK)))

    def sample_instances(self, label: int, count: int, random: np.random.Generator) -> Array:
        z = random.standard_normal((count, self.settings["latent"]))
        return self.scaler.inverse(self._vae.decode(z, label))

    def sample_bags(self, label: int, count: int, random: np.random.Generator) -> list[Array]:
        centre, spread = self.log_sizes[label]
        sizes = np.rint(np.expm1(random.normal(centre, spread, count))).clip(min=0)
        return [self.sample_instances(label, int(size), random) for size in sizes]

    def anomaly_scores(self, bags: Bags) -> Array:
        """Return −log Σ_c p(c)·p(size | c)·exp(−Σ (error + β·KL)), divided by the bag's size.

        With several labels, it is the mean over them.
        """
        error, kl = self.error_and_kl(bags)
        centre, spread = self.log_sizes.T
        log_size = np.log1p(bags.sizes)[:, None]
        size_cost = 0.5 * ((log_size - centre) / spread) ** 2 + log_size
        size_cost += np.log(spread * np.sqrt(2 * np.pi))
        cost = bags.reduce(np.add, error + self.settings["beta"] * kl) + size_cost - self.log_prior
        labels = 1 if len(self.log_prior) == self.outputs else self.outputs
        each = -np.logaddexp.reduce(-cost.reshape(len(bags), labels, -1), axis=2)
        return np.asarray(each.mean(axis=1) / np.maximum(bags.sizes, 1))


def fit_log_sizes(sizes: Array, labels: Array, classes: int) -> Array:
    """Fit log(1 + size) in each class. A class with no bag borrows the sizes of all."""
    samples = [sizes[labels == c] if c in labels else sizes for c in range(classes)]
    logs = map(np.log1p, samples)
    return np.array([[log.mean(), max(log.std(), _MIN_SIZE_SPREAD)] for log in logs])
