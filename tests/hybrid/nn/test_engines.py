"""The fused and the torch engine against autograd on the plain model, and against each other."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from hybrid.data.bags import Bags
from hybrid.nn import poolings
from hybrid.nn.engine import TorchRun
from hybrid.nn.fused import run as fused_run
from hybrid.nn.fused.run import FusedRun
from hybrid.training.job import Compute
from hybrid.training.learner import fit_pack
from tests.catalogue import awkward_bags, job_of
from tests.plain import PlainRun, member_for

THESIS_MODELS = [
    {"method": "discriminative"},
    {"method": "discriminative", "xi": 1},
    {"method": "hdgm", "alpha": 0.3, "xi": 7},
    {"method": "hdgm", "alpha": 0.9, "xi": 20, "scaling": "none"},
    {"method": "hybrid_vae", "nu": 10},
    {"method": "hybrid_vae", "nu": 1e4, "weighting": "script"},
    {"method": "separate_vae", "scaling": "none", "beta": 5},
    {"method": "semi_supervised", "nu": 5, "beta": 0.3, "hidden": 5, "latent": 3},
]
ENGINES = {"fused": FusedRun, "torch": lambda member: TorchRun([member])}


def member_of(settings, dtype="float64", data=None, **keys):
    job = job_of(*(data or awkward_bags()), **keys, **settings)
    return member_for(job.visible(), Compute(dtype=dtype))


def trained(run, steps=20, member=0):
    run.advance(steps)
    return run.weights(member)


def assert_same(found, expected, atol):
    assert found.keys() == expected.keys()
    for name in expected:
        assert np.isfinite(expected[name]).all()
        assert_allclose(found[name], expected[name], atol=atol, rtol=0, err_msg=name)


@pytest.mark.parametrize("settings", THESIS_MODELS, ids=str)
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("dtype", "atol"), [("float64", 1e-11), ("float32", 2e-5)])
def test_training_agrees_with_the_plain_model(settings, engine, dtype, atol):
    expected = trained(PlainRun(member_of(settings, dtype)))
    assert_same(trained(ENGINES[engine](member_of(settings, dtype))), expected, atol)


def fused_gradient(member, monkeypatch, prepare=lambda weights: None):
    """After one step, Adam's first moment is a tenth of the gradient."""
    weights = member.first_weights()
    prepare(weights)
    monkeypatch.setattr(member, "first_weights", lambda: weights)
    run = FusedRun(member)
    run.advance(1)
    for parameters in run.parameters:
        parameters.block[0] = 10 * parameters.block[2]
    return run.weights(), weights


def assert_gradient_is_autograd_s(
    make_member, monkeypatch, tolerance, prepare=lambda weights: None
):
    found, weights = fused_gradient(make_member(), monkeypatch, prepare)
    member = make_member()
    monkeypatch.setattr(member, "first_weights", lambda: weights)
    plain = PlainRun(member)
    plain.advance(1)
    for name, weight in plain.model.weights.items():
        expected = np.zeros(weight.shape) if weight.grad is None else weight.grad.numpy().T
        assert_allclose(
            found[name],
            expected,
            atol=tolerance * max(abs(expected).max(), 1e-3),
            rtol=0,
            err_msg=name,
        )


@pytest.mark.parametrize("settings", [*THESIS_MODELS, {"method": "hdgm", "alpha": 0}], ids=str)
def test_fused_gradients_are_autograd_s(settings, monkeypatch):
    assert_gradient_is_autograd_s(lambda: member_of(settings), monkeypatch, 1e-10)


def test_different_instances_that_tie_share_the_maximum_s_gradient(monkeypatch):
    def blind_to_all_but_one_feature(weights):
        weights["instance.0.weight"][1:] = 0

    bags, labels = awkward_bags()
    bags.instances[:, 0] = bags.instances[:, 0] > 0
    data = bags, labels
    assert_gradient_is_autograd_s(
        lambda: member_of({}, data=data), monkeypatch, 1e-10, blind_to_all_but_one_feature
    )


@pytest.mark.parametrize("method", ["hdgm", "hybrid_vae"])
def test_gradients_hold_when_nearly_every_unit_is_saturated(method, monkeypatch):
    bags, labels = awkward_bags()
    data, settings = (
        (Bags(bags.instances * 400, bags.sizes), labels),
        {"method": method, "scaling": "none"},
    )
    run = FusedRun(member_of(settings, data=data))
    run.advance(1)
    assert 0 < np.mean(run.kept[0].work.d_h != 0) < 0.09  # so the sparse product runs
    assert_gradient_is_autograd_s(lambda: member_of(settings, data=data), monkeypatch, 1e-9)


def test_the_gram_form_keeps_its_precision_far_from_the_origin(monkeypatch):
    bags, labels = awkward_bags()
    data = Bags(bags.instances + 3000, bags.sizes), labels
    settings = {"method": "hybrid_vae", "scaling": "none", "nu": 1}
    exact, single = (
        fused_gradient(member_of(settings, t, data), monkeypatch)[0] for t in ("float64", "float32")
    )
    for name in ("output.weight", "vae.output.weight", "vae.decoder.weight"):
        assert_allclose(single[name], exact[name], atol=1e-4 * abs(exact[name]).max())


