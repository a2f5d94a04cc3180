"""What the demos share: a training loop, small SELU networks, the moons, and panels."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.datasets import make_moons
from torch import Tensor, selu

from hybrid.networks import losses
from hybrid.networks.layers import glorot_limit

Stack = dict[str, Tensor]  # weights with a leading axis of independent models
Outcome = tuple[dict[str, Any], dict[str, Figure]]
BLUE, ORANGE = "#0072b2", "#d55e00"
MOONS_NOISE = 0.24


def minimise(loss: Callable[[], Tensor], parameters: Iterable[Tensor], steps: int) -> None:
    """Train with Adam at its defaults. Independent models may be summed into one loss."""
    optimiser = torch.optim.Adam([p.requires_grad_() for p in parameters], fused=True)
    for _ in range(steps):
        optimiser.zero_grad()
        loss().sum().backward()
        optimiser.step()
    for parameter in optimiser.param_groups[0]["params"]:
        parameter.requires_grad_(False)


def new_stack(shapes: dict[str, tuple[int, int]], seeds: Iterable[int]) -> Stack:
    """Initialise one member for each seed, with a dense layer for each (inputs, outputs)."""
    streams, stack = [np.random.RandomState(seed) for seed in seeds], {}
    for name, shape in shapes.items():
        limit = glorot_limit(*shape)
        weights = np.stack([random.uniform(-limit, limit, shape) for random in streams])
        stack[f"{name}.weight"] = torch.tensor(weights, dtype=torch.float32)
        stack[f"{name}.bias"] = torch.zeros(len(streams), shape[1])
    return stack


def dense(stack: Stack, name: str, inputs: Tensor) -> Tensor:
    """Apply each member's layer `name`: [member, sample, input] → [member, sample, output]."""
    return torch.baddbmm(stack[f"{name}.bias"].unsqueeze(1), inputs, stack[f"{name}.weight"])


def vae_shapes(features: int, classes: int, hidden: int, latent: int) -> dict[str, tuple[int, int]]:
    return {
        "encoder": (features + classes, hidden),
        "moments": (hidden, 2 * latent),
        "decoder": (latent + classes, hidden),
        "output": (hidden, features),
    }


def decode(stack: Stack, z: Tensor, one_hot: Tensor) -> Tensor:
    return dense(stack, "output", selu(dense(stack, "decoder", torch.cat([z, one_hot], -1))))


def vae_bound(stack: Stack, x: Tensor, one_hot: Tensor, beta: float, noise: Tensor) -> Tensor:
    """Return the bound J of the SELU VAE of sections 2.3.1 and 3.4.1, as [member, point]."""
    encoded = selu(dense(stack, "encoder", torch.cat([x, one_hot], -1)))
    mean, log_std = selu(dense(stack, "moments", encoded)).chunk(2, -1)
    error = losses.squared_error(x, decode(stack, mean + log_std.exp() * noise, one_hot))
    return losses.labelled_bound(error, losses.gaussian_kl(mean, log_std), beta)


def moons(points: int, seed: int) -> tuple[Tensor, Tensor]:
    x, y = make_moons(points, noise=MOONS_NOISE, random_state=seed)
    return torch.tensor(x, dtype=torch.float32), torch.tensor(y)


def panels(rows: int, columns: int, **shared: Any) -> tuple[Figure, list[Any]]:
    figure = Figure(figsize=(4.2 * columns, 3.5 * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **shared).flat)


def scatter_classes(axes: Any, x: Tensor, y: Tensor, title: str) -> None:
    axes.scatter(*x.T, c=[(BLUE, ORANGE)[label] for label in y.tolist()], s=9)
    axes.set(title=title, xlabel="x₁", ylabel="x₂")
