"""The class-conditional VAE over instances (section 4.5)."""

import numpy as np
import torch
from torch import Tensor

from hybrid import losses
from hybrid.network.layers import Stack, Weights, dense, new_dense
from hybrid.settings import Settings

PREFIX = "vae."


def new_vae(
    settings: Settings, features: int, classes: int, random: np.random.RandomState
) -> Weights:
    hidden, latent = settings.hidden, settings.latent
    return {
        **new_dense("vae.encoder", features + classes, hidden, random),
        **new_dense("vae.mean", hidden, latent, random),
        **new_dense("vae.log_std", hidden, latent, random),
        **new_dense("vae.decoder", latent + classes, hidden, random),
        **new_dense("vae.output", hidden, features, random),
    }


def _dense_for_every_class(stack: Stack, name: str, inputs: Tensor) -> list[Tensor]:
    """dense([inputs, one-hot c]) for each c. The one-hot part only picks a row of the weights."""
    weight, width = stack[f"{name}.weight"], inputs.shape[-1]
    shared = torch.baddbmm(stack[f"{name}.bias"].unsqueeze(1), inputs, weight[:, :width])
    return [shared + row for row in weight[:, width:].split(1, dim=1)]


def decode(stack: Stack, z: Tensor, label: int) -> Tensor:
    """z [member, instance, latent] → [member, instance, feature]."""
    return dense(stack, "vae.output", _dense_for_every_class(stack, "vae.decoder", z)[label].tanh())


def vae_terms(stack: Stack, x: Tensor, noise: Tensor | float) -> tuple[Tensor, Tensor]:
    """The squared error and the KL term, each [member, instance, class].

    The classes share one draw of `noise` [member, instance, latent], so that the difference between
    their bounds, which is what the classifier feels, is less noisy.
    """
    errors, divergences = [], []
    for label, encoded in enumerate(_dense_for_every_class(stack, "vae.encoder", x)):
        hidden = encoded.tanh()
        mean = dense(stack, "vae.mean", hidden).tanh()
        log_std = dense(stack, "vae.log_std", hidden).tanh()
        errors.append(losses.squared_error(x, decode(stack, mean + log_std.exp() * noise, label)))
        divergences.append(losses.gaussian_kl(mean, log_std))
    return torch.stack(errors, dim=-1), torch.stack(divergences, dim=-1)
