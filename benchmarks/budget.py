"""How long `run DATA --budget` really takes on a table, on slides and on sparse molecules."""

import argparse
import json
import tempfile
import time
from pathlib import Path

from benchmarks.cohorts import data_sets
from benchmarks.measure import ROOT, command, print_header, print_row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohorts", type=Path, help="as for benchmarks.cohorts")
    parser.add_argument("--seconds", type=int, default=600)
    arguments = parser.parse_args()
    sets = data_sets(arguments.cohorts.absolute())
    print_header("Data", "Settings", "Trials", "Time", "Share of the budget")
    for name, options in {"Fox": {"path": "fox"}, "KIRC": sets["KIRC"], "pKi": sets["pKi"]}.items():
        path = options.pop("path")
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            command(
                ROOT, folder, "run", str(path), *flags, f"--budget={arguments.seconds}s", "--out=o"
            )
            seconds = time.perf_counter() - started
            settings = len(json.loads(Path(folder, "o/study.json").read_text())["cells"])
            trials = json.loads(command(ROOT, folder, "status", "o", "--json"))["stored"]
        print_row(
            [name, settings, trials, f"{seconds:.0f} s", f"{seconds / arguments.seconds:.2f}"]
        )


if __name__ == "__main__":
    main()
