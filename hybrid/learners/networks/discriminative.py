"""D: a network under the task's own loss. Every generative method is measured against it."""

from collections.abc import Mapping
from typing import Any

from hybrid.learners.networks.abmil import Abmil
from hybrid.learners.networks.base import NetworkLearner
from hybrid.nn.objectives import Objective
from hybrid.nn.options import ABMIL
from hybrid.training.learner import Learner
from hybrid.training.plugin import Plugin
from hybrid.training.stored import Card


class Discriminative(NetworkLearner):
    name = "discriminative"
    title = "D"
    about = "A network that is trained on the labels alone, with no generative term."
    objective = Objective

    def for_values(self, values: Mapping[str, Any]) -> Learner:
        return Abmil() if values.get("network") == ABMIL else self

    def card(self, plugin: Plugin | None) -> Card:
        """It is HDGM at α = 1, and its rows say so."""
        card = super().card(plugin)
        return card.model_copy(update={"defaults": {"alpha": 1.0} | card.defaults})
