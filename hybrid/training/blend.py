"""Models made of other models."""

from dataclasses import dataclass

import numpy as np

from hybrid.samples.bags import Bags
from hybrid.training.model import Model
from hybrid.types import Array


@dataclass(eq=False, kw_only=True)
class Blend(Model, kind="blend"):
    """A weighted sum of its parts' logits, plus a bias for each output."""

    parts: list[Model]
    shares: Array  # [part], or [label, part]
    bias: Array  # [output]

    @property
    def inner_models(self) -> list[Model]:
        return self.parts

    def is_sound(self) -> bool:
        return bool(self.shares.shape[-1] == len(self.parts) and (self.shares > 0).all())

    def logits(self, bags: Bags) -> Array:
        return self._mix([part.logits(bags) for part in self.parts])

    def instance_logits(self, bags: Bags) -> Array:
        return self._mix([part.instance_logits(bags) for part in self.parts])

    def attention(self, part: Bags) -> Array | None:
        each = [model.attention(part) for model in self.parts]
        found = [weights for weights in each if weights is not None]
        shares = np.atleast_2d(self.shares).mean(axis=0)
        return np.average(found, axis=0, weights=shares) if len(found) == len(each) else None

    def _mix(self, logits: list[Array]) -> Array:
        return np.asarray(np.vecdot(np.stack(logits, axis=-1), self.shares) + self.bias)


@dataclass(eq=False, kw_only=True)
class EachLabel(Model, kind="each_label"):
    """Several labels, from a model of two classes for each."""

    parts: list[Model]

    @property
    def inner_models(self) -> list[Model]:
        return self.parts

    def logits(self, bags: Bags) -> Array:
        return _log_odds([part.logits(bags) for part in self.parts])

    def instance_logits(self, bags: Bags) -> Array:
        return _log_odds([part.instance_logits(bags) for part in self.parts])


@dataclass(eq=False, kw_only=True)
class Constant(Model, kind="constant"):
    """Says the same of every bag."""

    outputs: Array  # [output]

    def logits(self, bags: Bags) -> Array:
        return np.tile(self.outputs, (len(bags), 1))


def _log_odds(logits: list[Array]) -> Array:
    return np.stack([own[:, 1] - own[:, 0] for own in logits], axis=1)


def average(parts: list[Model], outputs: int) -> Model:
    """The mean of the parts' logits, with the mean of their diagnostics."""
    if len(parts) == 1:
        return parts[0]
    diagnostics = {
        name: float(np.mean([part.diagnostics[name] for part in parts]))
        for name in parts[0].diagnostics
    }
    shares = np.full(len(parts), 1 / len(parts))
    return Blend(parts=parts, shares=shares, bias=np.zeros(outputs), diagnostics=diagnostics)
