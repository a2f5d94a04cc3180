"""Training in torch: a stack of members of any architecture, under any objective, on any device."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hybrid.engines.batching import rate_factor
from hybrid.engines.member import CLASSIFIER, Member
from hybrid.engines.reads import Reads
from hybrid.engines.torch.graphs import Replayed
from hybrid.engines.torch.inference import last_layers, mixed_precision
from hybrid.engines.torch.inputs import Inputs, Taken
from hybrid.engines.torch.stack import Stack
from hybrid.errors import InputError
from hybrid.networks import batches, vae
from hybrid.networks.architectures import has_padded_module, running, subject_of
from hybrid.networks.batches import Batch, Draws, in_blocks, lengthened, side_by_side
from hybrid.networks.classifiers import Classifier
from hybrid.networks.layers import Weights, load_weights
from hybrid.networks.objectives import Objective
from hybrid.networks.rehearsal import KEEPS_MORE_THAN_WEIGHTS
from hybrid.networks.terms import term_of
from hybrid.types import Array

_CHECKED_INSTANCES = 1000  # of a bag
_ONE_BLOCK = 10**6  # as slack: a module that mixes bags should see them all, memory permitting


class TorchRun:
    def __init__(self, members: Sequence[Member], reads: Reads | None = None) -> None:
        """Batches that are not kept come from `reads`, which by default serves this run alone."""
        first = members[0]
        self.members, self.compute, self.step = members, first.compute, 0
        self.settings, self.batching = first.settings, first.batching
        modules = first.new_modules()
        self.classifier: Classifier = modules[CLASSIFIER]
        self.vae = modules.get(vae.PREFIX)
        self.stack = Stack(modules, [m.first_weights() for m in members], self.compute.device)
        # Under vmap, no tensor says that it requires a gradient.
        self.decayed = {name for name, p in self.classifier.named_parameters() if p.requires_grad}

        scalers = [member.scaler for member in members]
        self.inputs = Inputs(first.job.bags, scalers, self.settings, self.compute)
        is_shared = len({member.batching.identity for member in members}) == 1
        self.batchings = [member.batching for member in members[: 1 if is_shared else None]]
        self._load_targets()
        self.batches = []
        if self.batching.is_kept:
            self.batches = [self._batch(step) for step in range(self.batching.count)]
        elif self.batching.is_dense:
            reads = reads or Reads(self.batchings)
            self.feed = reads.feed(self.batchings, self.inputs.cohort.held_bags)

        speedups = self.compute.speedups
        is_ours = self.batching.is_dense and not self.settings.plugins and first.behaviour.stackable
        is_replayed = "graphs" in speedups and is_ours
        self.adam = _Adam(self.stack, members, is_replayed)
        self._losses: Callable[[Batch, Draws], Tensor] = self._each_loss
        if "compile" in speedups and is_ours:
            self._losses = torch.compile(self._each_loss)
        self._take_step = Replayed(self._descend) if is_replayed else self._descend

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            self.adam.scale(rate_factor(self.settings["schedule"], self.step, self.batching.steps))
            self._take_step(*self._next())
            self.step += 1

    def loss(self) -> Tensor:
        """Sum the members' losses on the current batch."""
        return self._losses(*self._next()).sum()

    def last_layers(self, rows: Sequence[Array]) -> list[Array]:
        self.classifier.eval()
        try:
            with running(self.settings, self.members[0].seed):
                return last_layers(self.stack, self.inputs, self.settings, rows)
        finally:
            self.classifier.train()

    def weights(self, member: int) -> Weights:
        return self.stack.weights(member)

    def finish(self) -> None:
        """A model is rebuilt from its weights, which would lose a schedule in a plain attribute."""
        member = self.members[0]  # whose code a stack runs
        if not has_padded_module(member.settings):
            return
        rebuilt = member.new_modules()[CLASSIFIER].to(self.compute.device)
        bags = member.job.bags.thinned(member.job.rows[:8], _CHECKED_INSTANCES).in_memory()
        bags = replace(bags, child=member.scaler.transform(bags).child)
        blocks = in_blocks(bags, self.compute.dtype, self.compute.device)
        logits, weights = [], self.weights(0)
        for module in (self.classifier, rebuilt):
            load_weights(module, weights)
            with torch.no_grad(), running(member.settings, member.seed):
                logits.append(module.eval()(module.prepared(blocks), {}).logits)
        if not torch.allclose(logits[0], logits[1], rtol=1e-3, atol=1e-4, equal_nan=True):
            raise InputError(f"{subject_of(member.settings)} {KEEPS_MORE_THAN_WEIGHTS}")

    def _descend(self, batch: Batch, draws: Draws) -> None:
        self.adam.step(self._losses(batch, draws).sum())

    def _each_loss(self, batch: Batch, draws: Draws) -> Tensor:
        return self.stack.map(self._loss_of_one, batch, draws)

    def _loss_of_one(self, batch: Batch, draws: Draws) -> Tensor:
        objective, targets = self.members[0].objective, batch.labels
        if batch.labelled.ndim > 1:  # a bag may lack some of several labels
            targets = targets.where(batch.labelled > 0, -1)
        with mixed_precision(self.compute):
            h = self.classifier.embed(batch.bags.x)
            decide = self.classifier.attending if self.settings.term else self.classifier.decide
            output = decide(h, batch.bags, draws, targets)
        logits, penalty = output.logits.to(batch.label_weights.dtype), batch.coefficients["penalty"]
        loss = objective.loss(logits, batch, draws, cast(vae.Vae, self.vae))
        bag_weights = batch.label_weights.reshape(len(logits), -1).sum(1)
        if output.term is not None:
            loss = loss + penalty * (bag_weights * output.term).sum()
        if self.classifier.replaces_loss:
            loss = loss - penalty * Objective.loss(objective, logits, batch, draws, None)
        if self.settings.term:
            loss = loss + penalty * term_of(self.settings, output, targets, bag_weights > 0)
        if self.settings["weight_decay"]:
            trained = [p for name, p in self.classifier.named_parameters() if name in self.decayed]
            loss = loss + 0.5 * batch.coefficients["decay"] * sum(p.square().sum() for p in trained)
        return loss

    def _next(self) -> tuple[Batch, Draws]:
        step, kept = self.step, self.batches
        batch = kept[step % len(kept)] if kept else self._batch(step)
        return batch, self._draws()

    def _draws(self) -> Draws:
        each = []
        for member in self.members:
            sizes = member.batching.sizes[member.batching.rows(self.step)]
            if not (drawn := member.draw(sizes, self.classifier)):
                return {}
            each.append(drawn)
        return {key: pad_sequence([drawn[key] for drawn in each], True) for key in each[0]}

    def _load_targets(self) -> None:
        """Put each member's targets on the device, with a last bag that weighs nothing."""
        members, tensor = self.members, self.inputs.tensor
        every = np.arange(len(self.inputs.source))
        self.targets = [
            tensor([lengthened(array, len(every) + 1) for array in by_member])
            for by_member in zip(*(member.targets(every) for member in members), strict=True)
        ]
        self.log_prior = tensor([member.log_prior for member in members])
        self.coefficients = {
            key: tensor([member.objective.coefficients[key] for member in members])
            for key in members[0].objective.coefficients
        }
        self.member_numbers = tensor(np.arange(len(members))[:, None])

    def _batch(self, step: int) -> Batch:
        taken = [
            Taken(bags := batching.rows(step), batching.sizes[bags], batching.instance_rows(step))
            for batching in self.batchings
        ]
        if self.batching.is_dense:
            is_kept = self.batching.is_kept
            slack = _ONE_BLOCK if self.members[0].behaviour.mixes_bags else batches.SLACK
            blocks = self.inputs.blocks(taken, None if is_kept else next(self.feed), is_kept, slack)
        else:
            blocks = self.inputs.sparse_blocks(taken[0])
        numbers = side_by_side([entry.bags for entry in taken], len(self.inputs.source))
        place = self.member_numbers, self.inputs.tensor(numbers)
        labels, label_weights, labelled, unlabelled = (table[place] for table in self.targets)
        return Batch(
            blocks,
            labels,
            label_weights,
            labelled,
            unlabelled,
            self.log_prior,
            self.coefficients,
        )


