"""An architecture is one file. Its module gets inputs by name, and may add a term to the loss."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from hybrid import BagClassifier, InputError
from hybrid.engines.torch.run import TorchRun
from hybrid.learners.networks.plain import plain_learner
from hybrid.learners.plugins.catalogue import ENTRIES
from hybrid.learners.registry import resolve
from hybrid.networks import architectures
from hybrid.networks.architectures import Architecture
from hybrid.networks.rehearsal import rehearse
from hybrid.training.job import Compute
from hybrid.training.learner import fit_pack
from tests.catalogue import METHODS, awkward_bags, job_of, witness_bags
from tests.networks import member_of
from tests.plugins import module

BAGS, LABELS = witness_bags()
GENERATIVE = [name for name, learner in METHODS.items() if learner.twin()]
LINEAR = "self.layer(mean(x, mask))"


@pytest.mark.parametrize("network", architectures.names())
@pytest.mark.parametrize("method", GENERATIVE)
def test_each_trains_under_each_generative_term_and_has_a_twin(network, method):
    groups = METHODS[method].option_groups_on(network)
    keys = [key for group in groups for key in group.model_fields]
    assert len(keys) == len(set(keys)) and architectures.named(network).preset.keys() <= set(keys)
    job = job_of(*awkward_bags(), method=method, network=network, epochs=2)
    assert job.settings.twin == resolve({"method": plain_learner(network).name, "epochs": 2}).named
    (model,) = fit_pack([job])
    assert model.logits(job.bags).std(axis=0).min() > 0


def test_planning_any_and_predicting_with_the_kernels_need_no_torch(tmp_path):
    model = BagClassifier("abmil", epochs=1).fit(BAGS, LABELS)
    model.save(tmp_path / "model")
    script = f"""
import sys
import numpy as np
from hybrid import BagClassifier, Bags
from hybrid.learners import registry
from hybrid.networks import architectures
from hybrid.tasks import Classification
from hybrid.training.size import DataSize
bags = Bags.of(np.ones((3, 4), np.float32), np.array([3]))
for network in architectures.names():
    settings = registry.resolve(dict(method="hybrid_vae", network=network))
    assert settings.learner.seconds(settings, DataSize.of(bags, Classification(2))) > 0
print(BagClassifier.load({str(tmp_path / "model")!r}).decision_function(bags)[0])
assert not sys.modules.keys() & {{"torch", "numba"}}
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert float(printed) == pytest.approx(model.decision_function([np.ones((3, 4))])[0])


def test_a_model_that_has_built_its_module_still_pickles():
    model = BagClassifier("abmil", epochs=1).fit(BAGS, LABELS)
    before = model.attention_weights(BAGS[:1])
    assert_array_equal(pickle.loads(pickle.dumps(model)).attention_weights(BAGS[:1]), before)


@pytest.fixture(params=["plug-in", "built in"])
def define(request, plugins, monkeypatch):
    """Make the network "mine" from its forward's parameters and result, in either way."""

    def define(parameters, result, init="pass"):
        source = module("network", result, init).replace("(self, x, mask)", f"(self, {parameters})")
        (plugin,) = plugins("from hybrid import Output\n" + source)
        if request.param == "built in":
            del ENTRIES["network", "mine"]
            built = Architecture("Mine", "A test.", lambda _, *sizes: plugin.factory(*sizes))
            monkeypatch.setitem(architectures.built_in(), "mine", built)
            monkeypatch.setattr("hybrid.networks.rehearsal._rehearsed", {})

    return define


TERM = "(mean(x, mask)[:, 0] * self.layer.bias[0] - targets.reshape(len(x), -1).sum(1)) ** 2"
WITH_TERM = f"Output({LINEAR}, term=None if targets is None else {TERM})"


