"""The trainer that all engines share: a pack of jobs in, trained networks out."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from hybrid.engines.choice import engine_for
from hybrid.engines.engine import Engine, Run, Work
from hybrid.engines.member import Member
from hybrid.engines.model import GenerativeNetwork, Network, OnDevice, fit_log_sizes
from hybrid.engines.reads import Reads
from hybrid.engines.torch import devices
from hybrid.networks.architectures import running
from hybrid.networks.layers import Weights
from hybrid.networks.objectives import Objective
from hybrid.progress import counting
from hybrid.seeds import derive_seed
from hybrid.training.blend import average
from hybrid.training.job import Compute, Job
from hybrid.training.model import Model
from hybrid.training.size import DataSize
from hybrid.types import Array

VALIDATION_INTERVAL = 10
_REPORTED_SECONDS = 0.25  # a run takes ever more steps between two reports, until they take this
_MOST_IN_TURNS = 16  # runs that share their reads; each holds a batch


def fit(
    jobs: Sequence[Job], objectives: Sequence[type[Objective]], compute: Compute
) -> list[Model]:
    devices.check(compute)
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
        for stacks in _groups(every):
            members = [member for stack in stacks for member in stack]
            train = partial(_train, stacks, advance=advance)
            started = time.perf_counter()
            models = _engine_of(members[0]).within_memory(train, members, compute.device)
            _share_out(time.perf_counter() - started, members, models)
            trained.update(zip(members, models, strict=True))
    results = []
    for members in ensembles:
        results.append(average([trained[member] for member in members], members[0].job.outputs))
        results[-1].seconds = sum(trained[member].seconds for member in members)
    return results


def _share_out(seconds: float, members: list[Member], models: list[Model]) -> None:
    """Members of one stack cost the same. Others that train in turns go by their estimates."""
    size = DataSize.of(members[0].job.bags, members[0].job.task)
    costs = [
        _engine_of(m).cost(m.settings, m.objective.has_vae, size) / m.settings["ensemble"]
        for m in members
    ]
    for model, cost in zip(models, costs, strict=True):
        model.seconds = seconds * cost / sum(costs)


def _engine_of(member: Member) -> Engine:
    loss, is_dense = member.objective.loss_name, member.batching.is_dense
    return engine_for(Work(member.settings, loss, member.compute, is_dense))


def _groups(members: list[Member]) -> Iterator[list[list[Member]]]:
    """Yield the stacks that train together: one alone, or several in turns, on shared reads."""
    by_engine, read_alike = defaultdict(list), defaultdict(list)
    for member in members:
        if member.behaviour.stackable:
            by_engine[_engine_of(member)].append(member)
        else:
            yield [[member]]
    for engine, of_engine in by_engine.items():
        for stack in engine.stacks(of_engine):
            first, source = stack[0], stack[0].job.bags
            is_read = source.numbers.footprint.reread and not first.batching.is_kept
            if is_read and first.compute.device == "cpu":
                read_alike[id(source), first.settings.plugin].append(stack)
            else:
                yield [stack]
    for stacks in read_alike.values():
        yield from (stacks[n : n + _MOST_IN_TURNS] for n in range(0, len(stacks), _MOST_IN_TURNS))


def _train(
    stacks: list[list[Member]], members: Sequence[Member], advance: Callable[[int], None]
) -> list[Model]:
    """Train those of the stacks' members that are among `members`, from their start."""
    first, wanted = members[0], set(members)
    stacks = [kept for stack in stacks if (kept := [m for m in stack if m in wanted])]
    for member in members:
        member.rewind()
    trainings: list[_Training] = []
    # A module that draws random numbers is always a group of one, so the seed is its own.
    with (
        running(first.settings, derive_seed("steps", first.seed)),
        closing(Reads([member.batching for member in members])) as reads,
    ):
        try:
            trainings += (_Training(_engine_of(s[0]).load(s, reads)) for s in stacks)
            while active := [training for training in trainings if not training.has_ended]:
                behind = min(active, key=lambda training: training.epochs_done)
                advance(behind.advance(most=1 if len(active) > 1 else None))
            models = {m: model for training in trainings for m, model in training.models().items()}
        except Exception:  # they may be tried again in smaller stacks
            advance(-sum(training.counted for training in trainings))
            raise
    return [models[member] for member in members]


