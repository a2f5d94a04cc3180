"""What estimates of time and memory know of the data, and of one core."""

from typing import NamedTuple

from hybrid.samples.limits import DENSE_VALUES, FEWEST_SAMPLED, RESIDENT_VALUES
from hybrid.tasks import Classification

FLOPS = 4e10  # of one core, for estimates
READ_VALUES = 3e8  # that one core reads and scales in a second


class DataSize(NamedTuple):
    instances: int
    features: int
    outputs: int
    bags: int
    on_disk: bool = False
    nonzeros: int = 0  # of bags that are kept sparse
    task: str = Classification.name

    @property
    def values(self) -> int:
        """About how many float32 a copy of the bags takes, with any dense part of sparse ones."""
        dense = self.instances * self.features
        return min(dense, 3 * self.nonzeros + DENSE_VALUES) if self.nonzeros else dense

    def sampled(self, most: int) -> "DataSize":
        """What a method holds that takes at most `most` instances of each bag into memory."""
        if not most and self.on_disk:
            most = max(RESIDENT_VALUES // self.features // self.bags, FEWEST_SAMPLED)
        return self._replace(instances=min(self.instances, most * self.bags or self.instances))