class _Adam:
    """Adam acts on each element alone, so the members of a stack share none of its state."""

    def __init__(self, stack: Stack, members: Sequence[Member], is_replayed: bool) -> None:
        self.trained = [tensor for tensor in stack.parameters.values() if tensor.requires_grad]
        # Neighbours with the same rate form a group, whose parameters are views of the stack's.
        self.groups: list[tuple[slice, float]] = []
        for rate, alike in groupby(member.settings["learning_rate"] for member in members):
            start = self.groups[-1][0].stop if self.groups else 0
            self.groups.append((slice(start, start + len(list(alike))), rate))
        device = self.trained[0].device
        self.optimiser = torch.optim.Adam(
            [
                {
                    "params": [self._part(tensor.detach(), span) for tensor in self.trained],
                    "lr": torch.tensor(rate, device=device) if is_replayed else rate,
                }
                for span, rate in self.groups
            ],
            fused=device.type != "meta",
            capturable=is_replayed,
        )

    def _part(self, tensor: Tensor, members: slice) -> Tensor:
        return tensor if len(self.groups) == 1 else tensor[members]

    def scale(self, factor: float) -> None:
        """Set every member's learning rate to this share of its own."""
        for group, (_, rate) in zip(self.optimiser.param_groups, self.groups, strict=True):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(factor * rate)
            else:
                group["lr"] = factor * rate

    def step(self, loss: Tensor) -> None:
        for tensor in self.trained:
            tensor.grad = None
        loss.backward()  # which lays each gradient out as its parameter is, as fused Adam needs
        for group, (span, _) in zip(self.optimiser.param_groups, self.groups, strict=True):
            for part, whole in zip(group["params"], self.trained, strict=True):
                part.grad = None if whole.grad is None else self._part(whole.grad, span)
        self.optimiser.step()
