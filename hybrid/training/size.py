"""What estimates of time and memory know of the data, and of one core."""

from typing import NamedTuple, Self

from hybrid.samples.bags import Bags
from hybrid.samples.limits import FEWEST_SAMPLED, Footprint
from hybrid.tasks import Task

FLOPS = 4e10  # of one core, for estimates
READ_VALUES = 3e8  # that one core reads and scales in a second


class DataSize(NamedTuple):
    instances: int
    features: int
    outputs: int
    bags: int
    footprint: Footprint
    task: Task

    @classmethod
    def of(cls, bags: Bags, task: Task) -> Self:
        footprint = bags.numbers.footprint
        return cls(len(bags.child), bags.features, task.outputs, len(bags), footprint, task)

    @property
    def values(self) -> int:
        """A pass over the bags goes through about this many float32 values."""
        return self.footprint.reread or self.working_values

    @property
    def working_values(self) -> int:
        """About this many float32 values are in memory at once."""
        return self.footprint.held + self.footprint.passing

    def of_share(self, share: float) -> "DataSize":
        """Return the size of that share of the bags."""
        held, _, reread, *_ = self.footprint
        return self._replace(
            instances=int(share * self.instances),
            bags=max(int(share * self.bags), 1),
            footprint=self.footprint._replace(held=int(share * held), reread=int(share * reread)),
        )

    def sampled(self, most: int) -> "DataSize":
        """Return the size of a copy in memory that has at most `most` instances of each bag."""
        fitting = max(self.footprint.most_copied // self.features // self.bags, FEWEST_SAMPLED)
        instances = min(self.instances, (most or fitting) * self.bags)
        held = min(instances * self.features, self.footprint.reread or self.footprint.held)
        footprint = self.footprint._replace(held=held)
        if footprint.reread:
            footprint = Footprint(held, 0, 0, self.features)
        return self._replace(instances=instances, footprint=footprint)
