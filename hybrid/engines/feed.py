"""Batches that are made step by step, once for all the members that train on them."""

from collections.abc import Generator

from hybrid.engines.member import Member
from hybrid.samples.ahead import read_ahead
from hybrid.samples.bags import Bags
from hybrid.samples.scaling import ShiftedBags


class Feed:
    """Its users advance together, one step at a time. Nothing is read until one of them asks."""

    def __init__(self, member: Member) -> None:
        steps = range(member.batching.steps)
        # In memory, a second thread would only compete with the first.
        self._batches: Generator[Bags | ShiftedBags, None, None] = (
            read_ahead(member.scaled, steps)
            if member.job.bags.on_disk
            else (member.scaled(step) for step in steps)
        )
        self._step = -1
        self._bags: Bags | ShiftedBags | None = None

    def bags(self, step: int) -> Bags | ShiftedBags:
        if step == self._step + 1:
            self._bags = None  # freed before the batch after the next is begun
            self._step, self._bags = step, next(self._batches)
        assert step == self._step and self._bags is not None
        return self._bags

    def close(self) -> None:
        self._batches.close()
