"""Mini-batches, ABMIL, and training from disk."""

import gc
import threading
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from hybrid import BagClassifier, Bags, InputError, load_dataset
from hybrid.engines.batching import Batching
from hybrid.engines.torch.run import TorchRun
from hybrid.learners.registry import resolve
from hybrid.notices import Notice
from hybrid.samples.arrays import bags_of
from hybrid.samples.files.leaf import InFiles
from hybrid.training.job import Compute
from hybrid.training.learner import fit_pack
from hybrid.training.model import logits_of
from tests.catalogue import METHODS, awkward_bags, job_of, quick_settings, witness_bags
from tests.plain import PlainRun, member_for
from tests.slides import save, write_slides

DOUBLE = Compute(dtype="float64")


def numbered_bags(sizes):
    return Bags.of(np.arange(sum(sizes), dtype=np.float32)[:, None], np.array(sizes))


def test_an_epoch_takes_each_bag_once_and_a_fresh_sample_of_its_instances():
    bags, labels = numbered_bags([2, 9, 30, 4, 50, 7, 0, 12, 5]), np.arange(9) % 2
    rows = np.array([0, 1, 2, 4, 5, 6, 8])
    job = job_of(bags, labels, rows, epochs=60, batch_bags=2, max_instances=6)
    batching, seen, orders = Batching(job, (0,)), set(), set()
    assert (batching.count, batching.steps) == (3, 180)  # no batch of one bag
    for epoch in range(60):
        steps = range(3 * epoch, 3 * epoch + 3)
        orders.add(order := tuple(np.concatenate([batching.rows(step) for step in steps])))
        assert sorted(order) == list(rows)
        for step in steps:
            for row, taken in zip(batching.rows(step), batching.take(step), strict=True):
                assert len(set(taken[:, 0]) & set(bags[row][:, 0])) == min(bags.sizes[row], 6)
                seen.update(taken[:, 0])
    assert seen == set(bags.take(rows).instances[:, 0]) and len(orders) > 50


def test_the_cosine_schedule_is_torch_s():
    job = job_of(*awkward_bags(), steps=12, schedule="cosine", learning_rate=0.05).visible()
    plain = PlainRun(member_for(job, DOUBLE))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(plain.optimiser, 12)
    for _ in range(12):
        plain.advance(1)
        schedule.step()
    (model,) = fit_pack([job], DOUBLE)
    for name, weights in plain.weights().items():
        assert_allclose(model.weights[name], weights, atol=1e-9)


@pytest.mark.parametrize("method", ["hdgm", "hybrid_vae"])
def test_a_sample_stands_for_its_whole_bag(method, monkeypatch):
    """Where a bag's instances are all alike, sampling them changes neither its size nor ν."""
    monkeypatch.setattr(
        "hybrid.networks.batches.Streams.normal", lambda _, __, *shape: torch.zeros(shape)
    )
    arrays, labels = witness_bags(10)
    bags = bags_of([np.repeat(a[:1], 3 + 5 * n, axis=0) for n, a in enumerate(arrays)])
    whole, sampled = (
        member_for(job_of(bags, labels, method=method, nu=7, max_instances=most), DOUBLE)
        for most in (0, 4)
    )
    loss = TorchRun([sampled]).loss().item()
    assert loss == pytest.approx(TorchRun([whole]).loss().item(), rel=1e-9)


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("method", ["hdgm", "hybrid_vae"])
def test_batches_made_step_by_step_give_the_same_weights(method, fused, monkeypatch):
    job = job_of(*awkward_bags(), method=method, batch_instances=150, steps=9, dropout=0.2)
    (kept,) = fit_pack([job], Compute(fused=fused))
    monkeypatch.setattr("hybrid.engines.batching._FEW_VALUES", 0)
    assert not Batching(job, (0,)).is_kept
    (made,) = fit_pack([job], Compute(fused=fused))
    for name, weights in kept.weights.items():
        assert_allclose(made.weights[name], weights, rtol=0, atol=0 if fused else 1e-6)


