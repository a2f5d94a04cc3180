"""HDGM: cross-entropy plus a contrastive term over bags (Bureš 2022, section 3.2)."""

from typing import Any

from hybrid.errors import InputError
from hybrid.learners.networks.base import NETWORK_OPTIONS
from hybrid.learners.networks.generative import GenerativeLearner
from hybrid.networks.objectives import NOTHING_TO_CONTRAST, Contrast
from hybrid.options import Options, number, whole
from hybrid.training.settings import Settings


class ContrastOptions(Options):
    alpha: float = number(0.5, 0, 1, "α, the cross-entropy's weight. At 1 the method is D.")
    contrast_bags: int = whole(
        0, 0, 10**7, "M, the number of bags sampled for the softmax over bags. 0 takes them all."
    )


class Hdgm(GenerativeLearner):
    name = "hdgm"
    title = "HDGM"
    about = (
        "D with a contrastive term, which makes each bag stand out among the training bags for its "
        "own class. The labels' loss has the weight α and the term 1 − α."
    )
    option_groups = (ContrastOptions, *NETWORK_OPTIONS)
    objective = Contrast
    term_weight = "alpha"
    needs_classes_because = "its term contrasts the bags by their logits for a class"

    def settings(self, **values: Any) -> Settings:
        own = super().settings(**values)
        if own["alpha"] == 1:
            return self.twin().settings(**values)
        if own["batch_bags"] == 1:
            raise InputError(f"{NOTHING_TO_CONTRAST} Set batch_bags to 2 or more.")
        return own
