"""What the methods with a generative term share."""

from typing import ClassVar

from hybrid.errors import InputError
from hybrid.learners.networks.abmil import Abmil
from hybrid.learners.networks.base import NetworkLearner
from hybrid.learners.networks.discriminative import Discriminative
from hybrid.networks.options import ABMIL
from hybrid.tasks import Task
from hybrid.training.learner import Learner
from hybrid.training.plugin import Plugin
from hybrid.training.settings import Settings
from hybrid.training.stored import Card


class GenerativeLearner(NetworkLearner):
    needs_classes_because: ClassVar[str]

    def check_task(self, settings: Settings, task: Task) -> None:
        if not task.has_classes:
            raise InputError(
                f"{self.name} is not defined for {task.name}, which has no classes: "
                f"{self.needs_classes_because}. Set method to discriminative, abmil or auto2."
            )
        super().check_task(settings, task)

    def twin(self, network: str | None = None) -> Learner:
        return Abmil() if network == ABMIL else Discriminative()

    def card(self, plugin: Plugin | None, network: str | None) -> Card:
        card = super().card(plugin, network)
        if network != ABMIL:
            return card
        about = f"{card.about} Here, ABMIL takes the place of D."
        return card.model_copy(update={"title": f"ABMIL + {card.title}", "about": about})
