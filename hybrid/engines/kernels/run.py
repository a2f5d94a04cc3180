"""Training one member with the kernels."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch

from hybrid.engines.batching import rate_factor
from hybrid.engines.kernels import classifier, coupling, layers, losses, prediction, vae
from hybrid.engines.kernels.adam import adam_step
from hybrid.engines.kernels.graph import Buffers, Graph
from hybrid.engines.kernels.inputs import in_blocks
from hybrid.engines.kernels.layout import Columns
from hybrid.engines.kernels.tape import Call, Tape
from hybrid.engines.member import Member, ScaledBags
from hybrid.engines.reads import Reads
from hybrid.networks.layers import Weights
from hybrid.networks.objectives import SeparateVae
from hybrid.types import Array

_WORK_PER_CALL = 2e9  # multiplications; Ctrl-C is noticed between calls
_DRAWN_INSTANCES = 20_000  # in all the steps whose random numbers are drawn together
# The runs that share their reads take their steps in turns, so one set of buffers serves them all.
_BUFFERS: WeakKeyDictionary[Reads, tuple[Buffers, Buffers]] = WeakKeyDictionary()


@contextmanager
def _denormals_flushed() -> Iterator[None]:
    """Adam's moments decay into denormals, which some processors handle very slowly."""
    was_flushing = np.float32(1e-38) * np.float32(0.01) == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(bool(was_flushing))


class _Step(NamedTuple):
    tape: Tape
    drawn: dict[str, Array]
    sizes: Array


class KernelRun:
    def __init__(self, member: Member, reads: Reads | None = None) -> None:
        """Batches that are not kept come from `reads`, which by default serves this run alone."""
        self.member, self.settings, self.step = member, member.settings, 0
        self.members: Sequence[Member] = [member]
        batching, objective, dtype = member.batching, member.objective, member.compute.dtype
        batches = [member.batch(step) for step in range(batching.count * batching.is_kept)]
        # Laying out a batch that no other step takes costs more than BLAS's own copies.
        is_once, features = batching.samples or batching.shuffles, member.job.bags.features
        takes_blas = is_once or layers.is_wide(self.settings["xi"], features)
        self.for_blas = takes_blas and not objective.has_vae
        in_use = np.ones(features, bool)
        if not (is_once or self.for_blas):
            every = batches or map(member.batch, range(batching.count))
            in_use = np.any([batch.bags.instances.any(axis=0) for batch in every], axis=0)
            del every
        self.columns, weights = Columns(in_use), member.first_weights()
        self.parameters = [classifier.pack_weights(weights, self.columns, dtype)]
        if objective.has_vae:
            self.parameters.append(vae.pack_weights(weights, self.columns, dtype))
        self.clocks = np.zeros((len(self.parameters), 2))
        self.buffers = Buffers(dtype), Buffers(dtype)
        if not batching.is_kept:
            reads = reads or Reads([batching])
            self.feed, self.buffers = (
                reads.feed([batching]),
                _BUFFERS.setdefault(reads, self.buffers),
            )
        self.kept = []
        while batches:  # each batch is freed as its copy is laid out
            self.kept.append(self._recorded(batches.pop(0)))

    def _recorded(self, batch: ScaledBags) -> _Step:
        member, objective = self.member, self.member.objective
        named = {name: layer for part in self.parameters for name, layer in part.layers.items()}
        graph = Graph(self.settings, named, *self.buffers)
        saturates = self.settings["scaling"] == "none"
        blocks = in_blocks(batch.bags, self.columns, graph.dtype, self.for_blas, saturates)
        outputs = classifier.logits(graph, batch, blocks)
        if isinstance(objective, SeparateVae):
            coupling.loss(graph, outputs, batch, blocks, objective, member.log_prior)
        else:
            losses.loss(graph, outputs, batch, objective)
        updates = zip(self.parameters, self.clocks, (objective.decay, 0.0), strict=False)
        adam = [Call(adam_step, (part.block, clock, decay)) for part, clock, decay in updates]
        return _Step(Tape(graph.calls + adam), graph.drawn, batch.bags.sizes)

    def advance(self, steps: int) -> None:
        stop = self.step + steps
        with _denormals_flushed(), np.errstate(all="ignore"):
            while self.step < stop:
                if self.kept:
                    step = self.kept[self.step % len(self.kept)]
                else:
                    step = self._recorded(self.member.batch(self.step, next(self.feed)))
                self._repeat(step, stop - self.step if len(self.kept) == 1 else 1)

    def _repeat(self, step: _Step, most: int) -> None:
        """Take the step at least once, and at most `most` times."""
        size = int(step.sizes.sum()) + 1
        if not step.drawn and self.settings["schedule"] == "constant":
            work = size * self.parameters[0].block.shape[1]
            self._play(step, min(most, 1 + int(_WORK_PER_CALL / work)))
            return
        # Drawing for several steps at once keeps Python and the kernels out of each other's cache.
        count = min(most, 1 + _DRAWN_INSTANCES // size)
        ahead = [self.member.draw(step.sizes) for _ in range(count)]
        for draws in [{name: draw.numpy().T for name, draw in drawn.items()} for drawn in ahead]:
            for name, values in draws.items():
                step.drawn[name][:] = values
            self._play(step, 1)

    def _play(self, step: _Step, times: int) -> None:
        factor = rate_factor(self.settings["schedule"], self.step, self.member.batching.steps)
        self.clocks[:, 1] = factor * self.settings["learning_rate"]
        step.tape.play(times)
        self.step += times

    def last_layers(self, rows: Sequence[Array]) -> list[Array]:
        weights, scaler, by_part = self.weights(), self.member.scaler, []
        for part in self.member.job.bags.parts(rows[0]):
            scaled = map(scaler.for_product, part.numbers.pieces())
            by_part.append(prediction.last_layer(self.settings, weights, scaled, part.sizes))
        return [np.concatenate(by_part)]

    def weights(self, member: int = 0) -> Weights:
        weights = classifier.unpack_weights(self.parameters[0], self.columns)
        if self.member.objective.has_vae:
            weights |= vae.unpack_weights(self.parameters[1], self.columns)
        return weights

    def finish(self) -> None:
        """The kernels keep nothing but weights, so there is nothing to check."""
