"""An ordinary module of padded bags: how it gets its inputs, and what it may return."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from hybrid.errors import InputError
from hybrid.networks.output import Output
from hybrid.reading.places import HOW_TO_GIVE_COORDS
from hybrid.training.plugin import Plugin, is_of_torchmil
from hybrid.training.settings import Settings

_POOLING_INPUTS, _NETWORK_INPUTS = ("x", "mask"), ("x", "mask", "coords", "covariates", "targets")
_PROBED_INSTANCES = 11  # unlike any number of outputs that a wrong axis could pass for


class _Inputs(NamedTuple):
    """Which inputs a function takes, and how."""

    by_position: tuple[str, ...]
    by_name: tuple[str, ...] = ()

    def call(self, function: Callable[..., Any], inputs: Mapping[str, Tensor | None]) -> Any:
        named = {name: inputs.get(name) for name in self.by_name}
        return function(*(inputs[name] for name in self.by_position), **named)

    @property
    def names(self) -> tuple[str, ...]:
        return *self.by_position, *self.by_name


def _inputs_of(function: Callable[..., Any], offered: tuple[str, ...], subject: str) -> _Inputs:
    """Match inputs to parameters by name. The bags and the mask may also just come first."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # as for TorchScript
        return _Inputs(("x", "mask"))
    parameters = signature.parameters.values()
    names = [p.name for p in parameters if p.kind is not p.POSITIONAL_ONLY]
    leading = [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY][:2]
    takes_any = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    # By position where that serves, because hooks and wrappers may not pass keywords on.
    by_position: tuple[str, ...] = ("x", "mask")
    has_no_second = not takes_any and (len(leading) < 2 or leading[1] in _NETWORK_INPUTS[2:])
    if ("mask" in names and (leading[1:] != ["mask"] or "x" in names[1:])) or has_no_second:
        by_position = () if "x" in names[1:] else ("x",)
    inputs = _Inputs(by_position, tuple(n for n in offered if n in names and n not in by_position))
    try:
        signature.bind(*by_position, **dict.fromkeys(inputs.by_name))
    except TypeError:
        raise InputError(
            f"{subject} has {function.__name__}({', '.join(signature.parameters)}), but its inputs "
            f"are {', '.join(offered)}. Take x and any of the others, and give any further "
            "parameter a default."
        ) from None
    return inputs


def inputs_wanted(module: Any) -> dict[str, bool]:
    """Say which of coords and covariates a module takes, and if it must have them."""
    if (stated := getattr(module, "wants", None)) is not None:
        return dict.fromkeys(stated, True)
    try:
        parameters = inspect.signature(module.forward).parameters
    except ValueError:
        return {}
    wanted = (parameters[name] for name in ("coords", "covariates") if name in parameters)
    return {parameter.name: parameter.default is parameter.empty for parameter in wanted}


