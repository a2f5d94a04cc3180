"""The methods with a generative term (Bureš 2022, sections 2.3, 3.2 and 3.4)."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from hybrid.errors import InputError
from hybrid.learners.networks.base import NetworkLearner
from hybrid.learners.networks.plain import Discriminative, plain_learner, plain_learners
from hybrid.networks import objectives
from hybrid.networks.objectives import NOTHING_TO_CONTRAST
from hybrid.options import Options, number, whole
from hybrid.tasks import Task
from hybrid.training.learner import Learner
from hybrid.training.plugin import Plugin
from hybrid.training.settings import Settings
from hybrid.training.stored import MethodInfo


class GenerativeLearner(NetworkLearner):
    needs_classes_because: ClassVar[str]

    def check_task(self, settings: Settings, task: Task) -> None:
        if not task.has_classes:
            plain = ", ".join(learner.name for learner in plain_learners())
            raise InputError(
                f"{self.name} is not defined for {task.name}, which has no classes: "
                f"{self.needs_classes_because}. Set method to {plain} or auto2."
            )
        super().check_task(settings, task)

    def twin(self, network: str | None = None) -> Learner:
        return plain_learner(network)

    def info(self, plugin: Plugin | None, network: str | None) -> MethodInfo:
        info, twin = super().info(plugin, network), self.twin(network)
        if twin == Discriminative():
            return info
        about = f"{info.about} Here, {twin.title} takes the place of D."
        return info.model_copy(update={"title": f"{twin.title} + {info.title}", "about": about})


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
    option_groups = (ContrastOptions,)
    objective = objectives.Contrast
    term_weight = "alpha"
    needs_classes_because = "its term contrasts the bags by their logits for a class"

    def settings(self, **values: Any) -> Settings:
        settings = super().settings(**values)
        if settings["alpha"] == 1:
            return self.twin().settings(**values)
        if settings["batch_bags"] == 1:
            raise InputError(f"{NOTHING_TO_CONTRAST} Set batch_bags to 2 or more.")
        return settings


class VaeOptions(Options):
    beta: float = number(
        1.0, 0, 1e9, "β, the KL term's weight. The thesis has 1000, on raw features."
    )
    hidden: int = whole(20, 1, 4096, "The width of the VAE's hidden layers.")
    latent: int = whole(10, 1, 4096, "The width of the VAE's code.")


class CouplingOptions(Options):
    nu: float = number(
        1e5,
        0,
        1e15,
        "ν, the cross-entropy's weight against the VAE's terms. Those are sums over the training "
        "instances, so try 1 to 10 times their number. A far larger ν gives D again.",
    )


class WeightingOptions(Options):
    weighting: Literal["equations", "script"] = Field(
        "equations",
        description="equations or script",
        title='With `"script"`, the terms are weighed as in the thesis\'s code.',
    )


class VaeLearner(GenerativeLearner):
    needs_classes_because = "its VAE is conditioned on a class, and its terms sum over the classes"
    diagnostics: ClassVar = {"reconstruction": float, "kl": float, **GenerativeLearner.diagnostics}


class SeparateVae(VaeLearner):
    name = "separate_vae"
    title = "separate VAE"
    about = (
        "D beside a variational autoencoder (VAE) that doesn't affect it, so it scores as D does."
    )
    option_groups = (VaeOptions,)
    objective = objectives.SeparateVae


class HybridVae(VaeLearner):
    name = "hybrid_vae"
    title = "hybrid VAE"
    about = (
        "D trained together with a variational autoencoder (VAE) of the instances. The labels' "
        "loss has the weight ν, so the smaller ν is, the more the VAE counts."
    )
    option_groups = (CouplingOptions, WeightingOptions, VaeOptions)
    objective = objectives.HybridVae
    term_weight = "nu"


class SemiSupervised(VaeLearner):
    name = "semi_supervised"
    title = "semi-supervised"
    about = (
        "D with a variational autoencoder (VAE), through which it also learns from unlabelled "
        "bags. The labels' loss has the weight ν."
    )
    option_groups = (CouplingOptions, VaeOptions)
    objective = objectives.SemiSupervised
    uses_unlabelled = True
    term_weight = "nu"
