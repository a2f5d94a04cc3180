"""The fused engine. It trains one member at a time, so that its data stays in the cache."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch

from hybrid.nn.fused import classifier, coupling, vae
from hybrid.nn.fused.adam import adam_step
from hybrid.nn.fused.hdgm import train_hdgm
from hybrid.nn.fused.layout import Columns, matrix
from hybrid.nn.layers import Weights
from hybrid.nn.member import Member, ScaledBags
from hybrid.nn.objectives import SeparateVae
from hybrid.types import Array

_WORK_PER_CALL = 2e9  # multiplications; Ctrl-C is noticed between calls


@contextmanager
def _denormals_flushed() -> Iterator[None]:
    """Adam's moments decay into denormals, which some processors handle very slowly."""
    was_flushing = np.float32(1e-38) * np.float32(0.01) == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(bool(was_flushing))


class _Prepared(NamedTuple):
    work: classifier.Work
    link: coupling.Coupling | None  # with a VAE
    sizes: Array


class FusedRun:
    def __init__(self, member: Member) -> None:
        self.member, self.settings, self.step = member, member.settings, 0
        self.objective = objective = member.objective
        self.members: Sequence[Member] = [member]
        dtype, weights = member.compute.dtype, member.first_weights()
        features, classes = member.job.bags.features, member.job.outputs
        steps = range(member.batching.count)
        batches = [member.batch(step) for step in steps] if member.batching.is_kept else []
        scaled = (batch.dense for batch in batches or map(member.batch, steps))
        self.columns = Columns(np.any([bags.instances.any(axis=0) for bags in scaled], axis=0))
        del scaled
        self.parameters = classifier.pack_weights(weights, self.columns, dtype)
        self.net = classifier.Net._make(
            [*self.parameters.layers, self.settings["activation"] == "relu"]
        )
        if isinstance(objective, SeparateVae):
            self.script = objective.sums_over_all
            self.vae_parameters = vae.pack_weights(weights, self.columns, dtype)
            self.vae = vae.Vae._make([*self.vae_parameters.layers, features])
            self.scratch = vae.new_scratch(self.settings, features, classes, dtype)
            longest = max(member.batching.sizes[rows].sum() for rows in member.batching.partition)
            self.noise = matrix(self.settings["latent"], int(longest), dtype)
        self.drawing = objective.has_vae or bool(self.settings["dropout"])
        self.kept = []
        while batches:  # each batch is freed as its transposed copy is made
            self.kept.append(self._prepared(batches.pop(0)))

    def _prepared(self, batch: ScaledBags) -> _Prepared:
        member, dtype, link = self.member, self.member.compute.dtype, None
        if isinstance(self.objective, SeparateVae):
            link = coupling.new_coupling(batch, self.objective, member.log_prior, dtype)
        work = classifier.new_work(batch, self.columns, self.settings, member.job.outputs, dtype)
        return _Prepared(work, link, batch.bags.sizes)

    def advance(self, steps: int) -> None:
        stop, stride = self.step + steps, 1
        # Steps that need nothing new from Python run in one call.
        if len(self.kept) == 1 and not self.drawing:
            stride += int(_WORK_PER_CALL / (self.kept[0].work.x.size * self.settings["xi"]))
        with _denormals_flushed():
            while self.step < stop:
                count = min(stride, stop - self.step)
                work, link, sizes = (
                    self.kept[self.step % len(self.kept)]
                    if self.kept
                    else self._prepared(self.member.batch(self.step))
                )
                draws = self.member.draw(sizes) if self.drawing else {}
                if "keep" in draws:
                    work.keep[:, : len(work.offsets) - 1] = draws["keep"].numpy().T
                if link is not None:
                    self.noise[:, : work.offsets[-1]] = draws["noise"].numpy().T
                    self._vae_step(work, link)
                else:
                    self._hdgm_steps(work, count)
                self.step += count

    def weights(self, member: int = 0) -> Weights:
        weights = classifier.unpack_weights(self.parameters, self.columns)
        if self.objective.has_vae:
            weights.update(vae.unpack_weights(self.vae_parameters, self.columns))
        return weights

    def _hdgm_steps(self, work: classifier.Work, count: int) -> None:
        alpha, rate = self.objective.label_factor, self.settings["learning_rate"]
        decay = self.objective.decay
        train_hdgm(self.net, work, self.parameters.block, alpha, rate, decay, self.step, count)

    def _vae_step(self, work: classifier.Work, link: coupling.Coupling) -> None:
        settings, script, nu = self.settings, self.script, self.objective.label_factor
        classifier.forward(self.net, work)
        coupling.weigh_instances(link, work.logits, work.offsets, script)
        vae.add_vae_gradient(
            self.vae, self.scratch, work, self.noise, link.weights, settings["beta"], link.bounds
        )
        coupling.logit_gradient(link, work.d_logits, work.targets, work.offsets, nu, script)
        classifier.backward(self.net, work)
        step, rate = self.step + 1, settings["learning_rate"]
        adam_step(self.parameters.block, step, rate, self.objective.decay)
        adam_step(self.vae_parameters.block, step, rate, 0.0)
