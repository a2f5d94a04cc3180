"""Stores for tests: filled in this process as the undisturbed reference, or by the real command."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import tomli_w

import sweeps

FAULTS = Path(__file__).with_name("faults")
COMMAND = [sys.executable, "-m", "sweeps"]
NUMBERS = ["dataset", "settings", "split_seed", "fold", "status", "train_ce", "test_ce", "test_auc"]
# These differ between like runs.
VARYING = ["seconds", "cpu_seconds", "training_seconds", "worker", "hardware", "versions"]


def small_study(repeats=6, **grid):
    grid = {"method": "hdgm", "alpha": [0.5, 1.0], "steps": 40, **grid}
    return {"name": "small", "datasets": ["digits"], "splits": {"repeats": repeats}, "grid": [grid]}


def fill(study, out, pack_size=None):
    assert sweeps.run(study, out, workers=0, pack_size=pack_size, quiet=True).complete
    return out


def rows_of(out):
    return pd.read_parquet(f"{out}/results").set_index("trial_id").sort_index()


def hosts(out):
    stored = any(out.glob("results/*"))
    return set(rows_of(out)["worker"].str.partition(":")[0]) if stored else set()


def assert_undisturbed(out, reference):
    """Exactly one row for each trial, with the very numbers of the reference."""
    pd.testing.assert_frame_equal(
        rows_of(out)[NUMBERS], rows_of(reference)[NUMBERS], check_exact=True
    )


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return result


class Bench:
    """A folder in which the real command runs a study, with faults on request."""

    def __init__(self, folder):
        self.folder, self.out, self.study = folder, folder / "out", folder / "study.toml"
        # The command must run this checkout, whichever one the environment has installed.
        path = os.pathsep.join(map(str, (FAULTS, Path(sweeps.__file__).parents[1])))
        self.environment = {**os.environ, "FAULTS": str(folder), "PYTHONPATH": path}
        self.write_study(small_study())

    def write_study(self, study):
        self.study.write_text(tomli_w.dumps(study))

    def set_faults(self, **faults):
        (self.folder / "next.json").write_text(json.dumps(faults))
        (self.folder / "next.json").replace(self.folder / "faults.json")

    def command(self, *flags):
        return [*COMMAND, "run", str(self.study), "--out", str(self.out), "--workers", "2", *flags]

    def start(self, *flags, prefix=()):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [*prefix, *self.command(*flags)]
        return subprocess.Popen(
            command, env=self.environment, cwd=self.folder, start_new_session=True, **pipes
        )

    def run(self, *flags, prefix=()):
        return finish(self.start(*flags, prefix=prefix))

    def files(self):
        return sorted(self.out.glob("results/*.parquet"))

    def executed(self):
        """The trials that workers have trained since the last call."""
        log = self.folder / "executed.txt"
        ids = log.read_text().split() if log.exists() else []
        log.unlink(missing_ok=True)
        return sorted(ids)

    def assert_complete(self):
        assert_undisturbed(self.out, fill(self.study, self.folder / f"reference-{time.time_ns()}"))


def finish(process):
    out, err = process.communicate(timeout=400)
    assert "Traceback" not in err, err
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)
