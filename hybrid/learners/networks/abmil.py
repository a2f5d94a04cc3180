"""Attention-based multiple-instance learning (Ilse, Tomczak and Welling 2018), for slides."""

from collections.abc import Mapping
from typing import Any

from hybrid.learners.networks.base import PlainLearner
from hybrid.networks.options import ABMIL
from hybrid.training.settings import Settings


class Abmil(PlainLearner):
    """What D is called on this network, and so the twin of any generative method on it."""

    name = ABMIL
    title = "ABMIL"
    about = (
        "A network that weighs a bag's instances by gated attention. It trains on small batches "
        "of sampled instances, which suits slides."
    )

    def plugin_in(self, values: Mapping[str, Any]) -> None:
        return None

    def defaults(self, network: str | None = None) -> dict[str, Any]:
        return super().defaults(ABMIL) | {"network": ABMIL}

    def settings(self, **values: Any) -> Settings:
        return super().settings(**values | {"network": ABMIL})
