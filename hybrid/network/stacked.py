"""The pure-torch engine: members of one shape as one tensor program, on any device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hybrid import losses
from hybrid.bags import Array
from hybrid.network import vae
from hybrid.network.classifier import classify
from hybrid.network.layers import Weights, stack_weights
from hybrid.network.member import Batch, Member
from hybrid.network.segments import Segments
from hybrid.settings import Settings

# The members of a stack may differ in these, in their seeds and in their training bags.
_FREE = {
    *("alpha", "contrast_bags", "nu", "beta", "dropout", "weight_decay", "scaling"),
    *("class_weight", "labelled_fraction", "ensemble", "validation_fraction", "patience"),
}


def shape_of(settings: Settings) -> tuple[Any, ...]:
    """Settings with the same shape can be stacked."""
    fixed = settings.model_dump(exclude={"method", *_FREE})
    return (settings.traits.has_vae, *fixed.values())


@dataclass(frozen=True)
class _StackedBatch:
    """Members' batches, padded to one size. Padding instances belong to a last, unused bag."""

    x: Tensor  # [member, instance, feature]
    segments: Segments
    present: Tensor  # this and the rest are [member, bag]
    labels: Tensor
    label_weights: Tensor
    bound_weights: Tensor
    posterior_weights: Tensor
    bag_counts: list[int]
    instance_counts: list[int]


class StackedRun:
    def __init__(self, members: Sequence[Member]) -> None:
        self.members, self.settings = members, members[0].settings
        self.device, self.dtype = members[0].compute.device, members[0].compute.dtype
        self.stack = stack_weights([member.first_weights() for member in members], self.device)
        for tensor in self.stack.values():
            tensor.requires_grad_()
        # Adam acts on each element alone, so the members share no optimiser state.
        self.optimiser = torch.optim.Adam(
            self.stack.values(), lr=self.settings.learning_rate, fused=self.device != "meta"
        )
        self.batches = [
            self._stack_batches([member.batch(number) for member in members])
            for number in range(len(members[0].batch_rows))
        ]
        self.label_factor = self._column(lambda m: m.settings.discriminative_weight)
        self.beta = self._column(lambda m: m.settings.beta).unsqueeze(-1)
        self.decay = self._column(lambda m: m.classifier_decay).squeeze(-1)
        self.log_prior = self._tensor(np.stack([m.log_prior for m in members])).unsqueeze(1)
        self.step = 0

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            self.optimiser.zero_grad()
            self.loss().sum().backward()
            self.optimiser.step()
            self.step += 1

    def weights(self, member: int) -> Weights:
        return {name: t[member].detach().cpu().numpy().copy() for name, t in self.stack.items()}

    def loss(self) -> Tensor:
        """Each member's loss on the current batch, [member]."""
        batch = self.batches[self.step % len(self.batches)]
        bags, keep, rivals = batch.labels.shape[1], None, batch.present
        if any(member.settings.dropout for member in self.members):
            keep = self._draw(Member.draw_keep, batch.bag_counts, bags).to(batch.x.dtype).mT
        logits = classify(self.stack, self.settings, batch.x, batch.segments, keep)
        if self.settings.traits.has_vae:
            per_bag = self.label_factor * losses.cross_entropy(logits, batch.labels)
            total = self._generative(batch, logits) + (batch.label_weights * per_bag).sum(-1)
        else:
            if any(member.settings.contrast_bags for member in self.members):
                rivals = self._draw(Member.draw_rivals, batch.bag_counts, bags)
            per_bag = losses.hdgm(logits, batch.labels, self.label_factor, rivals)
            total = (batch.label_weights * per_bag).sum(-1)
        if any(member.classifier_decay for member in self.members):
            own = [
                t.flatten(1) for name, t in self.stack.items() if not name.startswith(vae.PREFIX)
            ]
            total = total + 0.5 * self.decay * torch.cat(own, dim=1).square().sum(1)
        return total

    def _generative(self, batch: _StackedBatch, logits: Tensor) -> Tensor:
        noise = self._draw(Member.draw_noise, batch.instance_counts, batch.x.shape[1]).mT
        error, kl = vae.vae_terms(self.stack, batch.x, noise)
        bounds = batch.segments.sum(losses.labelled_bound(error, kl, self.beta, self.log_prior))
        sizes = batch.segments.sizes
        at_label = batch.bound_weights * losses.at_label(bounds, batch.labels)
        if self.settings.weighting == "script":
            total = (batch.posterior_weights.unsqueeze(-1) * bounds).sum(1, keepdim=True)
            bounds = sizes.unsqueeze(-1) * total
        posterior = batch.posterior_weights * losses.unlabelled_bound(bounds, logits, sizes)
        return (at_label + posterior).sum(-1)

    def _draw(self, draw: Callable[[Member, int], Tensor], counts: list[int], width: int) -> Tensor:
        """Each member draws from its own stream, and no more than it would alone."""
        pairs = zip(self.members, counts, strict=True)
        return torch.stack([torch.nn.functional.pad(draw(m, n), (0, width - n)) for m, n in pairs])

    def _tensor(self, array: Array) -> Tensor:
        typed = array.astype(self.dtype, copy=False) if array.dtype.kind == "f" else array
        return torch.from_numpy(typed).to(self.device)

    def _column(self, value: Callable[[Member], float]) -> Tensor:
        return self._tensor(np.array([[value(member)] for member in self.members], dtype=float))

    def _stack_batches(self, batches: list[Batch]) -> _StackedBatch:
        bag_counts = [len(batch.bags) for batch in batches]
        instance_counts = [len(batch.bags.instances) for batch in batches]
        bags, instances = max(bag_counts) + 1, max(instance_counts)

        def per_bag(field: Callable[[Batch], Array]) -> Tensor:
            return self._tensor(_padded([field(batch) for batch in batches], bags))

        owners = _padded([batch.bags.owners for batch in batches], instances, fill=bags - 1)
        owners += bags * np.arange(len(batches))[:, None]
        return _StackedBatch(
            self._tensor(_padded([batch.bags.instances for batch in batches], instances)),
            Segments(self._tensor(owners.ravel()), per_bag(lambda b: b.bags.sizes.astype(float))),
            per_bag(lambda batch: np.ones(len(batch.bags), dtype=bool)),
            per_bag(lambda batch: batch.labels),
            per_bag(lambda batch: batch.label_weights),
            per_bag(lambda batch: batch.bound_weights),
            per_bag(lambda batch: batch.posterior_weights),
            bag_counts,
            instance_counts,
        )


def _padded(arrays: list[Array], length: int, fill: int = 0) -> Array:
    result = np.full((len(arrays), length, *arrays[0].shape[1:]), fill, dtype=arrays[0].dtype)
    for row, array in zip(result, arrays, strict=True):
        row[: len(array)] = array
    return result
