"""A job's share of a machine, as affinity, control groups and Slurm state it."""

import os
import subprocess
import sys

import psutil
import pytest

from hybrid import allowance

GIB = 2**30
VERSION_1 = "4:memory:/slurm/job/step\n3:cpu,cpuacct:/slurm/job/step\n1:name=systemd:/\n"


@pytest.fixture
def node(tmp_path, monkeypatch):
    """Of 128 cores and 500 GiB. It takes the process's groups, and their files."""
    monkeypatch.setattr(allowance, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(allowance, "CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(128)), raising=False)
    whole = psutil.virtual_memory()._replace(available=500 * GIB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: whole)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def confine(membership, files):
        for name, text in {"cgroup": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}")

    return confine


def granted():
    return allowance.cores(), round((allowance.memory() + psutil.Process().memory_info().rss) / GIB)


def test_with_no_limit_it_is_the_whole_machine(node):
    node("0::/user\n", {"user/cpu.max": "max 100000\n", "user/memory.max": "max\n"})
    assert granted() == (128, pytest.approx(500, abs=4))


def test_the_tightest_group_above_the_process_counts(node):
    limits = {"job/cpu.max": "350000 100000", "job/memory.max": 8 * GIB}
    node("0::/job/step\n", limits | {"job/step/memory.max": 16 * GIB, "other/memory.max": GIB})
    assert granted() == (4, 8)


def test_what_others_in_the_group_hold_is_not_free_but_cached_files_are(node):
    node("0::/\n", {"memory.max": 8 * GIB, "memory.stat": f"file {2 * GIB}\nanon {5 * GIB}\n"})
    assert allowance.memory() == 3 * GIB


def test_so_it_does_with_the_first_version_of_control_groups(node):
    quotas = {"slurm/job/cpu.cfs_quota_us": 600000, "slurm/cpu.cfs_quota_us": -1}
    periods = {name.replace("quota", "period"): 100000 for name in quotas}
    files = {f"cpu,cpuacct/{name}": value for name, value in (quotas | periods).items()}
    node(VERSION_1, files | {"memory/slurm/job/memory.limit_in_bytes": 12 * GIB})
    assert granted() == (6, 12)


@pytest.mark.parametrize(("key", "megabytes"), [("PER_CPU", "2048"), ("PER_NODE", "8192")])
def test_slurm_s_grant_counts_where_nothing_enforces_it(node, key, megabytes, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    monkeypatch.setenv(f"SLURM_MEM_{key}", megabytes)
    assert granted() == (4, 8)


@pytest.mark.skipif(sys.platform != "linux", reason="needs taskset")
def test_a_process_bound_to_one_core_has_one():
    core, script = min(os.sched_getaffinity(0)), "from hybrid.allowance import *; print(cores())"
    command = ["taskset", "--cpu-list", str(core), sys.executable, "-c", script]
    assert subprocess.check_output(command, text=True) == "1\n"
