"""The node that gives each row a bag of its child's rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from hybrid.progress import counting
from hybrid.samples.limits import FEWEST_SAMPLED
from hybrid.samples.moments import Moments
from hybrid.samples.nodes import Node
from hybrid.samples.numbers import Dense, Numbers, Ranges
from hybrid.samples.spans import Picks, Spans, reduce_within, size_cap
from hybrid.storage.kinds import Storable
from hybrid.types import Array


@dataclass(frozen=True, eq=False)
class Bags(Node, Storable, kind="bags"):
    """Bags of instances, stored end to end. A bag may be empty.

    Bags whose child is `Numbers` are flat. They are what methods train on, and they behave as a
    list of arrays [instance, feature].

    Parameters
    ----------
    child : Node
        The instances of all bags, with `sizes.sum()` rows.
    sizes : array of int, [bag]
        How many instances each bag has.
    coords : array [instance, 2], optional
        Where each instance lies, for a network that asks.
    covariates : array [bag, column], optional
        Each bag's encoded covariates, for a network that asks.
    """

    child: Node
    sizes: Array
    coords: Array | None = None
    covariates: Array | None = None

    @property
    def context(self) -> dict[str, Array]:
        every = {"coords": self.coords, "covariates": self.covariates}
        return {name: values for name, values in every.items() if values is not None}

    def with_blank_context(self, widths: Mapping[str, int]) -> "Bags":
        rows = {"coords": len(self.child), "covariates": len(self)}
        blank = {name: np.zeros((rows[name], width), np.float32) for name, width in widths.items()}
        return Bags(self.child, self.sizes, blank.get("coords"), blank.get("covariates"))

    def _some(
        self, child: Node, sizes: Array, bags: Array, instances: Callable[[], Array]
    ) -> "Bags":
        """Make other bags, which have the context of these bags and these instances."""
        coords = None if self.coords is None else self.coords[instances()]
        return Bags(
            child, sizes, coords, None if self.covariates is None else self.covariates[bags]
        )

    @classmethod
    def of(cls, instances: Array, sizes: Array) -> Self:
        """Flat bags from their `instances` [instance, feature], which are taken as they are."""
        return cls(Dense(instances), sizes)

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def offsets(self) -> Array:
        return np.concatenate([[0], np.cumsum(self.sizes)])

    @property
    def owners(self) -> Array:
        """The bag of each instance."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def spans(self, bags: Array | None = None) -> Spans:
        """Where the instances of these bags, or of all, lie in the child."""
        every = Spans(self.offsets[:-1], self.sizes)
        return every if bags is None else every[bags]

    def take(self, rows: Array, picks: Picks | None = None) -> "Bags":
        """With `picks`, only those instances of each bag."""
        if picks is None:
            instances = self.spans(rows).rows()
            return self._some(self.child.take(instances), self.sizes[rows], rows, lambda: instances)
        picked = [
            np.arange(*self.offsets[bag : bag + 2])[pick]
            for bag, pick in zip(rows, picks, strict=True)
        ]
        sizes = np.array(list(map(len, picked)), np.int64)
        instances = np.concatenate([sizes[:0], *picked])
        return self._some(self.child.take(instances), sizes, rows, lambda: instances)

    def thinned(self, bags: Array, most: int) -> "Bags":
        """At most `most` instances of each of these bags, evenly spaced."""
        picks = [
            (2 * np.arange(most) + 1) * size // (2 * most) if size > most else slice(None)
            for size in self.sizes[bags]
        ]
        return self.take(bags, picks)

    def singletons(self) -> "Bags":
        """Every instance as a bag of its own."""
        covariates = None if self.covariates is None else self.covariates[self.owners]
        return Bags(self.child, np.ones(len(self.child), np.int64), self.coords, covariates)

    def reduce(self, operation: np.ufunc, values: Array) -> Array:
        """Combine `values` [instance, ...] within each bag. An empty bag gets zeros."""
        return reduce_within(self.sizes, operation, values)

    def mean(self, values: Array) -> Array:
        """The mean of `values` [instance, column] within each bag."""
        return self.reduce(np.add, values) / np.maximum(self.sizes, 1)[:, None].astype(values.dtype)

    # The rest is for flat bags.

    @property
    def numbers(self) -> Numbers:
        if not isinstance(self.child, Numbers):
            raise TypeError("these bags are not flat: take their view `instances` first")
        return self.child

    @property
    def features(self) -> int:
        return self.numbers.width

    @property
    def instances(self) -> Array:
        """All of them as one array [instance, feature]."""
        return self.numbers.dense()

    def __getitem__(self, bag: int) -> Array:
        """Its instances as the user gave them, with any origin added again."""
        bag = range(len(self))[bag]
        instances = self.numbers.window(self.spans()[bag : bag + 1]).dense()
        return instances if self.numbers.origin is None else instances + self.numbers.origin

    def __iter__(self) -> Iterator[Array]:
        return (self[bag] for bag in range(len(self)))

    def in_memory(self) -> "Bags":
        """With its instances in one array."""
        return replace(self, child=self.numbers.in_memory())

    def parts(self, bags: Array | None = None) -> Iterator["Bags"]:
        """These bags or all, in order and a few at a time, with none cut.

        A very long bag is a part of its own, whose `numbers` should be used in `pieces`.
        """
        bags = np.arange(len(self)) if bags is None else np.asarray(bags)
        return self.numbers.fetch(
            self._window, np.split(bags, self.numbers.part_cuts(self.spans(bags)))
        )

    def chunks(self, instances: int, most_bags: int | None = None) -> Iterator["Bags"]:
        """Consecutive bags, about `instances` at a time, with none cut."""
        cuts = self.spans().cuts(instances)
        if most_bags:
            cuts = np.union1d(cuts, np.arange(most_bags, len(self), most_bags))
        return map(self._window, np.split(np.arange(len(self)), cuts))

    def _window(self, bags: Array) -> "Bags":
        spans = self.spans(bags)
        return self._some(self.numbers.window(spans), spans.sizes, bags, spans.rows)

    def sample_size(self, bags: Array) -> int:
        """How many instances of each of these bags may be copied into memory at once."""
        fitting = size_cap(self.sizes[bags], self.numbers.footprint.most_copied // self.features)
        return max(fitting, FEWEST_SAMPLED)

    def sample(self, bags: Array) -> "Bags":
        """As much of these bags as fits into one array."""
        if (picks := self.numbers.sample(self.spans(bags))) is not None:
            return self.take(bags, picks).in_memory()
        return self.thinned(bags, self.sample_size(bags))

    def moments(self, bags: Array) -> Moments:
        return self.numbers.moments(self.spans(bags))

    def ranges(self, bags: Array, columns: Array) -> Ranges:
        """The lowest, the highest and the mean value of these features in each of these bags."""
        return self.numbers.ranges(self.spans(bags), columns)

    @cached_property
    def content(self) -> Array:
        """[bag, 2]: numbers that stand for each bag's instances, in every kind of storage."""
        return self.numbers.digests(self.sizes)

    def digests(self) -> Array:
        """A number for each bag's instances, whatever their order. It is zero for an empty bag."""
        return np.ascontiguousarray(self.content[:, 0])

    def stored_fields(self) -> dict[str, Any]:
        return {"instances": self.instances, "sizes": self.sizes}

    @classmethod
    def restore(cls, fields: dict[str, Any]) -> Self:
        return cls.of(fields["instances"], fields["sizes"])

    def is_sound(self) -> bool:
        return bool(self.sizes.sum() == len(self.child) and (self.sizes >= 0).all())


def counted(parts: Iterator[Bags], total: int, title: str = "Predicting") -> Iterator[Bags]:
    """Parts or chunks of `total` bags, for work that may take long."""
    with counting(title, total) as advance:
        for part in parts:
            yield part
            advance(len(part))
