"""A data set's instances on a device: as many bags as fit, once, and the rest as steps need it."""

from collections.abc import Callable, Sequence
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from hybrid.conversion import copy_converted
from hybrid.engines.torch import devices
from hybrid.errors import InputError
from hybrid.networks.batches import on_device
from hybrid.progress import tracked
from hybrid.samples.bags import Bags
from hybrid.samples.numbers import Numbers
from hybrid.types import Array

Item = TypeVar("Item")
Result = TypeVar("Result")

_SHARE = 0.7  # of the device's free memory; the rest is for the stacks
_SENT_VALUES = 2**24  # at a time


class Cohort:
    """It keeps no reference to its bags, so that it is freed when they are."""

    def __init__(self, source: Bags, device: str, room: float) -> None:
        """The first bags stay on the device, as far as they fit into `room` bytes."""
        leaf, self.device = source.numbers, device
        self.has_gaps = bool(leaf.missing().any())
        none = torch.from_numpy(leaf.compact(np.empty(0, int)))
        most = min(room // none.element_size(), leaf.footprint.most_dense) // leaf.width
        self.held_bags = int(np.searchsorted(source.offsets, most, "right")) - 1
        count = int(source.offsets[self.held_bags])
        self.held = torch.empty(count, leaf.width, dtype=none.dtype, device=device)
        step = _SENT_VALUES // leaf.width + 1
        starts = range(0, count, step)
        parts = leaf.fetch(lambda at: leaf.compact(np.arange(at, min(at + step, count))), starts)
        for start, part in zip(starts, tracked("Loading bags", parts, len(starts)), strict=True):
            self.held[start : start + step].copy_(torch.from_numpy(part))

    def instances(
        self, leaf: Numbers, rows: Sequence[Array], streamed: Sequence[Array] | None = None
    ) -> Tensor:
        """Gather each member's rows as [member, instance, feature], in the data's own precision.

        A member with fewer rows than another repeats its first. `streamed` are the rows that the
        device doesn't hold, end to end in pieces, if they have been read.
        """
        counts, flat = np.array(list(map(len, rows))), np.concatenate(rows)
        shape = len(rows), counts.max(), leaf.width
        is_held, places = flat < len(self.held), None
        if counts.min() < counts.max():
            within = np.arange(counts.max()) * (np.arange(counts.max()) < counts[:, None])
            places = ((counts.cumsum() - counts)[:, None] + within).ravel().clip(max=len(flat) - 1)
        if is_held.all():
            return self._picked(self.held, flat if places is None else flat[places]).view(shape)

        values = self._sent([leaf.compact(flat[~is_held])] if streamed is None else streamed)
        if is_held.any():
            values = torch.cat([self._picked(self.held, flat[is_held]), values])
            order = np.where(is_held, is_held.cumsum(), is_held.sum() + (~is_held).cumsum()) - 1
            places = order if places is None else order[places]
        return (values if places is None else self._picked(values, places)).view(shape)

    def _picked(self, values: Tensor, rows: Array) -> Tensor:
        return values.index_select(0, on_device(torch.from_numpy(rows), self.device))

    def _sent(self, pieces: Sequence[Array]) -> Tensor:
        """From pinned memory, a card fetches them while the host goes on to the next step."""
        shape, start = (sum(map(len, pieces)), self.held.shape[1]), 0
        is_pinned = self.held.device.type == "cuda"
        dtype = torch.float32 if self.held.is_cpu and not len(self.held) else self.held.dtype
        staged = torch.empty(shape, dtype=dtype, pin_memory=is_pinned)
        for piece in pieces:
            copy_converted(piece, staged.numpy()[start : (start := start + len(piece))])
        return staged.to(self.device, non_blocking=is_pinned)


_COHORTS: WeakKeyDictionary[Bags, Cohort] = WeakKeyDictionary()


def cohort_of(source: Bags, device: str) -> Cohort:
    """Return these bags on the device. They go there once, for as long as they exist."""
    if source not in _COHORTS or _COHORTS[source].device != device:
        _COHORTS[source] = Cohort(source, device, _SHARE * devices.free_bytes(device))
    return _COHORTS[source]


def within_memory(
    work: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item], device: str
) -> list[Result]:
    """Do the work on all items at once, or if the device runs out of memory, on each half.

    If one item is too much, the device keeps less of the data.
    """
    try:
        return work(items)
    except (RuntimeError, InputError) as error:
        if not devices.is_out_of_memory(error):
            raise
    devices.release(device)  # only now, as the error held on to the tensors
    if (half := len(items) // 2) > 0:
        return within_memory(work, items[:half], device) + within_memory(work, items[half:], device)
    if not _keep_less(device):
        raise InputError(
            f"one model doesn't fit into the memory of the device {device}. Lower batch_bags, "
            "max_instances or the network's width, or use cpu."
        )
    return within_memory(work, items, device)


def _keep_less(device: str) -> bool:
    """Halve the largest cohort on the device, and tell whether there was any."""
    held = {source: cohort.held.nbytes for source, cohort in _COHORTS.items()}
    if not any(held.values()):
        return False
    largest = max(held, key=held.__getitem__)
    del _COHORTS[largest]
    devices.release(device)
    _COHORTS[largest] = Cohort(largest, device, held[largest] / 2)
    return True