@pytest.mark.parametrize(
    ("settings", "factor"),
    [
        ({"method": "discriminative"}, 1),
        ({"method": "discriminative", "task": "regression"}, 1),
        ({"method": "discriminative", "task": "multilabel"}, 1),
        ({"method": "hdgm", "alpha": 0.3}, 1),
        ({"method": "semi_supervised", "nu": 7}, 7),
    ],
    ids=str,
)
def test_a_term_adds_its_mean_over_the_labelled_bags(settings, factor, define, monkeypatch):
    monkeypatch.setattr("hybrid.networks.batches.SLACK", 20)  # so that there are several blocks
    runs = []
    for result in (LINEAR, WITH_TERM):
        define("targets, mask, x", result)
        member = member_of({"network": "mine", **settings})
        runs.append(TorchRun([member]))
    assert len(runs[1].batches[0].bags.masks) > 1
    batch, bias = member.batch(0), runs[1].weights(0)["own.module.layer.bias"]
    means = batch.bags.mean(batch.bags.instances.astype(float))[:, 0]
    targets = (
        np.where(batch.labelled > 0, batch.labels, -1) if batch.labelled.ndim > 1 else batch.labels
    )
    terms = (means * bias[0] - targets.reshape(len(means), -1).sum(1)) ** 2
    known_labels = batch.labelled.reshape(len(means), -1).sum(1)
    added = runs[1].loss().item() - runs[0].loss().item()
    assert added == pytest.approx(factor * np.average(terms, weights=known_labels), rel=1e-6)


@pytest.mark.parametrize(
    ("result", "stackable"),
    [(WITH_TERM, True), (f"{LINEAR} * (2 if targets is not None and targets[0] else 1)", False)],
    ids=["term", "branch on a target"],
)
def test_with_targets_a_trial_is_the_same_alone_and_in_a_pack(result, stackable, define):
    define("x, mask, targets=None", result)
    bags, labels = awkward_bags()
    jobs = [job_of(bags, labels, np.arange(n, 14), n, network="mine", steps=9) for n in (0, 3)]
    assert rehearse(jobs[0]).stackable == stackable
    state, exact = torch.get_rng_state(), Compute(dtype="float64")
    for job, model in zip(jobs, fit_pack(jobs, exact), strict=True):
        assert_allclose(model.logits(bags), fit_pack([job], exact)[0].logits(bags), atol=1e-7)
    assert state.equal(torch.get_rng_state())


def test_attention_in_an_output_is_the_model_s(define):
    define("x, mask", f"Output({LINEAR}, x[..., 0].where(mask, -torch.inf).softmax(1))")
    model = BagClassifier(network="mine", steps=1, scaling="none").fit(BAGS, LABELS)
    for bag, weights in zip(BAGS, model.attention_weights(BAGS), strict=True):
        assert_allclose(weights, softmax(bag[:, 0]), atol=1e-6)


@pytest.mark.parametrize(
    ("parameters", "arguments"),
    [
        ("bags, present", "bags, present"),
        ("x, m", "x, m"),
        ("h, mask=None, coords=None", "h, mask"),
        ("x, mask, /", "x, mask"),
        ("*inputs, **more", "*inputs"),
        ("*, mask, x", "x, mask"),
    ],
)
def test_the_bags_and_the_mask_arrive_whatever_they_are_called(parameters, arguments, plugins):
    scores = []
    for names, result in (("x, mask", LINEAR), (parameters, f"self.layer(mean({arguments}))")):
        plugins(module("network", result).replace("(self, x, mask)", f"(self, {names})"))
        model = BagClassifier(network="mine", steps=3).fit(BAGS, LABELS)
        scores.append(model.decision_function(BAGS))
    assert_array_equal(*scores)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize(
    "wrapped",
    [
        "torch.jit.script(module)",
        "module.register_forward_pre_hook(lambda _, given: (given[0], given[1])) and module",
    ],
)
def test_a_module_that_is_scripted_or_hooked_gets_them_too(wrapped, plugins):
    factory = f"""
@hybrid.register_network("wrapped")
def wrap(features, outputs):
    module = Mine(features, outputs)
    return {wrapped}
"""
    plugins(module("network", LINEAR) + factory)
    models = [BagClassifier(network=name, steps=3) for name in ("mine", "wrapped")]
    assert_allclose(*(m.fit(BAGS, LABELS).decision_function(BAGS) for m in models), atol=1e-6)


@pytest.mark.parametrize(
    ("parameters", "result", "message"),
    [
        ("x, mask, coords", LINEAR, "needs coords, and these bags have none"),
        ("x, mask, graph", LINEAR, r"has forward\(x, mask, graph\), but its inputs are x, mask"),
        ("x, mask", f"Output({LINEAR}, term={LINEAR})", r"a loss for each bag, \[4\]"),
        ("x, mask", f"Output({LINEAR}, term=x.mean((1, 2)))", "ignores the mask"),
    ],
)
def test_an_input_that_is_not_there_and_a_faulty_term_are_refused(
    parameters, result, message, define
):
    define(parameters, result)
    with pytest.raises(InputError, match=f"the network 'mine' .*{message}"):
        BagClassifier(network="mine", steps=10**7).fit(BAGS, LABELS)
