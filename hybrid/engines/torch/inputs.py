"""From the rows that each member of a stack takes to its scaled bags on the device.

Every tensor's first axis runs over the members, or has the length 1 if they all share it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hybrid.engines.torch.cohort import cohort_of
from hybrid.networks import architectures
from hybrid.networks.batches import SLACK, Blocks, as_tensor, laid_out, side_by_side
from hybrid.networks.products import Shared, wide_product
from hybrid.samples.bags import Bags
from hybrid.samples.scaling import CLIP, MOST_OFFSET, Scaler, ranks_of_knots
from hybrid.training.job import Compute
from hybrid.training.settings import Settings
from hybrid.types import Array

_MOST_OFFSET_IN_BF16 = 2
_MOST_SHARED = 1.5  # times as many rows as one member takes


class Taken(NamedTuple):
    """What one member takes of a data set."""

    bags: Array
    sizes: Array  # [bag]: how many of each one's instances
    rows: Array  # of those instances


class Unscaled(NamedTuple):
    """Stands for scaled instances that are only multiplied by weights, which take the scaling."""

    values: Tensor  # [row, feature]
    centre: Tensor  # [1, feature]
    spread: Tensor
    rows: Tensor | None  # the member's own, if `values` has other members' too
    is_shared: bool  # by the members of a stack

    def __matmul__(self, weight: Tensor) -> Tensor:
        scaled = weight / self.spread.mT
        is_mixed = torch.is_autocast_enabled("cuda") and self.values.is_cuda
        values = self.values if is_mixed else self.values.to(weight.dtype)
        product = wide_product(values, scaled.mT) if self.is_shared else values @ scaled
        # Nothing after this line sees another member's rows, which may be this one's test bags.
        product = product if self.rows is None else product.index_select(0, self.rows)
        return product - self.centre @ scaled


class Inputs:
    def __init__(
        self, source: Bags, scalers: Sequence[Scaler], settings: Settings, compute: Compute
    ) -> None:
        """The members have these scalers, which are of one kind."""
        self.source, self.compute, self.scaler = source, compute, scalers[0]
        self.members, self.is_padded = len(scalers), not architectures.of(settings).is_ragged
        self.cohort = cohort_of(source, compute.device)
        if len({scaler.identity for scaler in scalers}) == 1:
            scalers = scalers[:1]
        self.mean, self.centre, self.spread = (
            self.tensor([getattr(scaler, name)[None] for scaler in scalers])
            for name in ("mean", "centre", "spread")
        )
        if self.scaler.kind == "rank":
            self.knots = self.tensor([scaler.quantiles.T for scaler in scalers])
            self.ranks = self.tensor([ranks_of_knots(scaler.quantiles).T for scaler in scalers])
        most = _MOST_OFFSET_IN_BF16 if "bf16" in compute.speedups else MOST_OFFSET
        is_linear = all(scaler.offset <= most for scaler in scalers)
        self.scales_weights = is_linear and not settings.needs_dense_bags
        self._layout: tuple[list[bytes], Blocks] | None = None

    def tensor(self, by_member: Any) -> Tensor:
        return as_tensor(np.stack(by_member), self.compute.dtype, self.compute.device)

    def blocks(
        self,
        taken: Sequence[Taken],
        streamed: Sequence[Array] | None = None,
        is_kept: bool = False,
        slack: int = SLACK,
    ) -> Blocks:
        """Give each member's bags, or with one entry of `taken`, those that all share.

        `streamed` is as for `Cohort.instances`. A batch that `is_kept` serves many steps.
        """
        x = self._instances([entry.rows for entry in taken], streamed, is_kept)
        blocks = self._without_instances(taken, slack)._replace(x=x)
        if not self.is_padded:
            return blocks
        if self.source.coords is not None:  # such a module is never stacked
            blocks = blocks._replace(coords=self.tensor([self.source.coords[taken[0].rows]]))
        if self.source.covariates is not None:
            blocks = blocks._replace(
                covariates=self.tensor([self.source.covariates[taken[0].bags]])
            )
        members, padded = max(len(x), len(blocks.order)), x
        if blocks.places is not None:
            numbers = self.tensor(np.arange(len(x))[:, None])
            padded = functional.pad(x, (0, 0, 0, 1))[numbers, blocks.places]
        shared = Shared(padded) if members == 1 < self.members else None
        if shared and is_kept and padded.is_cpu and not (is_used := padded[0].any(0)).all():
            shared = Shared(padded[..., is_used], is_used.nonzero().T)
        return blocks._replace(padded_x=padded, shared=shared)

    def sparse_blocks(self, taken: Taken) -> Blocks:
        """Give a lone member's bags, whose instances stay sparse."""
        scaled = self.scaler.transform(Bags(self.source.numbers.take(taken.rows), taken.sizes))
        dtype, device = self.compute.dtype, self.compute.device
        x = scaled.numbers.tensor(lambda array: as_tensor(array, dtype, device))
        x = x[None] if isinstance(x, Tensor) else x
        return self._without_instances([taken], SLACK)._replace(x=x)

    def _without_instances(self, taken: Sequence[Taken], slack: int) -> Blocks:
        # Samples of slides have the same sizes step after step.
        sizes = [entry.sizes for entry in taken]
        key = [array.tobytes() for array in sizes]
        if self._layout is None or self._layout[0] != key:
            distinct = sizes[:1] if len(set(key)) == 1 else sizes
            self._layout = (
                key,
                laid_out(distinct, self.compute.dtype, self.compute.device, slack / self.members),
            )
        whole_sizes = side_by_side([self.source.sizes[entry.bags] for entry in taken])
        return self._layout[1]._replace(whole_sizes=self.tensor(whole_sizes.astype(float)))

    def _instances(self, rows: list[Array], streamed: Sequence[Array] | None, is_kept: bool) -> Any:
        leaf, has_gaps = self.source.numbers, self.cohort.has_gaps
        if is_kept and self.scales_weights and len(rows) > 1 and not has_gaps:
            is_used = np.zeros(len(leaf), bool)
            for of_member in rows:
                is_used[of_member] = True
            if is_used.sum() <= _MOST_SHARED * max(map(len, rows)):  # as for the folds of a split
                values = self._in_dtype(self.cohort.instances(leaf, [np.flatnonzero(is_used)]))
                place = is_used.cumsum() - 1
                own = side_by_side([place[of_member] for of_member in rows])
                return Unscaled(values, self.centre, self.spread, self.tensor(own), is_shared=True)

        values = self.cohort.instances(leaf, rows, streamed)
        if has_gaps:
            values = torch.where(values.isnan(), self.mean, self._in_dtype(values))
        is_shared = len(values) < self.members
        if self.scales_weights and (is_shared or not is_kept):
            values = self._in_dtype(values) if is_kept else values
            return Unscaled(values, self.centre, self.spread, None, is_shared)
        return self._scaled(self._in_dtype(values))

    def _in_dtype(self, values: Tensor) -> Tensor:
        return values.to(self.mean.dtype)

    def _scaled(self, values: Tensor) -> Tensor:
        """The twin of `Scaler.transform`."""
        if self.scaler.kind == "rank":
            return self._ranked(values)
        values = (values - self.centre).div_(self.spread)
        return values.clamp_(-CLIP, CLIP) if self.scaler.kind == "clipped" else values

    def _ranked(self, values: Tensor) -> Tensor:
        members = max(len(values), len(self.knots))
        columns, knots, ranks = (
            tensor.expand(members, -1, -1).contiguous()
            for tensor in (values.mT, self.knots, self.ranks)
        )
        above = torch.searchsorted(knots, columns, right=True).clamp(1, knots.shape[2] - 1)
        low, high = knots.gather(2, above - 1), knots.gather(2, above)
        share = ((columns - low) / (high - low)).nan_to_num(0).clamp(0, 1)
        return ranks.gather(2, above - 1).lerp(ranks.gather(2, above), share).mT.contiguous()
