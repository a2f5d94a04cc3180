"""The random numbers that a network needs at each step."""

import torch
from torch import Tensor

from hybrid.seeds import derive_seed

Draws = dict[str, Tensor]  # each tensor's first axis runs over bags or over instances


class Streams:
    """One generator for each purpose, so that adding a draw changes no other."""

    def __init__(self, key: tuple[int, ...], device: str) -> None:
        self.key, self.device = key, device
        self._generators: dict[str, torch.Generator] = {}

    def normal(self, purpose: str, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._generator(purpose), device=self.device)

    def uniform(self, purpose: str, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self._generator(purpose), device=self.device)

    def permutation(self, purpose: str, count: int) -> Tensor:
        return torch.randperm(count, generator=self._generator(purpose), device=self.device)

    def _generator(self, purpose: str) -> torch.Generator:
        if purpose not in self._generators:
            generator = torch.Generator(self.device if self.device.startswith("cuda") else "cpu")
            self._generators[purpose] = generator.manual_seed(derive_seed(purpose, *self.key))
        return self._generators[purpose]
