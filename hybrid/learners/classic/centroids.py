"""The machines of `matching`, without any training instance or bag in the model.

`miles` and `mind` measure the distance to centroids. Each is the mean of ten different instances
that lie close together, from ten different bags or groups. `set_kernel` needs no references, as it
averages random features over a bag.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from hybrid.learners.calibration import Validated
from hybrid.learners.classic.matching import FittedFold, Matching, held_out_scores
from hybrid.learners.classic.references import (
    SET_WIDTH,
    Described,
    References,
    lone_instances,
    training_references,
    within,
)
from hybrid.learners.classic.svm import (
    COST,
    FREQUENCIES,
    Machine,
    fit_fourier_svm,
    fit_svm,
    fourier_features,
)
from hybrid.numerics import squared_distances
from hybrid.samples.bags import Bags
from hybrid.samples.digests import instance_digests
from hybrid.seeds import stream
from hybrid.training.job import Job
from hybrid.types import Array

_CENTROID_VIEWS = ("miles", "mind")
_VIEWS = (*_CENTROID_VIEWS, "set_kernel")
_MEMBERS = 10
_ROUNDS = 3  # each uses an instance once at most, so there are too few centroids to solve for them
_BUNDLE = 8  # centroids that stand for one reference bag
_NEAREST = 200  # instances among which a centroid's members usually are


@dataclass(frozen=True, eq=False)
class Centroids(References, kind="centroids"):
    """The bags of these references are bundles of centroids."""

    holds_instances = False

    def match(self, bags: Bags, views: set[str]) -> Described:
        columns = super().match(bags, views - {"set_kernel"})
        if "set_kernel" in views:
            sums = np.zeros((len(bags), 2 * FREQUENCIES), np.float32)
            for alone, owners in lone_instances(bags, 256):
                numbers, sizes = np.unique(owners, return_counts=True)
                features = fourier_features(alone.instances, SET_WIDTH * self.spread)
                sums[numbers] += within(Bags.of(features, sizes), np.add, features)
            lengths = np.linalg.norm(sums, axis=1, keepdims=True)
            columns["set_kernel"] = sums / np.maximum(lengths, 1e-6)
        return columns


class _Pool:
    """A pool holds the instances from which centroids are made."""

    def __init__(self, references: References, rows: Array, job: Job) -> None:
        self.references, self.random = references, stream("centroids", job.seed, job.init)
        # Without repeats, as the mean of ten equal instances is that instance.
        order = self.random.permutation(len(references.bags.instances))
        kept = order[np.unique(instance_digests(references.bags.instances[order]), True)[1]]
        self.instances = references.bags.instances[kept]
        self.bags = rows[references.bags.owners[kept]]
        self.units = self.bags if job.groups is None else job.groups[self.bags]
        self.squares = squared_distances(self.instances, self.instances)

    def centroids(self, bags: Array) -> Centroids:
        """Make centroids from the instances of these bags."""
        usable = np.isin(self.bags, bags)
        members = [cluster for _ in range(_ROUNDS) for cluster in self._partition(usable.copy())]
        instances = self.instances[np.array(members, int).reshape(-1, _MEMBERS)]
        means = instances.mean(axis=1)
        # A mean lies nearer the middle than its members, where it would tell less of them.
        lengths = np.linalg.norm(instances, axis=2).mean(axis=1)
        means *= (lengths / np.maximum(np.linalg.norm(means, axis=1), 1e-6))[:, None]
        bundles = Bags.of(means, np.bincount(np.arange(len(means)) // _BUNDLE))
        source = self.references
        return Centroids(source.scaler, bundles, source.cap, source.spread, source.largest)

    def _partition(self, is_free: Array) -> Iterator[Array]:
        for seed in self.random.permutation(np.flatnonzero(is_free)):
            if is_free[seed]:
                free = np.flatnonzero(is_free)
                squares = self.squares[seed, free]
                near = np.argpartition(squares, min(_NEAREST, len(free) - 1))[:_NEAREST]
                members = self._one_of_each_unit(free[near[np.argsort(squares[near])]])
                if len(members) < _MEMBERS:
                    members = self._one_of_each_unit(free[np.argsort(squares)])
                if len(members) < _MEMBERS:
                    return
                is_free[members] = False
                yield members

    def _one_of_each_unit(self, instances: Array) -> Array:
        firsts = np.unique(self.units[instances], return_index=True)[1]
        return instances[np.sort(firsts)[:_MEMBERS]]


def validated_centroid_machines(
    job: Job, scaling: str, most_instances: int
) -> dict[str, Validated]:
    """Train a model for each view. With too few bags for centroids, only the set kernel is left."""
    references, rows = training_references(job, scaling, most_instances)
    pool = _Pool(references, rows, job)
    final = pool.centroids(rows)
    described = final.describe_rows(job.bags, rows, _VIEWS if len(final.bags) else ["set_kernel"])

    def fit_fold(is_trained: Array) -> FittedFold:
        trained, features = rows[is_trained], described["set_kernel"][is_trained]
        machines: dict[str, Machine] = {"set_kernel": fit_fourier_svm(features, trained, job, True)}
        # A held-out bag must not have drawn any centroid towards itself.
        centroids = pool.centroids(trained)
        if len(centroids.bags):
            for view, x in centroids.describe_rows(job.bags, trained, _CENTROID_VIEWS).items():
                machines[view] = fit_svm(x, trained, job, COST, np.float32)
        return machines, partial(centroids.describe_rows, job.bags, views=machines)

    held_out, validated = held_out_scores(job, rows, _VIEWS, fit_fold), {}
    for view, columns in described.items():
        # Members are weighed on the bags that all of them have scored.
        if (np.isnan(held_out[view]) == np.isnan(held_out["set_kernel"])).all():
            svm = fit_fourier_svm(columns, rows, job, are_features=view == "set_kernel")
            model = Matching(references=final, machines={view: svm})
            validated[view] = Validated(model, held_out[view])
    return validated
