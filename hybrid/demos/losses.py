"""The losses of the energy-based demos. Numbers in brackets are equations of Bureš (2022)."""

from torch import Tensor
from torch.nn.functional import logsigmoid


def noise_contrastive(data_log_ratio: Tensor, noise_log_ratio: Tensor) -> Tensor:
    """Return (2.34), from G = log q − log ψ at data and at as many noise points, [..., point]."""
    return -0.5 * (logsigmoid(data_log_ratio) + logsigmoid(-noise_log_ratio)).mean(-1)


def joint_energy(logits: Tensor) -> Tensor:
    """Return the energy E(x) = −log Σ_y exp f(x)[y] (3.7) of logits [..., class], as [...]."""
    return -logits.logsumexp(-1)


def contrastive_divergence(data_energy: Tensor, sample_energy: Tensor) -> Tensor:
    """Return a surrogate with the gradient of −log p(x) (3.3), given samples from the model."""
    return data_energy.mean(-1) - sample_energy.mean(-1)
