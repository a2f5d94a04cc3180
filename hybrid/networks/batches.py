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
from torch.utils._pytree import tree_map_only

from hybrid.networks.products import Shared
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
    # The row of x at each place of each block, or one past the last for padding. It is None where
    # the bags are equally long, so that x is their one block as it lies.
    places: Tensor | None
    masks: tuple[Tensor, ...]  # for each block, [bag, place]
    order: Tensor  # [bag]: where each bag is, with the blocks laid end to end
    padded_x: Tensor | None = None  # x at its `places`, for an architecture that reads only that
    shared: Shared | None = None  # `padded_x` again, if a stack's members share it
    # For a module that asks for them.
    coords: Tensor | None = None  # [instance, 2]
    covariates: Tensor | None = None  # [bag, column]

    def pad(self, values: Tensor) -> list[Tensor]:
        """Turn [instance, unit] into [bag, place, unit] for each block, with zeros as padding."""
        return self.in_blocks(at_places(values, self.places))

    def in_blocks(self, padded: Tensor) -> list[Tensor]:
        """Cut [place, unit] into [bag, place, unit] for each block."""
        parts = padded.split([mask.numel() for mask in self.masks])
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


def at_places(values: Tensor, places: Tensor | None) -> Tensor:
    """Turn [instance, unit] into [place, unit], with zeros as padding."""
    return (
        values if places is None else functional.pad(values, (0, 0, 0, 1)).index_select(0, places)
    )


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


def side_by_side(arrays: Sequence[Array], filler: int = 0) -> Array:
    """Stack whole numbers as [array, entry], with `filler` after the end of a shorter array."""
    stacked = np.full((len(arrays), max(map(len, arrays))), filler, np.int64)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return stacked


def on_device(tensor: Tensor, device: str) -> Tensor:
    """From pinned memory, a copy to a card needn't wait for the card's earlier work."""
    if device.startswith("cuda"):
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def as_tensor(array: Any, dtype: str, device: str) -> Tensor:
    array = np.asarray(array)
    typed = np.require(array, dtype if array.dtype.kind == "f" else None, "W")
    return on_device(torch.from_numpy(typed), device)


def laid_out(sizes: Sequence[Array], dtype: str, device: str, slack: float = SLACK) -> Blocks:
    """Find shapes that hold each of several members' bags. The result's `x` is yet to be set.

    Every tensor has a first axis over the members.
    """
    table = side_by_side(sizes)
    by_size, starts = np.argsort(-table, kind="stable"), table.cumsum(axis=1) - table
    descending, starts = (np.take_along_axis(array, by_size, 1) for array in (table, starts))
    is_filler = by_size >= np.array(list(map(len, sizes)))[:, None]
    longest, past_the_last = descending.max(axis=0).clip(min=1), table.sum(axis=1).max()
    places, masks = [], []
    for span in _spans(longest, slack):
        place, size = np.arange(longest[span.start]), descending[:, span, None]
        rows = np.where(place < size, starts[:, span, None] + place, past_the_last)
        # A bag that only fills the stack up shows a real instance: zeros might give NaN.
        rows[is_filler[:, span], 0] = 0
        places.append(rows.reshape(len(table), -1))
        masks.append(as_tensor(place < size.clip(min=1), dtype, device))
    size_tensor = as_tensor(table.astype(float), dtype, device)
    is_one_block = table.min() == table.max() > 0
    return Blocks(
        size_tensor[:, :0],
        size_tensor,
        size_tensor,
        None if is_one_block else as_tensor(np.hstack(places), dtype, device),
        tuple(masks),
        as_tensor(np.argsort(by_size), dtype, device),
    )


def in_blocks(bags: Bags, dtype: str, device: str = "cpu") -> Blocks:
    blocks = tree_map_only(Tensor, lambda t: t[0], laid_out([bags.sizes], dtype, device))
    blocks = blocks._replace(**{k: as_tensor(v, dtype, device) for k, v in bags.context.items()})
    return blocks._replace(x=bags.numbers.tensor(lambda array: as_tensor(array, dtype, device)))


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
            generator = torch.Generator("cpu" if self.device == "meta" else self.device)
            self._generators[purpose] = generator.manual_seed(derive_seed(purpose, *self.key))
        return self._generators[purpose]
