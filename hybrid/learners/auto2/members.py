"""The models that auto2 tries. Their sizes are set so that the blend's file stays under 30 MB."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hybrid.data.source import size_cap
from hybrid.data.sparse import SparseBags
from hybrid.learners import auto
from hybrid.learners.auto2.matching import VIEWS, validated_machines
from hybrid.learners.calibration import FOLDS, Validated
from hybrid.learners.classic.linear import validated_linear
from hybrid.learners.classic.trees import Forest, validated_forest
from hybrid.learners.folds import ensemble, network_fits
from hybrid.learners.networks.abmil import Abmil
from hybrid.tasks import Classification, Multilabel, Regression, Survival
from hybrid.training.job import Compute, Job
from hybrid.training.parallel import allowed_threads, run_all
from hybrid.training.sampled import in_memory
from hybrid.training.settings import Settings

SAMPLE_VALUES, LEAST_SAMPLE = 2**24, 16  # for the members that need their bags in memory
_MOSTLY_ZERO = 0.8
_FOREST_BYTES, _NETWORK_BYTES, _REFERENCE_BYTES = 8e6, 7e6, 8e6
_FEWEST_TREES, _FEWEST_LEAVES, _NARROWEST, _FEWEST_REFERENCES = 100, 8, 8, 100

ATTENTION = Abmil().settings()
NETWORKS = {
    Classification.name: {"network": auto.NETWORK},
    Multilabel.name: {"network": auto.NETWORK.with_values(weight_decay=0.001)},
    Regression.name: {"network": auto.NETWORK.with_values(weight_decay=0.01)},
    # Events are few, so most of these stop early.
    Survival.name: {
        "network": auto.NETWORK,
        "brief network": auto.NETWORK.with_values(steps=60, weight_decay=0.2),
        "mean network": auto.NETWORK.with_values(steps=15, pooling="mean"),
    },
}


@dataclass(frozen=True, eq=False)
class Member:
    name: str  # which it shares with its twin under the other scaling
    validated: Validated
    is_sampled: bool


@dataclass(frozen=True)
class _Plan:
    names: tuple[str, ...]
    fits: list[Callable[[], Validated | list[Validated]]]
    is_sampled: bool = False


def with_sample_size(job: Job) -> Job:
    """Its `max_instances` is what the members in memory see of a bag."""
    if job.settings["max_instances"] or job.bags.is_sparse:
        return job
    fitting = size_cap(job.bags.sizes[job.rows], SAMPLE_VALUES // job.bags.features)
    most = max(fitting, LEAST_SAMPLE)
    return replace(job, settings=job.settings.with_values(max_instances=most))


def fit_members(job: Job, compute: Compute) -> list[Member]:
    # Loaded before the threads start, which could meet in a half-loaded module.
    import sklearn.ensemble
    import sklearn.svm  # noqa: F401

    import hybrid.nn.trainer  # noqa: F401

    plans = _plans(job, in_memory(job), compute)
    # Each thread would hold slides of its own. Sparse bags need torch, which has its own threads.
    is_alone = job.bags.on_disk or job.bags.is_sparse or compute.device != "cpu"
    fits = [fit for plan in plans for fit in plan.fits]
    results = iter(run_all("Blending", fits, 1 if is_alone else allowed_threads()))
    members = []
    for plan in plans:
        own: list[Any] = [next(results) for _ in plan.fits]
        each = own[0] if len(plan.names) > 1 else [ensemble(own)]
        members += [Member(*pair, plan.is_sampled) for pair in zip(plan.names, each, strict=True)]
    return members


def _plans(job: Job, sample: Job, compute: Compute) -> list[_Plan]:
    """The longest single fits come first, so that the threads end together."""
    is_survival, features = isinstance(job.task, Survival), job.bags.features
    # Standardising blows up a rare feature's few values, which can bury those that tell.
    scalings = [None, "uniform"] if _is_mostly_zero(sample) else [None]
    references = int(_REFERENCE_BYTES / (4 * features * len(scalings)))
    has_machines = (
        job.settings["keep_instances"]
        and not is_survival
        and references >= _FEWEST_REFERENCES
        and job.bags.sizes[job.rows].any()
    )
    networks = NETWORKS[job.task.name] | {
        "abmil": ATTENTION.with_values(epochs=6) if is_survival else ATTENTION
    }
    units = sum(one["xi"] for one in networks.values())
    narrowing = min(1, _NETWORK_BYTES / (4 * FOLDS * units * (features + ATTENTION["xi"] * 2)))
    plans = [] if is_survival else [_Plan(("trees",), [partial(_small_forest, job)])]
    for scaling in scalings:
        if has_machines:
            fit = partial(validated_machines, sample, scaling or "clipped", references)
            plans.append(_Plan(VIEWS, [fit], is_sampled=True))
        plans.append(_Plan(("linear",), [partial(validated_linear, job, bool(scaling))]))
        for name, settings in networks.items():
            is_sampled, own = name != "abmil", _adapted(settings, scaling, narrowing)
            fits = network_fits(sample if is_sampled else job, own, compute)
            plans.append(_Plan((name,), [*fits], is_sampled))
    return plans


def _adapted(settings: Settings, scaling: str | None, narrowing: float) -> Settings:
    width = max(int(settings["xi"] * narrowing), _NARROWEST)
    return settings.with_values(xi=width, scaling=scaling or settings["scaling"])


def _is_mostly_zero(job: Job) -> bool:
    filled = sum(
        part.matrix.nnz
        if isinstance(part, SparseBags)
        else np.count_nonzero(part.in_memory().instances)
        for part in job.bags.parts(job.rows)
    )
    return bool(filled < (1 - _MOSTLY_ZERO) * job.bags.sizes[job.rows].sum() * job.bags.features)


def _small_forest(job: Job) -> Validated:
    """With many bags it has fewer trees, and with very many it has smaller ones."""
    forests, votes = (job.outputs, 2) if isinstance(job.task, Multilabel) else (1, job.outputs)
    leaves = _FOREST_BYTES / (2 * (16 + 4 * votes) * forests)
    trees = int(np.clip(leaves / len(job.rows), max(_FEWEST_TREES // forests, 10), auto.TREES))
    most = max(int(leaves / trees), _FEWEST_LEAVES)
    grown = validated_forest(job, trees, most if most < len(job.rows) else None)
    assert isinstance(grown.model, Forest)
    return replace(grown, model=grown.model.compact())
