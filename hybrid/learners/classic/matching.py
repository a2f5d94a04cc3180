"""Four support vector machines that match a bag's instances with those of reference bags.

miles       closeness to each training instance (after Chen, Bi and Wang 2006)
mind        the mean-minimum distance to each training bag (Cheplygina, Tax and Loog 2015)
set_kernel  the normalised sum of Gaussian similarities (Gärtner, Flach, Kowalczyk and Smola 2002)
chamfer     the mean distance from each instance of either bag to its nearest in the other

They share one set of references and one pass over the distances.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from hybrid.learners.calibration import Validated, calibration_folds, no_scores
from hybrid.learners.classic import distances
from hybrid.learners.classic.random_features import FourierSvm
from hybrid.learners.classic.svm import COST, Svm, fit_svm, reference_rows
from hybrid.progress import tracked
from hybrid.samples.bags import Bags, counted
from hybrid.samples.scaling import Scaler
from hybrid.samples.spans import size_cap
from hybrid.storage.kinds import Storable
from hybrid.training.job import Job
from hybrid.training.model import Model
from hybrid.types import Array

VIEWS = ("miles", "mind", "set_kernel", "chamfer")
_KERNELS = ("set_kernel", "chamfer")  # the other two are columns for an RBF kernel
SET_WIDTH = 0.25  # of the set kernel, as a share of the mean squared distance
MOST_BAGS, _MOST_INSTANCES = 1000, 4000
_MOST_SUPPORT = 2_000_000  # reference bags × reference instances, which `miles` keeps
_LARGEST_BAG = 2000
_ROWS = 512  # instances whose distances are held at once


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
        return bool(np.isclose(self.spread, distances.spread_of(self.bags), rtol=1e-4))

    @cached_property
    def norms(self) -> Array:
        """[bag], under the set kernel."""
        return distances.set_norms(self.bags, SET_WIDTH * self.spread)

    def describe(self, bags: Bags, views: Iterable[str]) -> dict[str, Array]:
        """Each view's [bag, column] from raw bags, a few hundred instances at a time."""
        views, scaled = (
            set(views),
            distances.thin(self.scaler.transform(bags.in_memory()), self.largest),
        )
        # A kernel must treat both of its bags alike, so a bag is thinned as the references are.
        kernels = views.intersection(_KERNELS if (scaled.sizes > self.cap).any() else ())
        found = self.match(scaled, views - kernels)
        found |= self.match(distances.thin(scaled, self.cap), kernels) if kernels else {}
        if "chamfer" in found:
            found["chamfer"] = np.exp(-2 * np.square(found["chamfer"] / self.reach).clip(max=30))
        return found

    def match(self, bags: Bags, views: set[str]) -> dict[str, Array]:
        """As `describe` from scaled bags, but `chamfer` is still a distance."""
        if not views:
            return {}
        found = {}
        squares = distances.squared_distances(bags.instances, self.bags.instances)
        squares /= np.float32(self.spread)
        if views & {"miles", "chamfer"}:
            nearest = np.sqrt(distances.within(bags, np.minimum, squares, 3600))
        if views & {"mind", "chamfer"}:
            to_bags = self._across(np.minimum, squares)
        sizes = np.maximum(bags.sizes, 1)[:, None].astype(np.float32)
        if "miles" in views:
            found["miles"] = np.exp(-nearest.clip(max=60))
        if "mind" in views:
            found["mind"] = np.sqrt(distances.within(bags, np.add, to_bags, 0) / sizes)
        if "chamfer" in views:
            back = self._across(np.add, nearest) / self.bags.sizes.astype(np.float32)
            found["chamfer"] = (
                distances.within(bags, np.add, np.sqrt(to_bags), 0) / sizes + back
            ) / 2
        if "set_kernel" in views:
            similar = distances.within(bags, np.add, distances.similarity(squares, SET_WIDTH), 0)
            norms = distances.set_norms(bags, SET_WIDTH * self.spread)[:, None] * self.norms
            found["set_kernel"] = self._across(np.add, similar) / norms
        return found

    def _across(self, operation: np.ufunc, values: Array) -> Array:
        """[row, reference instance] → [row, reference bag], with zeros for an empty one."""
        filled = np.flatnonzero(self.bags.sizes)
        result = np.zeros((len(values), len(self.bags)), values.dtype)
        result[:, filled] = operation.reduceat(values, self.bags.offsets[filled], axis=1)
        return result

    def owners(self, view: str) -> Array:
        """The reference bag behind each column."""
        return self.bags.owners if view == "miles" else np.arange(len(self.bags))