@pytest.mark.parametrize("method", ["hdgm", "hybrid_vae", "semi_supervised"])
@pytest.mark.parametrize(
    "options",
    [
        {"activation": "relu", "dropout": 0.3, "weight_decay": 0.1, "learning_rate": 0.01},
        {"batch_instances": 60, "class_weight": "balanced", "scaling": "rank"},
    ],
    ids=str,
)
def test_the_engines_agree_on_further_options(method, options):
    runs = [engine(member_of({"method": method, **options})) for engine in ENGINES.values()]
    assert_same(*map(trained, runs), atol=1e-9)


def test_steps_may_be_cut_into_calls_anywhere(monkeypatch):
    whole = trained(FusedRun(member_of({}, "float32")))
    monkeypatch.setattr(fused_run, "_WORK_PER_CALL", 1e5)
    assert_same(trained(FusedRun(member_of({}, "float32"))), whole, atol=0)


@pytest.mark.parametrize("pooling", poolings.names())
@pytest.mark.parametrize("method", ["hdgm", "hybrid_vae"])
def test_a_member_is_the_same_alone_and_beside_others_even_a_broken_one(pooling, method):
    shape = {"method": method, "pooling": pooling, "depth": 2, "activation": "gelu"}
    shape |= {"dropout": 0.2, "contrast_bags": 4, "weight_decay": 0.1}

    def own():
        return member_of(shape, rows=np.arange(1, 12))

    broken = member_of(shape, seed=2)
    broken.scaler.mean[:] = np.nan
    stack = TorchRun([broken, own(), member_of(shape | {"alpha": 0.1, "nu": 3}, seed=1)])
    assert_same(trained(stack, 8, member=1), trained(TorchRun([own()]), 8), atol=1e-11)
    assert np.isnan(stack.weights(0)["output.weight"]).all()


@pytest.mark.parametrize("fused", [True, False])
def test_a_mixed_pack_matches_its_trials_alone_and_reordered(fused):
    bags, labels = awkward_bags()
    compute = Compute(dtype="float32" if fused else "float64", fused=fused)
    jobs = [
        job_of(
            bags, labels, np.arange(seed, 14), seed, alpha=alpha, xi=xi, steps=300 if fused else 15
        )
        for seed, (alpha, xi) in enumerate([(1, 3), (0.5, 3), (0.2, 11), (0.5, 3)])
    ]
    together, reordered = fit_pack(jobs, compute), fit_pack(jobs[::-1], compute)[::-1]
    for job, *models in zip(jobs, together, reordered, strict=True):
        for model in models:  # the fused engine matches to the last bit
            assert_same(
                model.weights, fit_pack([job], compute)[0].weights, atol=0 if fused else 1e-11
            )


@pytest.mark.parametrize("engine", ENGINES)
def test_the_separate_model_s_classifier_is_the_discriminative_model(engine):
    plain, separate = (
        trained(ENGINES[engine](member_of({"method": m})))
        for m in ("discriminative", "separate_vae")
    )
    assert_same({name: separate[name] for name in plain}, plain, atol=1e-12)


def test_sampling_every_bag_is_the_exact_contrast_and_sampling_few_is_not():
    exact, every, few = (trained(TorchRun([member_of({"contrast_bags": m})])) for m in (0, 99, 3))
    assert_same(every, exact, atol=1e-12)
    assert abs(few["bag.weight"] - exact["bag.weight"]).max() > 1e-3


def test_batches_hold_each_bag_once_and_their_losses_average_to_the_whole():
    whole, batched = (
        member_of({"method": "discriminative", "batch_instances": n}) for n in (999, 50)
    )
    assert_array_equal(np.sort(np.concatenate(batched.batching.partition)), whole.batching.rows(0))
    run, losses = TorchRun([batched]), []
    for run.step in range(batched.batching.count):
        losses.append(run.loss().item())
    assert len(losses) == 8
    assert np.mean(losses) == pytest.approx(TorchRun([whole]).loss().item())


@pytest.mark.parametrize("pooling", poolings.names())
@pytest.mark.parametrize("method", ["hdgm", "semi_supervised"])
def test_a_step_never_reads_a_value_back_from_the_device(pooling, method):
    """Tensors on the meta device have no values, so any synchronisation raises."""
    options = {"pooling": pooling, "dropout": 0.1, "weight_decay": 0.1, "contrast_bags": 3}
    job = job_of(*awkward_bags(), method=method, **options).visible()
    run = TorchRun([member_for(job, Compute("meta"), replica) for replica in range(2)])
    run.advance(1)
    assert all(tensor.grad.is_meta for tensor in run.parameters.values())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_a_gpu_agrees_with_the_cpu():
    job = job_of(*awkward_bags(), steps=20)
    on_gpu, on_cpu = (fit_pack([job], Compute(device, "float64"))[0] for device in ("cuda", "cpu"))
    assert_same(on_gpu.weights, on_cpu.weights, atol=1e-9)
