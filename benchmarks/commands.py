"""The default study on BRCA, and `predict` on Fox, by this code and by any other version's."""

import argparse
import resource
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.cohorts import data_sets
from benchmarks.measure import ROOT, command, print_header, print_row

_PREDICTIONS = 7


def default_study(code: Path, cohorts: Path, splits: int) -> tuple[float, float, str]:
    """Give its seconds on all cores, its trials' CPU seconds, and its best mean AUC."""
    brca = data_sets(cohorts)["BRCA"]
    with tempfile.TemporaryDirectory() as folder:
        (chosen := Path(folder, "splits")).mkdir()
        for number in range(splits):
            shutil.copy(brca["split_files"] / f"splits_{number}.csv", chosen)
        flags = [f"--labels={brca['labels']}", f"--label-column={brca['label_column']}"]
        flags += ["--classes=IDC,ILC", f"--split-files={chosen}", "--out=out"]
        started = time.perf_counter()
        command(code, folder, "run", str(brca["path"]), *flags)
        seconds, rows = time.perf_counter() - started, pd.read_parquet(Path(folder, "out/results"))
    means = rows.groupby(["method", "settings"])["test_auc"].mean()
    return seconds, rows["cpu_seconds"].sum(), f"{100 * means.max():.1f} ({means.idxmax()[0]})"


def _cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def predictions(versions: list[Path]) -> list[float]:
    """Give each version's median CPU seconds, with a default model of its own. They take turns."""
    times: list[list[float]] = [[] for _ in versions]
    with tempfile.TemporaryDirectory() as folder:
        for number, code in enumerate(versions):
            command(code, folder, "fit", "fox", f"--out={number}.model")
        for _ in range(_PREDICTIONS):
            for number, code in enumerate(versions):
                before = _cpu_seconds()
                command(code, folder, "predict", f"{number}.model", "fox", "--out=fox.csv")
                times[number].append(_cpu_seconds() - before)
    return list(map(statistics.median, times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("others", type=Path, nargs="*", help="folders with other versions' source")
    parser.add_argument("--cohorts", type=Path, help="as for benchmarks.cohorts; adds the study")
    parser.add_argument("--splits", type=int, default=10, choices=range(3, 11), help="of BRCA's")
    arguments = parser.parse_args()
    versions = [ROOT, *arguments.others]

    def print_times(title: str, seconds: list[float]) -> None:
        ours, *theirs = seconds
        print_row([title, f"{ours:.3g} s", *(f"{one:.3g} s ({one / ours:.2f}×)" for one in theirs)])

    print_header("Command", "This version", *map(str, arguments.others))
    print_times("`predict` on Fox, CPU time", predictions(versions))
    if arguments.cohorts:
        runs = [
            default_study(code, arguments.cohorts.absolute(), arguments.splits) for code in versions
        ]
        print_times("The default study on BRCA", [run[0] for run in runs])
        print_times("Its trials' CPU time", [run[1] for run in runs])
        print_row(["Its best AUC", *(run[2] for run in runs)])


if __name__ == "__main__":
    main()
