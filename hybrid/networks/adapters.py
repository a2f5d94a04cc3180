"""A user's pooling or network, held to the shapes that the rest expects."""

import copy
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from hybrid.errors import InputError
from hybrid.training.plugin import Plugin
from hybrid.training.settings import Settings

Attention = Callable[[Tensor, Tensor], Tensor]  # (h, mask) → weights [bag, instance]


def _made(
    plugin: Plugin, given: tuple[int, ...], arguments: tuple[tuple[str, Any], ...]
) -> nn.Module:
    module = plugin.factory(*given, **dict(arguments))
    if not isinstance(module, nn.Module):
        raise InputError(
            f"{plugin} made {type(module).__name__}, not a torch.nn.Module. Return one."
        )
    return module


@cache
def _shares_state(
    plugin: Plugin, given: tuple[int, ...], arguments: tuple[tuple[str, Any], ...]
) -> bool:
    """Whether two of its modules hold the same memory, as with one pretrained encoder."""
    with plugin.running(seed=0):  # so that being cached or not moves no generator
        both = [_made(plugin, given, arguments) for _ in range(2)]
    one, other = (
        {t.data_ptr() for t in (*m.parameters(), *m.buffers()) if not nn.parameter.is_lazy(t)}
        for m in both
    )
    return bool(one & other - {0})


class PluginModule(nn.Module):
    def __init__(self, settings: Settings, width: int, outputs: int | None = None) -> None:
        """A pooling has no fixed number of `outputs`."""
        super().__init__()
        assert settings.plugin is not None
        self.subject, self.outputs = str(settings.plugin), outputs
        given = (width,) if outputs is None else (width, outputs)
        arguments = tuple(settings.plugin_arguments.items())
        module = _made(settings.plugin, given, arguments)
        # Otherwise one trial would go on from another's weights, and so from its test bags.
        self.module = (
            copy.deepcopy(module) if _shares_state(settings.plugin, given, arguments) else module
        )
        if any(map(nn.parameter.is_lazy, self.module.parameters())):
            with torch.no_grad():  # a lazy layer gets its weights from its first input
                self.eval()(torch.ones(2, 2, width), torch.ones(2, 2, dtype=torch.bool))
            self.train()

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        result, bags = self.module(x, mask), len(x)
        if isinstance(result, Tensor) and result.is_floating_point():
            if self.outputs == 2 and result.shape in ((bags,), (bags, 1)):
                # Halves of the log-odds, so that HDGM's contrast treats both classes alike.
                return torch.stack([-result, result], dim=1).reshape(bags, 2) / 2
            if self.outputs == 1 and result.shape == (bags,):
                return result.unsqueeze(1)
            if result.ndim == 2 and result.shape == (bags, self.outputs or result.shape[1]):
                return result
        found = (
            f"{result.dtype} of the shape {list(result.shape)}"
            if isinstance(result, Tensor)
            else f"a {type(result).__name__}"
        )
        wanted = f"[{bags}, {self.outputs or 'any width'}]"
        wanted += f", or [{bags}] as the log-odds" * (self.outputs == 2)
        raise InputError(
            f"{self.subject} returned {found} for bags of the shape {list(x.shape)}. It must "
            f"return one tensor of floats with a row for each bag: {wanted}."
        )


def attention_of(module: nn.Module) -> Attention | None:
    """Its method `attention_weights`, or its plug-in's."""
    own = module.module if isinstance(module, PluginModule) else module
    found = getattr(own, "attention_weights", None)
    return found if callable(found) else None
