"""The models that auto2 tries. Their sizes are set so that the blend's file stays under 30 MB."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hybrid.learners.calibration import FOLDS, Validated, ensemble, fold_fits
from hybrid.learners.classic.centroids import validated_centroid_machines
from hybrid.learners.classic.linear import validated_linear
from hybrid.learners.classic.matching import validated_machines
from hybrid.learners.classic.trees import Forest, validated_forest
from hybrid.learners.in_memory import in_memory
from hybrid.learners.networks.plain import Discriminative, plain_learner
from hybrid.samples.limits import UNLIMITED
from hybrid.samples.spans import size_cap
from hybrid.tasks import Task
from hybrid.tasks.task import OWN_LOSS
from hybrid.training.job import Compute, Job
from hybrid.training.parallel import allowed_threads, run_all
from hybrid.training.settings import Settings
from hybrid.training.size import DataSize

SAMPLE_VALUES, LEAST_SAMPLE = 2**24, 16  # for the members that need their bags in memory
_MOSTLY_ZERO = 0.8
_FOREST_BYTES, _NETWORK_BYTES, _REFERENCE_BYTES = 8e6, 7e6, 8e6
_FEWEST_TREES, _FEWEST_LEAVES, _NARROWEST, _FEWEST_REFERENCES = 100, 8, 8, 100

_MOST_TREES, _WHOLE_EPOCHS = 300, 10
_MOST_BATCHES, _BATCH_BAGS, _BATCH_INSTANCES = 5, 100, 3000  # the last two at least
_LEEWAY = 1.1  # so that a fold with a few more instances gets no further batch
# A change to the defaults that these leave out needs a new `version` of auto2.
ATTENTION = plain_learner("abmil").settings(epochs=20)
NETWORK = Discriminative().settings(
    xi=64,
    activation="relu",
    scaling="clipped",
    dropout=0.25,
    weight_decay=0.05,
    learning_rate=3e-3,
    steps=150,
)


def networks_for(task: Task) -> dict[str, Settings]:
    """Return the networks by their names in the blend. All but abmil are variants of NETWORK."""
    changes = task.blended_networks
    names = dict.fromkeys(["network", *(name for name in changes if name != "abmil")])
    variants = {name: NETWORK.with_values(**changes.get(name, {})) for name in names}
    return variants | {"abmil": ATTENTION.with_values(**changes.get("abmil", {}))}


def in_batches(settings: Settings, size: DataSize) -> Settings:
    """Give each step a part of many training bags, which is as telling as all of them.

    Cox's loss compares the bags of a batch, so a task that would change its loss keeps them whole.
    """
    count = min(size.bags // _BATCH_BAGS, size.instances // _BATCH_INSTANCES, _MOST_BATCHES)
    if count < 2 or size.task.loss_named(OWN_LOSS, False) != size.task.loss_named(OWN_LOSS, True):
        return settings
    most = min(math.ceil(_LEEWAY * size.instances / count), settings["batch_instances"])
    return settings.with_values(batch_instances=most)


def for_short_bags(attention: Settings, size: DataSize) -> Settings:
    """Take fewer epochs where each of them shows nearly every instance, and not only a sample."""
    if 2 * size.instances > attention["max_instances"] * size.bags:
        return attention
    return attention.with_values(epochs=min(attention["epochs"], _WHOLE_EPOCHS))


@dataclass(frozen=True, eq=False)
class Member:
    name: str  # which it shares with its twin under the other scaling
    validated: Validated
    is_sampled: bool


@dataclass(frozen=True)
class _Plan:
    name: str | None  # None where the one fit gives several members, by name
    fits: list[Callable[[], Validated | dict[str, Validated]]]
    is_sampled: bool = False


def with_sample_size(job: Job) -> Job:
    """Set `max_instances` to what the members that work in memory see of a bag.

    A leaf that limits how much of it is made dense needs no such sample.
    """
    if job.settings["max_instances"] or job.bags.numbers.footprint.most_dense < UNLIMITED:
        return job
    fitting = size_cap(job.bags.sizes[job.rows], SAMPLE_VALUES // job.bags.features)
    most = max(fitting, LEAST_SAMPLE)
    return replace(job, settings=job.settings.with_values(max_instances=most))


def fit_members(job: Job, compute: Compute) -> list[Member]:
    # Loaded before the threads start, which could meet in a half-loaded module.
    import scipy.optimize  # noqa: F401
    import sklearn.ensemble
    import sklearn.svm  # noqa: F401

    import hybrid.engines.trainer  # noqa: F401

    # A leaf's limits hold for one fit, and threads would multiply them.
    is_alone = job.bags.numbers.footprint.is_limited or compute.device != "cpu"
    threads = 1 if is_alone else allowed_threads()
    plans = _plans(job, in_memory(job), compute, as_one_pack=threads == 1)
    fits = [fit for plan in plans for fit in plan.fits]
    results = iter(run_all("Blending", fits, threads))
    members = []
    for plan in plans:
        fitted: list[Any] = [next(results) for _ in plan.fits]
        named = {plan.name: ensemble(fitted)} if plan.name else fitted[0]
        members += [Member(name, validated, plan.is_sampled) for name, validated in named.items()]
    return members


def _plans(job: Job, sample: Job, compute: Compute, as_one_pack: bool) -> list[_Plan]:
    """The longest single fits come first, so that the threads end together."""
    is_classic, features = job.task.has_classic_methods, job.bags.features
    # Standardising blows up a rare feature's few values, which can bury those that tell.
    scalings = [None, "uniform"] if _is_mostly_zero(sample) else [None]
    references = int(_REFERENCE_BYTES / (4 * features * len(scalings)))
    has_machines = (
        is_classic and references >= _FEWEST_REFERENCES and job.bags.sizes[job.rows].any()
    )
    machines = validated_machines if job.settings["keep_instances"] else validated_centroid_machines
    networks = networks_for(job.task)
    units = sum(network["xi"] for network in networks.values())
    narrowing = min(1, _NETWORK_BYTES / (4 * FOLDS * units * (features + ATTENTION["xi"] * 2)))
    plans = [_Plan("trees", [partial(_small_forest, job)])] if is_classic else []
    for scaling in scalings:
        if has_machines:
            fit = partial(machines, sample, scaling or "clipped", references)
            plans.append(_Plan(None, [fit], is_sampled=True))
        plans.append(_Plan("linear", [partial(validated_linear, job, bool(scaling))]))
        for name, settings in networks.items():
            is_sampled, adapted = name != "abmil", _adapted(settings, scaling, narrowing)
            if is_sampled:
                adapted = in_batches(adapted, _size_of_a_fold(sample))
            else:
                adapted = for_short_bags(adapted, _size_of_a_fold(job))
            fits = fold_fits(sample if is_sampled else job, adapted, compute, as_one_pack)
            plans.append(_Plan(name, [*fits], is_sampled))
    return plans


def _size_of_a_fold(job: Job) -> DataSize:
    instances = int(job.bags.sizes[job.rows].sum())
    size = DataSize.of(job.bags, job.task)._replace(instances=instances, bags=len(job.rows))
    return size.of_share(1 - 1 / FOLDS)


def _adapted(settings: Settings, scaling: str | None, narrowing: float) -> Settings:
    width = max(int(settings["xi"] * narrowing), _NARROWEST)
    return settings.with_values(xi=width, scaling=scaling or settings["scaling"])


def _is_mostly_zero(job: Job) -> bool:
    filled = sum(part.numbers.count_nonzero() for part in job.bags.parts(job.rows))
    return bool(filled < (1 - _MOSTLY_ZERO) * job.bags.sizes[job.rows].sum() * job.bags.features)


def _small_forest(job: Job) -> Validated:
    """Grow a forest of fewer trees for many bags, and of smaller ones for very many."""
    forests, votes = (job.outputs, 2) if job.task.task_of_a_label else (1, job.outputs)
    leaves = _FOREST_BYTES / (2 * (16 + 4 * votes) * forests)
    trees = int(np.clip(leaves / len(job.rows), max(_FEWEST_TREES // forests, 10), _MOST_TREES))
    most = max(int(leaves / trees), _FEWEST_LEAVES)
    grown = validated_forest(job, trees, most if most < len(job.rows) else None)
    assert isinstance(grown.model, Forest)
    return replace(grown, model=grown.model.compact())
