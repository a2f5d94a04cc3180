"""Where a compiled step's time goes: each kernel's share, timed in its place in the step."""

import argparse
import re
import time
from collections import Counter
from collections.abc import Callable

import numpy as np
import torch

from benchmarks.cases import SETS, STEPS, cases
from hybrid.engines.kernels.run import KernelRun
from hybrid.engines.kernels.tape import Call, Tape
from hybrid.training.job import Compute, Job
from tests.plain import member_for

ROUNDS = 40


def _name(call: Call, features: int) -> str:
    on_data = any(
        getattr(array, "ndim", 0) == 3 and array.shape[1] >= features for array in call.arguments
    )
    name = call.function.__name__.strip("_")
    return f"{name} with the data" if on_data else name


def microseconds(job: Job) -> Counter[str]:
    """Of a step in the middle of training."""
    run = KernelRun(member_for(job.visible(), Compute()))
    run.advance(STEPS // 2)
    step = run.kept[0]
    parts: list[Callable[[], object]] = [Tape([call]).play for call in step.tape.calls]
    names = [_name(call, len(run.columns.used)) for call in step.tape.calls]
    idle = Tape(step.tape.calls[:1])
    parts += [lambda: run.member.draw(step.sizes), lambda: idle.play(0), lambda: idle.play(0)]
    times = np.empty((ROUNDS, len(parts)))
    for round_, number in np.ndindex(times.shape):
        started = time.perf_counter()
        parts[number]()
        times[round_, number] = time.perf_counter() - started
    # The first idle call only brings Python back into the cache.
    *each, _, overhead = 1e6 * np.quantile(times, 0.2, axis=0)
    spent: Counter[str] = Counter()
    for name, duration in zip([*names, "random numbers"], each, strict=True):
        spent[name] += duration - overhead
    return spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", help="a regular expression for the names of the trainer's rows")
    parser.add_argument("--sets", nargs="+", default=SETS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    for case in (case for case in cases() if re.search(arguments.only, case.name)):
        for dataset in arguments.sets:
            spent = microseconds(case.pack(dataset)[0])
            largest = ", ".join(
                f"{name} {duration:.0f}" for name, duration in spent.most_common(14)
            )
            print(f"{case.name}, {dataset}: {spent.total():.0f} µs. {largest}")


if __name__ == "__main__":
    main()
