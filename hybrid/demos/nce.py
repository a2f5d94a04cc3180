"""Noise-contrastive estimation of a Gaussian and its normaliser (Figure 2.6)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.distributions import MultivariateNormal
from torch.nn.functional import logsigmoid

from hybrid.demos import common

STEPS = 10_000
POINTS = 100
_NOISE_VARIANCE = 10.0


@dataclass(frozen=True)
class Estimate:
    """log q(x) = −½‖(x − μ)L‖² + c, with L lower triangular. Nothing ties c to L."""

    mean: Tensor
    factor: Tensor
    c: Tensor

    def log_density(self, x: Tensor) -> Tensor:
        return self.c - 0.5 * ((x - self.mean) @ self.factor.tril()).square().sum(-1)

    @property
    def covariance(self) -> Tensor:
        return (self.factor.tril() @ self.factor.tril().T).inverse()


def noise_contrastive(data_log_ratio: Tensor, noise_log_ratio: Tensor) -> Tensor:
    """Return (2.34), from G = log q − log ψ at data and at as many noise points, [..., point]."""
    return -0.5 * (logsigmoid(data_log_ratio) + logsigmoid(-noise_log_ratio)).mean(-1)


def _sample(gaussian: MultivariateNormal, count: int, random: torch.Generator) -> Tensor:
    standard = torch.randn(count, len(gaussian.mean), generator=random)
    return gaussian.mean + standard @ gaussian.scale_tril.T


def estimate(
    truth: MultivariateNormal, noise: MultivariateNormal, points: int, steps: int
) -> tuple[Estimate, Tensor]:
    """Fit to `points` draws from `truth`, and return those draws too."""
    random = torch.Generator().manual_seed(0)
    data = _sample(truth, points, random)
    # From a mean far off the data, the quickest way down is to flatten the density altogether.
    factor = noise.scale_tril.inverse().T.contiguous()
    fitted = Estimate(data.median(dim=0).values, factor, noise.log_prob(noise.mean))

    def loss() -> Tensor:
        # New noise at each step: one draw of 100 leaves the data's far side without any.
        both = torch.stack([data, _sample(noise, points, random)])
        return noise_contrastive(*(fitted.log_density(both) - noise.log_prob(both)))

    common.minimise(loss, [fitted.mean, fitted.factor, fitted.c], steps)
    return fitted, data


def _numbers(truth: MultivariateNormal, fitted: Estimate) -> dict[str, Any]:
    def describe(mean: Tensor, covariance: Tensor, c: Tensor) -> dict[str, Any]:
        return {"mean": mean.tolist(), "covariance": covariance.tolist(), "c": c.item()}

    exact_c = -0.5 * (2 * torch.pi * fitted.covariance).logdet()
    return {
        "true": describe(truth.mean, truth.covariance_matrix, truth.log_prob(truth.mean)),
        "estimated": describe(fitted.mean, fitted.covariance, fitted.c),
        "integral_of_estimate": (fitted.c - exact_c).exp().item(),
    }


def run(steps: int) -> common.Outcome:
    figure, (line, plane) = common.panels(1, 2)

    truth = MultivariateNormal(torch.tensor([5.0]), torch.tensor([[4.0]]))
    noise = MultivariateNormal(torch.zeros(1), _NOISE_VARIANCE * torch.eye(1))
    fitted, data = estimate(truth, noise, POINTS, steps)
    numbers, x = {"one_dimension": _numbers(truth, fitted)}, torch.linspace(-8, 14, 300)[:, None]
    line.hist(data[:, 0], bins=15, density=True, color="#dde3ea", label="data")
    line.plot(x, truth.log_prob(x).exp(), color=common.BLUE, label="true")
    line.plot(x, fitted.log_density(x).exp(), "--", color=common.ORANGE, label="estimated")
    line.plot(x, noise.log_prob(x).exp(), ":", color="grey", label="noise")
    line.set(title="One dimension", xlabel="x", ylabel="density")
    line.legend()

    truth = MultivariateNormal(torch.tensor([2.0, 2.0]), torch.tensor([[3.0, 2.0], [2.0, 3.0]]))
    noise = MultivariateNormal(torch.tensor([2.0, 2.0]), _NOISE_VARIANCE * torch.eye(2))
    fitted, data = estimate(truth, noise, POINTS, steps)
    numbers["two_dimensions"] = _numbers(truth, fitted)
    grid = torch.stack(torch.meshgrid([torch.linspace(-3, 7, 100)] * 2, indexing="ij"), dim=-1)
    levels = [0.01, 0.03, 0.05]
    plane.scatter(*data.T, s=6, color="grey")
    for density, colour, style in (
        (truth.log_prob, common.BLUE, "-"),
        (fitted.log_density, common.ORANGE, "--"),
    ):
        plane.contour(
            *grid.unbind(-1), density(grid).exp(), levels, colors=colour, linestyles=style
        )
    plane.set(title="Two dimensions: densities 0.01, 0.03, 0.05", xlabel="x₁", ylabel="x₂")
    return numbers, {"nce": figure}
