"""Time and memory of 20 passes over up to a million instances of 128 features, on one core."""

import math
import time
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measure import added_megabytes, print_header, print_row
from hybrid import BagClassifier, Bags

FEATURES, LARGEST, USUAL, PASSES = 128, 50_000, 100, 20


def make_bags(instances: int) -> Bags:
    sizes = np.array([LARGEST] + [USUAL] * ((instances - LARGEST) // USUAL))
    return Bags.of(
        np.random.default_rng(0).standard_normal((instances, FEATURES), np.float32), sizes
    )


def fit_and_predict(bags: Bags, passes: int = PASSES) -> None:
    batches = math.ceil(len(bags.instances) / BagClassifier("hdgm").get_params()["batch_instances"])
    model = BagClassifier("hdgm", steps=passes * batches)
    model.fit(bags, np.arange(len(bags)) % 2).predict(bags)


def main() -> None:
    fit_and_predict(make_bags(2 * LARGEST), 1)
    threadpool_limits(1)
    print_header(
        "Instances", "Their size", "Time", "Against the first", "Added memory", "Against the first"
    )
    first: tuple[float, float] | None = None
    for instances in (100_000, 300_000, 1_000_000):
        bags, started = make_bags(instances), time.process_time()
        memory = added_megabytes(partial(fit_and_predict, bags))
        seconds = time.process_time() - started
        first = first or (seconds, memory)
        size = f"{bags.instances.nbytes / 2**20:.0f} MB"
        growth = f"{seconds / first[0]:.1f}×", f"{memory / first[1]:.1f}×"
        print_row(
            [f"{instances:,}", size, f"{seconds:.1f} s", growth[0], f"{memory:.0f} MB", growth[1]]
        )


if __name__ == "__main__":
    main()
