"""The shared trainer: a pack of jobs in, trained networks out.

An engine is anything with `advance` and `weights`. The compiled one takes what its list allows,
and the torch one takes everything else.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any, Protocol

import numpy as np
import torch

from hybrid.engines.costs import stacked_bytes
from hybrid.engines.feed import Feed
from hybrid.engines.kernels.coverage import covers
from hybrid.engines.member import Member
from hybrid.engines.model import GenerativeNetwork, Network, fit_log_sizes
from hybrid.engines.torch.run import TorchRun, shape_of
from hybrid.errors import InputError
from hybrid.networks.architectures import running
from hybrid.networks.layers import Weights
from hybrid.networks.objectives import Objective
from hybrid.progress import counting
from hybrid.seeds import derive_seed
from hybrid.training.blend import average
from hybrid.training.job import Compute, Job
from hybrid.training.model import Model, logits_of
from hybrid.training.size import DataSize

VALIDATION_INTERVAL = 10
# The most that a run goes through between two reports of its progress.
_REPORTED_VALUES, _REPORTED_STEPS = 10**9, 250
_CPU_STACK_BYTES = 64 * 2**20  # larger stacks only fall out of the cache


class Run(Protocol):
    members: Sequence[Member]

    def advance(self, steps: int) -> None: ...

    def weights(self, member: int) -> Weights: ...


def fit(
    jobs: Sequence[Job], objectives: Sequence[type[Objective]], compute: Compute
) -> list[Model]:
    check_device(compute.device)
    ensembles = [
        [
            Member(job, objective(job.settings, job.task), replica, compute)
            for replica in range(job.settings["ensemble"])
        ]
        for job, objective in zip(jobs, objectives, strict=True)
    ]
    every = [member for ensemble in ensembles for member in ensemble]
    trained: dict[Member, Model] = {}
    with counting("Training", sum(member.batching.steps for member in every)) as advance:
        for members in _groups(every, compute):
            first = members[0]
            # A plug-in that draws random numbers is always a group of one, so the seed is its own.
            with running(first.settings, derive_seed("steps", first.seed)):
                trained |= _train(members, advance)
    return [average([trained[m] for m in members], members[0].job.outputs) for members in ensembles]


def check_device(device: str) -> None:
    if device != "cpu" and not (device.startswith("cuda") and torch.cuda.is_available()):
        raise InputError(
            f"torch can't use the device {device!r} here. Use cpu, or install a CUDA build of "
            "torch on a machine with a GPU and use cuda."
        )


def _is_compiled(member: Member) -> bool:
    on_cpu = member.compute.fused and member.compute.device == "cpu"
    return on_cpu and member.batching.is_dense and covers(member.settings, member.job.task.name)


def _groups(members: list[Member], compute: Compute) -> Iterator[list[Member]]:
    """The members that train together: as one stack, or side by side on batches made once."""
    stackable, fed_alike = defaultdict(list), defaultdict(list)
    for member in members:
        if not member.habits.stackable:
            yield [member]
        elif member.batching.is_kept and (_is_compiled(member) or not member.batching.is_dense):
            yield [member]  # the kernels stack nothing, and vmap has no sparse product
        elif member.batching.is_kept:
            stackable[shape_of(member)].append(member)
        else:
            key = member.batching.identity, member.scaler.identity, member.settings.plugin
            fed_alike[key].append(member)
    yield from fed_alike.values()
    for alike in stackable.values():
        on_cpu = compute.device == "cpu"
        budget = _CPU_STACK_BYTES if on_cpu else torch.cuda.mem_get_info(compute.device)[1] // 2
        job = alike[0].job
        size = DataSize.of(job.bags, job.task)
        count = max(1, budget // stacked_bytes(job.settings, alike[0].objective.has_vae, size))
        yield from (alike[start : start + count] for start in range(0, len(alike), count))


def _start(members: list[Member], feed: Feed) -> list[Run]:
    if members[0].batching.is_kept:
        return [_new_run(members, None)]
    return [_new_run([member], feed) for member in members]


def _new_run(members: list[Member], feed: Feed | None) -> Run:
    if not _is_compiled(members[0]):
        return TorchRun(members, feed)
    from hybrid.engines.kernels.run import FusedRun  # importing numba takes a moment

    return FusedRun(members[0], feed)


def _train(members: list[Member], advance: Callable[[int], None]) -> dict[Member, Model]:
    batching, done = members[0].batching, 0
    with closing(Feed(members[0])) as feed:
        active = _start(members, feed)
        places = {m: (run, n) for run in active for n, m in enumerate(run.members)}
        watches = {m: _EarlyStop(m, *places[m]) for m in members if len(m.validation_rows)}
        per_step = batching.instances * batching.source.features // batching.count + 1
        stride = min(_REPORTED_VALUES // per_step // len(members) + 1, _REPORTED_STEPS)
        stride = stride if batching.is_kept else 1  # runs on one feed advance together
        while active and done < batching.steps:
            looks = (watch.next_look for watch in watches.values() if not watch.stopped)
            steps = min(done + stride, batching.steps, *looks) - done
            for run in active:
                run.advance(steps)
            done += steps
            advance(steps * len(members))
            for watch in watches.values():
                watch.observe(done)
            stopped = {member for member, watch in watches.items() if watch.stopped}
            active = [run for run in active if not stopped.issuperset(run.members)]
    advance((batching.steps - done) * len(members))
    for run, number in places.values():
        if isinstance(run, TorchRun) and members[0].settings.plugin and not number:
            run.check_that_weights_are_everything()
    return {
        member: _finish(member, watches[member].best_weights, watches[member].best_step)
        if member in watches
        else _finish(member, run.weights(number), batching.steps)
        for member, (run, number) in places.items()
    }


def _network_fields(member: Member, weights: Weights) -> dict[str, Any]:
    return {
        "settings": member.settings,
        "scaler": member.scaler,
        "weights": weights,
        "outputs": member.job.outputs,
        "dtype": member.compute.dtype,
        "seed": member.seed,
        "shift": member.shift,
        "scale": member.scale,
    }


class _EarlyStop:
    """Keeps the weights with the lowest validation loss, until patience runs out."""

    def __init__(self, member: Member, run: Run, number: int) -> None:
        self.job, self.rows, self.run, self.number = member.job, member.validation_rows, run, number
        self.network = Network(**_network_fields(member, run.weights(number)))
        self.steps, epoch = member.batching.steps, member.batching.count
        by_epochs = bool(member.settings["epochs"])
        self.interval = epoch if by_epochs else VALIDATION_INTERVAL
        self.patience = member.settings["patience"] * (epoch if by_epochs else 1)
        self.next_look = min(self.interval, self.steps)
        self.best_weights: Weights = {}
        self.best_loss, self.best_step, self.stopped = np.inf, 0, False

    def observe(self, step: int) -> None:
        if self.stopped or step < self.next_look:
            return
        self.next_look = min(step + self.interval, self.steps)
        weights, task = self.run.weights(self.number), self.job.task
        self.network.take_weights(weights)
        (logits,) = logits_of([self.network], self.job.bags, self.rows)
        loss = task.validation_loss(logits, self.job.labels[self.rows])
        # Bags that give no loss, such as those with no event, are no reason to stop.
        if not self.best_weights or loss is None or loss < self.best_loss:
            self.best_weights, self.best_step = weights, step
            self.best_loss = np.inf if loss is None else loss
        self.stopped = step - self.best_step >= self.patience


def _finish(member: Member, weights: Weights, steps: int) -> Model:
    job, diagnostics = member.job, {"steps_trained": float(steps)}
    fields: dict[str, Any] = _network_fields(member, weights) | {"diagnostics": diagnostics}
    if not member.objective.has_vae:
        return Network(**fields)
    rows, labels = job.labelled_rows, job.task.class_numbers(job.labels[job.labelled_rows])
    classes = len(member.log_prior) // labels.shape[1]
    log_sizes = np.concatenate(
        [fit_log_sizes(job.bags.sizes[rows], own, classes) for own in labels.T]
    )
    model = GenerativeNetwork(**fields, log_prior=member.log_prior, log_sizes=log_sizes)
    bags = job.bags.sample(rows)
    instance, label = np.nonzero(labels[bags.owners] >= 0)
    own_class = instance, classes * label + labels[bags.owners[instance], label]
    for name, term in zip(("reconstruction", "kl"), model.terms(bags), strict=True):
        diagnostics[name] = float(term[own_class].mean())
    return model
