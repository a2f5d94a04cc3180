"""Losses as pure functions. Leading axes (`...`) are independent models.

Numbers in brackets are equations of Bureš (2022), with the signs that docs/methods.md corrects.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def at_label(values: Tensor, labels: Tensor) -> Tensor:
    """Pick from values [..., sample, class] those at the labels [..., sample]."""
    return values.gather(-1, labels.unsqueeze(-1)).squeeze(-1)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """−log softmax over classes of f(b)[y] (2.3). logits [..., bag, class] → [..., bag]."""
    return -at_label(logits.log_softmax(-1), labels)


def bag_contrast(logits: Tensor, labels: Tensor, rivals: Tensor | None = None) -> Tensor:
    """−log softmax over bags of f(b)[y] (3.11, 3.12). logits [..., bag, class] → [..., bag].

    The softmax runs over `rivals` [..., bag] (default: all) and the bag itself. Without itself, a
    bag that is seldom sampled could lower the loss without bound.
    """
    if rivals is None:
        return -at_label(logits.log_softmax(-2), labels)
    label_logit = at_label(logits, labels)
    total = logits.masked_fill(~rivals.unsqueeze(-1), -math.inf).logsumexp(-2).gather(-1, labels)
    return total.where(rivals, total.logaddexp(label_logit)) - label_logit


def hdgm(
    logits: Tensor, labels: Tensor, alpha: Tensor | float, rivals: Tensor | None = None
) -> Tensor:
    """α·cross-entropy + (1 − α)·contrast over bags (3.13), [..., bag]."""
    contrast = bag_contrast(logits, labels, rivals)
    return alpha * cross_entropy(logits, labels) + (1 - alpha) * contrast


def squared_error(x: Tensor, reconstruction: Tensor) -> Tensor:
    """½‖x − x̂‖² over the last axis."""
    return 0.5 * (x - reconstruction).square().sum(-1)


def gaussian_kl(mean: Tensor, log_std: Tensor) -> Tensor:
    """KL(N(μ, σ²) ‖ N(0, I)) over the last axis (2.25)."""
    return (0.5 * (mean.square() + (2 * log_std).exp() - 1) - log_std).sum(-1)


def labelled_bound(
    error: Tensor, kl: Tensor, beta: Tensor | float, log_prior: Tensor | float = 0.0
) -> Tensor:
    """J(x, c) = ½‖x − x̂‖² + β·KL − log p(c) (2.29)."""
    return error + beta * kl - log_prior


def unlabelled_bound(bounds: Tensor, logits: Tensor, sizes: Tensor | float = 1.0) -> Tensor:
    """U = Σ_c q(c)·J(c) − H(q) (2.30). bounds and logits [..., sample, class] → [..., sample].

    For a bag, pass J summed over its instances and its size: they all share one q.
    """
    log_q = logits.log_softmax(-1)
    q = log_q.exp()
    # Centring J changes no value. It keeps the part common to all classes, which can be 1e9, from
    # cancelling in the softmax's gradient.
    common = bounds.mean(-1, keepdim=True)
    return common.squeeze(-1) + (q * (bounds - common)).sum(-1) + sizes * (q * log_q).sum(-1)
