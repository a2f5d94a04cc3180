"""A model's outputs in the user's terms: as columns of a table, and in words. One class a task."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.special import expit

from hybrid.estimators import BagEstimator
from hybrid.tasks import Classification, Multilabel, Regression, Survival
from hybrid.tasks.metrics import decide, log_odds, log_softmax
from hybrid.types import Array


class ReadOut(ABC):
    about: str  # what the model predicts
    favours: str  # what a high score speaks for

    def __init__(self, estimator: BagEstimator) -> None:
        self.names: Array = getattr(estimator, "classes_", np.empty(0))
        self.threshold = estimator.model_.threshold
        # A score that says nothing, and a distance from it that says much.
        self.neutral, self.reach = estimator.target_scale_

    @abstractmethod
    def columns(self, outputs: Array) -> dict[str, Any]:
        """Of the bags' predictions, from [bag, output]."""

    @abstractmethod
    def in_words(self, outputs: Array) -> str:
        """One bag's prediction."""

    def favoured(self, outputs: Array) -> str:
        """What a high score speaks for in one bag, in a word or two."""
        return self.favours

    def scores(self, outputs: Array, alone: Array) -> dict[str, Array]:
        """The columns of one bag's instances, from its outputs and theirs alone."""
        return {"score": alone[:, 0]}

    def _named(self, prefix: str, values: Array) -> dict[str, Array]:
        return {f"{prefix}_{name}": own for name, own in zip(self.names, values.T, strict=True)}


class _OfClasses(ReadOut):
    def __init__(self, estimator: BagEstimator) -> None:
        super().__init__(estimator)
        self.about, self.favours = f"{len(self.names)} classes", "the bag's predicted class"
        if len(self.names) == 2:
            self.about = f"the positive class is {self.names.tolist()[1]!r}"
            self.favours = f"the class “{self.names[1]}”"

    def columns(self, outputs: Array) -> dict[str, Any]:
        chosen = self.names[decide(outputs, self.threshold)]
        return {"class": chosen, **self._named("p", np.exp(log_softmax(outputs)))}

    def _scored(self, outputs: Array) -> int:
        return 1 if len(self.names) == 2 else int(outputs.argmax())

    def in_words(self, outputs: Array) -> str:
        (chosen,) = self.names[decide(outputs[None], self.threshold)]
        probability = np.exp(log_softmax(outputs))[self._scored(outputs)]
        return f"{chosen}; p({self.favoured(outputs)}) = {probability:.3f}"

    def favoured(self, outputs: Array) -> str:
        return str(self.names[self._scored(outputs)])

    def scores(self, outputs: Array, alone: Array) -> dict[str, Array]:
        odds = log_odds(alone)
        each = self._named("score", odds) if len(self.names) > 2 else {}
        return {"score": odds[:, self._scored(outputs)], **each}


class _OfLabels(ReadOut):
    favours = "the bag's likeliest label"

    def __init__(self, estimator: BagEstimator) -> None:
        super().__init__(estimator)
        self.about = f"{len(self.names)} labels"

    def columns(self, outputs: Array) -> dict[str, Any]:
        chosen = ["; ".join(map(str, self.names[own > 0])) for own in outputs]
        return {"labels": chosen, **self._named("p", expit(outputs))}

    def in_words(self, outputs: Array) -> str:
        chosen = ", ".join(map(str, self.names[outputs > 0])) or "no label"
        return f"{chosen}; p({self.favoured(outputs)}) = {expit(outputs.max()):.3f}"

    def favoured(self, outputs: Array) -> str:
        return str(self.names[outputs.argmax()])

    def scores(self, outputs: Array, alone: Array) -> dict[str, Array]:
        return {"score": alone[:, outputs.argmax()], **self._named("score", alone)}


class _OfNumbers(ReadOut):
    about, favours = "it predicts a number", "a high value"

    def columns(self, outputs: Array) -> dict[str, Any]:
        return {"prediction": outputs[:, 0]}

    def in_words(self, outputs: Array) -> str:
        return f"{outputs[0]:.5g}"


class _OfSurvival(ReadOut):
    about, favours = "it predicts a risk", "an early event"

    def __init__(self, estimator: BagEstimator) -> None:
        super().__init__(estimator)
        self.neutral = self.threshold

    def columns(self, outputs: Array) -> dict[str, Any]:
        risks = outputs[:, 0]
        return {"risk": risks, "risk_group": np.where(risks > self.threshold, "high", "low")}

    def in_words(self, outputs: Array) -> str:
        return f"{'high' if outputs[0] > self.threshold else 'low'} risk, {outputs[0]:+.2f}"


_BY_TASK: dict[str, type[ReadOut]] = {
    Classification.name: _OfClasses,
    Multilabel.name: _OfLabels,
    Regression.name: _OfNumbers,
    Survival.name: _OfSurvival,
}


def read_out(estimator: BagEstimator) -> ReadOut:
    return _BY_TASK[estimator.task_.name](estimator)