@dataclass(eq=False, kw_only=True)
class Matching(Model, kind="matching"):
    """The sum of its machines' scores."""

    references: References
    machines: Mapping[str, Svm | FourierSvm]  # by view

    def reveals_instances(self) -> bool:
        return self.references.holds_instances

    def logits(self, bags: Bags) -> Array:
        chunks = counted(bags.chunks(_ROWS), len(bags))
        described = (self.references.describe(c, self.machines) for c in chunks)
        return np.concatenate([self._scores(own) for own in described])

    def instance_logits(self, bags: Bags) -> Array:
        """A lone instance is far from every bag that `miles` has seen, so it would say nothing.

        That machine is therefore linearised at the instance's bag.
        """
        miles, outputs = (
            self.machines.get("miles"),
            len(next(iter(self.machines.values())).intercepts),
        )
        logits = [np.empty((0, outputs))]
        for chunk in bags.chunks(_ROWS):
            whole = self.references.describe(chunk, ["miles"] if miles else [])
            for alone, owners in distances.lone_instances(chunk, 2 * _ROWS):
                own = self.references.describe(alone, self.machines)
                tangent = miles.linearised(whole["miles"], own.pop("miles"), owners) if miles else 0
                logits.append(tangent + self._scores(own))
        return np.concatenate(logits)

    def _scores(self, described: dict[str, Array]) -> Array:
        return np.asarray(sum(self.machines[view].scores(own) for view, own in described.items()))


def weighted_sum(models: Sequence[Matching], shares: Sequence[Array]) -> Matching:
    """Of models with the same references. A share is a number, or one for each output."""
    machines = {
        view: replace(svm, coefficients=share * svm.coefficients, intercepts=share * svm.intercepts)
        for model, share in zip(models, shares, strict=True)
        for view, svm in model.machines.items()
    }
    return Matching(references=models[0].references, machines=machines)


def validated_machines(
    job: Job,
    scaling: str,
    most_instances: int = _MOST_INSTANCES,
    views: Sequence[str] = VIEWS,
    cost: float = COST,
) -> dict[str, Validated]:
    references, rows = training_references(job, scaling, most_instances)
    if "chamfer" in views:
        chunks = references.bags.chunks(_ROWS)
        apart = np.concatenate([references.match(own, {"chamfer"})["chamfer"] for own in chunks])
        references = replace(references, reach=float(np.median(apart)) or 1.0)

    def described(bags: Array) -> dict[str, Array]:
        each = [references.describe(chunk, views) for chunk in chunks_of(job, bags)]
        return {view: np.concatenate([own[view] for own in each]) for view in views}

    def fit(view: str, columns: Array, bags: Array) -> Svm:
        return fit_svm(columns, bags, job, cost, None if view in _KERNELS else np.float16)

    own = described(rows)
    held_out, folds = {view: no_scores(job) for view in views}, calibration_folds(job)
    for fold in tracked("Matching", folds, len(folds)):
        if not (train := np.isin(rows, fold.train)).any():
            continue
        # A held-out bag must not find itself among the references.
        columns = {view: train[references.owners(view)] for view in views}
        fitted = {v: fit(v, own[v][train][:, columns[v]], rows[train]) for v in views}
        for view in views:
            held_out[view][rows[~train]] = fitted[view].scores(own[view][~train][:, columns[view]])
        # The references favour rare classes, so calibration needs the other bags too.
        others = np.setdiff1d(fold.test, rows)
        for start in range(0, len(others), MOST_BAGS):
            some = others[start : start + MOST_BAGS]
            for view, theirs in described(some).items():
                held_out[view][some] = fitted[view].scores(theirs[:, columns[view]])
    return {
        v: Validated(
            Matching(references=references, machines={v: fit(v, own[v], rows)}), held_out[v]
        )
        for v in views
    }


def chunks_of(job: Job, rows: Array) -> Iterator[Bags]:
    return (chunk for part in job.bags.parts(rows) for chunk in part.in_memory().chunks(_ROWS))


def training_references(job: Job, scaling: str, most_instances: int) -> tuple[References, Array]:
    """With the training bags that they are. The job has a bag that is not empty."""
    filled = replace(job, rows=job.rows[job.bags.sizes[job.rows] > 0])
    rows = reference_rows(filled, min(MOST_BAGS, most_instances))
    scaler, sizes = Scaler.fit(scaling, job.bags, job.rows), job.bags.sizes[rows]
    total = min(_MOST_INSTANCES, most_instances, _MOST_SUPPORT // len(rows))
    cap = min(size_cap(sizes, total), _LARGEST_BAG)
    thinned = [distances.thin(scaler.transform(own), cap).instances for own in chunks_of(job, rows)]
    bags = Bags.of(np.concatenate(thinned), sizes.clip(max=cap))
    return References(scaler, bags, cap, distances.spread_of(bags), _LARGEST_BAG), rows
