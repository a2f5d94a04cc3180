"""Four views that describe a bag by how its instances match those of reference bags.

miles       closeness to each training instance (after Chen, Bi and Wang 2006)
mind        the mean-minimum distance to each training bag (Cheplygina, Tax and Loog 2015)
set_kernel  the normalised sum of Gaussian similarities (Gärtner, Flach, Kowalczyk and Smola 2002)
chamfer     the mean distance from each instance of either bag to its nearest in the other

They share one set of references and one pass over the distances.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from hybrid.numerics import blocks, first_of_each, squared_distances
from hybrid.samples.bags import Bags
from hybrid.samples.scaling import Scaler
from hybrid.samples.spans import size_cap
from hybrid.seeds import stream
from hybrid.storage.kinds import Storable
from hybrid.training.job import Job
from hybrid.types import Array

Described = dict[str, Array]  # [bag, column] for each view

VIEWS = ("miles", "mind", "set_kernel", "chamfer")
KERNELS = ("set_kernel", "chamfer")  # the other two are columns for a Gaussian kernel
SET_WIDTH = 0.25  # of the set kernel, as a share of the mean squared distance
MOST_BAGS, MOST_INSTANCES = 1000, 4000
CHUNK = 512  # instances whose distances are held at once
_MOST_SUPPORT = 2_000_000  # reference bags × reference instances, which `miles` keeps
_LARGEST_BAG = 2000


@dataclass(frozen=True, eq=False)
class References(Storable, kind="references"):
    scaler: Scaler
    bags: Bags  # scaled and thinned training bags
    cap: int  # the most instances that one kept
    spread: float  # the mean squared distance between their instances
    largest: int  # the most instances that a new bag keeps
    reach: float = 1.0  # the median chamfer distance between them

    holds_instances: ClassVar[bool] = True

    def is_sound(self) -> bool:
        return bool(np.isclose(self.spread, _spread_of(self.bags), rtol=1e-4))

    @cached_property
    def norms(self) -> Array:
        return _set_norms(self.bags, SET_WIDTH * self.spread)

    def describe_rows(self, bags: Bags, rows: Array, views: Collection[str]) -> Described:
        """Describe the raw bags `rows`, however many they are."""
        parts = [self.describe(chunk, views) for chunk in _chunks(bags, rows)]
        return {view: np.concatenate([part[view] for part in parts]) for view in views}

    def describe(self, bags: Bags, views: Iterable[str]) -> Described:
        """Describe raw bags that hold about one CHUNK of instances."""
        views, scaled = set(views), thin(self.scaler.transform(bags.in_memory()), self.largest)
        # A kernel must treat both of its bags alike, so a bag is thinned as the references are.
        kernels = views.intersection(KERNELS if (scaled.sizes > self.cap).any() else ())
        columns = self.match(scaled, views - kernels)
        if kernels:
            columns |= self.match(thin(scaled, self.cap), kernels)
        if "chamfer" in columns:
            squares = np.square(columns["chamfer"] / self.reach)
            columns["chamfer"] = np.exp(-2 * squares.clip(max=30))
        return columns

    def match(self, bags: Bags, views: set[str]) -> Described:
        """Describe scaled bags. Here `chamfer` is still a distance, and no kernel."""
        if not views:
            return {}
        columns = {}
        squares = squared_distances(bags.instances, self.bags.instances)
        squares /= np.float32(self.spread)
        if views & {"miles", "chamfer"}:
            nearest = np.sqrt(within(bags, np.minimum, squares, if_empty=3600))
        if views & {"mind", "chamfer"}:
            to_bags = self._across(np.minimum, squares)
        sizes = np.maximum(bags.sizes, 1)[:, None].astype(np.float32)
        if "miles" in views:
            columns["miles"] = np.exp(-nearest.clip(max=60))
        if "mind" in views:
            columns["mind"] = np.sqrt(within(bags, np.add, to_bags) / sizes)
        if "chamfer" in views:
            back = self._across(np.add, nearest) / self.bags.sizes.astype(np.float32)
            columns["chamfer"] = (within(bags, np.add, np.sqrt(to_bags)) / sizes + back) / 2
        if "set_kernel" in views:
            similar = within(bags, np.add, _similarity(squares, SET_WIDTH))
            norms = _set_norms(bags, SET_WIDTH * self.spread)[:, None] * self.norms
            columns["set_kernel"] = self._across(np.add, similar) / norms
        return columns

    def _across(self, operation: np.ufunc, values: Array) -> Array:
        """Reduce [row, reference instance] to [row, reference bag]. An empty bag gets zeros."""
        filled = np.flatnonzero(self.bags.sizes)
        result = np.zeros((len(values), len(self.bags)), values.dtype)
        result[:, filled] = operation.reduceat(values, self.bags.offsets[filled], axis=1)
        return result

    def owners(self, view: str) -> Array:
        """Return the reference bag behind each of the view's columns."""
        return self.bags.owners if view == "miles" else np.arange(len(self.bags))


