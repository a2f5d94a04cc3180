"""Four support vector machines that match a bag's instances with those of reference bags.

They share one set of references and one pass over the distances. `miles`, `mind` and `set_kernel`
are as in `classic.machines`. `chamfer` pairs every instance of either bag with its nearest in the
other, which is the earth mover's distance without the rule that each is used equally often.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from hybrid.data.bags import Bags
from hybrid.data.source import size_cap
from hybrid.learners.calibration import Validated, calibration_folds, no_scores
from hybrid.learners.classic import distances
from hybrid.learners.classic.svm import Svm, fit_svm, reference_rows
from hybrid.progress import tracked
from hybrid.storage.kinds import Storable
from hybrid.training.job import Job
from hybrid.training.model import Model
from hybrid.training.scaling import Scaler
from hybrid.types import Array

VIEWS = ("miles", "mind", "set_kernel", "chamfer")
_KERNELS = ("set_kernel", "chamfer")  # the other two are columns for an RBF kernel
_COST = 10.0
_WIDTH = 0.25  # of the set kernel, as a share of the mean squared distance
_MOST_BAGS, _MOST_INSTANCES = 1000, 4000
_MOST_SUPPORT = 2_000_000  # reference bags × reference instances, which `miles` keeps
_LARGEST_BAG = 2000
_ROWS = 512  # instances whose distances are held at once


@dataclass(frozen=True, eq=False)
class References(Storable, kind="references"):
    scaler: Scaler
    bags: Bags  # scaled and thinned training bags, none of them empty
    cap: int  # the most instances that one kept
    spread: float  # the mean squared distance between their instances
    norms: Array  # [bag], under the set kernel
    reach: float = 1.0  # the median chamfer distance between them

    def describe(self, bags: Bags, views: Iterable[str]) -> dict[str, Array]:
        """Each view's [bag, column] from raw bags, a few hundred instances at a time."""
        views, scaled = set(views), distances.thin(self.scaler.transform(bags), _LARGEST_BAG)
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
        starts, found = self.bags.offsets[:-1], {}
        squares = distances.squared_distances(bags.instances, self.bags.instances)
        squares /= np.float32(self.spread)
        if views & {"miles", "chamfer"}:
            nearest = np.sqrt(_within(bags, np.minimum, squares, 3600))
        if views & {"mind", "chamfer"}:
            to_bags = np.minimum.reduceat(squares, starts, axis=1)
        sizes = np.maximum(bags.sizes, 1)[:, None].astype(np.float32)
        if "miles" in views:
            found["miles"] = np.exp(-nearest.clip(max=60))
        if "mind" in views:
            found["mind"] = np.sqrt(_within(bags, np.add, to_bags, 0) / sizes)
        if "chamfer" in views:
            back = np.add.reduceat(nearest, starts, axis=1) / self.bags.sizes.astype(np.float32)
            found["chamfer"] = (_within(bags, np.add, np.sqrt(to_bags), 0) / sizes + back) / 2
        if "set_kernel" in views:
            similar = _within(bags, np.add, distances.similarity(squares, _WIDTH), 0)
            norms = distances.set_norms(bags, _WIDTH * self.spread)[:, None] * self.norms
            found["set_kernel"] = np.add.reduceat(similar, starts, axis=1) / norms
        return found

    def owners(self, view: str) -> Array:
        """The reference bag behind each column."""
        return self.bags.owners if view == "miles" else np.arange(len(self.bags))


def _within(bags: Bags, operation: np.ufunc, values: Array, if_empty: float) -> Array:
    """As `Bags.reduce`, whose `reduceat` is slow on long rows."""
    if (bags.sizes == 1).all():
        return values
    result = np.full((len(bags), values.shape[1]), if_empty, values.dtype)
    for bag in np.flatnonzero(bags.sizes):
        operation.reduce(values[bags.offsets[bag] : bags.offsets[bag + 1]], 0, out=result[bag])
    return result


