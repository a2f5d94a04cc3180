"""A network of your own. It trains under D, HDGM and the hybrid VAE alike."""

import torch
from torch import Tensor, nn

import hybrid


@hybrid.register_network("deep_set")
class DeepSet(nn.Module):
    """A ReLU layer on each instance, their maximum over the bag, and a linear classifier."""

    def __init__(self, features: int, outputs: int, width: int = 32) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(features, width), nn.ReLU())
        self.classifier = nn.Linear(width, outputs)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        h = self.encoder(x).masked_fill(~mask.unsqueeze(-1), -torch.inf)
        return self.classifier(h.amax(1))
