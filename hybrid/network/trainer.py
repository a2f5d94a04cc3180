"""The shared trainer: a pack of jobs in, trained networks out.

An engine is anything with `advance` and `weights`. The fused one takes what it supports; the
pure-torch one takes everything else.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import torch

from hybrid import fused
from hybrid.costs import stacked_bytes
from hybrid.ensemble import average
from hybrid.errors import InputError
from hybrid.jobs import Compute, Job, Model
from hybrid.metrics import cross_entropy
from hybrid.network.layers import Weights
from hybrid.network.member import Member
from hybrid.network.model import GenerativeNetwork, Network, fit_log_sizes
from hybrid.network.stacked import StackedRun, shape_of

VALIDATION_INTERVAL = 10
_CPU_STACK_BYTES = 64 * 2**20  # larger stacks only fall out of the cache


class Run(Protocol):
    def advance(self, steps: int) -> None: ...

    def weights(self, member: int) -> Weights: ...


def fit(jobs: Sequence[Job], compute: Compute) -> list[Model]:
    check_device(compute.device)
    ensembles = [[Member(job, r, compute) for r in range(job.settings.ensemble)] for job in jobs]
    trained: dict[Member, Model] = {}
    for members, run in _runs([member for ensemble in ensembles for member in ensemble], compute):
        trained.update(zip(members, _train(members, run), strict=True))
        del run  # frees its copy of the data before the next one makes its own
    return [average([trained[m] for m in members], members[0].job.classes) for members in ensembles]


def check_device(device: str) -> None:
    if device != "cpu" and not (device.startswith("cuda") and torch.cuda.is_available()):
        raise InputError(
            f"torch can't use the device {device!r} here. Use cpu, or install a CUDA build of "
            "torch on a machine with a GPU and use cuda."
        )


def _runs(members: list[Member], compute: Compute) -> Iterator[tuple[list[Member], Run]]:
    stackable = defaultdict(list)
    for member in members:
        if fused.supports(member.settings, compute):
            yield [member], fused.start(member)
        else:
            stackable[shape_of(member.settings), len(member.batch_rows)].append(member)
    for alike in stackable.values():
        on_cpu = compute.device == "cpu"
        budget = _CPU_STACK_BYTES if on_cpu else torch.cuda.mem_get_info(compute.device)[1] // 2
        job = alike[0].job
        each = stacked_bytes(job.settings, len(job.bags.instances), job.bags.features, job.classes)
        size = max(1, budget // each)
        for start in range(0, len(alike), size):
            yield alike[start : start + size], StackedRun(alike[start : start + size])


def _train(members: list[Member], run: Run) -> list[Model]:
    steps = members[0].settings.steps
    watches = {n: _EarlyStop(m) for n, m in enumerate(members) if len(m.validation_rows)}
    interval = VALIDATION_INTERVAL if watches else steps
    for done in range(0, steps, interval):
        run.advance(min(interval, steps - done))
        for number, watch in watches.items():
            watch.observe(run.weights(number), min(done + interval, steps))
        if sum(watch.stopped for watch in watches.values()) == len(members):
            break
    return [
        _finish(member, watches[n].best_weights, watches[n].best_step)
        if n in watches
        else _finish(member, run.weights(n), steps)
        for n, member in enumerate(members)
    ]


class _EarlyStop:
    """Keeps the weights with the lowest validation cross-entropy, until patience runs out."""

    def __init__(self, member: Member) -> None:
        self.member, self.stopped = member, False
        self.bags = member.job.bags.take(member.validation_rows)
        self.labels = member.job.labels[member.validation_rows]
        self.best_weights: Weights = {}
        self.best_loss, self.best_step = np.inf, 0

    def observe(self, weights: Weights, step: int) -> None:
        if self.stopped:
            return
        settings = self.member.settings
        network = Network(settings=settings, scaler=self.member.scaler, weights=weights)
        loss = cross_entropy(network.logits(self.bags), self.labels)
        if loss < self.best_loss or not self.best_weights:
            self.best_weights, self.best_loss, self.best_step = weights, loss, step
        self.stopped = step - self.best_step >= settings.patience


def _finish(member: Member, weights: Weights, steps: int) -> Model:
    job, diagnostics = member.job, {"steps_trained": float(steps)}
    if not member.settings.traits.has_vae:
        return Network(
            settings=member.settings, scaler=member.scaler, weights=weights, diagnostics=diagnostics
        )
    bags, labels = job.bags.take(job.labelled_rows), job.labels[job.labelled_rows]
    model = GenerativeNetwork(
        settings=member.settings,
        scaler=member.scaler,
        weights=weights,
        diagnostics=diagnostics,
        log_prior=member.log_prior,
        log_sizes=fit_log_sizes(bags.sizes, labels, job.classes),
    )
    own_class = np.arange(len(bags.instances)), labels[bags.owners]
    for name, term in zip(("reconstruction", "kl"), model.terms(bags), strict=True):
        diagnostics[name] = float(term[own_class].mean())
    return model
