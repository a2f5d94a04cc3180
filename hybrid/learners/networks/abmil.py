"""Attention-based multiple-instance learning (Ilse, Tomczak and Welling 2018), for slides."""

from collections.abc import Mapping
from typing import Any

from hybrid.learners.networks.base import NetworkLearner
from hybrid.nn.objectives import Objective
from hybrid.nn.options import ABMIL
from hybrid.training.learner import Learner
from hybrid.training.plugin import Plugin
from hybrid.training.stored import Card


class Abmil(NetworkLearner):
    """What D is called on this network, and so the twin of any generative method on it."""

    name = ABMIL
    title = "ABMIL"
    about = (
        "A network that weighs a bag's instances by gated attention. It trains on small batches "
        "of sampled instances, which suits slides."
    )
    objective = Objective

    def __init__(self) -> None:
        super().__init__(ABMIL)

    def for_values(self, values: Mapping[str, Any]) -> Learner:
        return self

    def plugin_in(self, values: Mapping[str, Any]) -> None:
        return None

    def defaults(self, plugin: Plugin | None = None) -> dict[str, Any]:
        return {key: value for key, value in super().defaults().items() if key != "network"}

    def card(self, plugin: Plugin | None) -> Card:
        """Its rows name their network, and say that it is HDGM at α = 1."""
        card = super().card(plugin)
        stated = {"alpha": 1.0, "network": ABMIL}
        return card.model_copy(update={"defaults": stated | card.defaults})
