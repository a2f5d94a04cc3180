"""How many packs a second one driver can take, from many workers whose trials only sleep.

Each worker needs about 0.5 GB. The clock starts once all of them have begun a trial.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import sweeps
from benchmarks.measure import print_header, print_row

PACKS, SLEEP = 1000, 0.1
SLEEPER = """
import os, time
import numpy as np
import hybrid

class Sleeper:
    def fit(self, bags, labels):
        if os.getpid() != {driver}:
            open(f"{gate}/{{os.getpid()}}", "w").close()
            while len(os.listdir("{gate}")) < {workers}:
                time.sleep(0.5)
            time.sleep({sleep})
        return self

    def predict_proba(self, bags):
        return np.full((len(bags), 2), 0.5)

@hybrid.register_estimator("sleeper_{workers}")
def sleeper():
    return Sleeper()
"""


def measure(workers: int, folder: Path) -> tuple[float, float]:
    """Packs a second, and the driver's CPU seconds for each."""
    (gate := folder / "gate").mkdir()
    code = SLEEPER.format(driver=os.getpid(), gate=gate, workers=workers, sleep=SLEEP)
    (folder / "sleeper.py").write_text(code)
    bags = np.arange(40) // 2
    table = pd.DataFrame({"bag": bags, "label": bags % 2, "f": np.sin(np.arange(40))})
    table.to_csv(folder / "bags.csv", index=False)
    study = {
        "plugins": [folder / "sleeper.py"],
        "datasets": [folder / "bags.csv"],
        "splits": {"repeats": PACKS},
        "grid": [{"method": f"sleeper_{workers}"}],
    }

    def stored() -> int:
        return len(list(folder.glob("out/results/*")))

    def reading_once(condition: Callable[[], bool]) -> tuple[int, float, float]:
        while not condition() and gate.exists():
            time.sleep(0.5)
        return stored(), time.monotonic(), time.process_time()

    with ThreadPoolExecutor(1) as observer:
        first = observer.submit(reading_once, lambda: len(list(gate.glob("*"))) >= workers)
        last = observer.submit(reading_once, lambda: stored() >= PACKS - 2 * workers)
        try:
            sweeps.run(study, folder / "out", workers=workers, pack_size=1, quiet=True)
        finally:
            gate.rename(folder / "closed")  # which ends the observer
    packs, seconds, used = np.subtract(last.result(), first.result())
    return packs / seconds, used / packs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workers", nargs="*", type=int, default=[8, 32])
    counts = parser.parse_args().workers
    print_header("Workers", "Packs offered per second", "Packs taken", "Driver CPU per pack")
    for workers in counts:
        with tempfile.TemporaryDirectory() as folder:
            rate, used = measure(workers, Path(folder))
        print_row([workers, f"{workers / SLEEP:.0f}", f"{rate:.1f}", f"{1000 * used:.0f} ms"])


if __name__ == "__main__":
    main()
