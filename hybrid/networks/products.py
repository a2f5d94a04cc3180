"""A stack's first layers as one wide product, where its members share their instances.

Left to itself, vmap multiplies member by member, which for narrow layers is several times slower.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class _Wide(torch.autograd.Function):
    """It is only for vmap, whose rule here is made of operations that autograd knows."""

    @staticmethod
    def forward(x: Tensor, weight: Tensor) -> Tensor:
        return functional.linear(x, weight)

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, in_dims: Any, x: Tensor, weight: Tensor) -> tuple[Tensor, int]:
        weights = weight.movedim(in_dims[1], 0)
        return functional.linear(x, weights.flatten(0, 1)).unflatten(1, weights.shape[:2]), 1


def wide_product(shared: Tensor, weight: Tensor) -> Tensor:
    """Under vmap, multiply all members' [row, input] by each one's [output, input]."""
    return _Wide.apply(shared, weight)


class Shared(NamedTuple):
    """The padded instances of all members of a stack, less any features that are zero in all."""

    values: Tensor  # [place, feature in use]
    columns: Tensor | None = None  # those features, if not all


class OneProduct(TorchFunctionMode):
    """Within it, a linear layer on any of these blocks takes its part of one `wide_product`."""

    def __init__(self, shared: Shared, blocks: Sequence[Tensor]) -> None:
        """`blocks` are [bag, place, feature], and hold the rows of `shared` end to end."""
        super().__init__()
        self.shared, self.blocks = shared, blocks
        self.numbers = {id(block): number for number, block in enumerate(blocks)}
        self.products: dict[Tensor, tuple[Tensor, ...]] = {}  # by their weights

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is not functional.linear or kwargs or id(args[0]) not in self.numbers:
            return function(*args, **kwargs or {})
        x, weight, bias = args[0], args[1], args[2] if len(args) > 2 else None
        if weight.ndim != 2 or not torch._C._functorch.is_batchedtensor(weight):
            return function(*args)
        if weight not in self.products:
            rows = [block.shape[:2].numel() for block in self.blocks]
            values, columns = self.shared
            used = weight if columns is None else weight.index_select(1, columns)
            self.products[weight] = wide_product(values, used).split(rows)
        part = self.products[weight][self.numbers[id(x)]].unflatten(0, x.shape[:2])
        return part.clone() if bias is None else part + bias  # which the module may overwrite
