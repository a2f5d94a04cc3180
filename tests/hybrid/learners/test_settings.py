"""Every setting of every learner changes the model, and the kernels take only what they know."""

import typing
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hybrid import InputError
from hybrid.engines.choice import engine_for
from hybrid.engines.engine import Work
from hybrid.engines.kernels.engine import KernelEngine
from hybrid.learners import registry
from hybrid.learners.networks.base import NetworkLearner
from hybrid.learners.networks.generative import Hdgm
from hybrid.learners.networks.plain import ArchitectureLearner
from hybrid.networks import poolings
from hybrid.networks.objectives import Contrast
from hybrid.networks.options import NetworkOptions
from hybrid.options import Options, number
from hybrid.samples.arrays import bags_of
from hybrid.storage.kinds import Storable
from hybrid.tasks import Classification
from hybrid.training.job import Compute, Job
from hybrid.training.learner import fit_pack
from hybrid.training.settings import Settings
from tests.catalogue import METHODS, job_of, quick_settings, witness_bags
from tests.plugins import EXAMPLES

ARRAYS, LABELS = witness_bags(36, seed=3)
ARRAYS[0][0, 0] = 1000  # beyond where "clipped" cuts
LABELS[:12] = 0  # so that class weights matter
BAGS = bags_of(ARRAYS)

# What a key needs beside it to have any effect, and values where halving the default shows nothing.
CONDITIONS = {
    "steps": {"epochs": 0},
    "min_steps": {"epochs": 1, "min_steps": 0},
    "batch_instances": {"batch_bags": 0},
    "pool_power": {"pooling": "pnorm"},
    "patience": {
        "validation_fraction": 0.3,
        "steps": 200,
        "epochs": 0,
        "learning_rate": 0.5,  # so that the validation loss rises and falls on any architecture
        "batch_bags": 2,
    },
    "ranges": {"tries": 2},
    "tries": {"ranges": {"learning_rate": {"low": 1e-4, "high": 1.0, "log": True}}, "tries": 1},
    "halving": {
        "candidates": [{"steps": 1, "xi": xi} for xi in range(1, 41)],
        "inner_folds": 10,
    },
}
VALUES = {
    "pooling": [name for name in poolings.names() if name != "mean_max"],
    "network": ["deep_set"],
    "batch_instances": [40],
    "batch_bags": [4],
    "max_instances": [2],
    "patience": [1],
    "cost": [0.01],
    "contrast_bags": [3],
    "halving": [10],
    "ranges": [{"learning_rate": {"low": 0.01, "high": 0.1}}],
    "tries": [12],
    "top_instances": [1],
    "nu": [10.0],
    "keep_instances": [True],
    "min_steps": [9],
    "use": ["bags"],
}


def other_values(key, current):
    if key in VALUES:
        return VALUES[key]
    if choices := typing.get_args(registry.fields()[key].annotation):
        return [choice for choice in choices if choice != current]
    return [current + 1 if isinstance(current, int) else current / 2 or 0.25]


def numbers(value):
    """All that a model has learned, and nothing of what it was told."""
    if isinstance(value, Storable) and not isinstance(value, Settings):
        value = value.stored_fields()
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key != "diagnostics"]
    if isinstance(value, list):
        return [number for item in value for number in numbers(item)]
    return [np.asarray(value).tobytes()] if isinstance(value, np.ndarray | float) else []


def trained(settings, fused):
    return numbers(fit_pack([job_of(BAGS, LABELS, **settings)], Compute(fused=fused))[0])


def cases():
    for method, learner in METHODS.items():
        has_kernels = isinstance(learner, NetworkLearner) and KernelEngine().accepts(
            Work(registry.resolve({"method": method}))
        )
        engines = [True, False] if has_kernels else [True]
        # Classes have no choice of loss, and of all methods only auto2 can do without instances.
        fixed = {"loss", "use"}  # test_fusion.py has data with several inputs
        if method != "auto2":
            fixed.add("keep_instances")
        if isinstance(learner, ArchitectureLearner):  # whose training is that of the plain network
            fixed |= {"network", *NetworkOptions.model_fields} - {"steps", "weight_decay"}
        keys = [key for key in learner.defaults() if key not in fixed]
        yield from ((method, key, fused) for key in keys for fused in engines)


