"""Faults in a real local run. After each, the store ends as that of an undisturbed run."""

import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

import sweeps
from tests.catalogue import long_frame
from tests.stores import COMMAND, assert_undisturbed, fill, finish, rows_of, small_study, wait_for

pytestmark = pytest.mark.slow


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_driver_that_is_stopped_in_every_way_loses_nothing_and_leaves_nothing(bench):
    bench.write_study(small_study(repeats=12, alpha=0.5))
    for hold, stop, status in ((2, signal.SIGINT, 130), (5, signal.SIGTERM, 130), (0, None, -9)):
        # The held pack occupies the only worker, so the run can't finish before it is stopped.
        bench.set_faults(hold=hold) if stop else bench.set_faults(delay=0.5, kill_at=3)
        before, driver = len(bench.files()), bench.start("--pack-size", "1", "--workers", "1")
        wait_for(lambda before=before, hold=hold: len(bench.files()) >= max(hold, before + 1))
        started = psutil.Process(driver.pid).children(recursive=True)
        words = " ".join(
            word for process in started if is_running(process) for word in process.cmdline()
        )
        scratch = Path(re.search(r"(/[^ =]+/hybrid-mil-\w+)/session_", words)[1])
        assert scratch.is_dir() and len(started) > 3
        if stop == signal.SIGINT:
            assert_a_live_run_is_partial_and_exclusive(bench)
            os.killpg(driver.pid, stop)  # as a terminal sends it
        elif stop:
            assert {p.nice() for p in started if is_running(p)} == {os.nice(0)}
            for process in [driver, *filter(is_running, started), driver]:
                process.send_signal(stop)  # to all, as Slurm does, and twice, as `timeout` does
        done = finish(driver)
        assert done.returncode == status and "GCS" not in done.stderr
        wait_for(
            lambda s=started, folder=scratch: not folder.exists() and not any(map(is_running, s)),
            60,
        )
    assert len(list(bench.out.glob(".*.partial"))) == 1

    stored = set(rows_of(bench.out).index)
    assert len(stored) == 7
    bench.set_faults()
    bench.executed()
    assert bench.run("--workers", "0").returncode == 0
    assert bench.executed() == sorted(set(rows_of(bench.out).index) - stored)
    assert not list(bench.out.glob(".*.partial"))
    bench.assert_complete()


def assert_a_live_run_is_partial_and_exclusive(bench):
    assert "12 trials wanted, 2 stored, 10 left (partial)" in str(sweeps.status(bench.out))
    assert "partial: 2 of 12" in sweeps.write_report(bench.out, figures=False).read_text()
    second = bench.run()
    assert second.returncode == 2 and "another run is using" in second.stderr


def test_failing_packs_spare_the_others_and_are_retried(bench):
    bench.write_study(small_study(alpha=0.5))
    bench.set_faults(dies_once=0, dies_idle=True, raises=2, dies=4)
    done = bench.run("--pack-size", "1")
    assert done.returncode == 1 and "raylet" not in done.stdout + done.stderr
    assert (bench.folder / "died").exists() and (bench.folder / "died-idle").exists()
    assert sorted(rows_of(bench.out)["split_seed"]) == [0, 1, 3, 5]
    status = str(sweeps.status(bench.out))
    assert "MemoryError: no room for this pack" in status and "worker died" in status

    bench.set_faults()
    assert bench.run("--workers", "0").returncode == 0
    assert not sweeps.status(bench.out).failures
    bench.assert_complete()


def test_damaged_files_and_edited_data_are_kept_but_never_used(bench):
    data = long_frame()
    data.to_csv(bench.folder / "bags.csv", index=False)
    bench.write_study(small_study(3) | {"datasets": ["digits", "bags.csv"]})
    fill(bench.study, bench.out, pack_size=3)
    cut = next(path for path in bench.files() if b"digits" in path.read_bytes())
    cut.write_bytes(stump := cut.read_bytes()[:-20])
    data.to_parquet(bench.out / "results/foreign.parquet")
    data.assign(f1=data["f1"] + 1).to_csv(bench.folder / "bags.csv", index=False)

    done = bench.run("--workers", "0")
    assert done.returncode == 0 and len(bench.executed()) == 3 + 6
    assert all(text in done.stderr for text in (cut.name, "foreign.parquet", "bags has changed"))
    assert (bench.out / "set-aside" / cut.name).read_bytes() == stump
    assert (bench.out / "set-aside/foreign.parquet").exists()
    bench.assert_complete()

    data.to_csv(bench.folder / "bags.csv", index=False)
    assert bench.run().returncode == 0 and not bench.executed()
    bench.assert_complete()


def test_a_full_or_read_only_disk_stops_the_run_clearly(bench):
    if subprocess.run("unshare --mount true", shell=True, capture_output=True).returncode:
        pytest.skip("mount namespaces are not allowed here")
    run, command = (
        shlex.join(bench.command("--pack-size", "2", "--workers", "0")),
        shlex.join(COMMAND),
    )
    script = f"""
        mkdir out && mount -t tmpfs -o ro,size=64k none out
        {run} 2>read-only.txt; echo $? >>codes
        mount -o remount,rw out
        {run} 2>full.txt; echo $? >>codes; ls out/results >kept
        mount -o remount,size=9m out
        {run}; echo $? >>codes; cp -r out copy
        cat /dev/zero >out/filler
        {command} report out 2>>full.txt; echo $? >>codes
        {command} fit digits --method bag_trees --out out/model 2>>full.txt; echo $? >>codes
    """
    subprocess.run(["unshare", "--mount", "sh", "-c", script], cwd=bench.folder, check=True)
    codes, read_only, full, kept = (
        (bench.folder / n).read_text() for n in ("codes", "read-only.txt", "full.txt", "kept")
    )
    assert codes.split() == ["2", "1", "0", "1", "1"] and 0 < len(kept.split()) < 6
    assert "Read-only file system" in read_only and full.count("No space left") == 3
    assert "Traceback" not in read_only + full
    assert_undisturbed(bench.folder / "copy", fill(bench.study, bench.folder / "reference"))
