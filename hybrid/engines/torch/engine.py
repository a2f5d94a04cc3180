"""The torch engine, which runs the very modules and losses that define a network."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from hybrid.engines import costs
from hybrid.engines.engine import Engine, Run, Trained, Work
from hybrid.networks import architectures
from hybrid.samples.numbers import Numbers
from hybrid.training.settings import Settings
from hybrid.training.size import DataSize
from hybrid.types import Array

if TYPE_CHECKING:
    from hybrid.engines.member import Feed, Member

_DEVICES = ("cpu", "cuda")
_CPU_STACK_BYTES = 64 * 2**20  # larger stacks only fall out of the cache
# These act before the engine or around it, so the members of a stack may differ in them.
_OUTSIDE = {"scaling", "class_weight", "ensemble", "calibration", "validation_fraction", "patience"}


class TorchEngine(Engine):
    """Its methods import torch only when they need it, because that takes seconds."""

    def accepts(self, work: Work) -> bool:
        settings = work.settings
        is_known = settings["network"] in architectures.names() or settings.plugin is not None
        return is_known and work.compute.device.partition(":")[0] in _DEVICES

    def stacks(self, members: Sequence["Member"]) -> Iterator[list["Member"]]:
        by_shape = defaultdict(list)
        for member in members:
            if member.batching.is_dense:
                by_shape[_shape_of(member)].append(member)
            else:
                yield [member]  # vmap has no sparse product
        for alike in by_shape.values():
            count = _members_that_fit(alike[0])
            yield from (alike[start : start + count] for start in range(0, len(alike), count))

    def load(self, members: Sequence["Member"], feed: "Feed | None") -> Run:
        from hybrid.engines.torch.run import TorchRun

        return TorchRun(members, feed)

    def predict(self, network: Trained, scaled: Iterable[Numbers], sizes: Array) -> Array:
        from hybrid.engines.torch import inference

        return inference.last_layer(network, scaled, sizes)

    def cost(self, settings: Settings, has_vae: bool, size: DataSize) -> float:
        return costs.seconds(settings, has_vae, size, slowdown=4, step_overhead=3e-4)


def _shape_of(member: "Member") -> Hashable:
    """Return a key that is equal for members that can be stacked."""
    free = {*_OUTSIDE, *member.objective.coefficient_keys}
    fixed = tuple(item for item in member.settings.values.items() if item[0] not in free)
    return fixed, member.batching.count, member.job.bags.features, member.job.task


def _members_that_fit(member: "Member") -> int:
    import torch

    job, device = member.job, member.compute.device
    budget = _CPU_STACK_BYTES if device == "cpu" else torch.cuda.mem_get_info(device)[1] // 2
    size = DataSize.of(job.bags, job.task)
    return max(1, budget // costs.member_bytes(job.settings, member.objective.has_vae, size))
