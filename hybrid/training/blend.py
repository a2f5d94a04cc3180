"""Models made of other models."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from hybrid.samples.bags import Bags
from hybrid.training.model import Model
from hybrid.types import Array


@dataclass(eq=False, kw_only=True)
class Blend(Model, kind="blend"):
    """A blend is a weighted sum of its parts' logits, plus a bias for each output."""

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

    @property
    def terms(self) -> list[Model]:
        return [term for part in self.parts for term in part.terms]

    def from_terms(self, logits: Mapping[Model, Array]) -> Array:
        return self._mix([part.from_terms(logits) for part in self.parts])

    def instance_logits(self, bags: Bags) -> Array:
        """A part that is trusted less than another is drawn to its output for the whole bag."""
        most, logits = max(part.trust_in_instances for part in self.parts), []
        for part in self.parts:
            logits.append(part.instance_logits(bags))
            if (trust := part.trust_in_instances / most) < 1:
                logits[-1] = trust * logits[-1] + (1 - trust) * part.logits(bags)[bags.owners]
        return self._mix(logits)

    @property
    def trust_in_instances(self) -> float:
        return max(part.trust_in_instances for part in self.parts)

    def attention(self, part: Bags) -> Array | None:
        weights = [w for model in self.parts if (w := model.attention(part)) is not None]
        if len(weights) < len(self.parts):
            return None
        return np.asarray(np.average(weights, 0, np.atleast_2d(self.shares).mean(axis=0)))

    def _mix(self, logits: list[Array]) -> Array:
        return np.asarray(np.vecdot(np.stack(logits, axis=-1), self.shares) + self.bias)


@dataclass(eq=False, kw_only=True)
class FoldAverage(Blend, kind="fold_average"):
    """Its parts have one setting, and each lacked another fold of the training bags."""

    @classmethod
    def of(cls, parts: list[Model], outputs: int) -> Self:
        threshold = float(np.mean([part.threshold for part in parts]))
        shares = np.full(len(parts), 1 / len(parts))
        return cls(parts=parts, shares=shares, bias=np.zeros(outputs), threshold=threshold)


@dataclass(eq=False, kw_only=True)
class EachLabel(Model, kind="each_label"):
    """This model predicts each of several labels with a part that knows two classes."""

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
    """This model says the same of every bag."""

    outputs: Array  # [output]

    def logits(self, bags: Bags) -> Array:
        return np.tile(self.outputs, (len(bags), 1))


def _log_odds(logits: list[Array]) -> Array:
    return np.stack([pair[:, 1] - pair[:, 0] for pair in logits], axis=1)


def average(parts: list[Model], outputs: int) -> Model:
    """Return a model that has the mean of the parts' logits, and of their diagnostics."""
    if len(parts) == 1:
        return parts[0]
    diagnostics = {
        name: float(np.mean([part.diagnostics[name] for part in parts]))
        for name, value in parts[0].diagnostics.items()
        if isinstance(value, float) and all(name in part.diagnostics for part in parts)
    }
    shares = np.full(len(parts), 1 / len(parts))
    return Blend(parts=parts, shares=shares, bias=np.zeros(outputs), diagnostics=diagnostics)
