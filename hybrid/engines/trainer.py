"""The trainer that all engines share: a pack of jobs in, trained networks out."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import torch

from hybrid.engines.choice import engine_for
from hybrid.engines.engine import Engine, Run, Work
from hybrid.engines.member import Feed, Member
from hybrid.engines.model import GenerativeNetwork, Network, fit_log_sizes
from hybrid.errors import InputError
from hybrid.networks.architectures import running
from hybrid.networks.layers import Weights
from hybrid.networks.objectives import Objective
from hybrid.progress import counting
from hybrid.seeds import derive_seed
from hybrid.training.blend import average
from hybrid.training.job import Compute, Job
from hybrid.training.model import Model, logits_of

VALIDATION_INTERVAL = 10
# The most that a run goes through between two reports of its progress.
_REPORTED_VALUES, _REPORTED_STEPS = 10**9, 250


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
        for members in _groups(every):
            first = members[0]
            # A module that draws random numbers is always a group of one, so the seed is its own.
            with running(first.settings, derive_seed("steps", first.seed)):
                trained |= _train(members, advance)
    return [average([trained[m] for m in members], members[0].job.outputs) for members in ensembles]


def check_device(device: str) -> None:
    if device != "cpu" and not (device.startswith("cuda") and torch.cuda.is_available()):
        raise InputError(
            f"torch can't use the device {device!r} here. Use cpu, or install a CUDA build of "
            "torch on a machine with a GPU and use cuda."
        )


def _engine_of(member: Member) -> Engine:
    loss, is_dense = member.objective.loss_name, member.batching.is_dense
    return engine_for(Work(member.settings, loss, member.compute, is_dense))


def _groups(members: list[Member]) -> Iterator[list[Member]]:
    """Group the members that train together: as one stack, or side by side on one feed."""
    by_engine, fed_alike = defaultdict(list), defaultdict(list)
    for member in members:
        if not member.behaviour.stackable:
            yield [member]
        elif member.batching.is_kept:
            by_engine[_engine_of(member)].append(member)
        else:
            key = member.batching.identity, member.scaler.identity, member.settings.plugin
            fed_alike[key].append(member)
    yield from fed_alike.values()
    for engine, kept in by_engine.items():
        yield from engine.stacks(kept)


def _load(members: list[Member], feed: Feed) -> list[Run]:
    if members[0].batching.is_kept:
        return [_engine_of(members[0]).load(members, None)]
    return [_engine_of(member).load([member], feed) for member in members]


def _train(members: list[Member], advance: Callable[[int], None]) -> dict[Member, Model]:
    batching, done = members[0].batching, 0
    with closing(Feed(members[0])) as feed:
        runs = active = _load(members, feed)
        places = {m: (run, n) for run in active for n, m in enumerate(run.members)}
        early_stops = {m: _EarlyStop(m, *places[m]) for m in members if len(m.validation_rows)}
        per_step = batching.instances * batching.source.features // batching.count + 1
        stride = min(_REPORTED_VALUES // per_step // len(members) + 1, _REPORTED_STEPS)
        stride = stride if batching.is_kept else 1  # runs on one feed advance together
        while active and done < batching.steps:
            checks = (stop.next_check for stop in early_stops.values() if not stop.stopped)
            steps = min(done + stride, batching.steps, *checks) - done
            for run in active:
                run.advance(steps)
            done += steps
            advance(steps * len(members))
            for stop in early_stops.values():
                stop.observe(done)
            stopped = {member for member, stop in early_stops.items() if stop.stopped}
            active = [run for run in active if not stopped.issuperset(run.members)]
    advance((batching.steps - done) * len(members))
    for run in runs:
        run.finish()
    models = {}
    for member, (run, number) in places.items():
        if member in early_stops:
            stop = early_stops[member]
            models[member] = _model_of(member, stop.best_weights, stop.best_step)
        else:
            models[member] = _model_of(member, run.weights(number), batching.steps)
    return models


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
        self.next_check = min(self.interval, self.steps)
        self.best_weights: Weights = {}
        self.best_loss, self.best_step, self.stopped = np.inf, 0, False

    def observe(self, step: int) -> None:
        if self.stopped or step < self.next_check:
            return
        self.next_check = min(step + self.interval, self.steps)
        weights, task = self.run.weights(self.number), self.job.task
        self.network.weights = weights
        (logits,) = logits_of([self.network], self.job.bags, self.rows)
        loss = task.validation_loss(logits, self.job.labels[self.rows])
        # Bags that give no loss, such as those with no event, are no reason to stop.
        if not self.best_weights or loss is None or loss < self.best_loss:
            self.best_weights, self.best_step = weights, step
            self.best_loss = np.inf if loss is None else loss
        self.stopped = step - self.best_step >= self.patience


def _model_of(member: Member, weights: Weights, steps: int) -> Model:
    job, diagnostics = member.job, {"steps_trained": float(steps)}
    fields: dict[str, Any] = _network_fields(member, weights) | {"diagnostics": diagnostics}
    if not member.objective.has_vae:
        return Network(**fields)
    rows, labels = job.labelled_rows, job.task.class_numbers(job.labels[job.labelled_rows])
    classes = len(member.log_prior) // labels.shape[1]
    log_sizes = np.concatenate(
        [fit_log_sizes(job.bags.sizes[rows], label, classes) for label in labels.T]
    )
    model = GenerativeNetwork(**fields, log_prior=member.log_prior, log_sizes=log_sizes)
    bags = job.bags.sample(rows)
    instance, label = np.nonzero(labels[bags.owners] >= 0)
    true_class = instance, classes * label + labels[bags.owners[instance], label]
    for name, term in zip(("reconstruction", "kl"), model.error_and_kl(bags), strict=True):
        diagnostics[name] = float(term[true_class].mean())
    return model
