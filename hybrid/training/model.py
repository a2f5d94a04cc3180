"""What comes out of training."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hybrid.samples.bags import Bags, counted
from hybrid.samples.nodes import Node
from hybrid.storage.kinds import Storable
from hybrid.types import Array

# From models, a source and some of its bags to each model's logits. Equal ones serve together.
Predictor = Callable[[Sequence[Any], Any, Array], list[Array]]


@dataclass(eq=False, kw_only=True)
class Model(Storable, ABC):
    threshold: float = 0.0  # above which it predicts the second of two classes, or a high risk
    diagnostics: dict[str, Any] = field(default_factory=dict)
    seconds = 0.0  # that its training took; no file keeps them

    @property
    def parameters(self) -> int | None:
        """The number of its weights, if it is made of networks alone."""
        counts = [model.parameters for model in self.inner_models]
        return None if not counts or None in counts else sum(filter(None, counts))

    @property
    def inner_models(self) -> Sequence["Model"]:
        return ()

    def reveals_instances(self) -> bool:
        """Say whether the model's file would hold training instances."""
        return any(model.reveals_instances() for model in self.inner_models)

    @property
    def diverged(self) -> bool:
        """A model has diverged if a loss overflowed, though its logits may be finite."""
        return any(isinstance(v, float) and not math.isfinite(v) for v in self.diagnostics.values())

    @abstractmethod
    def logits(self, bags: Bags) -> Array:
        """Compute the task's outputs, [bag, output] in float64, from raw features.

        `bags` are at most one of a data set's `parts`. A bag's outputs depend on no other bag.
        """

    @property
    def predictor(self) -> Predictor:
        """How `logits_of` gets this model's logits, together with those of models like it."""
        return _part_by_part

    @property
    def terms(self) -> Sequence["Model"]:
        """The models whose logits `from_terms` makes into this one's."""
        return [self]

    def from_terms(self, logits: Mapping["Model", Array]) -> Array:
        return logits[self]

    def instance_logits(self, bags: Bags) -> Array:
        """Score each instance as a bag that holds it alone, as [instance, output]."""
        return self.logits(bags.singletons())

    @property
    def trust_in_instances(self) -> float:
        """How much its instance scores count in a blend, against the other members'."""
        return min((model.trust_in_instances for model in self.inner_models), default=1.0)

    def part_instance_logits(self, part: Bags) -> Array:
        """Compute `instance_logits` for a part, which may be one bag too long for memory."""
        if len(part) > 1 or part.context:
            return self.instance_logits(part.in_memory())
        pieces = (Bags(piece, np.array([len(piece)])) for piece in part.numbers.dense_pieces())
        return np.concatenate(list(map(self.instance_logits, pieces)))

    def attention(self, part: Bags) -> Array | None:
        """Return each instance's weight in its bag, or None if the model has no attention."""
        return None


def logits_of(models: Sequence[Model], source: Node, bags: Array | None = None) -> list[Array]:
    """Compute each model's logits for these bags or all, which are read only once."""
    bags = np.arange(len(source)) if bags is None else bags
    by_predictor, logits = defaultdict(list), dict[Model, Array]()
    for term in dict.fromkeys(term for model in models for term in model.terms):
        by_predictor[term.predictor].append(term)
    for predictor, terms in by_predictor.items():
        logits.update(zip(terms, predictor(terms, source, bags), strict=True))
    return [model.from_terms(logits) for model in models]


def _part_by_part(models: Sequence[Model], source: Bags, bags: Array) -> list[Array]:
    by_model: list[list[Array]] = [[] for _ in models]
    for part in counted(source.parts(bags), len(bags)):
        for model, logits in zip(models, by_model, strict=True):
            logits.append(model.logits(part))
    return [np.concatenate(logits) for logits in by_model]