@pytest.mark.parametrize(("method", "key", "fused"), list(cases()))
def test_changing_a_setting_changes_the_model(method, key, fused, plugins):
    plugins(EXAMPLES / "deep_set.py")
    base = (
        quick_settings(method)
        | {"steps": 4}
        | ({"epochs": 2} if METHODS[method].defaults().get("epochs") else {})
        | CONDITIONS.get(key, {})
    )
    values = other_values(key, base.get(key, METHODS[method].defaults()[key]))
    before, again, *after = (
        trained(base | change, fused) for change in [{}, {}, *({key: v} for v in values)]
    )
    assert before == again
    assert len({tuple(model) for model in (before, *after)}) == 1 + len(values)


class Doubled(Contrast):
    def loss(self, logits, *others):
        return super().loss(2 * logits, *others)


class Heat(Options):
    heat: float = number(1.0, 0, 9)


def covers(settings, loss="cross_entropy"):
    return KernelEngine().accepts(Work(settings, loss))


def test_a_new_task_s_loss_is_not_taken_for_one_that_the_kernels_know():
    class Sharper(Classification):
        default_loss = "sharper"

        def loss(self, outputs, *others):
            return super().loss(3 * outputs, *others)

    job = job_of(BAGS, LABELS, method="discriminative", steps=5)
    new = replace(job, task=Sharper(2))
    usual, sharper = fit_pack([job, new])
    assert_array_equal(sharper.logits(BAGS), fit_pack([new], Compute(fused=False))[0].logits(BAGS))
    assert abs(usual.logits(BAGS) - sharper.logits(BAGS)).max() > 1e-4


def test_a_new_network_or_pooling_is_not_taken_for_one_that_the_kernels_know():
    settings = Hdgm().settings()
    assert not any(covers(settings.with_values(**{key: "new"})) for key in ("network", "pooling"))
    with pytest.raises(InputError, match="no engine can run the network 'new'"):
        engine_for(Work(settings.with_values(network="new")))


def test_a_new_method_or_setting_is_not_taken_for_one_that_the_kernels_know():
    class Newcomer(Hdgm):
        name, objective = "newcomer", Doubled

    class WithHeat(Hdgm):
        option_groups = (Heat, *Hdgm.option_groups)

    assert covers(Hdgm().settings(xi=3)) and not covers(WithHeat().settings(xi=3))
    job = job_of(BAGS, LABELS, steps=5)
    new = Job(Newcomer().settings(steps=5), BAGS, LABELS, job.rows, job.task)
    old_model, new_model = fit_pack([job, new])
    assert abs(old_model.logits(BAGS) - new_model.logits(BAGS)).max() > 1e-4


@pytest.mark.parametrize("method", ["hdgm", "hybrid_vae", "separate_vae", "semi_supervised"])
def test_a_twin_lacks_the_generative_term_and_nothing_else(method):
    of_terms = {
        "alpha": 0.2,
        "contrast_bags": 3,
        "nu": 5,
        "beta": 2,
        "latent": 3,
        "weighting": "script",
    }
    shared = {"xi": 3, "steps": 7, "class_weight": "balanced"}
    twin = registry.resolve({"method": method, **of_terms, **shared}).twin
    assert twin == registry.resolve({"method": "discriminative", **shared}).named


@pytest.mark.parametrize(
    "method", ["discriminative", "abmil", *(name for name in METHODS if METHODS[name].twin())]
)
def test_the_kernels_cover_every_setting_of_their_two_networks(method):
    learner = METHODS[method]
    for key, default in learner.defaults().items():
        values = ["abmil"] if key == "network" else other_values(key, default)
        for value in values:
            given = CONDITIONS.get(key, {}) | {key: value}
            assert covers(learner.settings(**given)), given
