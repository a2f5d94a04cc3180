"""Sums and maxima within bags, for a stack of members that each have their own bags."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Segments:
    """Values are [member, instance, unit] and results [member, bag, unit]."""

    owners: Tensor  # [member × instance]: a row of the flattened [member × bag]
    sizes: Tensor  # [member, bag]

    def sum(self, values: Tensor) -> Tensor:
        totals = values.new_zeros(self.sizes.numel(), values.shape[-1])
        return totals.index_add(0, self.owners, values.flatten(0, 1)).unflatten(0, self.sizes.shape)

    def mean(self, values: Tensor) -> Tensor:
        return self.sum(values) / self.sizes.clamp(min=1).unsqueeze(-1)

    def max(self, values: Tensor) -> Tensor:
        """Tied maxima share the gradient equally. An empty bag gets zero."""
        flat = values.flatten(0, 1)
        lowest = flat.new_full((self.sizes.numel(), flat.shape[-1]), -torch.inf)
        tops = lowest.scatter_reduce(0, self.owners.unsqueeze(-1).expand_as(flat), flat, "amax")
        return tops.unflatten(0, self.sizes.shape).masked_fill(self.empty, 0)

    def spread(self, per_bag: Tensor) -> Tensor:
        """Give each instance its bag's row."""
        rows = per_bag.flatten(0, 1).index_select(0, self.owners)
        return rows.unflatten(0, (len(per_bag), len(self.owners) // len(per_bag)))

    def shifted_exp(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """exp(v − the bag's maximum), which can't overflow, and that maximum."""
        top = self.max(values.detach())
        return (values - self.spread(top)).clamp(max=0).exp(), top

    @property
    def empty(self) -> Tensor:
        return (self.sizes == 0).unsqueeze(-1)
