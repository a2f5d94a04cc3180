"""A local Ray on a machine that is not ours alone."""

from types import SimpleNamespace

import pytest
import ray

import sweeps
from hybrid.errors import RunError
from hybrid.training import parallel
from sweeps.cli import main
from sweeps.execute.ray import janitor
from sweeps.execute.ray.hooks import why_waiting
from sweeps.execute.ray.scratch import scratch_folder
from sweeps.execute.ray.session import ray_session
from tests.stores import small_study

GIB = 2**30


def test_ray_gets_the_job_s_share_and_not_the_machine(monkeypatch):
    monkeypatch.setattr("hybrid.allowance.cores", lambda: 1)
    monkeypatch.setattr("hybrid.allowance.memory", lambda: 2 * GIB)
    with scratch_folder() as scratch, ray_session(None, None, scratch, 0):
        offer = ray.cluster_resources()
    assert offer["CPU"] == 1
    assert offer["memory"] + offer["object_store_memory"] == pytest.approx(2 * GIB, rel=0.01)


def test_data_that_ray_has_no_room_to_copy_is_refused_before_it_starts(tmp_path, monkeypatch):
    monkeypatch.setattr("hybrid.allowance.memory", lambda: 11 * 10**9)
    monkeypatch.setattr("sweeps.plan.cohorts.Cohort.resident_bytes", 12 * 10**9)
    with pytest.raises(RunError, match=r"needs 13.9 GB .* 11.0 GB are free. Set `workers` to 0"):
        sweeps.run(small_study(1), tmp_path)
    assert not ray.is_initialized()


def test_a_start_that_takes_too_long_ends_with_a_remedy(bench, monkeypatch, capsys):
    def give_up(*arguments):
        raise Exception("The current node timed out during startup. This could happen because")

    monkeypatch.setattr("ray._private.services.get_node", give_up)  # once its processes run
    assert main(["run", str(bench.study), "--out", str(bench.out)]) == 1
    told = capsys.readouterr().err
    assert "timed out during startup). The machine" in told and "--workers to 0" in told


def test_a_wait_is_blamed_on_memory_only_if_no_node_has_enough():
    needs, node = (
        {"CPU": 1, "memory": GIB},
        {"Alive": True, "Resources": {"CPU": 2, "memory": 2e10}},
    )
    assert "busy or slow" in why_waiting(needs, [node])
    assert "1.0 GiB, as none" in why_waiting(needs, [node | {"Alive": False}])
    assert "30.0 GiB, as none" in why_waiting(needs | {"memory": 30 * GIB}, [node])


def test_a_limit_on_threads_holds_where_no_pool_can_be_seen(monkeypatch):
    """As with Apple's Accelerate."""
    monkeypatch.setattr(parallel, "threadpool_info", list)
    monkeypatch.setattr(parallel.allowance, "cores", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", "3")
    assert parallel.allowed_threads() == 3


def test_the_janitor_knows_its_processes_by_windows_paths():
    process = SimpleNamespace(cmdline=lambda: ["raylet.exe", r"C:\Temp\hybrid-mil-a\session_1\x"])
    assert [janitor.belongs_to(process, f"/hybrid-mil-{n}") for n in "ab"] == [True, False]
