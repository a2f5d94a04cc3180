"""Where the bags are. Training reaches them only through this interface."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING

from hybrid.types import Array

if TYPE_CHECKING:
    from hybrid.data.bags import Bags


class BagSource(ABC):
    """A source travels to workers as it is, so one that reads on demand should hold little."""

    sizes: Array  # [bag]

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    @abstractmethod
    def features(self) -> int: ...

    @property
    @abstractmethod
    def resident_bytes(self) -> int:
        """How much memory the source itself holds."""

    @abstractmethod
    def take(self, bags: Array) -> "Bags":
        """These bags, in memory and in this order."""

    @abstractmethod
    def chunks(self, instances: int) -> Iterator["Bags"]:
        """Consecutive bags, about `instances` at a time. No bag is cut."""

    @abstractmethod
    def content(self) -> Iterator[memoryview]:
        """Bytes that stand for the instances in a checksum."""
