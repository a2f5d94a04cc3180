"""A joint energy model on two moons, trained and sampled with Langevin dynamics (section 3.1)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import silu

from hybrid.demos import common
from hybrid.demos.common import dense
from hybrid.networks.losses import cross_entropy
from hybrid.tasks.metrics import roc_auc

STEPS = 3000
POINTS, HIDDEN = 200, 48
_CHAIN_STEPS, _STEP_SIZE, _RESTARTED = 10, 0.004, 2
_CENTRE = torch.tensor([0.5, 0.25])


def joint_energy(logits: Tensor) -> Tensor:
    """Return the energy E(x) = −log Σ_y exp f(x)[y] (3.7) of logits [..., class], as [...]."""
    return -logits.logsumexp(-1)


def contrastive_divergence(data_energy: Tensor, sample_energy: Tensor) -> Tensor:
    """Return a surrogate with the gradient of −log p(x) (3.3), given samples from the model."""
    return data_energy.mean(-1) - sample_energy.mean(-1)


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


def run(steps: int) -> common.Outcome:
    random = torch.Generator().manual_seed(0)
    x, y = common.moons(POINTS, 0)
    stack = common.new_stack(
        {"first": (2, HIDDEN), "second": (HIDDEN, HIDDEN), "logits": (HIDDEN, 2)}, [0]
    )

    def logits(points: Tensor) -> Tensor:
        centred = points - _CENTRE
        hidden = silu(dense(stack, "second", silu(dense(stack, "first", 2 * centred[None]))))
        # The same for both classes, this bowl only makes sure that exp(−E) can be normalised.
        return dense(stack, "logits", hidden)[0] - 0.5 * centred.square().sum(-1, keepdim=True)

    def energy(points: Tensor) -> Tensor:
        return joint_energy(logits(points))

    def fresh(count: int) -> Tensor:
        return _CENTRE + torch.randn(count, 2, generator=random)

    chains = fresh(POINTS)

    def loss() -> Tensor:
        # Chains persist between steps, so a few moves keep them near the model's distribution.
        chains[torch.randint(POINTS, (_RESTARTED,), generator=random)] = fresh(_RESTARTED)
        chains.copy_(langevin(energy, chains, _CHAIN_STEPS, _STEP_SIZE, random))
        generative = contrastive_divergence(energy(x), energy(chains))
        return cross_entropy(logits(x), y).mean() + generative

    common.minimise(loss, stack.values(), steps)
    samples = langevin(energy, fresh(500), 1000, _STEP_SIZE, random)
    test_x, test_y = common.moons(2000, 1000)

    grid = torch.stack(
        torch.meshgrid(torch.linspace(-2.5, 3.5, 150), torch.linspace(-2, 2.5, 113), indexing="ij"),
        -1,
    )
    cell = (grid[1, 1] - grid[0, 0]).prod()
    unnormalised = -energy(grid.flatten(0, 1)).view(grid.shape[:2])
    log_z = unnormalised.logsumexp((0, 1)) + cell.log()
    gaussian = torch.distributions.MultivariateNormal(x.mean(0), x.T.cov())
    numbers = {
        "test_auc": 100 * roc_auc(logits(test_x).diff()[:, 0].numpy(), test_y.numpy() == 1),
        "test_log_likelihood": (-energy(test_x) - log_z).mean().item(),
        "test_log_likelihood_of_one_gaussian": gaussian.log_prob(test_x).mean().item(),
    }
    figure, panels = common.panels(1, 3, sharex=True, sharey=True)
    common.scatter_classes(panels[0], x, y, "Training points")
    filled = panels[1].contourf(*grid.unbind(-1), (unnormalised - log_z).exp(), 12, cmap="Blues")
    figure.colorbar(filled, label="p(x)")
    panels[1].set(title="The learned density", xlabel="x₁")
    common.scatter_classes(
        panels[2], samples, logits(samples).argmax(-1), "Langevin samples, by predicted class"
    )
    return numbers, {"jem": figure}
