"""Plug-in poolings and networks: their checks, their training and their saved models."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score

from hybrid import BagClassifier, InputError
from hybrid.learners.plugins.catalogue import ENTRIES
from hybrid.networks.rehearsal import rehearse
from hybrid.samples.arrays import bags_of
from hybrid.training.job import Compute
from hybrid.training.learner import fit_pack
from tests.catalogue import awkward_bags, job_of, witness_bags
from tests.plugins import EXAMPLES, module

BAGS, LABELS = witness_bags()
LINEAR = "self.layer(mean(x, mask))"


@pytest.mark.parametrize("method", ["discriminative", "hdgm", "hybrid_vae"])
def test_a_pooling_that_is_the_mean_trains_as_the_built_in_mean(method, plugins):
    plugins(module("pooling", "mean(x, mask)"))
    bags, labels = awkward_bags()
    jobs = [job_of(bags, labels, method=method, pooling=p, steps=20) for p in ("mine", "mean")]
    mine, built_in = fit_pack(jobs, Compute(dtype="float64"))
    assert_allclose(mine.logits(bags), built_in.logits(bags), atol=1e-10)


@pytest.mark.parametrize("alpha", [1.0, 0.3])
def test_a_network_trains_as_in_a_plain_loop(alpha, plugins):
    plugins(
        module(
            "network", LINEAR, init="nn.init.zeros_(self.layer.weight); self.layer.bias.data[:] = 0"
        )
    )
    model = BagClassifier(network="mine", alpha=alpha, scaling="none", steps=30, weight_decay=0.1)
    means, labels = torch.tensor(np.stack([b.mean(0) for b in BAGS])).float(), torch.tensor(LABELS)
    weight, bias = torch.zeros(4, 2, requires_grad=True), torch.zeros(2, requires_grad=True)
    optimiser = torch.optim.Adam([weight, bias], weight_decay=0.1)
    for _ in range(30):
        logits = means @ weight + bias
        both = alpha * logits.log_softmax(1) + (1 - alpha) * logits.log_softmax(0)
        optimiser.zero_grad()
        (-both[range(60), labels].mean()).backward()
        optimiser.step()
    expected = (means @ weight + bias).diff().detach()[:, 0]
    # The bias starts with a gradient of zero, whose rounding Adam blows up.
    scores = model.fit(BAGS, LABELS).decision_function(BAGS)
    assert_allclose(scores - scores.mean(), expected - expected.mean(), atol=2e-3)


@pytest.mark.parametrize("method", ["discriminative", "hdgm", "hybrid_vae"])
def test_the_example_network_learns_and_is_saved_under_each_objective(method, plugins, tmp_path):
    plugins(EXAMPLES / "deep_set.py")
    model = BagClassifier(method, network="deep_set", steps=80, learning_rate=0.03).fit(
        BAGS, LABELS
    )
    fresh, labels = witness_bags(seed=1)
    assert model.score(fresh, labels) > 0.85
    model.save(tmp_path / "model")
    loaded = BagClassifier.load(tmp_path / "model")
    assert_array_equal(loaded.predict_proba(fresh), model.predict_proba(fresh))


def test_the_example_pooling_is_its_formula(plugins):
    (top_k,) = plugins(EXAMPLES / "top_k.py")
    h = torch.tensor([[[1.0], [5], [3]], [[2], [9], [9]]])
    mask = torch.tensor([[True, True, True], [True, False, False]])
    assert top_k.factory(1, k=2)(h, mask).tolist() == [[4], [2]]


BEHAVIOURS = {
    "plain": (LINEAR, "pass", True),
    "log-odds": (f"{LINEAR}[:, 0]", "pass", True),
    "lazy": (LINEAR, "self.layer = nn.LazyLinear(2)", True),
    "dropout": (f"self.drop({LINEAR})", "self.drop = nn.Dropout(0.3)", False),
    "NumPy's noise": (f"{LINEAR} + np.random.rand()*torch.arange(2)", "pass", False),
    "batch norm": (f"self.norm({LINEAR})", "self.norm = nn.BatchNorm1d(2)", False),
    "a loop": ("self.layer(torch.stack([b[m].mean(0) for b, m in zip(x, mask)]))", "pass", False),
    "a layer used twice": (
        f"self.twice({LINEAR})",
        "a = nn.Linear(2, 2); self.twice = nn.Sequential(a, a)",
        False,
    ),
    "spectral norm": (LINEAR, "nn.utils.parametrizations.spectral_norm(self.layer)", False),
    "its own generator": (
        f"{LINEAR} + self.training * torch.rand(2, generator=self.g)",
        "self.g = torch.Generator()",
        False,
    ),
    "a shared encoder": ("self.layer(self.e(mean(x, mask)))", "self.e = ENCODER", True),
    "no use for zeros": (
        "self.layer(mean(x, mask) / mean(x, mask).norm(dim=1, keepdim=True))",
        "pass",
        True,
    ),
    "a buffer": (f"{LINEAR} * self.r", "self.register_buffer('r', torch.rand(2))", False),
}


@pytest.mark.parametrize("behaviour", BEHAVIOURS)
def test_a_trial_depends_on_its_seed_and_on_neither_its_pack_nor_the_process(
    behaviour, plugins, tmp_path
):
    forward, init, stackable = BEHAVIOURS[behaviour]
    plugins("ENCODER = nn.Linear(4, 4)" + module("network", forward, init))
    bags = bags_of(BAGS)
    jobs = [job_of(bags, LABELS, np.arange(s, 60), s, network="mine", steps=10) for s in range(3)]
    assert rehearse(jobs[0]).stackable == stackable
    state = torch.get_rng_state()
    together = [model.logits(bags) for model in fit_pack(jobs)]
    assert state.equal(torch.get_rng_state())
    torch.manual_seed(5), np.random.seed(5)
    assert_allclose(fit_pack(jobs[1:2])[0].logits(bags), together[1], atol=1e-3 * stackable)
    assert abs(together[0] - together[1]).max() > 0.05
    model = BagClassifier(network="mine", steps=10).fit(BAGS, LABELS)
    model.save(tmp_path / "model")
    loaded = BagClassifier.load(tmp_path / "model")
    assert_array_equal(loaded.predict_proba(BAGS), model.predict_proba(BAGS))


@pytest.mark.parametrize(
    ("kind", "forward", "init", "message"),
    [
        (
            "pooling",
            "x",
            "pass",
            r"shape \[2, 2, 10\].*\[2, any width\]|shape \[4, 7, 10\].*\[4, any width\]",
        ),
        ("pooling", "mean(x, mask), x", "pass", "returned a tuple"),
        ("network", "mean(x, mask)", "pass", r"shape \[4, 4\].*\[4, 2\], or \[4\] as the log-odds"),
        (
            "network",
            f"{LINEAR}.squeeze()",
            "pass",
            r"shape \[2\] for bags of the shape \[1, 1, 4\]",
        ),
        ("pooling", "x.amax(1)", "pass", "ignores the mask"),
        ("pooling", "x.sum(1)", "pass", "ignores the mask"),
        ("pooling", "(x * mask[..., None]).mean(1)", "pass", "ignores the mask"),
        ("network", "self.layer(x.mean(1))", "self.layer.weight.data[:] = 0", "ignores the mask"),
        ("network", f"{LINEAR}.cumsum(0).flip(0)", "pass", "one bag change another"),
        ("network", f"{LINEAR} * self.r", "self.r = torch.rand(2)", "outside its state_dict"),
        ("network", "self.layer(mean(x.mul_(2), mask))", "pass", "in place"),
        ("pooling", "mean(x, mask) / (mask.sum(1, keepdim=True) - 1)", "pass", "NaN or infinity"),
        ("network", f"{LINEAR}.sigmoid()[:, 0]", "pass", "must return logits"),
        ("pooling", "mean(x, mask).detach()", "pass", "no gradient"),
    ],
)
def test_a_faulty_module_is_refused_with_the_reason(kind, forward, init, message, plugins):
    plugins(module(kind, forward, init))
    with pytest.raises(InputError, match=message) as raised:
        BagClassifier(**{kind: "mine"}, steps=10**7).fit(BAGS, LABELS)
    assert f"the {kind} 'mine'" in str(raised.value)


def test_its_own_exception_comes_with_the_user_s_frames_only(plugins):
    plugins(module("network", "self.layer(x)[9]"))
    with pytest.raises(InputError, match="the network 'mine' raised IndexError") as raised:
        BagClassifier(network="mine").fit(BAGS, LABELS)
    assert "self.layer(x)[9]" in raised.value.details and "hybrid/" not in raised.value.details


def test_a_parameter_keeps_its_own_default_under_a_built_in_name(plugins):
    plugins(
        module(
            "network",
            f"self.k * {LINEAR}",
            "self.k = dropout",
            parameters="dropout=0.25, k: int = 1",
        )
    )
    model = clone(BagClassifier(network="mine", steps=1))
    assert (model.dropout, model.get_params()["k"]) == (0.25, 1)
    assert model.fit(BAGS, LABELS).model_.settings["dropout"] == 0.25
    search = GridSearchCV(
        BagClassifier(steps=60, learning_rate=0.1),
        {"network": ["mine"], "dropout": [0, 1], "k": [2]},
        cv=2,
    )
    assert search.fit(BAGS, LABELS).best_params_["dropout"] == 1
    with pytest.raises(InputError, match="k of the network 'mine' must be a whole number"):
        model.set_params(k=1.5).fit(BAGS, LABELS)


def test_a_saved_model_names_its_plug_in_and_notices_an_edit(plugins, tmp_path):
    source = module("pooling", "self.layer(mean(x, mask))")
    plugins(source)
    BagClassifier(pooling="mine", steps=2).fit(BAGS, LABELS).save(path := tmp_path / "model")
    assert b"mine" in path.read_bytes() and b"Mine" not in path.read_bytes()
    ENTRIES.clear()
    with pytest.raises(InputError, match=r"needs the plug-in pooling 'mine'.*`plugins`"):
        BagClassifier.load(path)
    plugins(source.replace("self.layer", "self.other"))
    with pytest.raises(InputError, match="Load the model with the code that it was trained with"):
        BagClassifier.load(path)


def test_a_schedule_in_a_plain_attribute_fails_the_fit(plugins):
    counted = "self.steps.extend([0] * self.training) or self.steps"
    forward = f"{LINEAR} * (1 + (len({counted}) > 30))"
    plugins(module("network", forward, "self.steps = []"))
    with pytest.raises(InputError, match="outside its state_dict"):
        BagClassifier(network="mine", steps=40).fit(BAGS, LABELS)


def test_a_module_may_rely_on_inputs_that_are_never_negative(plugins):
    plugins(module("network", "self.layer(mean(x.sqrt(), mask))"))
    model = BagClassifier(network="mine", scaling="none", steps=200, learning_rate=0.1)
    assert model.fit(counts := [bag**2 for bag in BAGS], LABELS).score(counts, LABELS) > 0.8


def test_other_processes_get_the_plug_in_with_the_estimator(plugins):
    plugins(EXAMPLES / "mean_logistic.py")
    model = BagClassifier("mean_logistic", strength=3)
    apart, here = (cross_val_score(model, BAGS, LABELS, cv=2, n_jobs=n) for n in (2, 1))
    assert_array_equal(apart, here)


def test_a_module_that_adds_to_a_tensor_made_from_its_input_trains_in_an_ensemble(plugins):
    forward = "x.new_zeros(len(x), 2).add_(self.layer(mean(x, mask)))"
    plugins(module("network", forward))
    model = BagClassifier(network="mine", ensemble=2, steps=150, learning_rate=0.05)
    assert model.fit(BAGS, LABELS).score(BAGS, LABELS) > 0.8
