"""The trainer against the plain loop of the same model, on one core. Needs no Ray.

A cell is the trainer's speed against the plain loop, then in brackets that of the matrix products
alone. The contenders take turns, so a machine whose speed drifts affects them alike. The trainer is
timed on whole packs, set-up included; the others on their steps alone.
"""

import argparse
import re
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch.nn.utils.rnn import pad_sequence

from benchmarks.cases import SETS, cases
from benchmarks.measure import print_header, print_row
from hybrid.engines.member import Member
from hybrid.training.job import Compute, Job
from hybrid.training.learner import fit_pack
from tests.plain import PlainRun, member_for

Step = Callable[[], int]  # does some training, and returns how many steps of one trial that was
ROUNDS, SLICE = 3, 0.3
FULL_PACK = 48  # trials that share their data, with which BLAS is at its best


def trainer(jobs: list[Job], compute: Compute) -> Step:
    fit_pack([replace(j, settings=j.settings.with_values(steps=2)) for j in jobs], compute)
    return lambda: len(fit_pack(jobs, compute)) * jobs[0].settings["steps"]


def plain(member: Member) -> Step:
    run = PlainRun(member)

    def step() -> int:
        run.advance(5)
        return 5

    return step


def plain_plugin(member: Member) -> Step:
    """As its author would train it: on one padded tensor, with the cross-entropy."""
    assert member.settings.plugin is not None
    batch = member.batch(0)
    x = pad_sequence([torch.tensor(bag) for bag in batch.bags], batch_first=True)
    mask = torch.arange(x.shape[1]) < torch.tensor(batch.bags.sizes)[:, None]
    labels, module = torch.tensor(batch.labels), member.settings.plugin.factory(x.shape[2], 2)
    optimiser = torch.optim.Adam(module.parameters())

    def step() -> int:
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(module(x, mask), labels).backward()
        optimiser.step()
        return 1

    return step


def products(member: Member) -> Step:
    """The two products with the data, by BLAS, less all-zero features."""
    values, settings = member.batch(0).bags.instances, member.settings.values
    x = torch.tensor(values[:, values.any(axis=0)])
    width = FULL_PACK * (settings.get("xi", settings.get("width")) + 2 * settings.get("hidden", 0))
    weight, hidden = torch.randn(x.shape[1], width), torch.empty(len(x), width)
    gradient = torch.empty_like(weight)

    def step() -> int:
        torch.mm(x, weight, out=hidden)
        torch.mm(x.T, hidden, out=gradient)
        return FULL_PACK

    return step


def seconds_per_step(step: Step) -> float:
    started, done = time.perf_counter(), 0
    while time.perf_counter() - started < SLICE:
        done += step()
    return (time.perf_counter() - started) / done


def cell(jobs: list[Job], compute: Compute) -> str:
    member = member_for(jobs[0].visible(), Compute())
    baseline = (plain_plugin if member.settings.plugin else plain)(member)
    baseline()
    steps = baseline, trainer(jobs, compute), products(member)
    times = np.array([[seconds_per_step(step) for step in steps] for _ in range(ROUNDS)])
    _, speed, limit = np.median(times[:, :1] / times, axis=0)
    return f"{speed:.{2 if speed < 2 else 1 if speed < 20 else 0}f} ({limit:.0f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the rows' names")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--device", default="cpu", help="of the trainer")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    threadpool_limits(1)
    print_header("Model", *map(str.capitalize, arguments.sets), device=arguments.device)
    for case in (case for case in cases() if re.search(arguments.only, case.name)):
        packs = map(case.pack, arguments.sets)
        print_row([case.name, *(cell(pack, Compute(arguments.device)) for pack in packs)])


if __name__ == "__main__":
    main()
