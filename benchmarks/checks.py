"""What the checks add to `inspect`, and how the search for near copies grows with the bags."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import print_header, print_row
from hybrid.checks.copies import Likeness, copy_pairs
from hybrid.checks.excerpt import Excerpt
from hybrid.samples.bags import Bags

SIZE, REPEATS = 10, 5
TABLES = (
    (1000, 100, ".csv"),
    (10_000, 100, ".csv"),
    (10_000, 100, ".parquet"),
    (50_000, 10, ".csv"),
)
# Both times come from one process, so a change in the machine's speed cancels out.
INSPECT = """
import sys, time, hybrid.loading, sweeps.__main__
def timed(*arguments, checked=hybrid.loading.checked):
    started = time.perf_counter()
    data = checked(*arguments)
    print(time.perf_counter() - started, flush=True)
    return data
hybrid.loading.checked = timed
sys.exit(sweeps.__main__.command())
"""


def write_table(path: Path, bags: int, features: int) -> None:
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(bags * SIZE, features)).round(4)).add_prefix("f")
    owners = np.repeat(np.arange(bags), SIZE)
    table = table.assign(bag=[f"b{number}" for number in owners], label=owners % 2)
    (table.to_csv if path.suffix == ".csv" else table.to_parquet)(path, index=False)


def inspect_seconds(path: Path) -> tuple[float, float]:
    """Of all but the checks, and of the checks."""
    started = time.perf_counter()
    command = [sys.executable, "-c", INSPECT, "inspect", str(path)]
    checking = float(subprocess.run(command, check=True, capture_output=True).stdout.split()[0])
    return time.perf_counter() - started - checking, checking


def inspecting() -> None:
    print_header("Table", "Seconds without the checks", "Seconds of checks", "Added")
    with tempfile.TemporaryDirectory() as folder:
        for bags, features, ending in TABLES:
            write_table(path := Path(folder, f"bags{ending}"), bags, features)
            rest, checking = np.mean([inspect_seconds(path) for _ in range(REPEATS)], axis=0)
            name = f"{bags:,} bags × {features} features, {ending}"
            print_row([name, f"{rest:.2f}", f"{checking:.2f}", f"{checking / rest:.0%}"])


def search_seconds(count: int) -> float:
    """One bag in a hundred is a copy in float16, and all of those must be found."""
    values = np.random.default_rng(0).standard_normal((count, SIZE, 32), np.float32)
    values[1::100] = values[::100].astype(np.float16)
    bags, started = Bags.of(np.concatenate(values), np.full(count, SIZE)), time.process_time()
    likeness = Likeness.of(Excerpt.of(bags, np.zeros(count, int)), count)
    first, second = copy_pairs(bags, likeness, likeness.sketches(bags))
    seconds = time.process_time() - started
    assert sorted(first[first < second]) == list(range(0, count, 100))
    return seconds


def searching() -> None:
    print_header("Bags", "CPU seconds to find the near copies", "Ratio")
    few, many = (min(search_seconds(n) for _ in range(REPEATS)) for n in (10_000, 100_000))
    print_row(["10,000", f"{few:.2f}", "1"])
    print_row(["100,000", f"{many:.2f}", f"{many / few:.1f}"])


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    inspecting()
    searching()
