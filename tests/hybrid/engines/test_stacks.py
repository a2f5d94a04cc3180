"""The torch engine's stacks, as a card runs them. Here the CPU stands in for the card."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from hybrid import InputError, load_dataset
from hybrid.engines.torch import cohort, inference
from hybrid.engines.torch.run import TorchRun
from hybrid.samples.bags import Bags
from hybrid.samples.files.leaf import InFiles
from hybrid.training.job import Compute
from hybrid.training.learner import fit_pack
from hybrid.training.model import logits_of
from tests.catalogue import awkward_bags, job_of
from tests.plain import member_for
from tests.slides import write_slides

TORCH, KERNELS = Compute(dtype="float64", fused=False), Compute(dtype="float64")
SAMPLED = {"network": "abmil", "xi": 6, "epochs": 3, "batch_bags": 4, "max_instances": 6}
DEEP_SET = Path(__file__).parents[3] / "examples/deep_set.py"


@pytest.fixture
def card(monkeypatch):
    """Gives the device that many free bytes, and lists the sizes of the stacks that are loaded."""
    stacks, load = [], TorchRun.__init__

    def loading(self, members, *rest):
        stacks.append(len(members))
        load(self, members, *rest)

    def with_room(room):
        monkeypatch.setattr("hybrid.engines.torch.devices.free_bytes", lambda device: room)
        return stacks

    monkeypatch.setattr(TorchRun, "__init__", loading)
    return with_room


def varied_bags(has_gaps=False):
    random = np.random.default_rng(0)
    sizes = np.array([0, 1, 30, *random.integers(2, 12, 13)])
    values = random.normal(1, 2, (sizes.sum(), 5)).astype(np.float32)
    values[:, 4] = 0
    if has_gaps:
        values[::7, 1] = np.nan
    return Bags.of(values, sizes), np.arange(16) % 2


def varied_jobs(bags, labels, scalings=("standard", "none", "uniform", "standard"), **settings):
    """They differ in fold, seed, scaling, α and rate."""
    count = len(labels)
    return [
        job_of(
            bags,
            labels,
            np.delete(np.arange(count), np.s_[n : count - n % 2 * 4 : 5]),
            n,
            **{"steps": 12, **settings},
            scaling=scaling,
            alpha=0.2 + 0.2 * n,
            learning_rate=(0.01, 0.003)[n % 2],
        )
        for n, scaling in enumerate(scalings)
    ]


def assert_same_models(models, expected, bags):
    for model, other in zip(models, expected, strict=True):
        assert model.diagnostics == pytest.approx(other.diagnostics, rel=1e-5)
        for name, weights in other.weights.items():
            assert_allclose(model.weights[name], weights, atol=1e-9, err_msg=name)
    on_host = [other.logits(bags.in_memory()) for other in expected]
    assert_allclose(logits_of(models, bags), on_host, atol=1e-5)


@pytest.mark.parametrize("room", [10**9, 1500, 0], ids=["held", "half held", "streamed"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"has_gaps": True},
        {"method": "hybrid_vae", "nu": 10, "dropout": 0.2},
        {"scalings": ["rank"] * 3},
        {"scalings": ["clipped"] * 3, "has_gaps": True, "pooling": "attention"},
        SAMPLED,
        SAMPLED | {"has_gaps": True, "batch_bags": 0, "validation_fraction": 0.3, "patience": 1},
        {"steps": 60, "validation_fraction": 0.3, "patience": 10},
    ],
    ids=str,
)
def test_a_member_of_a_stack_is_the_trial_trained_alone(settings, room, card):
    settings = dict(settings)
    stacks, (bags, labels) = card(room), varied_bags(settings.pop("has_gaps", False))
    jobs = varied_jobs(bags, labels, **settings)
    models = fit_pack(jobs, TORCH)
    assert max(stacks) >= 2 and (settings.get("batch_bags") or stacks == [len(jobs)])
    held = cohort.cohort_of(bags, "cpu").held_bags
    assert held == 16 if room > 1500 else 2 < held < 16 if room else held == 1  # an empty bag
    assert_same_models(models, [fit_pack([job], KERNELS)[0] for job in jobs], bags)


@pytest.mark.parametrize("same_split", [True, False])
@pytest.mark.parametrize("batches", [{}, {"epochs": 2, "batch_bags": 4, "max_instances": 6}])
def test_so_is_a_plug_in_s(same_split, batches, plugins, card):
    plugins(DEEP_SET)
    stacks, (bags, labels) = card(10**9), varied_bags()
    jobs = varied_jobs(bags, labels, ["standard"] * 3, network="deep_set", **batches)
    if same_split:
        jobs = [replace(job, rows=jobs[0].rows, seed=0) for job in jobs]
    models = fit_pack(jobs, TORCH)
    assert max(stacks) >= 2
    assert_same_models(models, [fit_pack([job], KERNELS)[0] for job in jobs], bags)


def test_a_wild_test_bag_does_not_reach_the_member_that_it_tests(card):
    card(10**9)

    def first_model(value):
        bags, labels = varied_bags()
        bags.instances[bags.offsets[5]] = value  # the first job's test bag, which others train on
        jobs = varied_jobs(bags, labels, ["none"] * 3, activation="relu", depth=3)
        return fit_pack(jobs, Compute(fused=False))[0]

    calm, wild = first_model(1), first_model(3e38)
    for name, weights in calm.weights.items():
        assert_array_equal(wild.weights[name], weights)


def test_slides_go_to_the_device_once_in_their_own_precision(tmp_path, on_disk, card, monkeypatch):
    card(10**9)
    write_slides(tmp_path / "f")
    data, read, rows = load_dataset(tmp_path / "f"), InFiles._read, []
    jobs = varied_jobs(data.bags, data.labels, **SAMPLED | {"validation_fraction": 0.3})
    expected = fit_pack(jobs, KERNELS)
    with monkeypatch.context() as patch:
        patch.setattr(InFiles, "_read", lambda *given: rows.append(len(given[1])) or read(*given))
        logits_of(fit_pack(jobs[:2], TORCH), data.bags)
        logits_of(models := fit_pack(jobs, TORCH), data.bags)
    assert sum(rows) == data.bags.sizes.sum()
    assert cohort.cohort_of(data.bags, "cpu").held.dtype == torch.float16
    assert_same_models(models, expected, data.bags)
    assert pickle.loads(pickle.dumps(models[0])).on_device is None


def test_predictions_in_many_rounds_are_those_in_one(card, monkeypatch):
    card(0)
    bags, labels = varied_bags()
    jobs = varied_jobs(bags, labels, steps=30, validation_fraction=0.4, patience=10)
    expected = fit_pack(jobs, TORCH)
    monkeypatch.setattr(inference, "_rows_at_once", lambda *given: 9)
    assert_same_models(fit_pack(jobs, TORCH), expected, bags)


def test_running_out_of_memory_halves_the_stack_and_then_the_data_held(card, monkeypatch):
    stacks, (bags, labels) = card(10**9), varied_bags()
    jobs = varied_jobs(bags, labels, **SAMPLED | {"batch_bags": 8})
    expected, descend, most = fit_pack(jobs, KERNELS), TorchRun._descend, {"members": 2, "bags": 16}

    def fragile(run, *inputs):
        is_large = len(run.members) > most["members"] or run.inputs.cohort.held_bags > most["bags"]
        if run.step == 3 and is_large:
            raise torch.OutOfMemoryError
        descend(run, *inputs)

    monkeypatch.setattr(TorchRun, "_descend", fragile)
    assert_same_models(fit_pack(jobs, TORCH), expected, bags)
    assert stacks == [4, 2, 2]
    most["bags"] = 8
    assert_same_models(fit_pack(jobs, TORCH), expected, bags)
    most["members"] = 0
    with pytest.raises(InputError, match=r"one model doesn't fit.*Lower batch_bags"):
        fit_pack(jobs, TORCH)


def test_sampled_steps_read_nothing_back_from_the_device(card):
    """Tensors on the meta device have no values, so any synchronisation raises."""
    card(10**9)
    jobs = varied_jobs(*varied_bags(has_gaps=True), **SAMPLED | {"batch_bags": 8})
    run = TorchRun([member_for(job.visible(), Compute("meta")) for job in jobs])
    run.advance(3)
    assert all(tensor.grad.is_meta for tensor in run.stack.parameters.values())


def test_mixed_precision_stays_close_and_is_not_the_same():
    jobs = varied_jobs(*varied_bags(), **SAMPLED)
    exact, mixed = (
        logits_of(fit_pack(jobs, Compute(fused=False, speedups=frozenset(way))), jobs[0].bags)
        for way in ([], ["bf16"])
    )
    assert 1e-4 < abs(np.subtract(exact, mixed)).max() < 0.2


@pytest.mark.parametrize(
    ("device", "speedups", "message"),
    [("tpu", [], "cpu, cuda or mps"), ("cuda", ["fp8"], "not 'fp8'"), ("cpu", ["bf16"], "to cuda")],
)
def test_an_unknown_way_to_compute_is_refused(device, speedups, message):
    with pytest.raises(InputError, match=message):
        Compute.checked(device, speedups)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("speedups", [[], ["graphs"]])
def test_a_gpu_agrees_with_the_cpu(speedups):
    bags, labels = awkward_bags()
    jobs = varied_jobs(bags, labels)
    models = fit_pack(jobs, Compute("cuda", "float64", speedups=frozenset(speedups)))
    for model, on_cpu in zip(models, fit_pack(jobs, KERNELS), strict=True):
        assert_allclose(logits_of([model], bags)[0], on_cpu.logits(bags), atol=1e-4)
