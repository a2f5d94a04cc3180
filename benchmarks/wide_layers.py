"""Our products against BLAS, by width: the time of a whole step of depth 2, on one core."""

import timeit
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks.measure import print_header, print_row
from hybrid import Bags
from hybrid.engines.kernels import layers
from hybrid.engines.kernels.run import KernelRun
from hybrid.learners.registry import resolve
from hybrid.tasks import Classification
from hybrid.training.job import Compute, Job
from tests.plain import member_for

WIDTHS, BAGS, BAG_SIZE = (16, 32, 64, 128, 256, 512), 100, 30


def blas_against_ours(bags: Bags, width: int) -> float:
    rows = np.arange(BAGS)
    job = Job(
        resolve({"method": "hdgm", "xi": width, "depth": 2}),
        bags,
        rows % 2,
        rows,
        Classification(2),
    )
    steps = []
    for takes_blas in (False, True):
        with patch.object(layers, "is_wide", return_value=takes_blas):
            steps.append(partial(KernelRun(member_for(job, Compute())).advance, 1))
    times = np.array([[timeit.timeit(step, number=2) for step in steps] for _ in range(11)])
    return float(np.median(times[:, 0] / times[:, 1]))


def main() -> None:
    torch.set_num_threads(1)
    threadpool_limits(1)
    print("The speed with BLAS against that with our products.")
    print_header("Features", *(f"ξ = {width}" for width in WIDTHS))
    for features in (30, 166, 1024, 4096):
        values = np.random.default_rng(0).standard_normal((BAGS * BAG_SIZE, features), np.float32)
        bags = Bags.of(values, np.full(BAGS, BAG_SIZE))
        print_row([features, *(f"{blas_against_ours(bags, width):.2f}" for width in WIDTHS)])


if __name__ == "__main__":
    main()