class _Training:
    """Takes a run to its end, or until every member's patience has run out."""

    def __init__(self, run: Run) -> None:
        first = run.members[0]
        self.run, self.batching, self.done = run, first.batching, 0
        self.early_stops = [_EarlyStop(member) for member in run.members]
        interval = self.batching.count if first.settings["epochs"] else VALIDATION_INTERVAL
        validates = any(len(member.validation_rows) for member in run.members)
        self.interval = interval if validates else self.batching.steps
        self.stride = 8

    @property
    def epochs_done(self) -> float:
        return self.done / self.batching.count

    @property
    def has_ended(self) -> bool:
        return self.done == self.batching.steps or all(stop.stopped for stop in self.early_stops)

    @property
    def counted(self) -> int:
        """How many steps of its members no longer lie ahead."""
        return (self.batching.steps if self.has_ended else self.done) * len(self.run.members)

    def advance(self, most: int | None) -> int:
        """Take some steps, and return by how much that raised `counted`."""
        before = self.counted
        next_check = min((self.done // self.interval + 1) * self.interval, self.batching.steps)
        steps = min(most or self.stride, next_check - self.done)
        started = time.monotonic()
        self.run.advance(steps)
        if steps == self.stride and time.monotonic() - started < _REPORTED_SECONDS:
            self.stride *= 4
        self.done += steps
        if self.done == next_check and any(len(stop.rows) for stop in self.early_stops):
            layers = self.run.last_layers([stop.rows for stop in self.early_stops])
            for number, (stop, layer) in enumerate(zip(self.early_stops, layers, strict=True)):
                stop.observe(self.done, layer, partial(self.run.weights, number))
        return self.counted - before

    def models(self) -> dict[Member, Model]:
        self.run.finish()
        compute = self.run.members[0].compute
        stays = self.batching.is_dense and (compute.device != "cpu" or not compute.fused)
        on_device = OnDevice(compute) if stays else None
        return {
            stop.member: _model_of(
                stop.member,
                stop.best_weights or self.run.weights(number),
                stop.best_step or self.done,
                on_device,
            )
            for number, stop in enumerate(self.early_stops)
        }


class _EarlyStop:
    """Keeps the weights with the lowest validation loss, until patience runs out."""

    def __init__(self, member: Member) -> None:
        self.member, self.rows = member, member.validation_rows  # if none, it never stops
        epoch = member.batching.count if member.settings["epochs"] else 1
        self.patience = member.settings["patience"] * epoch
        self.best_weights: Weights = {}
        self.best_loss, self.best_step, self.stopped = np.inf, 0, False

    def observe(self, step: int, last_layer: Array, weights: Callable[[], Weights]) -> None:
        if self.stopped or not len(self.rows):
            return
        job, logits = self.member.job, self.member.shift + self.member.scale * last_layer
        loss = job.task.validation_loss(logits, job.labels[self.rows])
        # Bags that give no loss, such as those with no event, are no reason to stop.
        if not self.best_weights or loss is None or loss < self.best_loss:
            self.best_weights, self.best_step = weights(), step
            self.best_loss = np.inf if loss is None else loss
        self.stopped = step - self.best_step >= self.patience


def _model_of(member: Member, weights: Weights, steps: int, on_device: OnDevice | None) -> Model:
    job, diagnostics = member.job, {"steps_trained": float(steps)}
    fields: dict[str, Any] = {
        "settings": member.settings.without_term(),
        "scaler": member.scaler,
        "weights": weights,
        "outputs": job.outputs,
        "dtype": member.compute.dtype,
        "seed": member.seed,
        "shift": member.shift,
        "scale": member.scale,
        "diagnostics": diagnostics,
        "on_device": on_device,
    }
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
