"""The networks with no generative term. Every generative method is measured against one of them."""

from collections.abc import Mapping
from typing import Any

from hybrid.learners.networks.base import NetworkLearner
from hybrid.learners.plugins import catalogue
from hybrid.networks import architectures
from hybrid.networks.objectives import Objective
from hybrid.networks.options import DEFAULT_NETWORK
from hybrid.training.plugin import Plugin
from hybrid.training.settings import Settings
from hybrid.training.stored import ABOUT_D, MethodInfo


class PlainLearner(NetworkLearner):
    """Trains a network under the task's own loss."""

    objective = Objective

    def info(self, plugin: Plugin | None, network: str | None) -> MethodInfo:
        """It is HDGM at α = 1, and its rows say so."""
        info = super().info(plugin, network)
        return info.model_copy(update={"defaults": {"alpha": 1.0} | info.defaults})


class Discriminative(PlainLearner):
    """The plain method on the default network and on plug-ins."""

    name = "discriminative"
    title = "D"
    about = ABOUT_D

    def settings(self, **values: Any) -> Settings:
        learner = plain_learner(values.get("network"))
        return super().settings(**values) if learner == self else learner.settings(**values)


class ArchitectureLearner(PlainLearner):
    """The plain method on any other built-in architecture, whose name it takes."""

    def __init__(self, name: str) -> None:
        architecture = architectures.named(name)
        self.name, self.title, self.about = name, architecture.title, architecture.about

    def architecture(self, network: str | None) -> architectures.Architecture:
        return architectures.named(self.name)

    def plugin_in(self, values: Mapping[str, Any]) -> Plugin | None:
        return None

    def defaults(self, network: str | None = None) -> dict[str, Any]:
        return super().defaults(network) | {"network": self.name}

    def settings(self, **values: Any) -> Settings:
        return super().settings(**values | {"network": self.name})


def plain_learners() -> list[PlainLearner]:
    others = (name for name in architectures.names() if name != DEFAULT_NETWORK)
    return [Discriminative(), *map(ArchitectureLearner, others)]


def plain_learner(network: str | None) -> PlainLearner:
    """Return the method that trains this network with no generative term."""
    is_plugin = ("network", str(network)) in catalogue.ENTRIES
    if network in architectures.names() and network != DEFAULT_NETWORK and not is_plugin:
        return ArchitectureLearner(network)
    return Discriminative()
