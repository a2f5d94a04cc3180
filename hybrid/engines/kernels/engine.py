"""The engine of compiled CPU kernels, and the list of all that it can train and predict."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from hybrid.engines import costs
from hybrid.engines.engine import Engine, Run, Trained, Work
from hybrid.engines.kernels import prediction
from hybrid.samples.bags import Bags
from hybrid.samples.numbers import Numbers
from hybrid.training.settings import Settings
from hybrid.training.size import DataSize
from hybrid.types import Array

if TYPE_CHECKING:
    from hybrid.engines.member import Member
    from hybrid.engines.reads import Reads

_LOSSES = ("cross_entropy", "binary_cross_entropy", "squared", "huber", "cox", "poisson")
_ANY = None
# Every setting must be listed, and so must its value unless any will do.
_NETWORK: dict[str, tuple[str, ...] | None] = {
    "network": ("thesis", "abmil"),
    "activation": ("tanh", "relu", "gelu", "selu"),
    "pooling": ("mean_max", "mean", "max", "logsumexp", "pnorm", "attention", "prototypes"),
    "loss": ("auto", *_LOSSES),
    "schedule": ("constant", "cosine"),
    **dict.fromkeys(("xi", "heads", "depth", "pool_power", "dropout"), _ANY),
    **dict.fromkeys(("steps", "epochs", "min_steps", "learning_rate", "weight_decay"), _ANY),
    **dict.fromkeys(("batch_instances", "batch_bags", "max_instances"), _ANY),
    **dict.fromkeys(("use", "scaling", "labelled_fraction", "class_weight"), _ANY),
    **dict.fromkeys(("validation_fraction", "patience", "ensemble", "calibration"), _ANY),
}
_VAE = _NETWORK | dict.fromkeys(("beta", "hidden", "latent"), _ANY)
_METHODS = {
    "discriminative": _NETWORK,
    "abmil": _NETWORK,
    "hdgm": _NETWORK | {"alpha": _ANY, "contrast_bags": _ANY},
    "separate_vae": _VAE,
    "semi_supervised": _VAE | {"nu": _ANY},
    "hybrid_vae": _VAE | {"nu": _ANY, "weighting": ("equations", "script")},
}


class KernelEngine(Engine):
    """Trains one member at a time, so that its data stays in the cache, and predicts in NumPy."""

    def accepts(self, work: Work) -> bool:
        on_cpu = work.compute.fused and work.compute.device == "cpu"
        has_loss = work.loss is None or work.loss in _LOSSES
        return on_cpu and work.is_dense and has_loss and _is_listed(work.settings)

    def load(self, members: Sequence["Member"], reads: "Reads") -> Run:
        from hybrid.engines.kernels.run import KernelRun  # importing numba takes a moment

        (member,) = members
        return KernelRun(member, reads)

    def predict(self, network: Trained, scaled: Iterable[Numbers], bags: Bags) -> Array:
        return prediction.last_layer(network.settings, network.weights, scaled, bags.sizes)

    def cost(self, settings: Settings, has_vae: bool, size: DataSize) -> float:
        return costs.seconds(settings, has_vae, size)


def _is_listed(settings: Settings) -> bool:
    allowed = _METHODS.get(settings.method)
    return allowed is not None and all(
        key in allowed and ((values := allowed[key]) is _ANY or value in values)
        for key, value in settings.named.items()
        if key != "method"
    )