class PaddedModule(nn.Module):
    """Holds a pooling or a network to the shapes that the rest expects.

    The module takes `x` [bag, instance, feature] and a boolean `mask` [bag, instance]. With no
    mask, it gets one bag at a time. A network may also take `coords` [bag, instance, 2],
    `covariates` [bag, column] and `targets` [bag, ...] as the task encodes them, which are None
    outside training. It returns logits, or an `Output`.
    """

    def __init__(
        self,
        module: nn.Module,
        subject: str,
        width: int,
        outputs: int | None = None,
        settings: Settings | None = None,
    ) -> None:
        """A pooling has no `outputs` and no `settings`. Messages call the module `subject`."""
        super().__init__()
        self.module, self.subject, self.outputs = module, subject, outputs
        self.offered = _NETWORK_INPUTS if outputs else _POOLING_INPUTS
        self.inputs = _inputs_of(module.forward, self.offered, subject)
        self.wanted, self.has_bag_axis = self.inputs.names, True
        self.context = settings.context if settings else {}
        if inputs_wanted(module).get("coords") and "coords" not in self.context:
            raise InputError(
                f"{subject} needs coords, and these bags have none. {HOW_TO_GIVE_COORDS}"
            )
        is_lazy = any(map(nn.parameter.is_lazy, module.parameters()))
        # A lazy layer gets its weights from its first input.
        if is_lazy or "mask" not in self.wanted:
            self._probe(width)

    def made_up(self, mask: Tensor) -> dict[str, Tensor]:
        """Make up the inputs beside `x` and `mask`. They are the same for every bag."""
        places = torch.arange(mask.shape[1])
        coords = torch.stack([places % 3, places // 3], 1).float() * mask.unsqueeze(-1)
        every = {
            "coords": coords,
            "covariates": torch.ones(len(mask), self.context.get("covariates", 0)),
        }
        return {name: every[name] for name in self.context}

    @torch.no_grad()
    def _probe(self, width: int) -> None:
        """A module of one bag takes it as [1, instance, feature], or else as a matrix."""
        mask = torch.ones(1, _PROBED_INSTANCES, dtype=torch.bool)
        inputs = {"x": torch.ones(*mask.shape, width), "mask": mask, **self.made_up(mask)}
        self.eval()
        try:
            self.output(**inputs)
        except Exception as first:
            if "mask" in self.wanted:
                raise
            self.has_bag_axis = False
            try:
                self.output(**inputs)
            except Exception:
                raise first from None
        self.train()

    def forward(self, x: Tensor, mask: Tensor, targets: Tensor | None = None) -> Tensor:
        """Return a row for each bag. In training, any term is its last column, to be rehearsed."""
        logits, _, term, _ = self.output(x=x, mask=mask, targets=targets, **self.made_up(mask))
        return logits if term is None or targets is None else torch.cat([logits, term[:, None]], 1)

    def unchecked(self, **inputs: Tensor | None) -> Any:
        """Return the module's logits as they are, for the first bag if it takes one at a time."""
        result = self.inputs.call(self.module, next(self._calls(self.inputs, inputs)))
        return result.logits if isinstance(result, Output) else result

    def output(self, **inputs: Any) -> Output:
        results = [self._output(some) for some in self._calls(self.inputs, inputs)]
        if "mask" in self.wanted:
            return results[0]
        logits, attention, terms, pooled = zip(*results, strict=True)
        return Output(
            torch.cat(logits),
            _side_by_side(attention, inputs["mask"]),
            *(
                None if any(p is None for p in parts) else torch.cat(parts)
                for parts in (terms, pooled)
            ),
        )

    def _calls(self, taken: _Inputs, inputs: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
        """Yield the inputs of each call: all bags, or else each one without its padding."""
        if "mask" in taken.names:
            yield inputs
            return
        for bag, size in enumerate(inputs["mask"].sum(1).tolist()):
            given = ((name, values) for name, values in inputs.items() if values is not None)
            yield {
                name: (values[:, :size] if name in ("x", "mask", "coords") else values)[
                    slice(bag, bag + 1) if self.has_bag_axis else bag
                ]
                for name, values in given
            }

    def _output(self, inputs: Mapping[str, Any]) -> Output:
        result, x = self.inputs.call(self.module, inputs), inputs["x"]
        logits, attention, term, pooled = (
            result if self.outputs and isinstance(result, Output) else Output(result)
        )
        bags = len(x) if self.has_bag_axis else 1
        if not self.has_bag_axis and isinstance(logits, Tensor) and logits.ndim < 2:
            logits = logits.reshape(1, -1)
        if term is not None and getattr(term, "shape", None) not in ((bags,), ()):
            raise InputError(
                f"{self.subject} returned {_described(term)} as its term. It must be one tensor "
                f"with a loss for each bag, [{bags}], or with their mean."
            )
        term, pooled = (
            None if term is None else term.expand(bags),
            None if pooled is None else pooled.reshape(bags, -1),
        )
        return Output(self._checked(logits, bags, x), attention, term, pooled)

    def attention_weights(self, x: Tensor, mask: Tensor, **context: Tensor) -> Tensor | None:
        """Ask the module's method of this name, or else take the attention in its `Output`."""
        inputs = {"x": x, "mask": mask, **context}
        if callable(weigh := getattr(self.module, "attention_weights", None)):
            taken = _inputs_of(weigh, self.offered, self.subject)
            each = [taken.call(weigh, some) for some in self._calls(taken, inputs)]
            weights = each[0] if "mask" in taken.names else _side_by_side(each, mask)
        elif (weights := self.output(**inputs).attention) is None:
            return None
        if getattr(weights, "shape", None) != mask.shape:
            raise InputError(
                f"{self.subject} gave {_described(weights)} as its attention_weights. They must be "
                f"one tensor with the mask's shape, [bag, instance], which is {list(mask.shape)}."
            )
        return weights

    def _checked(self, result: Any, bags: int, x: Tensor) -> Tensor:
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


def _side_by_side(by_bag: Sequence[Tensor | None], mask: Tensor) -> Tensor | None:
    """Pad each bag's attention. If any has another size than its bag, give what no check passes."""
    rows = [weights.flatten() for weights in by_bag if weights is not None]
    if [len(row) for row in rows] != mask.sum(1).tolist():
        return rows[0] if rows else None
    return torch.stack([functional.pad(row, (0, mask.shape[1] - len(row))) for row in rows])


def _described(result: Any) -> str:
    if isinstance(result, Tensor):
        return f"{result.dtype} of the shape {list(result.shape)}"
    return f"a {type(result).__name__}"


def plugin_module(settings: Settings, *sizes: int) -> nn.Module:
    """Call the plug-in's factory for a module that shares no weights with any other."""
    assert settings.plugin is not None
    arguments = settings.plugin_arguments
    if settings.plugin.counts_covariates:
        arguments |= {"covariates": settings.context.get("covariates", 0)}
    recipe = settings.plugin, sizes, tuple(arguments.items())
    module = _made(*recipe)
    # Otherwise one trial would go on from another's weights, and so from its test bags.
    return copy.deepcopy(module) if _shares_state(*recipe) else module


def _made(
    plugin: Plugin, sizes: tuple[int, ...], arguments: tuple[tuple[str, Any], ...]
) -> nn.Module:
    given = [sizes[:1]] if is_of_torchmil(plugin.factory) else sizes  # as its `in_shape`
    module = plugin.factory(*given, **dict(arguments))
    if plugin.kind == "network" and is_of_torchmil(type(module)):
        from hybrid.networks.torchmil_adapter import TorchmilNetwork

        return TorchmilNetwork(module, sizes[1], str(plugin))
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


def context_wanted(settings: Settings, features: int, outputs: int) -> dict[str, bool]:
    """`inputs_wanted` of the settings' network."""
    if (plugin := settings.plugin) is None or plugin.kind != "network":
        return {}
    arguments = settings.plugin_arguments | ({"covariates": 1} if plugin.counts_covariates else {})
    return _wanted(plugin, (features, outputs), tuple(arguments.items()))


@cache
def _wanted(
    plugin: Plugin, sizes: tuple[int, ...], arguments: tuple[tuple[str, Any], ...]
) -> dict[str, bool]:
    with plugin.running(seed=0):
        return inputs_wanted(_made(plugin, sizes, arguments))