def training_references(job: Job, scaling: str, most_instances: int) -> tuple[References, Array]:
    """Return references, and which training bags they are. At least one must have an instance."""
    rows = _reference_rows(job, min(MOST_BAGS, most_instances))
    scaler, sizes = Scaler.fit(scaling, job.bags, job.rows), job.bags.sizes[rows]
    total = min(MOST_INSTANCES, most_instances, _MOST_SUPPORT // len(rows))
    cap = min(size_cap(sizes, total), _LARGEST_BAG)
    thinned = [thin(scaler.transform(chunk), cap).instances for chunk in _chunks(job.bags, rows)]
    bags = Bags.of(np.concatenate(thinned), sizes.clip(max=cap))
    return References(scaler, bags, cap, _spread_of(bags), _LARGEST_BAG), rows


def _reference_rows(job: Job, count: int) -> Array:
    """Choose about `count` training bags that have instances. Rare classes come first."""
    rows = job.rows[job.bags.sizes[job.rows] > 0]
    if len(rows) <= count:
        return np.asarray(rows)
    order = stream("reference", job.seed, job.init).permutation(rows)
    if not job.task.has_classes:
        return np.sort(order[:count])
    strata = job.task.strata(job.labels[order])
    return np.sort(order[first_of_each(strata, size_cap(np.bincount(strata), count))])


def _chunks(bags: Bags, rows: Array) -> Iterator[Bags]:
    return (chunk for part in bags.parts(rows) for chunk in part.in_memory().chunks(CHUNK))


def thin(bags: Bags, most: int) -> Bags:
    """Keep `most` instances of each bag. Unlike with `Bags.thinned`, their order has no effect."""
    if bags.sizes.max(initial=0) <= most:
        return bags
    order = np.lexsort((bags.instances.sum(axis=1, dtype=np.float64), bags.owners))
    sizes = np.minimum(bags.sizes, most)
    rows = [
        start + ((np.arange(kept) + 0.5) * size / max(kept, 1)).astype(int)
        for start, size, kept in zip(bags.offsets, bags.sizes, sizes, strict=False)
    ]
    return Bags.of(bags.instances[order[np.concatenate(rows)]], sizes)


def lone_instances(bags: Bags, count: int) -> Iterator[tuple[Bags, Array]]:
    """Yield `count` instances at a time, each as a bag, with the bags that they came from."""
    if len(owners := bags.owners):
        yield from zip(bags.singletons().chunks(count), blocks(owners, count), strict=True)


def within(bags: Bags, operation: np.ufunc, values: Array, if_empty: float = 0) -> Array:
    """Reduce `values` [instance, column] within each bag. `Bags.reduce` is slow on long rows."""
    if (bags.sizes == 1).all():
        return values
    result = np.full((len(bags), values.shape[1]), if_empty, values.dtype)
    for bag in np.flatnonzero(bags.sizes):
        operation.reduce(values[bags.offsets[bag] : bags.offsets[bag + 1]], 0, out=result[bag])
    return result


def _spread_of(bags: Bags) -> float:
    """Return the mean squared distance between two instances, or 1 if all are the same."""
    return 2 * float(bags.instances.var(axis=0, dtype=np.float64).sum()) or 1.0


def _set_norms(bags: Bags, width: float) -> Array:
    """Return the root of each bag's set kernel with itself, and 1 for an empty bag."""
    if (bags.sizes <= 1).all():
        return np.ones(len(bags))
    sums = [_similarity(squared_distances(bag, bag), width).sum(dtype=np.float64) for bag in bags]
    return np.asarray(np.sqrt(np.maximum(sums, 1)))


def _similarity(squares: Array, width: float) -> Array:
    squares *= np.float32(-1 / width)
    # The floor keeps the exponential out of the denormals, which are slow.
    return np.asarray(np.exp(np.maximum(squares, -60, out=squares), out=squares))
