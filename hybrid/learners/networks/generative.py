"""What the methods with a generative term share."""

from hybrid.learners.networks.base import NetworkLearner
from hybrid.learners.networks.discriminative import Discriminative
from hybrid.nn.options import ABMIL
from hybrid.training.learner import Learner
from hybrid.training.plugin import Plugin
from hybrid.training.stored import Card


class GenerativeLearner(NetworkLearner):
    @property
    def twin(self) -> Learner:
        return Discriminative().for_values({"network": self.recipe})

    def card(self, plugin: Plugin | None) -> Card:
        card = super().card(plugin)
        if self.recipe != ABMIL:
            return card
        about = f"{card.about} Here, ABMIL takes the place of D."
        return card.model_copy(update={"title": f"ABMIL + {card.title}", "about": about})
