"""cluster/slurm.sh under a real Slurm, with a controller and two nodes in the lab."""

import os
import re
import sys
import tempfile
from pathlib import Path

import pytest

from hybrid.storage.cache import cache_dir
from tests.cluster.lab import Lab, why_not_here
from tests.stores import FAULTS, Bench, hosts, rows_of, small_study, wait_for

pytestmark = pytest.mark.slow
SCRIPT = Path(__file__).parents[2] / "cluster/slurm.sh"
NODES = ("worker1", "worker2")
JOB_MEGABYTES = 3000
# The nodes claim to be large, so that a job gets a part of each.
CONFIGURATION = """
ClusterName=lab
SlurmctldHost=head
SlurmUser=root
StateSaveLocation=/tmp/state
SlurmdSpoolDir=/tmp/spool
SlurmctldLogFile=/tmp/slurmctld.log
SlurmdLogFile=/tmp/slurmd.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
ReturnToService=2
NodeName=worker[1-2] CPUs=16 RealMemory=64000
PartitionName=all Nodes=ALL Default=YES
"""
OCCUPY_PORTS = """python3 -c '
import signal, socket
held = [socket.create_server(("", port)) for port in (6379, 8265, 10001, 10002, 52365)]
signal.pause()' &"""


class Slurm:
    def __init__(self, lab, shared):
        self.lab, self.bench = lab, Bench(shared)
        (shared / "slurm.conf").write_text(CONFIGURATION)
        (shared / "munge.key").write_bytes(os.urandom(128))
        for node, daemon in (("head", "slurmctld"), *((node, "slurmd") for node in NODES)):
            files = "--log-file=/tmp/munge.log --seed-file=/tmp/munge.seed"
            self.run(f"mkdir /run/munge && munged --force --key-file=munge.key {files}", node)
            self.run(daemon, node)
        wait_for(lambda: self.run("sinfo --noheader --format='%D %t'").strip() == "2 idle", 60)

    def run(self, command, node="head"):
        shared = self.bench.folder
        variables = (
            f"SLURM_CONF={shared}/slurm.conf PATH={Path(sys.executable).parent}:$PATH "
            f"PYTHONPATH={FAULTS} FAULTS={shared} HYBRID_MIL_CACHE={cache_dir()}"
        )
        return self.lab.run(node, f"cd {shared} && export {variables} && {command}")

    def submit(self, cores, flags=""):
        request = f"--parsable --nodes=2 --cpus-per-task={cores} --mem={JOB_MEGABYTES}M"
        return self.run(f"sbatch {request} {SCRIPT} study.toml --out out {flags}").strip()

    def state(self, job):
        return re.search(r"JobState=(\w+)", self.run(f"scontrol show job {job}"))[1]

    def log(self, job):
        return (self.bench.folder / f"slurm-{job}.out").read_text()

    def wait_while_running(self, job, condition):
        wait_for(lambda: condition() or self.state(job) not in ("PENDING", "RUNNING"))
        assert self.state(job) == "RUNNING", self.log(job)

    def outcome(self, job):
        wait_for(lambda: self.state(job) not in ("PENDING", "RUNNING", "COMPLETING"))
        return self.state(job)


@pytest.fixture
def slurm():
    if reason := why_not_here("munged", "slurmctld", "slurmd", "sbatch"):
        pytest.skip(reason)
    lab = Lab()
    with tempfile.TemporaryDirectory(prefix="shared-", dir="/var/tmp") as shared:
        try:
            lab.build()
            yield Slurm(lab, Path(shared))
        finally:
            lab.close()


def offer(lab, node):
    """What Ray believes it has there."""
    (raylet,) = lab.processes(node, "raylet/raylet")
    words = re.search(r"static_resource_list=(\S+)", " ".join(raylet.cmdline()))[1].split(",")
    return dict(zip(words[::2], map(float, words[1::2]), strict=True))


def test_a_job_on_shared_nodes_hits_its_time_limit_and_resumes_when_submitted_again(slurm):
    bench, lab = slurm.bench, slurm.lab
    bench.write_study(small_study(repeats=60, alpha=0.5))
    for node in NODES:
        slurm.run(OCCUPY_PORTS, node)
    bench.set_faults(delay=3, hold=59)
    first = slurm.submit(cores=1, flags="--pack-size 1")
    slurm.wait_while_running(first, lambda: hosts(bench.out) == set(NODES))
    for resources in (offer(lab, node) for node in NODES):
        assert resources["CPU"] == 1
        megabytes = (resources["memory"] + resources["object_store_memory"]) / 2**20
        assert 0.9 < megabytes / JOB_MEGABYTES <= 1
    bench.set_faults(delay=10, hold=59)
    slurm.run(f"scontrol update jobid={first} timelimit=1")
    assert slurm.outcome(first) == "TIMEOUT"
    assert "Traceback" not in slurm.log(first)
    wait_for(lambda: not any(lab.processes(node, "ray") for node in NODES), 30)

    stored = set(rows_of(bench.out).index)
    assert 2 <= len(stored) < 60
    bench.executed()
    bench.set_faults(hold=59)
    second = slurm.submit(cores=2, flags="--workers 1")
    steps = f"scontrol show step {second}"
    slurm.wait_while_running(second, lambda: slurm.run(f"{steps} || true").count("Name=ray") == 2)
    assert re.findall(r"CPUs=(\d+) Tasks=1 Name=ray", slurm.run(steps)) == ["2", "2"]
    bench.set_faults()
    assert slurm.outcome(second) == "COMPLETED", slurm.log(second)
    assert bench.executed() == sorted(set(rows_of(bench.out).index) - stored)
    assert "Test AUC" in slurm.log(second)
    bench.assert_complete()