@pytest.mark.parametrize("fused", [True, False])
def test_memory_follows_the_batch(fused):
    values = np.random.default_rng(0).standard_normal((200_000, 64), np.float32)
    bags, labels = Bags.of(values, np.full(1000, 200)), np.arange(1000) % 2
    job = job_of(bags, labels, batch_instances=2000, steps=3)
    fit_pack([replace(job, rows=np.arange(40))], Compute(fused=fused))
    tracemalloc.start()
    fit_pack([job], Compute(fused=fused))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 3


def test_hdgm_refuses_batches_of_one_bag_and_unused_batches_are_named():
    arrays, labels = witness_bags(20)
    for settings in ({"batch_bags": 1}, {"batch_instances": 1}):
        with pytest.raises(InputError, match="one bag per batch it is only D"):
            BagClassifier("hdgm", **settings).fit(arrays, labels)
    with pytest.warns(Notice, match="form 20 batches, and steps is 5"):
        BagClassifier("discriminative", batch_instances=1, steps=5).fit(arrays, labels)


def test_abmil_is_the_formula_and_its_attention_is_the_real_one():
    arrays, labels = witness_bags(24)
    model = BagClassifier("abmil", xi=6, heads=1, epochs=3, learning_rate=0.05).fit(arrays, labels)
    w, scaler = model.model_.weights, model.model_.scaler

    def dense(name, x):
        return x @ w[f"{name}.weight"] + w.get(f"{name}.bias", 0)

    explained = model.attention_weights(arrays), model.instance_scores(arrays)
    for bag, attention, scores, odds in zip(
        arrays, *explained, model.decision_function(arrays), strict=True
    ):
        h = np.maximum(dense("instance", (bag - scaler.mean) / scaler.spread), 0)
        gated = np.tanh(dense("pooling.attention", h)) * expit(dense("pooling.gate", h))
        weights = softmax(dense("pooling.score", gated)[:, 0])
        assert_allclose(attention, weights, atol=1e-5)
        assert odds == pytest.approx(np.diff(dense("output", weights @ h))[0], abs=1e-4)
        assert odds == pytest.approx(attention @ scores, abs=1e-4)
    with pytest.raises(InputError, match="no attention"):
        BagClassifier(steps=1).fit(arrays, labels).attention_weights(arrays)


def test_abmil_is_the_twin_of_generative_methods_on_its_network():
    plain = resolve({"method": "abmil", "xi": 10})
    assert plain.changed == {"method": "abmil", "xi": 10} and plain["epochs"] == 20
    for same in ({"method": "discriminative"}, {"method": "hdgm", "alpha": 1}):
        assert resolve({"network": "abmil", "xi": 10, **same}) == plain
    for method in ("hdgm", "hybrid_vae", "semi_supervised"):
        generative = resolve({"method": method, "network": "abmil", "xi": 10})
        assert generative.twin == plain.named
        assert generative["max_instances"] == plain["max_instances"]
    estimator = BagClassifier("abmil")
    assert BagClassifier(**estimator.get_params())._settings() == estimator._settings()


@pytest.fixture
def slides(tmp_path, in_pieces, monkeypatch):
    write_slides(tmp_path / "f", suffix=".npy")
    both = [load_dataset(tmp_path / "f", in_memory=held) for held in (False, True)]
    monkeypatch.setattr("hybrid.samples.limits.RESIDENT_VALUES", 10**6)  # so that none is sampled
    return both


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_the_same_from_disk(method, slides):
    settings = quick_settings(method) | {"steps": 8, "epochs": 2, "validation_fraction": 0.3}
    logits = []
    for data in slides:
        job = job_of(data.bags, data.labels, np.arange(10), **settings)
        logits += logits_of(fit_pack([job]), data.bags)
    assert_allclose(*logits, atol=0.02 if method in ("auto", "bag_trees") else 2e-3)


