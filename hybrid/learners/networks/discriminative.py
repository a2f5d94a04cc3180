"""D: a network under the task's own loss. Every generative method is measured against it."""

from typing import Any

from hybrid.learners.networks.abmil import Abmil
from hybrid.learners.networks.base import PlainLearner
from hybrid.networks.options import ABMIL
from hybrid.training.settings import Settings
from hybrid.training.stored import ABOUT_D


class Discriminative(PlainLearner):
    name = "discriminative"
    title = "D"
    about = ABOUT_D

    def settings(self, **values: Any) -> Settings:
        if values.get("network") == ABMIL:
            return Abmil().settings(**values)
        return super().settings(**values)
