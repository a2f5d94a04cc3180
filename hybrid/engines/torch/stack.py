"""Networks of one shape as one program, under `torch.func.vmap`. A lone one runs as it is."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

from hybrid.networks.layers import Weights, load_weights, weights_of


class _Modules(nn.Module):
    """Lets `functional_call` swap the weights of several modules around any function of them."""

    def __init__(self, modules: Sequence[nn.Module]) -> None:
        super().__init__()
        self.parts = nn.ModuleList(modules)

    def forward(self, function: Callable[..., Any], *inputs: Any) -> Any:
        return function(*inputs)


class Stack:
    def __init__(
        self, modules: Mapping[str, nn.Module], weights: Sequence[Weights], device: str
    ) -> None:
        """`modules` are one member's, by the prefix of their weights' names."""
        self.modules, self.count = modules, len(weights)
        for prefix, module in modules.items():
            load_weights(module, weights[0], prefix)
        self._whole = _Modules(list(modules.values())).to(device)
        self.parameters: dict[str, Tensor] = dict(self._whole.named_parameters())
        self._weight_names = {
            f"parts.{number}.{name}": prefix + name
            for number, (prefix, module) in enumerate(modules.items())
            for name, _ in module.named_parameters()
        }
        if self.count > 1:
            for name, template in self.parameters.items():
                stacked = np.stack([of_member[self._weight_names[name]] for of_member in weights])
                tensor = torch.from_numpy(stacked).to(template)
                self.parameters[name] = tensor.requires_grad_(template.requires_grad)

    def map(self, function: Callable[..., Tensor], *inputs: Any) -> Tensor:
        """Call a function of the modules with each member's weights and inputs, as [member, ...].

        The first axis of every tensor among the inputs is as `inputs.py` describes.
        """
        if self.count == 1:
            return function(*_of_one_member(inputs))[None]

        def alone(parameters: dict[str, Tensor], *own: Any) -> Tensor:
            return torch.func.functional_call(self._whole, parameters, (function, *own))

        return _over_members(alone, self.parameters, *inputs)

    def weights(self, member: int) -> Weights:
        """Return a copy of that member's weights."""
        if self.count == 1:
            parts = self.modules.items()
            return {k: v for prefix, part in parts for k, v in weights_of(part, prefix).items()}
        return {
            self._weight_names[name]: tensor[member].detach().cpu().numpy().copy()
            for name, tensor in self.parameters.items()
        }


def _of_one_member(inputs: Any) -> Any:
    return tree_map_only(Tensor, lambda tensor: tensor[0], inputs)


def _is_each_member_s(leaf: Any) -> bool:
    return isinstance(leaf, Tensor) and len(leaf) > 1


def _over_members(function: Callable[..., Any], *inputs: Any) -> Any:
    leaves, shape = tree_flatten(inputs)
    places = [place for place, leaf in enumerate(leaves) if _is_each_member_s(leaf)]
    shared = [leaf[0] if isinstance(leaf, Tensor) and len(leaf) == 1 else leaf for leaf in leaves]

    def alone(*own: Tensor) -> Any:
        for place, tensor in zip(places, own, strict=True):
            shared[place] = tensor
        return function(*tree_unflatten(shared, shape))

    return torch.func.vmap(alone)(*(leaves[place] for place in places))
