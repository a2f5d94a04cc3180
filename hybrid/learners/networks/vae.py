"""The three methods with a variational autoencoder (Bureš 2022, sections 2.3 and 3.4)."""

from typing import ClassVar, Literal

from pydantic import Field

from hybrid.learners.networks.base import NETWORK_OPTIONS
from hybrid.learners.networks.generative import GenerativeLearner
from hybrid.networks import objectives
from hybrid.options import Options, number, whole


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
    option_groups = (VaeOptions, *NETWORK_OPTIONS)
    objective = objectives.SeparateVae


class HybridVae(VaeLearner):
    name = "hybrid_vae"
    title = "hybrid VAE"
    about = (
        "D trained together with a variational autoencoder (VAE) of the instances. The labels' "
        "loss has the weight ν, so the smaller ν is, the more the VAE counts."
    )
    option_groups = (CouplingOptions, WeightingOptions, VaeOptions, *NETWORK_OPTIONS)
    objective = objectives.HybridVae
    term_weight = "nu"


class SemiSupervised(VaeLearner):
    name = "semi_supervised"
    title = "semi-supervised"
    about = (
        "D with a variational autoencoder (VAE), through which it also learns from unlabelled "
        "bags. The labels' loss has the weight ν."
    )
    option_groups = (CouplingOptions, VaeOptions, *NETWORK_OPTIONS)
    objective = objectives.SemiSupervised
    uses_unlabelled = True
    term_weight = "nu"
