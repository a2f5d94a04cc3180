"""Losses as pure functions. Leading axes (`...`) are independent models.

Numbers in brackets are equations of Bureš (2022), with the signs that docs/methods.md corrects.
"""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid


def at_label(values: Tensor, labels: Tensor) -> Tensor:
    """values [..., sample, class] and labels [..., sample] → values at the label, [..., sample]."""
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
    own = at_label(logits, labels)
    total = logits.masked_fill(~rivals.unsqueeze(-1), -torch.inf).logsumexp(-2).gather(-1, labels)
    return torch.where(rivals, total, torch.logaddexp(total, own)) - own


def hdgm(
    logits: Tensor, labels: Tensor, alpha: Tensor | float, rivals: Tensor | None = None
) -> Tensor:
    """α·cross-entropy + (1 − α)·contrast over bags (3.13), [..., bag]."""
    contrast = bag_contrast(logits, labels, rivals)
    return alpha * cross_entropy(logits, labels) + (1 - alpha) * contrast


def contrastive(views: Tensor, other_views: Tensor, samples: Tensor) -> Tensor:
    """−mean log [exp(m·m′) / Σᵢ exp(m·mᵢ)] (3.9). All three are [..., point, representation]."""
    agreement = (views * other_views).sum(-1)
    return ((views @ samples.mT).logsumexp(-1) - agreement).mean(-1)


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


def noise_contrastive(data_log_ratio: Tensor, noise_log_ratio: Tensor) -> Tensor:
    """(2.34), from G = log q − log ψ at the data and at as many noise points, [..., point]."""
    return -0.5 * (logsigmoid(data_log_ratio) + logsigmoid(-noise_log_ratio)).mean(-1)


def joint_energy(logits: Tensor) -> Tensor:
    """E(x) = −log Σ_y exp f(x)[y] (3.7). logits [..., class] → [...]."""
    return -logits.logsumexp(-1)


def contrastive_divergence(data_energy: Tensor, sample_energy: Tensor) -> Tensor:
    """A surrogate whose gradient is that of −log p(x) (3.3), given samples from the model."""
    return data_energy.mean(-1) - sample_energy.mean(-1)
