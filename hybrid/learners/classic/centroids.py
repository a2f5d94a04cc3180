"""The machines of `matching`, without any training instance or bag in the model.

`miles` and `mind` measure the distance to centroids. Each is the mean of ten different instances
that lie close together, from ten different bags or groups. `set_kernel` needs no references, as it
averages random features over a bag.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from hybrid.learners.calibration import Validated, calibration_folds, no_scores
from hybrid.learners.classic import distances
from hybrid.learners.classic.matching import (
    MOST_BAGS,
    SET_WIDTH,
    Matching,
    References,
    chunks_of,
    training_references,
)
from hybrid.learners.classic.random_features import (
    FREQUENCIES,
    FourierSvm,
    fit_fourier_svm,
    fourier_features,
)
from hybrid.learners.classic.svm import COST, Svm, fit_svm
from hybrid.progress import tracked
from hybrid.samples.bags import Bags
from hybrid.samples.digests import instance_digests
from hybrid.seeds import stream
from hybrid.training.job import Job
from hybrid.types import Array

VIEWS = ("miles", "mind", "set_kernel")
_OF_CENTROIDS = VIEWS[:2]
_MEMBERS = 10
_ROUNDS = 3  # each uses an instance once at most, so there are too few centroids to solve for them
_BUNDLE = 8  # centroids that stand for one reference bag
_NEAREST = 200  # instances among which a centroid's members usually are


@dataclass(frozen=True, eq=False)
class Centroids(References, kind="centroids"):
    """Its bags are bundles of centroids."""

    holds_instances = False

    def match(self, bags: Bags, views: set[str]) -> dict[str, Array]:
        found = super().match(bags, views - {"set_kernel"})
        if "set_kernel" in views:
            sums = np.zeros((len(bags), 2 * FREQUENCIES), np.float32)
            for alone, owners in distances.lone_instances(bags, 256):
                numbers, sizes = np.unique(owners, return_counts=True)
                features = fourier_features(alone.instances, SET_WIDTH * self.spread)
                sums[numbers] += distances.within(Bags.of(features, sizes), np.add, features, 0)
            lengths = np.linalg.norm(sums, axis=1, keepdims=True)
            found["set_kernel"] = sums / np.maximum(lengths, 1e-6)
        return found


class _Pool:
    """The instances from which centroids are made."""

    def __init__(self, references: References, rows: Array, job: Job) -> None:
        self.references, self.random = references, stream("centroids", job.seed, job.init)
        # Without repeats, as the mean of ten equal instances is that instance.
        order = self.random.permutation(len(references.bags.instances))
        kept = order[np.unique(instance_digests(references.bags.instances[order]), True)[1]]
        self.instances, self.bags = (
            references.bags.instances[kept],
            rows[references.bags.owners[kept]],
        )
        self.units = self.bags if job.groups is None else job.groups[self.bags]
        self.squares = distances.squared_distances(self.instances, self.instances)

    def centroids(self, bags: Array) -> Centroids:
        """Of the instances of these bags."""
        usable = np.isin(self.bags, bags)
        members = [own for _ in range(_ROUNDS) for own in self._partition(usable.copy())]
        instances = self.instances[np.array(members, int).reshape(-1, _MEMBERS)]
        means = instances.mean(axis=1)
        # A mean lies nearer the middle than its members, where it would tell less of them.
        lengths = np.linalg.norm(instances, axis=2).mean(axis=1)
        means *= (lengths / np.maximum(np.linalg.norm(means, axis=1), 1e-6))[:, None]
        bundles = Bags.of(means, np.bincount(np.arange(len(means)) // _BUNDLE))
        own = self.references
        return Centroids(own.scaler, bundles, own.cap, own.spread, own.largest)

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
    """By view. With too few bags for centroids, there is only the set kernel."""
    references, rows = training_references(job, scaling, most_instances)
    pool = _Pool(references, rows, job)

    def described(by: Centroids, bags: Array, views: Collection[str]) -> dict[str, Array]:
        each = [by.describe(chunk, views) for chunk in chunks_of(job, bags)]
        return {view: np.concatenate([own[view] for own in each]) for view in views}

    final = pool.centroids(rows)
    own = described(final, rows, VIEWS if len(final.bags) else VIEWS[2:])
    held_out, folds = {view: no_scores(job) for view in VIEWS}, calibration_folds(job)
    for fold in tracked("Matching", folds, len(folds)):
        if not (train := np.isin(rows, fold.train)).any():
            continue
        # A held-out bag must not have drawn any centroid towards itself.
        centroids = pool.centroids(rows[train])
        theirs = described(centroids, rows[train], _OF_CENTROIDS) if len(centroids.bags) else {}
        fitted: dict[str, Svm | FourierSvm] = {
            view: fit_svm(columns, rows[train], job, COST, np.float32)
            for view, columns in theirs.items()
        }
        fitted["set_kernel"] = fit_fourier_svm(own["set_kernel"][train], rows[train], job, True)
        for some in np.split(fold.test, range(MOST_BAGS, len(fold.test), MOST_BAGS)):
            for view, columns in described(centroids, some, fitted).items():
                held_out[view][some] = fitted[view].scores(columns)
    machines = {}
    for view, columns in own.items():
        # Members are weighed on the bags that all of them have scored.
        if (
            view == "set_kernel"
            or (np.isnan(held_out[view]) == np.isnan(held_out["set_kernel"])).all()
        ):
            svm = fit_fourier_svm(columns, rows, job, view == "set_kernel")
            machines[view] = Validated(
                Matching(references=final, machines={view: svm}), held_out[view]
            )
    return machines
