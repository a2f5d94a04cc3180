"""The separate against the hybrid model on two moons (Figures 3.7 and 3.8)."""

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor, selu

from hybrid.demos import common
from hybrid.demos.common import Stack, dense
from hybrid.networks import losses
from hybrid.tasks.metrics import roc_auc
from hybrid.types import Array

STEPS = 10_000
POINTS, HIDDEN, LATENT, BETA = 200, 20, 2, 0.13
SEEDS = 5
NUS = [1.0, 10.0, 100.0, 1000.0, 10_500.0, 100_000.0]
_SHOWN = NUS.index(10_500.0) + 1  # the thesis's ν; member 0 of each seed is the separate model


def _logits(stack: Stack, x: Tensor) -> Tensor:
    return dense(stack, "logits", selu(dense(stack, "predictor", x)))


def _per_member(seeds: list[int], points: int, offset: int) -> tuple[Tensor, Tensor]:
    xs, ys = zip(*(common.moons(points, seed + offset) for seed in seeds), strict=True)
    return torch.stack(xs), torch.stack(ys)


def run(steps: int) -> common.Outcome:
    models = 1 + len(NUS)
    seeds = [seed for seed in range(SEEDS) for _ in range(models)]
    x, y = _per_member(seeds, POINTS, offset=0)
    shapes = {
        **common.vae_shapes(2, 2, HIDDEN, LATENT),
        "predictor": (2, HIDDEN),
        "logits": (HIDDEN, 2),
    }
    stack = common.new_stack(shapes, seeds)
    nu = torch.tensor([1.0, *NUS] * SEEDS)
    is_hybrid = torch.tensor([0.0, *[1.0] * len(NUS)] * SEEDS)[:, None]
    # Every point twice, once as each class.
    twice = torch.cat([x, x], dim=1)
    one_hot = torch.eye(2).repeat_interleave(POINTS, dim=0).expand(len(seeds), -1, -1)
    random = torch.Generator().manual_seed(0)

    def loss() -> Tensor:
        noise = torch.randn(POINTS, LATENT, generator=random).repeat(2, 1)
        bounds = common.vae_bound(stack, twice, one_hot, BETA, noise).unflatten(1, (2, POINTS))
        logits = _logits(stack, x).mT.contiguous().mT  # softmax is slow over a short last axis
        generative = losses.at_label(bounds.mT, y) + is_hybrid * losses.unlabelled_bound(
            bounds.mT, logits
        )
        return generative.sum(-1) + nu * losses.cross_entropy(logits, y).mean(-1)

    common.minimise(loss, stack.values(), steps)
    test_x, test_y = _per_member(seeds, 2000, offset=1000)
    odds = _logits(stack, test_x).diff(dim=-1)[..., 0].numpy()
    areas = [
        roc_auc(scores, labels == 1) for scores, labels in zip(odds, test_y.numpy(), strict=True)
    ]
    auc = 100 * np.reshape(areas, (SEEDS, models))
    numbers = {
        "test_auc_by_seed": {"separate": auc[:, 0].tolist()}
        | {
            f"hybrid, nu={nu:g}": column.tolist()
            for nu, column in zip(NUS, auc[:, 1:].T, strict=True)
        }
    }

    z = torch.randn(2 * POINTS, LATENT, generator=random).expand(len(seeds), -1, -1)
    generated, labels = common.decode(stack, z, one_hot), one_hot[0].argmax(-1)
    samples, panels = common.panels(1, 3, sharex=True, sharey=True)
    common.scatter_classes(panels[0], x[0], y[0], "Training points")
    common.scatter_classes(panels[1], generated[0], labels, "Separate model")
    common.scatter_classes(
        panels[2], generated[_SHOWN], labels, f"Hybrid model, ν = {NUS[_SHOWN - 1]:g}"
    )
    return numbers, {"moons-auc": _auc_figure(auc), "moons-samples": samples}


def _auc_figure(auc: Array) -> Figure:
    figure, (level, paired) = common.panels(1, 2)
    for name, values, colour in (
        ("separate", np.tile(auc[:, :1], len(NUS)), common.BLUE),
        ("hybrid", auc[:, 1:], common.ORANGE),
    ):
        mean, std = values.mean(axis=0), values.std(axis=0, ddof=1)
        level.plot(NUS, mean, color=colour, label=name)
        level.fill_between(NUS, mean - std, mean + std, color=colour, alpha=0.2, linewidth=0)
    level.set(
        xscale="log", xlabel="ν", ylabel="test AUC, %", title=f"Mean ± std over {SEEDS} seeds"
    )
    level.legend()
    paired.plot(
        NUS, (auc[:, 1:] - auc[:, :1]).T, "o-", color=common.ORANGE, markersize=3, linewidth=0.8
    )
    paired.axhline(0, color="black", linewidth=0.8)
    paired.set(
        xscale="log", xlabel="ν", ylabel="AUC points", title="Hybrid − separate, seed by seed"
    )
    return figure
