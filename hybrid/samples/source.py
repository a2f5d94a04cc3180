"""Where the bags are. But for the fast paths of sparse bags, training uses only this interface."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np

from hybrid.progress import counting
from hybrid.samples.limits import FEWEST_SAMPLED, RESIDENT_VALUES
from hybrid.types import Array

if TYPE_CHECKING:
    from hybrid.samples.bags import Bags
    from hybrid.samples.sparse import SparseBags

Picks = Sequence[Array | slice]  # for each bag, which of its instances, in rising order


class Ranges(NamedTuple):
    """Each is [bag, feature], and NaN where a bag has no value."""

    low: Array
    high: Array
    mean: Array


class BagSource(ABC):
    """A source travels to workers as it is, so one that reads on demand should hold little."""

    sizes: Array  # [bag]
    origin: Array | None  # [feature]: what has been subtracted from the instances; see `origin.py`
    on_disk: ClassVar[bool] = False
    is_sparse: ClassVar[bool] = False

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, bag: int) -> Array:
        """Its instances as the user gave them, with any origin added again."""
        instances = self.take(np.array([range(len(self))[bag]])).instances
        return instances if self.origin is None else instances + self.origin

    def __iter__(self) -> Iterator[Array]:
        return (self[bag] for bag in range(len(self)))

    @cached_property
    def offsets(self) -> Array:
        return np.concatenate([[0], np.cumsum(self.sizes)])

    @property
    def owners(self) -> Array:
        """The bag of each instance."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def rows_of(self, bags: Array) -> Array:
        """The instances of these bags."""
        sizes = self.sizes[bags]
        shifts = self.offsets[bags] - (np.cumsum(sizes) - sizes)
        return np.asarray(np.repeat(shifts, sizes) + np.arange(sizes.sum()))

    @property
    @abstractmethod
    def features(self) -> int: ...

    @property
    @abstractmethod
    def resident_bytes(self) -> int:
        """How much memory the source itself holds."""

    @abstractmethod
    def take(self, bags: Array, picks: Picks | None = None) -> "Bags":
        """A copy of these bags, in memory and in this order."""

    def subset(self, bags: Array, picks: Picks | None = None) -> "Bags | SparseBags":
        """`take`, but sparse bags stay sparse."""
        return self.take(bags, picks)

    @abstractmethod
    def parts(self, bags: Array | None = None) -> Iterator["BagSource"]:
        """These bags or all, in order and a few at a time, with none cut.

        A part is `Bags`, unless it is sparse or one bag that is too long: see `pieces`.
        """

    @abstractmethod
    def moments(self, bags: Array, with_spread: bool = True) -> tuple[Array, Array | None]:
        """Each feature's mean and standard deviation over the known values of these bags."""

    @abstractmethod
    def ranges(self, bags: Array, columns: Array) -> Ranges:
        """The lowest, the highest and the mean value of these features in each of these bags."""

    def bounds(self, columns: Array) -> tuple[Array, Array]:
        """The lowest and the highest value of these features in any bag."""
        ranges = self.ranges(np.arange(len(self)), columns)
        return np.fmin.reduce(ranges.low), np.fmax.reduce(ranges.high)

    def checked_columns(self) -> Array:
        """The features that checks look at."""
        return np.arange(self.features)

    @abstractmethod
    def missing(self) -> Array:
        """How many values each feature lacks."""

    @abstractmethod
    def first_infinite(self) -> tuple[int, int] | None:
        """Its instance and its feature."""

    @abstractmethod
    def with_features(self, columns: Array) -> Self:
        """The same bags with only these features."""

    def moved_to(self, origin: Array | None) -> Self:
        """The same bags, as distances from another origin."""
        here, there = (np.zeros(self.features) if o is None else o for o in (self.origin, origin))
        return self if (here == there).all() else self._moved(here - there, origin)

    @abstractmethod
    def _moved(self, step: Array, origin: Array | None) -> Self:
        """With `step` added to every instance."""

    @abstractmethod
    def digests(self) -> Array:
        """A number for each bag's content, whatever its instances' order. Zero if it is empty."""

    @abstractmethod
    def content(self) -> Iterator[bytes | memoryview]:
        """Bytes that stand for the instances in a checksum."""

    def check_access(self) -> None:  # noqa: B027
        """Raise InputError if this process can't reach the bags."""

    def counted_parts(
        self, bags: Array | None = None, title: str = "Predicting"
    ) -> Iterator["BagSource"]:
        """`parts`, for work that may take long."""
        with counting(title, len(self if bags is None else bags)) as advance:
            for part in self.parts(bags):
                yield part
                advance(len(part))

    def in_memory(self) -> "Bags":
        return self.take(np.arange(len(self)))

    @abstractmethod
    def pieces(self) -> Iterator["Bags"]:
        """All instances in order, as many at a time as fit in memory. This may cut or join bags."""

    def thinned(self, bags: Array, most: int) -> "Bags | SparseBags":
        """At most `most` instances of each of these bags, evenly spaced."""
        picks = [
            (2 * np.arange(most) + 1) * size // (2 * most) if size > most else slice(None)
            for size in self.sizes[bags]
        ]
        return self.subset(bags, picks)

    def sample_size(self, bags: Array) -> int:
        """How many instances of each of these bags to hold in memory at once."""
        fitting = size_cap(self.sizes[bags], RESIDENT_VALUES // self.features)
        return max(fitting, FEWEST_SAMPLED)

    def sample(self, bags: Array) -> "Bags":
        """The whole bags if they are in memory, and otherwise as much of each as fits there."""
        if not self.on_disk:
            return self.take(bags)
        return self.thinned(bags, self.sample_size(bags)).in_memory()


def size_cap(sizes: Array, total: int) -> int:
    """The largest cap on a bag's size that leaves about `total` instances in all."""
    ordered = np.sort(sizes)
    room = (total - (np.cumsum(ordered) - ordered)) // np.arange(len(ordered), 0, -1)
    return max(int(room.max()), 1)