@dataclass(eq=False, kw_only=True)
class Matching(Model, kind="matching"):
    """The sum of its machines' scores."""

    references: References
    machines: dict[str, Svm]  # by view

    holds_instances: ClassVar[bool] = True

    def logits(self, bags: Bags) -> Array:
        described = (self.references.describe(c, self.machines) for c in bags.counted_chunks(_ROWS))
        return np.concatenate([self._scores(own) for own in described])

    def instance_logits(self, bags: Bags) -> Array:
        """`miles` is linearised at the instance's bag, as in `KernelMachine`."""
        miles, outputs = (
            self.machines.get("miles"),
            len(next(iter(self.machines.values())).intercepts),
        )
        logits = [np.empty((0, outputs))]
        for chunk in bags.chunks(_ROWS):
            whole = self.references.describe(chunk, ["miles"] if miles else [])
            for alone, owners in chunk.lone_instances(2 * _ROWS):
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


def validated_machines(job: Job, scaling: str, most_instances: int) -> list[Validated]:
    """One for each of VIEWS. The job has a bag that is not empty."""
    filled = replace(job, rows=job.rows[job.bags.sizes[job.rows] > 0])
    rows = reference_rows(filled, min(_MOST_BAGS, most_instances))
    references = _references(job, rows, scaling, most_instances)
    own = _described(references, job, rows)
    held_out, folds = {view: no_scores(job) for view in VIEWS}, calibration_folds(job)
    for fold in tracked("Matching", folds, len(folds)):
        if not (train := np.isin(rows, fold.train)).any():
            continue
        # A held-out bag must not find itself among the references.
        columns = {view: train[references.owners(view)] for view in VIEWS}
        fitted = {v: _fit(v, own[v][train][:, columns[v]], rows[train], job) for v in VIEWS}
        for view in VIEWS:
            held_out[view][rows[~train]] = fitted[view].scores(own[view][~train][:, columns[view]])
        # The references favour rare classes, so calibration needs the other bags too.
        others = np.setdiff1d(fold.test, rows)
        for start in range(0, len(others), _MOST_BAGS):
            some = others[start : start + _MOST_BAGS]
            for view, described in _described(references, job, some).items():
                held_out[view][some] = fitted[view].scores(described[:, columns[view]])
    return [
        Validated(
            Matching(references=references, machines={v: _fit(v, own[v], rows, job)}), held_out[v]
        )
        for v in VIEWS
    ]


def _fit(view: str, described: Array, rows: Array, job: Job) -> Svm:
    return fit_svm(described, rows, job, _COST, None if view in _KERNELS else np.float16)


def _described(references: References, job: Job, rows: Array) -> dict[str, Array]:
    chunks = (chunk for part in job.bags.parts(rows) for chunk in part.in_memory().chunks(_ROWS))
    each = [references.describe(chunk, VIEWS) for chunk in chunks]
    return {view: np.concatenate([own[view] for own in each]) for view in VIEWS}


def _references(job: Job, rows: Array, scaling: str, most_instances: int) -> References:
    scaler, sizes = Scaler.fit(scaling, job.bags, job.rows), job.bags.sizes[rows]
    total = min(_MOST_INSTANCES, most_instances, _MOST_SUPPORT // len(rows))
    cap = min(size_cap(sizes, total), _LARGEST_BAG)
    chunks = (chunk for part in job.bags.parts(rows) for chunk in part.in_memory().chunks(_ROWS))
    thinned = [distances.thin(scaler.transform(chunk), cap).instances for chunk in chunks]
    bags = Bags(np.concatenate(thinned), sizes.clip(max=cap))
    spread = distances.spread_of(bags)
    references = References(scaler, bags, cap, spread, distances.set_norms(bags, _WIDTH * spread))
    apart = [references.match(chunk, {"chamfer"})["chamfer"] for chunk in bags.chunks(_ROWS)]
    return replace(references, reach=float(np.median(np.concatenate(apart))) or 1.0)
