"""The fused and the torch engine against autograd on the plain model, and against each other."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hybrid.engines.kernels import run as kernel_run
from hybrid.engines.kernels.engine import KernelEngine
from hybrid.engines.kernels.run import KernelRun
from hybrid.engines.model import Network
from hybrid.engines.torch.engine import TorchEngine
from hybrid.engines.torch.run import TorchRun
from hybrid.networks import poolings
from hybrid.training.job import Compute
from hybrid.training.learner import fit_pack
from tests.catalogue import awkward_bags, job_of
from tests.networks import FURTHER_MODELS, THESIS_MODELS, member_of
from tests.plain import PlainRun, member_for

ENGINES = {"fused": KernelRun, "torch": lambda member: TorchRun([member])}


def trained(run, steps=20, member=0):
    run.advance(steps)
    return run.weights(member)


def assert_same(weights, expected, atol):
    assert weights.keys() == expected.keys()
    for name in expected:
        assert np.isfinite(expected[name]).all()
        assert_allclose(weights[name], expected[name], atol=atol, rtol=0, err_msg=name)


@pytest.mark.parametrize("settings", THESIS_MODELS, ids=str)
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("dtype", "atol"), [("float64", 1e-11), ("float32", 2e-5)])
def test_training_agrees_with_the_plain_model(settings, engine, dtype, atol):
    expected = trained(PlainRun(member_of(settings, dtype)))
    assert_same(trained(ENGINES[engine](member_of(settings, dtype))), expected, atol)


@pytest.mark.parametrize("settings", FURTHER_MODELS, ids=str)
@pytest.mark.parametrize("engine", ENGINES)
def test_every_built_in_network_and_task_agrees_with_the_plain_model(settings, engine):
    expected = trained(PlainRun(member_of(settings)), 8)
    assert_same(trained(ENGINES[engine](member_of(settings)), 8), expected, atol=1e-9)


@pytest.mark.parametrize("method", ["hdgm", "hybrid_vae", "semi_supervised"])
@pytest.mark.parametrize(
    "options",
    [
        {"activation": "relu", "dropout": 0.3, "weight_decay": 0.1, "learning_rate": 0.01},
        {"batch_instances": 60, "class_weight": "balanced", "scaling": "rank"},
        {"task": "multilabel", "class_weight": "balanced", "contrast_bags": 2},
        {"task": "multilabel", "weighting": "script", "pooling": "attention"},
        {"batch_bags": 4, "max_instances": 6, "schedule": "cosine", "steps": 20},
        {"network": "abmil", "xi": 5, "batch_bags": 3, "max_instances": 20},
    ],
    ids=str,
)
def test_the_engines_agree_on_further_options(method, options):
    assert_the_engines_agree({"method": method, **options})


@pytest.mark.parametrize("loss", ["cox", "poisson"])
def test_the_engines_agree_on_survival_with_weights_and_batches(loss):
    settings = {"method": "discriminative", "task": "survival", "loss": loss, "batch_bags": 5}
    assert_the_engines_agree(settings, weights=np.linspace(0.2, 3, 14))


def assert_the_engines_agree(settings, **keys):
    weights = [trained(engine(member_of(settings, **keys))) for engine in ENGINES.values()]
    assert_same(*weights, atol=1e-9)


def test_steps_may_be_cut_into_calls_anywhere(monkeypatch):
    whole = trained(KernelRun(member_of({}, "float32")))
    monkeypatch.setattr(kernel_run, "_WORK_PER_CALL", 1e5)
    assert_same(trained(KernelRun(member_of({}, "float32"))), whole, atol=0)


@pytest.mark.parametrize("pooling", poolings.names())
@pytest.mark.parametrize("method", ["hdgm", "hybrid_vae"])
def test_a_member_is_the_same_alone_and_beside_others_even_a_broken_one(pooling, method):
    shape = {"method": method, "pooling": pooling, "depth": 2, "activation": "gelu"}
    shape |= {"dropout": 0.2, "contrast_bags": 4, "weight_decay": 0.1}

    data = awkward_bags()

    def sound():
        return member_of(shape, data=data, rows=np.arange(1, 12))

    broken = member_of(shape, data=data, seed=2)
    broken.scaler.mean[:] = np.nan
    stack = TorchRun(
        [broken, sound(), member_of(shape | {"alpha": 0.1, "nu": 3}, data=data, seed=1)]
    )
    assert_same(trained(stack, 8, member=1), trained(TorchRun([sound()]), 8), atol=1e-11)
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
    assert all(tensor.grad.is_meta for tensor in run.stack.parameters.values())


@pytest.mark.parametrize("settings", FURTHER_MODELS, ids=str)
def test_predictions_without_torch_are_the_modules_own(settings):
    member = member_of(settings)
    weights, bags = trained(KernelRun(member), 3), member.scaler.transform(member.job.bags)
    network = Network(
        settings=member.settings,
        scaler=member.scaler,
        weights=weights,
        outputs=member.job.outputs,
        dtype="float64",
        seed=0,
    )
    in_numpy, in_torch = (
        engine.predict(network, [bags.numbers], bags) for engine in (KernelEngine(), TorchEngine())
    )
    assert_allclose(in_numpy, in_torch, atol=1e-12)


def test_members_on_the_same_bags_share_them_and_train_as_they_do_alone():
    def members():
        return [
            member_of({"alpha": 0.2 * n, "pooling": "attention"}, seed=n, data=data) for n in (1, 2)
        ]

    data = awkward_bags()
    stack = TorchRun(members())
    assert len(stack.batches[0].bags.x.values) == 1
    stack.advance(8)
    for number, member in enumerate(members()):
        assert_same(stack.weights(number), trained(TorchRun([member]), 8), atol=1e-11)