def test_no_test_slide_reaches_training(slides, tmp_path):
    def fitted():
        data = load_dataset(tmp_path / "f")
        methods = [{"method": "abmil", "epochs": 2, "scaling": "rank"}, {"method": "mind"}]
        jobs = [job_of(data.bags, data.labels, np.arange(10), **keys) for keys in methods]
        return logits_of(fit_pack(jobs), data.bags, np.arange(10))

    before = fitted()
    save(tmp_path / "f/s11.npy", np.full((900, 8), 50.0))
    assert_array_equal(fitted(), before)


@pytest.mark.parametrize("room", [2**30, 3000])
def test_a_pack_of_any_splits_shares_its_reads_and_changes_no_result(slides, monkeypatch, room):
    monkeypatch.setattr("hybrid.engines.reads.MOST_HELD_BYTES", room)
    data, compact, threads = slides[0], InFiles.compact, []
    grid = [{"alpha": 1}, {"alpha": 0.5, "xi": 4}, {"validation_fraction": 0.3, "patience": 1}]
    shared = {"network": "abmil", "epochs": 3, "batch_bags": 4, "max_instances": 20}
    jobs = [
        job_of(
            data.bags, data.labels, np.delete(np.arange(12), np.s_[: 3 * n]), n, **shared, **keys
        )
        for n, keys in enumerate(grid)
    ]
    for model, job in zip(fit_pack(jobs), jobs, strict=True):
        for name, weights in fit_pack([job])[0].weights.items():
            assert_array_equal(model.weights[name], weights)

    monkeypatch.setattr(
        InFiles,
        "compact",
        lambda *given: threads.append(threading.current_thread()) or compact(*given),
    )
    fit_pack(jobs[:2])
    assert threading.current_thread() not in threads
    assert len(threads) == 3 * 12 if room > 3000 else 3 * 12 <= len(threads) < 3 * (12 + 9)


def test_a_sample_is_even_and_does_not_depend_on_the_other_bags():
    def taken(sizes, epoch):
        job = job_of(numbered_bags(sizes), np.arange(2), epochs=1, max_instances=3)
        return Batching(job, (epoch, 0, 0)).take(epoch)[0][:, 0].astype(int)

    samples = [taken([10, 4], epoch) for epoch in range(400)]
    assert_array_equal(samples[:5], [taken([10, 900], epoch) for epoch in range(5)])
    assert abs(np.bincount(np.concatenate(samples)) - 120).max() < 30


def test_a_method_that_needs_memory_says_what_it_samples(slides, monkeypatch, tmp_path):
    monkeypatch.setattr("hybrid.samples.limits.RESIDENT_VALUES", 12 * 40 * 8)
    lazy, held = slides
    with pytest.warns(Notice, match="sees about 40 instances of each"):
        BagClassifier("mind", keep_instances=True).fit_dataset(lazy).save(tmp_path / "model")
    model, thinned = BagClassifier.load(tmp_path / "model"), held.bags.thinned(np.arange(12), 40)
    expected = BagClassifier("mind").fit(thinned, held.labels, held.groups).predict_proba(thinned)
    # Some processors round a row of a float32 product by its place in the block.
    assert_allclose(model.predict_proba(lazy.bags), expected, atol=1e-5)
    assert_allclose(model.predict_proba(held.bags), expected, atol=1e-5)
    assert model.model_.diagnostics["sampled_instances"] == 40


def test_memory_does_not_grow_with_the_networks_that_share_their_batches(request):
    gc.disable()  # so that a cycle of references shows on every Python
    request.addfinalizer(gc.enable)
    values = np.random.default_rng(0).standard_normal((20_000, 8), np.float32)
    bags, labels, peaks = Bags.of(values, np.full(20, 1000)), np.arange(20) % 2, []
    for count in (12, 1, 12):  # the first compiles
        settings = {"network": "abmil", "epochs": 1}
        jobs = [job_of(bags, labels, alpha=n / count, **settings) for n in range(count)]
        tracemalloc.start()
        fit_pack(jobs)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]
