"""An ordinary module of padded bags: how it gets its inputs, and what it may return."""

import copy
import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from hybrid.errors import InputError
from hybrid.training.plugin import Plugin
from hybrid.training.settings import Settings

_POOLING_INPUTS, _NETWORK_INPUTS = ("x", "mask"), ("x", "mask", "targets")
_NEVER_THE_MASK = ("targets", "coords", "covariates")


class Output(NamedTuple):
    """What a network may return in place of bare logits."""

    logits: Tensor  # [bag, output]
    attention: Tensor | None = None  # [bag, instance]
    # [bag]: a loss of its own, which is weighed as the labels' loss is. A single number would
    # depend on which bags share a call, and so on the trial's pack.
    term: Tensor | None = None


class _Inputs(NamedTuple):
    """Which inputs a function takes, and how."""

    by_position: tuple[str, ...]
    by_name: tuple[str, ...] = ()

    def call(self, function: Callable[..., Any], **inputs: Tensor | None) -> Any:
        named = {name: inputs[name] for name in self.by_name}
        return function(*(inputs[name] for name in self.by_position), **named)


def _inputs_of(function: Callable[..., Any], offered: tuple[str, ...], subject: str) -> _Inputs:
    """Match inputs to parameters by name. The bags and the mask may also just come first."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # as for TorchScript
        return _Inputs(("x", "mask"))
    parameters = signature.parameters.values()
    names = [p.name for p in parameters if p.kind is not p.POSITIONAL_ONLY]
    leading = [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY][:2]
    # By position where that serves, because hooks and wrappers may not pass keywords on.
    by_position: tuple[str, ...] = ("x", "mask")
    if "mask" in names and (leading[1:] != ["mask"] or "x" in names[1:]):
        by_position = () if "x" in names else ("x",)
    by_name = tuple(name for name in offered if name in names and name not in by_position)
    try:
        bound = signature.bind(*by_position, **{name: name for name in by_name}).arguments
    except TypeError:
        bound = {}
    if not bound or any(bound.get(name) == "mask" for name in _NEVER_THE_MASK):
        raise InputError(
            f"{subject} has {function.__name__}({', '.join(signature.parameters)}), but its inputs "
            f"are {', '.join(offered)}. Take x and mask, and give any other parameter a default."
        )
    return _Inputs(by_position, by_name)


class PaddedModule(nn.Module):
    """Holds a pooling or a network to the shapes that the rest expects.

    The module takes `x` [bag, instance, feature] and a boolean `mask` [bag, instance]. A network
    may also take `targets` [bag, ...] as the task encodes them, with zeros where they are unknown.
    They are None outside training. It returns logits, or an `Output`.
    """

    def __init__(
        self, module: nn.Module, subject: str, width: int, outputs: int | None = None
    ) -> None:
        """A pooling has no fixed number of `outputs`. Messages call the module `subject`."""
        super().__init__()
        self.module, self.subject, self.outputs = module, subject, outputs
        self.offered = _NETWORK_INPUTS if outputs else _POOLING_INPUTS
        self.inputs = _inputs_of(module.forward, self.offered, subject)
        self.takes_targets = "targets" in self.inputs.by_name
        if any(map(nn.parameter.is_lazy, module.parameters())):
            with torch.no_grad():  # a lazy layer gets its weights from its first input
                self.eval()(torch.ones(2, 2, width), torch.ones(2, 2, dtype=torch.bool))
            self.train()

    def forward(self, x: Tensor, mask: Tensor, targets: Tensor | None = None) -> Tensor:
        """Return a row for each bag. Any term is its last column, where a rehearsal checks it."""
        logits, _, term = self.output(x, mask, targets)
        return logits if term is None else torch.cat([logits, term.unsqueeze(1)], dim=1)

    def unchecked(self, x: Tensor, mask: Tensor, targets: Tensor | None = None) -> Output:
        result = self.inputs.call(self.module, x=x, mask=mask, targets=targets)
        return result if self.outputs and isinstance(result, Output) else Output(result)

    def output(self, x: Tensor, mask: Tensor, targets: Tensor | None = None) -> Output:
        logits, attention, term = self.unchecked(x, mask, targets)
        if term is not None and getattr(term, "shape", None) != (len(x),):
            raise InputError(
                f"{self.subject} returned {_described(term)} as its term. It must be one tensor "
                f"with a loss for each bag: [{len(x)}]."
            )
        return Output(self._checked(logits, x), attention, term)

    def attention_weights(self, x: Tensor, mask: Tensor) -> Tensor | None:
        """Ask the module's method of this name, or else take the attention in its `Output`."""
        if callable(weigh := getattr(self.module, "attention_weights", None)):
            inputs = _inputs_of(weigh, self.offered, self.subject)
            weights = inputs.call(weigh, x=x, mask=mask, targets=None)
        elif (weights := self.unchecked(x, mask).attention) is None:
            return None
        if getattr(weights, "shape", None) != mask.shape:
            raise InputError(
                f"attention_weights of {self.subject} must return one tensor with the mask's "
                "shape, [bag, instance]."
            )
        return weights

    def _checked(self, result: Any, x: Tensor) -> Tensor:
        bags = len(x)
        if isinstance(result, Tensor) and result.is_floating_point():
            if self.outputs == 2 and result.shape in ((bags,), (bags, 1)):
                # Halves of the log-odds, so that HDGM's contrast treats both classes alike.
                return torch.stack([-result, result], dim=1).reshape(bags, 2) / 2
            if self.outputs == 1 and result.shape == (bags,):
                return result.unsqueeze(1)
            if result.ndim == 2 and result.shape == (bags, self.outputs or result.shape[1]):
                return result
        wanted = f"[{bags}, {self.outputs or 'any width'}]"
        if self.outputs == 2:
            wanted += f", or [{bags}] as the log-odds"
        raise InputError(
            f"{self.subject} returned {_described(result)} for bags of the shape {list(x.shape)}. "
            f"It must return one tensor of floats with a row for each bag: {wanted}."
        )


def _described(result: Any) -> str:
    if isinstance(result, Tensor):
        return f"{result.dtype} of the shape {list(result.shape)}"
    return f"a {type(result).__name__}"


def plugin_module(settings: Settings, *sizes: int) -> nn.Module:
    """Call the plug-in's factory for a module that shares no weights with any other."""
    assert settings.plugin is not None
    recipe = settings.plugin, sizes, tuple(settings.plugin_arguments.items())
    module = _made(*recipe)
    # Otherwise one trial would go on from another's weights, and so from its test bags.
    return copy.deepcopy(module) if _shares_state(*recipe) else module


def _made(
    plugin: Plugin, sizes: tuple[int, ...], arguments: tuple[tuple[str, Any], ...]
) -> nn.Module:
    module = plugin.factory(*sizes, **dict(arguments))
    if not isinstance(module, nn.Module):
        raise InputError(
            f"{plugin} made {type(module).__name__}, not a torch.nn.Module. Return one."
        )
    return module


@cache
def _shares_state(
    plugin: Plugin, sizes: tuple[int, ...], arguments: tuple[tuple[str, Any], ...]
) -> bool:
    """Tell whether two of its modules hold the same memory, as with one pretrained encoder."""
    with plugin.running(seed=0):  # so that being cached or not moves no generator
        both = [_made(plugin, sizes, arguments) for _ in range(2)]
    first, second = (
        {t.data_ptr() for t in (*m.parameters(), *m.buffers()) if not nn.parameter.is_lazy(t)}
        for m in both
    )
    return bool(first & second - {0})
