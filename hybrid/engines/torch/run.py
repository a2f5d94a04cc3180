"""Training in torch: any architecture under any objective, on any device.

Several members of one shape run as one program under `torch.func.vmap`. One member runs as it is.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils._pytree import tree_map, tree_map_

from hybrid.engines.batching import rate_factor
from hybrid.engines.member import CLASSIFIER, Feed, Member, ScaledBags
from hybrid.errors import InputError
from hybrid.networks import batches, vae
from hybrid.networks.architectures import has_padded_module, running, subject_of
from hybrid.networks.batches import Batch, Blocks, Draws, Layout, as_tensor, in_blocks, lengthened
from hybrid.networks.layers import Weights, weights_of
from hybrid.networks.rehearsal import KEEPS_MORE_THAN_WEIGHTS

_CHECKED_INSTANCES = 1000  # of a bag
_ONE_BLOCK = 10**6  # as slack: a module that mixes bags should see them all, memory permitting


def _bags_of(member: Member) -> Hashable:
    """Return a key that is equal for members whose kept batches hold the same scaled bags."""
    batching = member.batching
    partition = tuple(batching.rows(step).tobytes() for step in range(batching.count))
    return id(batching.source), partition, member.scaler.identity


class _Loss(nn.Module):
    def __init__(self, member: Member) -> None:
        super().__init__()
        self.objective = member.objective
        self.parts = member.new_modules()
        self.classifier, self.vae = self.parts[CLASSIFIER], self.parts.get(vae.PREFIX)
        # Under vmap, no tensor says that it requires a gradient.
        self.trained = {name for name, p in self.classifier.named_parameters() if p.requires_grad}

    def forward(self, batch: Batch, draws: Draws) -> Tensor:
        output = self.classifier(batch.bags, draws, batch.labels)
        loss = self.objective.loss(output.logits, batch, draws, self.vae)
        if output.term is not None:
            bag_weights = batch.label_weights.reshape(len(output.term), -1).sum(1)
            loss = loss + batch.coefficients["penalty"] * (bag_weights * output.term).sum()
        if self.objective.settings["weight_decay"]:
            trained = [p for name, p in self.classifier.named_parameters() if name in self.trained]
            loss = loss + 0.5 * batch.coefficients["decay"] * sum(p.square().sum() for p in trained)
        return loss


class TorchRun:
    def __init__(self, members: Sequence[Member], feed: Feed | None = None) -> None:
        """Without a `feed`, every batch is made now and kept. With one, there is one member."""
        self.members, self.compute, self.step, self.feed = members, members[0].compute, 0, feed
        self.settings, self.batching = members[0].settings, members[0].batching
        self.losses = [_Loss(member).to(self.compute.device) for member in members]
        self.shares_bags = len(members) == 1 or len(set(map(_bags_of, members))) == 1
        kept = range(0 if feed else self.batching.count)
        self.batches = [self._batch(step) for step in kept]
        self.parameters = self._parameters()
        # Adam acts on each element alone, so the members of a stack share no optimiser state.
        self.optimiser = torch.optim.Adam(
            [tensor for tensor in self.parameters.values() if tensor.requires_grad],
            lr=self.settings["learning_rate"],
            fused=self.compute.device != "meta",
        )

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            factor = rate_factor(self.settings["schedule"], self.step, self.batching.steps)
            self.optimiser.param_groups[0]["lr"] = factor * self.settings["learning_rate"]
            self.optimiser.zero_grad()
            self.loss().backward()
            self.optimiser.step()
            self.step += 1

    def weights(self, member: int) -> Weights:
        parts = self.losses[member].parts.items()
        return {k: v for prefix, part in parts for k, v in weights_of(part, prefix).items()}

    def finish(self) -> None:
        """A model is rebuilt from its weights, which would lose a schedule in a plain attribute."""
        member, trained = self.members[0], self.losses[0].classifier  # whose code a stack runs
        if not has_padded_module(member.settings):
            return
        rebuilt = member.new_modules()[CLASSIFIER].to(self.compute.device)
        rebuilt.load_state_dict(trained.state_dict())
        bags = member.scaler.transform(
            member.job.bags.thinned(member.job.rows[:8], _CHECKED_INSTANCES).in_memory()
        )
        blocks = in_blocks(bags, self.compute.dtype, self.compute.device)
        logits = []
        for module in (trained, rebuilt):
            with torch.no_grad(), running(member.settings, member.seed):
                logits.append(module.eval()(module.prepared(blocks), {}).logits)
        if not torch.allclose(logits[0], logits[1], rtol=1e-3, atol=1e-4, equal_nan=True):
            raise InputError(f"{subject_of(member.settings)} {KEEPS_MORE_THAN_WEIGHTS}")

    def loss(self) -> Tensor:
        """Sum the members' losses on the current batch."""
        batch = (
            self.batches[self.step % len(self.batches)] if self.batches else self._batch(self.step)
        )
        draws = [
            member.draw(member.batching.sizes[member.batching.rows(self.step)], loss.classifier)
            for member, loss in zip(self.members, self.losses, strict=True)
        ]
        if len(self.members) == 1:
            return self.losses[0](batch, draws[0])

        def alone(parameters: dict[str, Tensor], *inputs: Any) -> Tensor:
            return torch.func.functional_call(self.losses[0], parameters, inputs)

        stacked = {key: pad_sequence([drawn[key] for drawn in draws], True) for key in draws[0]}
        return torch.func.vmap(alone)(self.parameters, batch, stacked).sum()

    def _parameters(self) -> dict[str, Tensor]:
        if len(self.members) == 1:
            return dict(self.losses[0].named_parameters())
        stack, _ = torch.func.stack_module_state(list(self.losses))
        # Each member's modules become views of the stack, and so always hold its weights.
        for number, loss in enumerate(self.losses):
            for name, parameter in loss.named_parameters():
                parameter.data = stack[name].data[number]
        return stack

    def _batch(self, step: int) -> Batch:
        """Stack the batch member by member, so the host never holds more than one member's copy."""
        slack = _ONE_BLOCK if self.members[0].behaviour.mixes_bags else batches.SLACK
        layout = Layout([m.batching.sizes[m.batching.rows(step)] for m in self.members], slack)
        first = self.members[0].batch(step, self.feed.bags(step) if self.feed else None)
        bags = self._blocks(first, layout)
        if len(self.members) > 1:  # views of one copy
            bags = tree_map(lambda tensor: tensor.expand(len(self.members), *tensor.shape), bags)
        if not self.shares_bags:
            bags = tree_map(Tensor.contiguous, bags)
            for number, member in enumerate(self.members[1:], start=1):
                blocks = self._blocks(member.batch(step), layout)
                tree_map_(lambda stack, tensor, n=number: stack[n].copy_(tensor), bags, blocks)
        each = [self._targets(m, m.batch(step, first.bags), layout.count) for m in self.members]
        return Batch(bags, *(each[0] if len(each) == 1 else tree_map(_stacked, *each)))

    def _blocks(self, scaled: ScaledBags, layout: Layout) -> Blocks:
        place = self.compute.dtype, self.compute.device
        whole_sizes = as_tensor(lengthened(scaled.whole_sizes.astype(float), layout.count), *place)
        blocks = layout.blocks(scaled.bags, *place)._replace(whole_sizes=whole_sizes)
        return self.losses[0].classifier.prepared(blocks)

    def _targets(self, member: Member, scaled: ScaledBags, bags: int) -> list[Any]:
        """Return the fields of a `Batch` after its bags."""
        place = self.compute.dtype, self.compute.device
        per_bag = scaled.labels, scaled.label_weights, scaled.labelled, scaled.unlabelled
        return [
            *(as_tensor(lengthened(array, bags), *place) for array in per_bag),
            as_tensor(member.log_prior, *place),
            {key: as_tensor(value, *place) for key, value in member.objective.coefficients.items()},
        ]


def _stacked(*tensors: Tensor) -> Tensor:
    return torch.stack(tensors)
