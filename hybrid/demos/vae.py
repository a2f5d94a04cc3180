"""A VAE learns a two-dimensional Gaussian from 50 points (Figure 2.5)."""

import numpy as np
import torch
from torch import Tensor

from hybrid.demos import common

STEPS = 10_000
MEAN, COVARIANCE = [2.0, 2.0], [[3.0, 2.0], [2.0, 3.0]]
POINTS, HIDDEN, LATENT, BETA = 50, 40, 2, 0.2


def _moments(points: Tensor) -> dict[str, object]:
    return {"mean": points.mean(0).tolist(), "covariance": points.T.cov().tolist()}


def run(steps: int) -> common.Outcome:
    random = torch.Generator().manual_seed(0)
    drawn = np.random.RandomState(0).multivariate_normal(MEAN, COVARIANCE, POINTS)
    x = torch.tensor(drawn, dtype=torch.float32)[None]
    stack = common.new_stack(common.vae_shapes(2, 0, HIDDEN, LATENT), [0])

    def loss() -> Tensor:
        noise = torch.randn(1, POINTS, LATENT, generator=random)
        return common.vae_bound(stack, x, x[..., :0], BETA, noise)

    common.minimise(loss, stack.values(), steps)
    z = torch.randn(1, 5000, LATENT, generator=random)
    generated = common.decode(stack, z, z[..., :0])[0]

    figure, (axes,) = common.panels(1, 1)
    axes.scatter(*generated[:300].T, s=8, color=common.ORANGE, alpha=0.5, label="generated")
    axes.scatter(*x[0].T, s=16, color=common.BLUE, label="true")
    axes.set(title="True and generated samples", xlabel="x₁", ylabel="x₂")
    axes.legend()
    numbers = {
        "distribution": {"mean": MEAN, "covariance": COVARIANCE},
        "training_points": _moments(x[0]),
        "generated": _moments(generated),
    }
    return numbers, {"vae": figure}
