"""What the compiled kernels can train. Whatever is not named here runs in the torch engine.

The same networks predict by `without_torch`.
"""

from hybrid.networks.options import BUILT_IN_NETWORKS
from hybrid.tasks import Classification, Multilabel, Regression, Survival
from hybrid.training.settings import Settings

_ANY = None
_TASKS = (Classification.name, Multilabel.name, Regression.name, Survival.name)
# Every setting must be listed, and so must its value unless any will do.
_NETWORK: dict[str, tuple[str, ...] | None] = {
    "network": BUILT_IN_NETWORKS,
    "activation": ("tanh", "relu", "gelu", "selu"),
    "pooling": ("mean_max", "mean", "max", "logsumexp", "pnorm", "attention", "prototypes"),
    "loss": ("auto", "squared", "huber", "cox", "poisson"),
    "schedule": ("constant", "cosine"),
    **dict.fromkeys(("xi", "heads", "depth", "pool_power", "dropout"), _ANY),
    **dict.fromkeys(("steps", "epochs", "min_steps", "learning_rate", "weight_decay"), _ANY),
    **dict.fromkeys(("batch_instances", "batch_bags", "max_instances"), _ANY),
    **dict.fromkeys(("scaling", "labelled_fraction", "class_weight"), _ANY),
    **dict.fromkeys(("validation_fraction", "patience", "ensemble", "calibration"), _ANY),
}
_VAE = _NETWORK | dict.fromkeys(("beta", "hidden", "latent"), _ANY)
_ALLOWED = {
    "discriminative": _NETWORK,
    "abmil": _NETWORK,
    "hdgm": _NETWORK | {"alpha": _ANY, "contrast_bags": _ANY},
    "separate_vae": _VAE,
    "semi_supervised": _VAE | {"nu": _ANY},
    "hybrid_vae": _VAE | {"nu": _ANY, "weighting": ("equations", "script")},
}


def covers(settings: Settings, task: str = Classification.name) -> bool:
    allowed = _ALLOWED.get(settings.method) if task in _TASKS else None
    return allowed is not None and all(
        key in allowed and ((values := allowed[key]) is _ANY or value in values)
        for key, value in settings.named.items()
        if key != "method"
    )
