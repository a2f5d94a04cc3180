"""What a step of training gets: ragged bags as tensors of fixed shapes, and random numbers.

Modules see bags padded to one length, with a mask. One long bag would make that wasteful, so bags
of like length form a block, and a module is called once for each block.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hybrid.samples.bags import Bags
from hybrid.seeds import derive_seed
from hybrid.types import Array

SLACK = 2000  # padded places that cost about as much as one more call of a module

Draws = dict[str, Tensor]  # each tensor's first axis runs over bags or over instances


class Blocks(NamedTuple):
    """A batch's bags. An empty one shows as one instance of zeros, so no mask's row is false."""

    x: Tensor  # [instance, feature]; or what a leaf's `tensor` puts in its place
    sizes: Tensor  # [bag]
    whole_sizes: Tensor  # [bag]: before its instances were sampled
    places: Tensor  # the row of x at each place of each block, or one past the last for padding
    masks: tuple[Tensor, ...]  # for each block, [bag, place]
    order: Tensor  # [bag]: where each bag is, with the blocks laid end to end
    padded_x: tuple[Tensor, ...] = ()  # `pad(x)`, for an architecture that reads it at every step

    def pad(self, values: Tensor) -> list[Tensor]:
        """Turn [instance, unit] into [bag, place, unit] for each block, with zeros as padding."""
        rows = functional.pad(values, (0, 0, 0, 1)).index_select(0, self.places)
        parts = rows.split([mask.numel() for mask in self.masks])
        return [part.unflatten(0, m.shape) for part, m in zip(parts, self.masks, strict=True)]

    def split(self, per_bag: Tensor) -> tuple[Tensor, ...]:
        """Cut [bag, ...] into one tensor for each block. This is the reverse of `join`."""
        return per_bag[self.order.argsort()].split([len(mask) for mask in self.masks])

    def join(self, per_block: Sequence[Tensor]) -> Tensor:
        """Join the blocks' [bag, ...] into one tensor, in the bags' original order."""
        return torch.cat(list(per_block)).index_select(0, self.order)

    def sums(self, values: Tensor) -> Tensor:
        """Sum [instance, unit] within each bag, to [bag, unit]."""
        return self.join([block.sum(1) for block in self.pad(values)])


class Batch(NamedTuple):
    """Scaled bags with their labels. Bags that only fill up a stack weigh nothing.

    With several labels, the three weights are [bag, label], and each label has two classes.
    """

    bags: Blocks
    labels: Tensor  # [bag, ...], as the task encodes them; 0 for an unlabelled bag
    label_weights: Tensor  # [bag]; they sum to 1 over a full batch
    labelled: Tensor  # [bag]: how many bags this one stands for, if it has a label
    unlabelled: Tensor  # [bag]: the same, if it has none
    log_prior: Tensor  # [class]
    coefficients: dict[str, Tensor]  # those of `Objective.coefficients`


def lengthened(array: Array, length: int) -> Array:
    """Add zeros at the end of the first axis, up to that length."""
    if len(array) == length:
        return array
    return np.concatenate([array, np.zeros((length - len(array), *array.shape[1:]), array.dtype)])


def as_tensor(array: Any, dtype: str, device: str) -> Tensor:
    array = np.asarray(array)
    typed = np.require(array, dtype if array.dtype.kind == "f" else None, "W")
    return torch.from_numpy(typed).to(device)


def _as_rows(bags: Bags, length: int, dtype: str, device: str) -> Any:
    if len(bags.child) < length:
        return as_tensor(lengthened(bags.instances, length), dtype, device)
    return bags.numbers.tensor(lambda array: as_tensor(array, dtype, device))


class Layout:
    """Shapes that hold each of several members' bags, so that their batches can be stacked."""

    def __init__(self, sizes: Sequence[Array], slack: int = SLACK) -> None:
        self.count, self.instances = max(map(len, sizes)), int(max(map(np.sum, sizes)))
        descending = -np.sort([-lengthened(batch, self.count) for batch in sizes], axis=1)
        self.longest = np.maximum(descending, 1).max(axis=0)
        self.spans = _spans(self.longest, slack / len(sizes))

    def blocks(self, bags: Bags, dtype: str, device: str) -> Blocks:
        sizes = lengthened(bags.sizes, self.count)
        by_size, starts = np.argsort(-sizes, kind="stable"), np.cumsum(sizes) - sizes
        places, masks = [], []
        for span in self.spans:
            chosen, place = by_size[span, None], np.arange(self.longest[span.start])
            rows = np.where(place < sizes[chosen], starts[chosen] + place, self.instances)
            # A bag that only fills the stack up shows a real instance: zeros might give NaN.
            rows[by_size[span] >= len(bags), 0] = 0
            places.append(rows.ravel())
            masks.append(as_tensor(place < np.maximum(sizes[chosen], 1), dtype, device))
        size_tensor = as_tensor(sizes.astype(float), dtype, device)
        return Blocks(
            _as_rows(bags, self.instances, dtype, device),
            size_tensor,
            size_tensor,
            as_tensor(np.concatenate(places), dtype, device),
            tuple(masks),
            as_tensor(np.argsort(by_size), dtype, device),
        )


def in_blocks(bags: Bags, dtype: str, device: str = "cpu") -> Blocks:
    return Layout([bags.sizes]).blocks(bags, dtype, device)


def _spans(longest: Array, slack: float) -> list[slice]:
    """Cut descending lengths in two wherever that saves more than `slack` padded places."""
    spans, waiting = [], [(0, len(longest))]
    while waiting:
        start, stop = waiting.pop()
        saved = (longest[start] - longest[start:stop]) * np.arange(stop - start, 0, -1)
        cut = start + int(saved.argmax())
        if saved.max() > slack:
            waiting += [(cut, stop), (start, cut)]
        else:
            spans.append(slice(start, stop))
    return spans


class Streams:
    """Keeps one generator for each purpose, so that adding a draw changes no other."""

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
