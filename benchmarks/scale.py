"""The driver's cost in studies of 20,000 and 200,000 one-step trials on 20 tiny bags."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import peak_megabytes, print_header, print_row
from sweeps.plan.packs import MOST_TRIALS

SPLITS = 1000


def measure(trials: int) -> list[str]:
    import sweeps.execute.ray.executor  # so that importing Ray isn't counted

    with tempfile.TemporaryDirectory() as folder:
        bags, out = np.arange(40) // 2, Path(folder, "out")
        table = pd.DataFrame({"bag": bags, "label": bags % 2, "f": np.sin(np.arange(40))})
        table.to_csv(Path(folder, "bags.csv"), index=False)
        grid = {"alpha": np.linspace(0, 1, trials // SPLITS).tolist(), "steps": 1}
        study = {"datasets": [f"{folder}/bags.csv"], "splits": {"repeats": SPLITS}, "grid": [grid]}

        started = time.process_time()
        status = sweeps.run(study, out, workers=2, pack_size=MOST_TRIALS, quiet=True)
        driver, memory = time.process_time() - started, peak_megabytes()
        packs = len(list(Path(out, "results").iterdir()))
        started = time.perf_counter()
        sweeps.run(study, out, quiet=True)
        resumed = time.perf_counter()
        sweeps.write_report(out)
        reported = time.perf_counter()
    return [
        f"{status.stored:,}",
        f"{1e6 * driver / trials:.0f} µs",
        f"{1e3 * driver / packs:.0f} ms",
        f"{memory:.0f} MB",
        f"{resumed - started:.1f} s",
        f"{reported - resumed:.1f} s",
        f"{peak_megabytes():.0f} MB",
    ]


def main() -> None:
    print_header(
        "Trials",
        "Driver CPU per trial",
        "Per pack",
        "Driver's peak",
        "Resume",
        "Report",
        "Peak with report",
    )
    for trials in (20_000, 200_000):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            print_row(fresh.submit(measure, trials).result())


if __name__ == "__main__":
    main()
