"""The trainer against the plain loop, its torch engine and the matrix products alone, on one core.

Needs no Ray. The contenders take turns, so a machine whose speed drifts affects them alike. The
trainer is timed on whole packs, set-up included; the others on their steps alone.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks.measure import added_megabytes, print_header, print_row
from hybrid import Splits, load_dataset
from hybrid.learners.registry import resolve
from hybrid.nn.engine import TorchRun, shape_of
from hybrid.training.job import Compute, Job
from hybrid.training.learner import fit_pack
from tests.plain import PlainRun, member_for

Step = Callable[[], int]  # does some training, and returns how many steps of one trial that was
PACK, VAE_PACK, STEPS, ROUNDS, SLICE = 48, 6, 500, 3, 0.4


def pack_of(name: str, settings: list[dict[str, Any]], splits: int = 1) -> list[Job]:
    data = load_dataset(name)
    trains = [Splits(stratify=False).split(data.labels, seed).train for seed in range(splits)]
    return [
        Job(
            resolve({"steps": STEPS, **one}),
            data.bags,
            data.labels,
            trains[n % splits],
            data.task,
            n,
        )
        for n, one in enumerate(settings)
    ]


def cases(names: list[str]) -> Iterator[tuple[str, list[Job]]]:
    def alphas(scaling: str) -> list[dict[str, Any]]:
        return [{"alpha": (1.0, 0.5)[n % 2], "scaling": scaling} for n in range(PACK)]

    vae = {"method": "hybrid_vae", "beta": 1000, "nu": 1e10, "scaling": "none"}
    for name in names:
        yield f"{name}, D and HDGM", pack_of(name, alphas("none"))
        yield f"{name}, standardised, 48 splits", pack_of(name, alphas("standard"), splits=PACK)
        yield f"{name}, hybrid VAE", pack_of(name, [vae] * VAE_PACK)
    widths = [one | {"xi": n // 2 + 1} for n, one in enumerate(alphas("none")[:40])]
    yield "fox, ξ from 1 to 20", pack_of("fox", widths)
    yield "fox, one trial", pack_of("fox", alphas("none")[1:2])
    yield "protein, standardised", pack_of("protein", alphas("standard")[:12])


def trainer(jobs: list[Job], compute: Compute) -> Step:
    return lambda: len(fit_pack(jobs, compute)) * jobs[0].settings["steps"]


def plain(jobs: list[Job], compute: Compute) -> Step:
    """One run for each distinct setting, in turn, always on the CPU."""
    runs = [PlainRun(member_for(job, Compute())) for job in {j.settings: j for j in jobs}.values()]

    def step() -> int:
        for run in runs:
            run.advance(5)
        return 5 * len(runs)

    return step


def on_torch(jobs: list[Job], compute: Compute) -> Step:
    stacks = defaultdict(list)
    for member in (member_for(job, compute) for job in jobs):
        stacks[shape_of(member)].append(member)
    runs = list(map(TorchRun, stacks.values()))

    def step() -> int:
        for run in runs:
            run.advance(1)
        runs[-1].weights(0)  # waits for a GPU
        return len(jobs)

    return step


def products(jobs: list[Job], compute: Compute) -> Step:
    """The two products with the data, by BLAS, for the whole pack, less all-zero columns."""
    values = member_for(jobs[0], Compute()).batch(0).dense.instances
    x = torch.tensor(values[:, values.any(axis=0)])
    width = sum(j.settings["xi"] + 2 * j.settings.values.get("hidden", 0) for j in jobs)
    weight, hidden = torch.randn(x.shape[1], width), torch.empty(len(x), width)
    gradient = torch.empty_like(weight)

    def step() -> int:
        torch.mm(x, weight, out=hidden)
        torch.mm(x.T, hidden, out=gradient)
        return len(jobs)

    return step


CONTENDERS = {
    "Plain loop": plain,
    "This trainer": trainer,
    "Its torch engine": on_torch,
    "Products alone": products,
}


def seconds_a_step(step: Step) -> float:
    started, done = time.perf_counter(), 0
    while time.perf_counter() - started < SLICE:
        done += step()
    return (time.perf_counter() - started) / done


def measure(jobs: list[Job], compute: Compute) -> list[str]:
    chosen = list(CONTENDERS.values())
    brief = [replace(job, settings=job.settings.with_values(steps=2)) for job in jobs]

    def warm_up(make: Any) -> None:
        make(brief, compute)()

    for make in chosen:
        warm_up(make)
    memory = {make: added_megabytes(partial(warm_up, make)) for make in chosen}
    steps = {make: make(jobs, compute) for make in chosen}
    rounds = [{make: seconds_a_step(step) for make, step in steps.items()} for _ in range(ROUNDS)]
    cost = {make: float(np.mean([times[make] for times in rounds])) for make in chosen}
    speeds = {make: f"{cost[plain] / cost[make]:.1f}×" for make in chosen}
    speeds[plain] = f"{1000 * cost[plain]:.1f} ms"
    return [f"{speeds[m]}, {memory[m]:.0f} MB" for m in chosen]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["musk1", "fox", "tiger", "musk2"])
    parser.add_argument("--device", default="cpu", help="of this trainer and its torch engine")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    threadpool_limits(1)
    print_header("Pack", *CONTENDERS, device=arguments.device)
    for name, jobs in cases(arguments.sets):
        print_row([name, *measure(jobs, Compute(arguments.device))])


if __name__ == "__main__":
    main()
