"""Batches that are made step by step, once for all the members that train on them."""

from hybrid.engines.member import Member
from hybrid.samples.bags import Bags


class Feed:
    """Its users advance together, one step at a time. Nothing is read until one of them asks."""

    def __init__(self, member: Member) -> None:
        self._batches = member.job.bags.numbers.fetch(member.scaled, range(member.batching.steps))
        self._step = -1
        self._bags: Bags | None = None

    def bags(self, step: int) -> Bags:
        if step == self._step + 1:
            self._bags = None  # freed before the batch after the next is begun
            self._step, self._bags = step, next(self._batches)
        assert step == self._step and self._bags is not None
        return self._bags

    def close(self) -> None:
        self._batches.close()
