"""The class-conditional VAE over instances (Bureš 2022, section 4.5)."""

import torch
from torch import Tensor, nn

from hybrid.networks import losses
from hybrid.networks.layers import Dense
from hybrid.training.settings import Settings

PREFIX = "vae."  # of its weights' names, beside the classifier's


class Vae(nn.Module):
    def __init__(self, settings: Settings, features: int, classes: int) -> None:
        super().__init__()
        hidden, latent = settings["hidden"], settings["latent"]
        self.encoder = Dense(features + classes, hidden)
        self.mean = Dense(hidden, latent)
        self.log_std = Dense(hidden, latent)
        self.decoder = Dense(latent + classes, hidden)
        self.output = Dense(hidden, features)

    def forward(self, x: Tensor, noise: Tensor | float) -> tuple[Tensor, Tensor]:
        """Return the squared error and the KL term, each [instance, class].

        The classes share one draw of `noise` [instance, latent], so that the difference between
        their bounds, which is what the classifier feels, is less noisy.
        """
        errors, divergences = [], []
        for label, encoded in enumerate(_for_every_class(self.encoder, x)):
            hidden = encoded.tanh()
            mean, log_std = self.mean(hidden).tanh(), self.log_std(hidden).tanh()
            errors.append(losses.squared_error(x, self.decode(mean + log_std.exp() * noise, label)))
            divergences.append(losses.gaussian_kl(mean, log_std))
        return torch.stack(errors, dim=-1), torch.stack(divergences, dim=-1)

    def decode(self, z: Tensor, label: int) -> Tensor:
        """Map codes z [instance, latent] to instances [instance, feature] of that class."""
        return self.output(_for_every_class(self.decoder, z)[label].tanh())


def _for_every_class(layer: Dense, inputs: Tensor) -> list[Tensor]:
    """Apply the layer to [inputs, one-hot c] for each c, which only picks a row of its weights."""
    width = inputs.shape[-1]
    assert layer.bias is not None
    shared = inputs @ layer.weight[:width] + layer.bias
    return [shared + row for row in layer.weight[width:]]
