"""A user's pooling or network, held to the shapes that the rest expects."""

import torch
from torch import Tensor, nn

from hybrid.errors import InputError
from hybrid.training.settings import Settings


class PluginModule(nn.Module):
    def __init__(self, settings: Settings, width: int, outputs: int | None = None) -> None:
        """A pooling has no fixed number of `outputs`."""
        super().__init__()
        assert settings.plugin is not None
        self.subject, self.outputs = str(settings.plugin), outputs
        given = (width,) if outputs is None else (width, outputs)
        module = settings.plugin.factory(*given, **settings.plugin_arguments)
        if not isinstance(module, nn.Module):
            raise InputError(
                f"{self.subject} made {type(module).__name__}, not a torch.nn.Module. Return one."
            )
        self.module = module
        if any(map(nn.parameter.is_lazy, module.parameters())):
            with torch.no_grad():  # a lazy layer gets its weights from its first input
                self.eval()(torch.ones(2, 2, width), torch.ones(2, 2, dtype=torch.bool))
            self.train()

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        result, bags = self.module(x, mask), len(x)
        if isinstance(result, Tensor) and result.is_floating_point():
            if self.outputs == 2 and result.shape in ((bags,), (bags, 1)):
                # Halves of the log-odds, so that HDGM's contrast treats both classes alike.
                return torch.stack([-result, result], dim=1).reshape(bags, 2) / 2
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
