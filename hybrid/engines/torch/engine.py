"""The torch engine, which runs the very modules and losses that define a network."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from hybrid.engines import costs
from hybrid.engines.engine import Engine, Item, Result, Run, Trained, Work
from hybrid.networks import architectures
from hybrid.samples.bags import Bags
from hybrid.samples.numbers import Numbers
from hybrid.training.job import DEVICES, Compute
from hybrid.training.settings import Settings
from hybrid.training.size import DataSize
from hybrid.types import Array

if TYPE_CHECKING:
    from hybrid.engines.member import Member
    from hybrid.engines.reads import Reads

_CPU_STACK_BYTES = 200 * 2**20  # larger stacks are no faster
# These act before the engine or around it, so the members of a stack may differ in them.
_OUTSIDE = {"class_weight", "ensemble", "calibration", "patience", "learning_rate"}
_LINEAR_SCALINGS = ("none", "standard", "uniform")


class TorchEngine(Engine):
    """Its methods import torch only when they need it, because that takes seconds."""

    def accepts(self, work: Work) -> bool:
        settings = work.settings
        is_known = settings["network"] in architectures.names() or settings.plugin is not None
        return is_known and work.compute.device_kind in DEVICES

    def stacks(self, members: Sequence["Member"]) -> Iterator[list["Member"]]:
        by_shape = defaultdict(list)
        for member in sorted(members, key=lambda member: member.settings["learning_rate"]):
            if member.batching.is_dense:
                by_shape[_shape_of(member)].append(member)
            else:
                yield [member]  # vmap has no sparse product
        for alike in by_shape.values():
            stacks = -(-len(alike) // _members_that_fit(alike[0]))
            ends = [len(alike) * number // stacks for number in range(stacks + 1)]
            yield from map(alike.__getitem__, map(slice, ends, ends[1:]))

    def load(self, members: Sequence["Member"], reads: "Reads") -> Run:
        from hybrid.engines.torch.run import TorchRun

        return TorchRun(members, reads)

    def within_memory(
        self, work: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item], device: str
    ) -> list[Result]:
        from hybrid.engines.torch.cohort import within_memory

        return within_memory(work, items, device)

    def predict(self, network: Trained, scaled: Iterable[Numbers], bags: Bags) -> Array:
        from hybrid.engines.torch import inference

        return inference.last_layer(network, scaled, bags)

    def predict_stack(
        self, networks: Sequence[Trained], source: Bags, bags: Array, compute: Compute
    ) -> list[Array]:
        """Compute the last layers of networks that were one stack, on the device."""
        from hybrid.engines.torch import inference

        def work(some: Sequence[Trained]) -> list[Array]:
            return inference.on_device(some, source, bags, compute)

        return self.within_memory(work, networks, compute.device)

    def cost(self, settings: Settings, has_vae: bool, size: DataSize) -> float:
        return costs.seconds(settings, has_vae, size, slowdown=4, step_overhead=3e-4)


def _shape_of(member: "Member") -> Hashable:
    """Return a key that is equal for members that can be stacked."""
    free, batching = {*_OUTSIDE, *member.objective.coefficient_keys}, member.batching
    if member.settings["scaling"] in _LINEAR_SCALINGS:
        free.add("scaling")
    fixed = tuple(item for item in member.settings.values.items() if item[0] not in free)
    return fixed, batching.count, batching.is_kept, id(batching.source), member.job.task


def _members_that_fit(member: "Member") -> int:
    from hybrid.engines.torch import cohort, devices

    job, device = member.job, member.compute.device
    cohort.cohort_of(job.bags, device)  # which takes its room first
    budget = _CPU_STACK_BYTES if device == "cpu" else devices.free_bytes(device) // 2
    size = DataSize.of(job.bags, job.task)
    return max(1, budget // costs.member_bytes(job.settings, member.objective.has_vae, size))
