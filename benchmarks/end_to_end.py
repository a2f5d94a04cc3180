"""A slice of thesis-hdgm through Ray Tune: one plain trial a Tune trial, against packs.

Start-up is set aside: each clock runs from the first trial's start to the last one's end.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd
from ray import tune

import sweeps
from benchmarks.measure import print_header, print_row
from hybrid import Splits, load_dataset
from hybrid.environment import environment
from hybrid.learners.registry import resolve
from hybrid.training.job import Compute, Job
from sweeps.execute.ray.scratch import scratch_folder
from sweeps.execute.ray.session import ray_session
from tests.plain import PlainRun, member_for

SETS = ["musk2", "fox", "tiger", "musk1"]
GRID: dict[str, list[Any]] = {"alpha": [1.0, 0.5], "xi": [5, 10, 15], "scaling": ["none"]}


def usual() -> float:
    """Trials a second, with two workers and reused actors."""

    def trial(config: dict[str, Any], datasets: dict[str, Any]) -> None:
        data, settings = datasets[config["data"]], resolve({k: config[k] for k in GRID})
        rows = Splits(stratify=False).split(data.labels, 0).train
        run = PlainRun(
            member_for(Job(settings, data.bags, data.labels, rows, data.task), Compute())
        )
        started = time.time()
        run.advance(settings["steps"])
        tune.report({"started": started, "ended": time.time()})

    datasets = {name: load_dataset(name) for name in SETS}
    space = {key: tune.grid_search(values) for key, values in {**GRID, "data": SETS}.items()}
    quiet = environment(RAY_AIR_NEW_OUTPUT="0", TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1")
    with scratch_folder() as scratch, ray_session(None, 2, scratch, 10**7), quiet:
        results = tune.Tuner(
            tune.with_parameters(trial, datasets=datasets),
            param_space=space,
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(storage_path=scratch, verbose=0),
        ).fit()
        frame = pd.DataFrame([result.metrics for result in results])
    if frame["pid"].nunique() < 2:
        raise RuntimeError("Tune used one actor, which would flatter the comparison.")
    return float(len(frame) / (frame["ended"].max() - frame["started"].min()))


def packed(workers: int, splits: int) -> float:
    study = {
        "datasets": SETS,
        "splits": {"repeats": splits * workers, "stratify": False},
        "grid": [GRID],
    }
    with tempfile.TemporaryDirectory() as out:
        trials = sweeps.run(study, out, workers=workers, quiet=True).stored
        ends = {path: path.stat().st_mtime for path in Path(out, "results").iterdir()}
        starts = [end - pd.read_parquet(path)["seconds"].sum() for path, end in ends.items()]
    return float(trials / (max(ends.values()) - min(starts)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=100, help="for each worker; about 3 s each")
    splits = parser.parse_args().splits
    print_header("Approach", "Trials per second", "Against the usual", "Against one worker")
    on_two, on_one, base = packed(2, splits), packed(1, splits), usual()
    print_row(["The usual, 2 workers", f"{base:.2f}", "1×", "–"])
    for name, rate in (("Packs, 1 worker", on_one), ("Packs, 2 workers", on_two)):
        print_row([name, f"{rate:.2f}", f"{rate / base:.1f}×", f"{rate / on_one:.2f}×"])


if __name__ == "__main__":
    main()
