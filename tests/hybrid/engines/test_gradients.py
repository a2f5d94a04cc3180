"""The compiled pieces' gradients against autograd's on the plain model, in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hybrid.engines.kernels import graph, inputs, layers, vae
from hybrid.engines.kernels.run import KernelRun
from hybrid.samples.bags import Bags
from tests.catalogue import awkward_bags
from tests.networks import FURTHER_MODELS, THESIS_MODELS, member_of
from tests.plain import PlainRun


def starting_from(weights, member):
    member.first_weights = lambda: weights
    return member


def fused_gradient(member):
    """After one step, Adam's first moment is a tenth of the gradient."""
    run = KernelRun(member)
    run.advance(1)
    for parameters in run.parameters:
        parameters.block[0] = 10 * parameters.block[2]
    return run.weights()


def assert_gradient_is_autograd_s(
    settings, data=None, prepare=lambda weights: None, dtype="float64"
):
    weights, random = member_of(settings, data=data).first_weights(), np.random.default_rng(0)
    for values in weights.values():  # biases and the empty bag's vector start at zero
        values += 0.1 * random.normal(size=values.shape) * (not values.any())
    prepare(weights)
    gradient = fused_gradient(starting_from(weights, member_of(settings, dtype, data)))
    plain = PlainRun(starting_from(weights, member_of(settings, data=data)))
    plain.advance(1)
    assert gradient.keys() == plain.model.weights.keys()
    for name, weight in plain.model.weights.items():
        expected = np.zeros(weight.shape) if weight.grad is None else weight.grad.numpy().T
        atol = (1e-10 if dtype == "float64" else 3e-4) * max(abs(expected).max(), 1e-2)
        assert np.isfinite(expected).all()
        assert_allclose(gradient[name], expected, atol=atol, rtol=0, err_msg=name)


@pytest.fixture(params=["one block", "many blocks", "BLAS"])
def any_layout(request, monkeypatch):
    """Buffers start as NaN, so a piece that reads what no other wrote is found out."""
    aligned = graph.aligned
    monkeypatch.setattr(graph, "aligned", lambda *given: aligned(*given) + np.nan)
    if request.param != "one block":
        monkeypatch.setattr(inputs, "BLOCK", 9)
        monkeypatch.setattr(vae, "PIECE", 96)
    if request.param == "BLAS":
        monkeypatch.setattr(layers, "is_wide", lambda units, inputs: True)


@pytest.mark.parametrize("settings", [*THESIS_MODELS, {"alpha": 0}, *FURTHER_MODELS], ids=str)
def test_gradients_are_autograd_s(settings, any_layout):
    assert_gradient_is_autograd_s(settings)


@pytest.mark.parametrize("settings", FURTHER_MODELS, ids=str)
def test_they_hold_in_float32(settings):
    assert_gradient_is_autograd_s(settings, dtype="float32")


@pytest.mark.parametrize("settings", [{"pooling": "attention"}, {"method": "hybrid_vae"}], ids=str)
@pytest.mark.parametrize("sizes", [[0, 0, 0, 40], [40, 0, 0, 0], [32, 32, 1, 1]], ids=str)
def test_empty_bags_may_stand_anywhere_and_blocks_may_be_full(settings, sizes, any_layout):
    values = np.random.default_rng(0).normal(size=(sum(sizes), 31)).astype(np.float32)
    assert_gradient_is_autograd_s(settings, (Bags.of(values, np.array(sizes)), np.arange(4) % 2))


@pytest.mark.parametrize("pooling", ["mean_max", "max", "prototypes"])
def test_different_instances_that_tie_share_the_maximum_s_gradient(pooling):
    def blind_to_all_but_one_feature(weights):
        weights["instance.0.weight"][1:] = 0

    bags, labels = awkward_bags()
    bags.instances[:, 0] = bags.instances[:, 0] > 0
    assert_gradient_is_autograd_s(
        {"pooling": pooling}, (bags, labels), blind_to_all_but_one_feature
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"contrast_bags": 2},
        {"pooling": "attention", "activation": "gelu"},
        {"pooling": "logsumexp", "activation": "selu"},
        {"method": "discriminative", "task": "multilabel"},
    ],
    ids=str,
)
def test_gradients_hold_for_huge_activations_and_logits(settings):
    def magnify(weights):
        for name in {"instance.0.weight", "output.weight", "pooling.score.weight"} & weights.keys():
            weights[name] *= 150

    assert_gradient_is_autograd_s(settings, prepare=magnify)


@pytest.mark.parametrize("method", ["hdgm", "hybrid_vae"])
def test_gradients_hold_when_nearly_every_unit_is_saturated(method):
    bags, labels = awkward_bags()
    data = Bags.of(bags.instances * 400, bags.sizes), labels
    settings = {"method": method, "scaling": "none"}
    run = KernelRun(member_of(settings, data=data))
    run.advance(1)
    *_, last = (c for c in run.kept[0].tape.calls if c.function is inputs._add_gradient_of_few)
    assert 0 < np.mean(last.arguments[1] != 0) < 0.09  # so the sparse product runs
    assert_gradient_is_autograd_s(settings, data)


def test_the_gram_form_keeps_its_precision_far_from_the_origin():
    bags, labels = awkward_bags()
    data = Bags.of(bags.instances + 3000, bags.sizes), labels
    settings = {"method": "hybrid_vae", "scaling": "none", "nu": 1}
    exact, single = (fused_gradient(member_of(settings, t, data)) for t in ("float64", "float32"))
    for name in ("output.weight", "vae.output.weight", "vae.decoder.weight"):
        assert_allclose(single[name], exact[name], atol=1e-4 * abs(exact[name]).max())
