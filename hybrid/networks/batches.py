"""Ragged bags as tensors of fixed shapes.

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
from hybrid.types import Array

SLACK = 2000  # padded places that cost about as much as one more call of a module


class Blocks(NamedTuple):
    """An empty bag shows as one instance of zeros, so no row of a mask is all false."""

    x: Tensor  # [instance, feature]; or what a leaf's `tensor` puts in its place
    sizes: Tensor  # [bag]
    whole_sizes: Tensor  # [bag]: before its instances were sampled
    places: Tensor  # the row of x at each place of each block, or one past the last for padding
    masks: tuple[Tensor, ...]  # for each block, [bag, place]
    order: Tensor  # [bag]: where each bag is, with the blocks laid end to end
    padded_x: tuple[Tensor, ...] = ()  # `pad(x)`, for an architecture that reads it at every step

    def pad(self, values: Tensor) -> list[Tensor]:
        """[instance, unit] → for each block [bag, place, unit], with zeros as padding."""
        rows = functional.pad(values, (0, 0, 0, 1)).index_select(0, self.places)
        parts = rows.split([mask.numel() for mask in self.masks])
        return [part.unflatten(0, m.shape) for part, m in zip(parts, self.masks, strict=True)]

    def join(self, per_block: Sequence[Tensor]) -> Tensor:
        """For each block [bag, unit] → [bag, unit], in the bags' own order."""
        return torch.cat(list(per_block)).index_select(0, self.order)

    def sums(self, values: Tensor) -> Tensor:
        """[instance, unit] → [bag, unit]."""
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
    knobs: dict[str, Tensor]


def lengthened(array: Array, length: int) -> Array:
    """With zeros at the end of the first axis."""
    if len(array) == length:
        return array
    return np.concatenate([array, np.zeros((length - len(array), *array.shape[1:]), array.dtype)])


def as_tensor(array: Any, dtype: str, device: str) -> Tensor:
    array = np.asarray(array)
    typed = np.require(array, dtype if array.dtype.kind == "f" else None, "W")
    return torch.from_numpy(typed).to(device)


def as_rows(bags: Bags, length: int, dtype: str, device: str) -> Any:
    """Bags that have to be lengthened are made dense."""
    if len(bags.child) < length:
        return as_tensor(lengthened(bags.instances, length), dtype, device)
    return bags.numbers.tensor(lambda array: as_tensor(array, dtype, device))


class Layout:
    """Shapes that hold each of several members' bags, so that their batches can be stacked."""

    def __init__(self, sizes: Sequence[Array], slack: int = SLACK) -> None:
        self.count, self.instances = max(map(len, sizes)), max(int(own.sum()) for own in sizes)
        descending = -np.sort([-lengthened(own, self.count) for own in sizes], axis=1)
        self.longest = np.maximum(descending, 1).max(axis=0)
        self.spans = _spans(self.longest, slack / len(sizes))

    def blocks(self, bags: Bags, dtype: str, device: str) -> Blocks:
        own = lengthened(bags.sizes, self.count)
        by_size, starts = np.argsort(-own, kind="stable"), np.cumsum(own) - own
        places, masks = [], []
        for span in self.spans:
            chosen, place = by_size[span, None], np.arange(self.longest[span.start])
            rows = np.where(place < own[chosen], starts[chosen] + place, self.instances)
            # A bag that only fills the stack up shows a real instance: zeros might give NaN.
            rows[by_size[span] >= len(bags), 0] = 0
            places.append(rows.ravel())
            masks.append(as_tensor(place < np.maximum(own[chosen], 1), dtype, device))
        own_sizes = as_tensor(own.astype(float), dtype, device)
        return Blocks(
            as_rows(bags, self.instances, dtype, device),
            own_sizes,
            own_sizes,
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
