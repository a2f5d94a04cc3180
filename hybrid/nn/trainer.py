"""The shared trainer: a pack of jobs in, trained networks out.

An engine is anything with `advance` and `weights`. The compiled one takes what its list allows,
and the torch one takes everything else.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import torch

from hybrid.errors import InputError
from hybrid.nn.architectures import running
from hybrid.nn.costs import stacked_bytes
from hybrid.nn.engine import TorchRun, shape_of
from hybrid.nn.fused.coverage import covers
from hybrid.nn.layers import Weights, load_weights
from hybrid.nn.member import Member
from hybrid.nn.model import GenerativeNetwork, Network, fit_log_sizes
from hybrid.nn.objectives import Objective
from hybrid.seeds import derive_seed
from hybrid.training.blend import average
from hybrid.training.job import Compute, Job
from hybrid.training.learner import DataSize
from hybrid.training.model import Model

VALIDATION_INTERVAL = 10
_CPU_STACK_BYTES = 64 * 2**20  # larger stacks only fall out of the cache


class Run(Protocol):
    def advance(self, steps: int) -> None: ...

    def weights(self, member: int) -> Weights: ...


def fit(jobs: Sequence[Job], objective: type[Objective], compute: Compute) -> list[Model]:
    check_device(compute.device)
    ensembles = [
        [
            Member(job, objective(job.settings, job.task), replica, compute)
            for replica in range(job.settings["ensemble"])
        ]
        for job in jobs
    ]
    trained: dict[Member, Model] = {}
    for members in _groups([member for ensemble in ensembles for member in ensemble], compute):
        # A plug-in that draws random numbers is always a group of one, so the seed is its own.
        with running(members[0].settings, derive_seed("steps", members[0].seed)):
            trained.update(zip(members, _train(members, _start(members)), strict=True))
    return [average([trained[m] for m in members], members[0].job.outputs) for members in ensembles]


def check_device(device: str) -> None:
    if device != "cpu" and not (device.startswith("cuda") and torch.cuda.is_available()):
        raise InputError(
            f"torch can't use the device {device!r} here. Use cpu, or install a CUDA build of "
            "torch on a machine with a GPU and use cuda."
        )


def _is_compiled(member: Member) -> bool:
    return member.compute.fused and member.compute.device == "cpu" and covers(member.settings)


def _groups(members: list[Member], compute: Compute) -> Iterator[list[Member]]:
    """The members that train together."""
    stackable = defaultdict(list)
    for member in members:
        if _is_compiled(member):
            yield [member]
        else:
            stackable[shape_of(member)].append(member)
    for alike in stackable.values():
        on_cpu = compute.device == "cpu"
        budget = _CPU_STACK_BYTES if on_cpu else torch.cuda.mem_get_info(compute.device)[1] // 2
        job = alike[0].job
        size = DataSize(int(job.bags.sizes.sum()), job.bags.features, job.outputs)
        count = max(1, budget // stacked_bytes(job.settings, alike[0].objective.has_vae, size))
        yield from (alike[start : start + count] for start in range(0, len(alike), count))


def _start(members: list[Member]) -> Run:
    if not _is_compiled(members[0]):
        return TorchRun(members)
    from hybrid.nn.fused.run import FusedRun  # importing numba takes a moment

    return FusedRun(members[0])


def _train(members: list[Member], run: Run) -> list[Model]:
    steps = members[0].settings["steps"]
    watches = {
        n: _EarlyStop(m, run.weights(n)) for n, m in enumerate(members) if len(m.validation_rows)
    }
    interval = VALIDATION_INTERVAL if watches else steps
    for done in range(0, steps, interval):
        run.advance(min(interval, steps - done))
        for number, watch in watches.items():
            watch.observe(run.weights(number), min(done + interval, steps))
        if sum(watch.stopped for watch in watches.values()) == len(members):
            break
    if isinstance(run, TorchRun) and members[0].settings.plugin:
        run.check_that_weights_are_everything()
    return [
        _finish(member, watches[n].best_weights, watches[n].best_step)
        if n in watches
        else _finish(member, run.weights(n), steps)
        for n, member in enumerate(members)
    ]


def _network_fields(member: Member, weights: Weights) -> dict[str, Any]:
    return {
        "settings": member.settings,
        "scaler": member.scaler,
        "weights": weights,
        "outputs": member.job.outputs,
        "dtype": member.compute.dtype,
        "seed": member.seed,
    }


class _EarlyStop:
    """Keeps the weights with the lowest validation loss, until patience runs out."""

    def __init__(self, member: Member, weights: Weights) -> None:
        self.task, self.patience = member.job.task, member.settings["patience"]
        self.network = Network(**_network_fields(member, weights))
        self.bags = member.job.bags.take(member.validation_rows)
        self.labels = member.job.labels[member.validation_rows]
        self.best_weights: Weights = {}
        self.best_loss, self.best_step, self.stopped = np.inf, 0, False

    def observe(self, weights: Weights, step: int) -> None:
        if self.stopped:
            return
        load_weights(self.network.classifier, weights)
        loss = self.task.score(self.task.loss_metric, self.network.logits(self.bags), self.labels)
        if not self.best_weights or (loss is not None and loss < self.best_loss):
            self.best_weights, self.best_step = weights, step
            self.best_loss = np.inf if loss is None else loss
        self.stopped = step - self.best_step >= self.patience


def _finish(member: Member, weights: Weights, steps: int) -> Model:
    job, diagnostics = member.job, {"steps_trained": float(steps)}
    fields: dict[str, Any] = _network_fields(member, weights) | {"diagnostics": diagnostics}
    if not member.objective.has_vae:
        return Network(**fields)
    bags, labels = job.bags.take(job.labelled_rows), job.labels[job.labelled_rows]
    log_sizes = fit_log_sizes(bags.sizes, labels, job.outputs)
    model = GenerativeNetwork(**fields, log_prior=member.log_prior, log_sizes=log_sizes)
    own_class = np.arange(len(bags.instances)), labels[bags.owners]
    for name, term in zip(("reconstruction", "kl"), model.terms(bags), strict=True):
        diagnostics[name] = float(term[own_class].mean())
    return model
