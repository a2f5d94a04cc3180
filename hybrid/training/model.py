"""What comes out of training."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from hybrid.data.bags import Bags
from hybrid.storage.kinds import Storable
from hybrid.types import Array


@dataclass(eq=False, kw_only=True)
class Model(Storable, ABC):
    threshold: float = 0.0  # the log-odds above which the second of two classes is predicted
    diagnostics: dict[str, Any] = field(default_factory=dict)

    @property
    def diverged(self) -> bool:
        """A loss overflowed, though the logits may be finite."""
        return any(isinstance(v, float) and not math.isfinite(v) for v in self.diagnostics.values())

    @abstractmethod
    def logits(self, bags: Bags) -> Array:
        """[bag, class] in float64, from raw features. A bag's logits depend on no other bag."""

    def instance_logits(self, bags: Bags) -> Array:
        """[instance, class]: the logits of a bag that holds that instance alone."""
        return self.logits(bags.singletons())
