"""Sampling from an energy-based model."""

import math
from collections.abc import Callable

import torch
from torch import Tensor


def langevin(
    energy: Callable[[Tensor], Tensor],
    x: Tensor,
    steps: int,
    step_size: float,
    random: torch.Generator,
) -> Tensor:
    """Run x ← x − η·∇E(x) + √(2η)·ε (3.5), one chain for each row of x [chain, feature]."""
    for _ in range(steps):
        x = x.detach().requires_grad_()
        (slope,) = torch.autograd.grad(energy(x).sum(), x)
        noise = torch.randn(x.shape, generator=random, dtype=x.dtype, device=x.device)
        x = x.detach() - step_size * slope + math.sqrt(2 * step_size) * noise
    return x
