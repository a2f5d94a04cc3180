"""Hybrid polynomial regression on two clusters of five points (Figures 3.1 to 3.6)."""

from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from hybrid.demos import common
from hybrid.networks import losses

STEPS = 10_000
SIGMA = 0.2
ALPHAS = [tenth / 10 for tenth in range(11)]
BY_ORDER = [(order, 100.0) for order in (2, 4, 5, 6, 8, 10)]
BY_TAU = [(10, tau) for tau in (0.1, 1.0, 10.0, 100.0, 1000.0, 10000.0)]
_HIGHLIGHTED = {0.0: common.ORANGE, 0.5: "#009e73", 1.0: common.BLUE}


def hybrid_loss(predicted: Tensor, x: Tensor, y: Tensor, alpha: Tensor, tau: Tensor) -> Tensor:
    """Return (3.22) for predictions [..., point], and α and τ [...]. Each y acts as a class."""
    misfit = (y - predicted.unsqueeze(-1)).square() / (2 * SIGMA**2)
    logits = -misfit - (x.square() / (2 * tau.unsqueeze(-1) ** 2)).unsqueeze(-1)
    contrast = losses.bag_contrast(logits, torch.arange(len(y)).expand(predicted.shape)).mean(-1)
    return alpha * (y - predicted).square().sum(-1) + (1 - alpha) * contrast


def _powers(x: Tensor) -> Tensor:
    return x ** torch.arange(11)[:, None]


def run(steps: int) -> common.Outcome:
    random = np.random.RandomState(0)
    x = torch.tensor(np.repeat([1.0, 2.0], 5) + 0.1 * random.standard_normal(10))
    y = 2 * x + 1 + SIGMA * torch.tensor(random.standard_normal(10))
    cases = BY_ORDER + BY_TAU
    orders, taus = torch.tensor(cases, dtype=torch.float64).T
    in_model, powers = (torch.arange(11) <= orders[:, None, None]), _powers(x)
    theta = torch.zeros(len(cases), len(ALPHAS), 11, dtype=torch.float64)
    alphas = torch.tensor(ALPHAS, dtype=torch.float64)
    common.minimise(
        lambda: hybrid_loss(theta * in_model @ powers, x, y, alphas, taus[:, None]), [theta], steps
    )

    inside = torch.linspace(x.min(), x.max(), 200, dtype=torch.float64)
    errors = (theta @ _powers(inside) - (2 * inside + 1)).square().mean(-1).sqrt()
    numbers = {
        "alpha": ALPHAS,
        "rms_error_against_the_true_line": [
            {"order": order, "tau": tau, "by_alpha": error.tolist()}
            for (order, tau), error in zip(cases, errors, strict=True)
        ],
    }
    figures = {
        "polynomial-order": _figure(x, y, BY_ORDER, theta[: len(BY_ORDER)]),
        "polynomial-tau": _figure(x, y, BY_TAU, theta[len(BY_ORDER) :]),
    }
    return numbers, figures


def _figure(x: Tensor, y: Tensor, cases: list[Any], theta: Tensor) -> Figure:
    figure, panels = common.panels(2, 3, sharex=True, sharey=True)
    grid = torch.linspace(0.5, 2.5, 200, dtype=torch.float64)
    for axes, (order, tau), curves in zip(panels, cases, theta @ _powers(grid), strict=True):
        axes.plot(grid, 2 * grid + 1, ":", color="black", label="2x + 1")
        for alpha, curve in zip(ALPHAS, curves, strict=True):
            if alpha in _HIGHLIGHTED:
                axes.plot(grid, curve, color=_HIGHLIGHTED[alpha], label=f"α = {alpha:g}", zorder=3)
            else:
                axes.plot(grid, curve, color="#c4c9d0", linewidth=0.7)
        axes.scatter(x, y, color="black", s=14, zorder=4)
        axes.set(title=f"order {order}, τ = {tau:g}", xlabel="x", ylabel="y", ylim=(0, 8))
    panels[0].legend()
    return figure
