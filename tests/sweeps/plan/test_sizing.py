"""The default study's size, a budget for it, and which packs go where."""

import os
import tomllib
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

import sweeps
from hybrid import InputError, load_dataset
from hybrid.learners import registry
from hybrid.learners.classic import linear
from hybrid.training.learner import fit_pack
from hybrid.training.model import logits_of
from hybrid.training.parallel import one_thread
from sweeps.plan import budget
from sweeps.plan.default_study import default_study
from sweeps.plan.packs import plan_packs
from sweeps.plan.probe import Probe
from sweeps.plan.study import load_study
from sweeps.plan.trials import resolve
from tests.catalogue import awkward_bags, job_of
from tests.cohorts import noise_bags, table
from tests.slides import write_slides
from tests.stores import rows_of

SECONDS = {"discriminative": 0.5, "hdgm": 0.5, "bag_trees": 2, "auto2": 12, "hybrid_vae": 4}


@pytest.fixture
def known_speed(monkeypatch):
    monkeypatch.setattr(Probe, "__init__", lambda self, *given: setattr(self, "slowness", 1.0))
    monkeypatch.setattr(Probe, "seconds", lambda _, settings: SECONDS.get(settings.method, 1))


def test_fewer_given_splits_never_mean_more_trials(tmp_path):
    write_slides(tmp_path / "f", 20, ".npy", patches=9)
    counts = []
    for splits in range(1, 7):
        header = ",".join(["slide_id", "label", *(f"fold_{k}" for k in range(splits))])
        rows = [
            ",".join(
                [f"s{n:02}", str(n % 2), *(("train", "test")[n // 2 == k] for k in range(splits))]
            )
            for n in range(20)
        ]
        (tmp_path / "f/labels.csv").write_text("\n".join([header, *rows]))
        options = {"split_files": tmp_path / "f/labels.csv", "labels": tmp_path / "f/labels.csv"}
        counts.append(sweeps.run(tmp_path / "f", tmp_path / "o", dry_run=True, **options).wanted)
    assert counts == [5 * n for n in (2, 2, 3, 4, 5, 6)]


@pytest.mark.parametrize("workers", [0, 2, 16])
@pytest.mark.parametrize("seconds", [30, 45, 100, 250, 600, 7200])
def test_a_budget_is_filled_and_never_overdrawn(seconds, workers, known_speed, monkeypatch):
    monkeypatch.setattr(budget.time, "monotonic", lambda: 0)
    table, data = default_study("digits", None, {}, [])
    study = load_study(budget.sized(table, data, seconds, workers, began=0))
    each = [SECONDS.get(cell.settings.method, 1) for cell in study.cells]
    work = sum(each) * len(study.splits.places(study.splits.repeats))
    taken = 2 + 12 * bool(workers) + max(work / max(workers, 1), *each)
    assert 0.6 * seconds <= taken <= 0.9 * seconds
    assert [cell.settings.method for cell in study.cells[:2]] == ["discriminative", "hdgm"]


def test_a_budgeted_study_resumes_at_the_size_that_it_had(tmp_path, monkeypatch):
    write_slides(tmp_path / "f", 20, ".npy", patches=9)
    monkeypatch.setattr(Probe, "__init__", lambda self, *given: setattr(self, "slowness", 1.0))
    monkeypatch.setattr(Probe, "seconds", lambda _, s: 500 if s.method == "bag_linear" else 1e4)
    first = sweeps.run(tmp_path / "f", tmp_path / "o", budget="1h", workers=0)
    assert first.complete and set(rows_of(tmp_path / "o")["method"]) == {"bag_linear"}
    assert tomllib.loads((tmp_path / "o/study.toml").read_text())["splits"]["repeats"] == 1
    monkeypatch.setattr(Probe, "seconds", lambda _, settings: 20)
    again = sweeps.run(tmp_path / "f", tmp_path / "o", budget=3600, workers=0, dry_run=True)
    other = sweeps.run(tmp_path / "f", tmp_path / "o", budget="59m", workers=0, dry_run=True)
    assert (again.wanted, again.left) == (5, 0) and other.wanted > 100


def test_a_probe_scales_its_timing_up_to_the_whole_trial(monkeypatch):
    """On a machine that takes three times every estimate, and five times for trees."""
    data, tried = load_dataset("digits"), []

    def timed(probe, trial):
        tried.append(probe._estimate(trial))
        return tried[-1] * (5 if trial.settings.method == "bag_trees" else 3)

    network, trees = (registry.resolve({"method": name}) for name in ("hdgm", "bag_trees"))
    real = Probe(data, np.arange(100), 0.05, network)
    assert real.seconds(network) > real.slowness * 0.05 > 0
    monkeypatch.setattr(Probe, "_timed", timed)
    probe = Probe(data, np.arange(100), 0.01, network)
    assert max(tried) <= 0.01 < probe._estimate(probe._whole(network))
    for settings, factor in ((network, 3), (trees, 5)):
        whole = probe._estimate(probe._whole(settings))
        assert probe.seconds(settings) == pytest.approx(factor * whole)


@pytest.mark.parametrize(
    ("study", "options", "message"),
    [
        ("digits", {"budget": "10"}, "such as 90s"),
        ("digits", {"budget": "soon"}, "such as 90s"),
        ("digits", {"budget": float("inf")}, "such as 90s"),
        ("digits", {"budget": "5s"}, r"needs about \d+ seconds.*`workers` to 0"),
        ("digits", {"budget": "5m", "address": "auto"}, "for a cluster"),
        ("quickstart", {"budget": "5m"}, "states its own size"),
    ],
)
def test_a_budget_that_makes_no_sense_is_refused(study, options, message, tmp_path, known_speed):
    with pytest.raises(InputError, match=message):
        sweeps.run(study, tmp_path / "o", **options)


def planned(gpu):
    grid = [{"method": ["abmil", "bag_trees", "bag_linear", "auto2"]}]
    manifest, cells, _ = resolve(load_study({"datasets": ["digits"], "grid": grid}), {}, None)
    return [
        (pack.uses_device, sorted(pack.cells[trial.cell].settings.method for trial in pack.trials))
        for pack in plan_packs(manifest, cells, set(), gpu=gpu)
    ]


def test_only_networks_reserve_the_card_and_they_go_in_one_pack():
    on_card = [methods for uses_card, methods in planned(gpu=True) if uses_card]
    assert on_card == [["abmil"] * 10 + ["auto2"] * 10]
    assert planned(gpu=False).count((False, ["auto2", "bag_linear", "bag_trees"])) == 10


def test_settings_of_one_split_share_work_and_stay_what_they_are_alone(monkeypatch):
    bags, labels = awkward_bags()
    grid = [("bag_trees", {"trees": 12}), ("bag_trees", {"trees": 30}), ("bag_trees", {"trees": 7})]
    grid += [("bag_trees", {"trees": 7, "class_weight": "balanced"})]
    grid += [("bag_linear", {}), ("bag_linear", {}), ("bag_linear", {"labelled_fraction": 0.7})]
    jobs = [job_of(bags, labels, method=method, **keys) for method, keys in grid]
    alone = [logits_of(fit_pack([job]), bags)[0] for job in jobs]
    fits, fit = [], linear._validated_linear
    monkeypatch.setattr(linear, "_validated_linear", lambda *given: fits.append(1) or fit(*given))
    assert_array_equal(logits_of(fit_pack(jobs), bags), alone)
    assert len(fits) == 2


THREADS = """
import joblib, numpy, pyarrow, ray, sklearn.ensemble, threadpoolctl, torch
import hybrid

@hybrid.register_estimator("counting")
class Counting:
    def fit(self, bags, y):
        pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        counts = {*pools, torch.get_num_threads(), pyarrow.cpu_count(), joblib.cpu_count()}
        if ray.is_initialized():  # and not in the driver's rehearsal
            assert len(pools) >= 2 and counts == {1} and not ray.get_gpu_ids(), (pools, counts)
        return self

    def predict_proba(self, bags):
        return numpy.full((len(bags), 2), 0.5)
"""


@pytest.mark.slow
def test_on_ray_every_library_has_one_thread_and_only_networks_wait_for_the_card(
    tmp_path, plugins, monkeypatch
):
    for name in ("OMP", "OPENBLAS", "MKL"):
        monkeypatch.setenv(f"{name}_NUM_THREADS", "2")
    monkeypatch.setattr("hybrid.engines.torch.devices.check", lambda compute: None)
    plugins(THREADS)
    grid = [{"method": "counting"}, {"method": "hdgm", "steps": 1}]
    study = {"datasets": ["digits"], "splits": {"repeats": 6}, "grid": grid}
    # For this device Ray is told of one card. The workers find that it isn't there.
    status = sweeps.run(study, tmp_path / "o", workers=2, device="mps", pack_size=1)
    rows = rows_of(tmp_path / "o")
    assert list(rows["method"]) == ["counting"] * 6 and "GPU" not in rows["hardware"].iloc[0]
    assert status.left == 6 and "can't use the device 'mps'" in str(status)


def test_the_limit_on_threads_is_given_back():
    before = threadpool_info(), dict(os.environ)
    with one_thread():
        assert os.environ["LOKY_MAX_CPU_COUNT"] == "1"
    assert (threadpool_info(), dict(os.environ)) == before


@pytest.mark.parametrize("seconds", [30, 50, 80, 300])
def test_a_budget_takes_a_method_on_all_inputs_or_on_none(seconds, known_speed, tmp_path):
    rows = table(noise_bags(40), label=np.arange(40) % 2, age=np.arange(40) % 7)
    rows.to_csv(tmp_path / "a.csv", index=False)
    study, data = default_study(tmp_path / "a.csv", None, {"covariates": ["age"]}, [])
    grids = budget.sized(study, data, seconds, 0, budget.time.monotonic())["grid"]
    counts = Counter(g["method"] for g in grids if g["method"] in ("bag_linear", "bag_trees"))
    assert set(counts.values()) <= {3} and (counts or seconds < 300)
