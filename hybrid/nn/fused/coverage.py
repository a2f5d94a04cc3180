"""What the compiled kernels can train. Whatever is not named here runs in the torch engine."""

from hybrid.tasks import Classification
from hybrid.training.settings import Settings

_ANY = None
# A setting may leave its default only if it is listed, and then only for the values listed.
_NETWORK: dict[str, tuple[str, ...] | None] = {
    "activation": ("relu",),
    **dict.fromkeys(("xi", "dropout", "steps", "learning_rate", "weight_decay"), _ANY),
    **dict.fromkeys(("scaling", "batch_instances", "labelled_fraction", "class_weight"), _ANY),
    **dict.fromkeys(("validation_fraction", "patience", "ensemble"), _ANY),
}
_VAE = _NETWORK | dict.fromkeys(("beta", "hidden", "latent"), _ANY)
_ALLOWED = {
    "discriminative": _NETWORK,
    "hdgm": _NETWORK | {"alpha": _ANY},
    "separate_vae": _VAE,
    "semi_supervised": _VAE | {"nu": _ANY},
    "hybrid_vae": _VAE | {"nu": _ANY, "weighting": ("script",)},
}


def covers(settings: Settings, task: str = Classification.name) -> bool:
    allowed = _ALLOWED.get(settings.method) if task == Classification.name else None
    return allowed is not None and all(
        key in allowed and ((values := allowed[key]) is _ANY or value in values)
        for key, value in settings.changed.items()
        if key != "method"
    )
