"""Runs on a real local Ray."""

import ipaddress
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

import sweeps
from sweeps.cli import main
from tests.stores import COMMAND, assert_undisturbed, fill, rows_of, small_study, wait_for


def test_a_study_runs_on_both_workers_quietly_and_only_what_is_missing(bench):
    bench.set_faults(hold=0)
    first = bench.start("--pack-size", "3")
    wait_for(bench.files)  # while one worker is held, only the other can have written this
    bench.set_faults()
    out, err = first.communicate(timeout=300)
    assert first.returncode == 0
    bench.assert_complete()
    rows = rows_of(bench.out)
    assert rows["worker"].nunique() == 2
    auc = 100 * rows.loc[rows["alpha"] == 0.5, "test_auc"]
    assert re.search(rf"HDGM α=0.5 +{auc.mean():.1f} ± {auc.std():.1f} \(n=6\)", out)
    assert out.startswith("Test AUC") and "the generative term of HDGM" in out
    assert all(
        re.match(r"small: |\d+/12 trials, \d+% of the work, .* gone|For the full report|$", line)
        for line in err.splitlines()
    ), err

    bench.executed()
    assert (bench.run().stdout, bench.executed()) == (out, [])

    bench.write_study(small_study(repeats=7, alpha=[0.5, 1.0, 0.2]))
    assert "21 trials wanted, 12 stored, 9 left" in bench.run("--dry-run").stdout
    assert bench.run("--pack-size", "1", "--workers", "1").returncode == 0
    assert bench.executed() == sorted(set(rows_of(bench.out).index) - set(rows.index))
    assert len(bench.files()) == 4 + 9
    bench.assert_complete()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_local_ray_listens_on_loopback_and_connects_nowhere_else(bench):
    trace = bench.folder / "trace"
    calls = "trace=bind,connect,listen,sendto,sendmmsg"
    assert (
        bench.run(
            prefix=["strace", "-f", "--seccomp-bpf", "-yy", "-e", calls, "-o", str(trace)]
        ).returncode
        == 0
    )
    lines = trace.read_text().splitlines()
    address = r'(?:inet_addr\(|AF_INET6, )"([^"]+)"'
    contacted = {a for line in lines if " bind(" not in line for a in re.findall(address, line)}
    listening = {
        a for line in lines for a in re.findall(r"listen\(\d+<TCP(?:v6)?:\[\[?(.*?)\]?:\d+\]", line)
    }
    assert contacted and listening
    for host in contacted | listening:
        assert ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback, host


@pytest.mark.slow
def test_from_python_it_runs_and_leaves_the_process_as_it_was(tmp_path):
    script = f"""
import os, signal, sweeps, ray
variables = lambda: [os.environ.get(name) for name in ("http_proxy", "PYTHONBREAKPOINT")]
signals = lambda: (signal.getsignal(signal.SIGTERM), signal.pthread_sigmask(signal.SIG_BLOCK, []))
watched = lambda: (variables(), signals(), os.getcwd())
before = watched()
status = sweeps.run({small_study(2)!r}, "out", workers=1, quiet=True)
print(status.complete, status.stored, watched() == before, ray.is_initialized())
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("True 4 True False\n", "")


@pytest.mark.slow
def test_results_can_live_in_s3(s3, bench, capsys, monkeypatch):
    bench.out, bench.environment = (
        s3,
        bench.environment | {k: v for k, v in os.environ.items() if k.startswith("AWS_")},
    )
    fill(small_study(3), s3)
    assert bench.run().returncode == 0
    assert len(bench.executed()) == 6
    assert sweeps.export(s3, bench.folder / "copy").complete
    assert_undisturbed(bench.folder / "copy", fill(bench.study, bench.folder / "reference"))
    assert main(["status", s3, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["stored"] == 12
    assert "n=6" in sweeps.write_report(s3, bench.folder / "report", figures=False).read_text()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert subprocess.run([*COMMAND, "status", s3], capture_output=True).returncode == 2
