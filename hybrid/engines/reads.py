"""Reading each step's instances, once for all the members that take the same of a bag."""

import threading
from collections.abc import Generator, Iterator, Sequence

import numpy as np

from hybrid.engines.batching import Batching
from hybrid.types import Array

MOST_HELD_BYTES = 2**30  # for members that have yet to come to a bag; the rest is read again


class Reads:
    """Serves batchings of one source, which should advance through their passes together."""

    def __init__(self, batchings: Sequence[Batching]) -> None:
        self._leaf, bags = batchings[0].source.numbers, len(batchings[0].source)
        self._takers = {batching.sampling: np.zeros(bags, int) for batching in batchings}
        for batching in batchings:
            self._takers[batching.sampling][batching.training] += 1
        # By the pass, the sampling and the bag: its instances, and how many have yet to take them.
        self._held: dict[tuple[int, object, int], tuple[Array, int]] = {}
        self._held_bytes, self._epoch = 0, 0
        self._lock = threading.Lock()
        self._feeds: list[Generator[list[Array], None, None]] = []

    def feed(self, batchings: Sequence[Batching], first_bag: int = 0) -> Iterator[list[Array]]:
        """Yield for each step the unscaled instances of these batchings, end to end in pieces.

        Bags before `first_bag` are left out. Nothing is read until the first step is asked for.
        """

        def read(step: int) -> list[Array]:
            with self._lock:  # so that one thread reads at a time
                return [
                    p for batching in batchings for p in self._pieces(batching, step, first_bag)
                ]

        self._feeds.append(self._leaf.fetch(read, range(batchings[0].steps)))
        return self._feeds[-1]

    def close(self) -> None:
        """An unfinished feed refers back to this, and would keep the runs' buffers alive."""
        while self._feeds:
            self._feeds.pop().close()

    def _pieces(self, batching: Batching, step: int, first_bag: int) -> list[Array]:
        bags = batching.rows(step)
        bags = bags[bags >= first_bag]
        if not self._leaf.footprint.reread:
            return [self._leaf.compact(batching.instance_rows(step, bags))]
        return [self._of_bag(batching, step, bag) for bag in bags.tolist()]

    def _of_bag(self, batching: Batching, step: int, bag: int) -> Array:
        epoch = step // batching.count
        self._forget_before(epoch - 1)
        key = epoch, batching.sampling, bag
        if key in self._held:
            values, takers = self._held.pop(key)
            self._held_bytes -= values.nbytes
        else:
            values = self._leaf.compact(batching.instance_rows(step, np.array([bag])))
            takers = self._takers[batching.sampling][bag]
        if takers > 1 and self._held_bytes + values.nbytes <= MOST_HELD_BYTES:
            self._held[key] = values, takers - 1
            self._held_bytes += values.nbytes
        return values

    def _forget_before(self, epoch: int) -> None:
        """Drop what is still held for a member that has stopped early."""
        if epoch > self._epoch:
            self._epoch = epoch
            self._held = {key: held for key, held in self._held.items() if key[0] >= epoch}
            self._held_bytes = sum(values.nbytes for values, _ in self._held.values())
