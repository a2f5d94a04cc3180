"""The methods, and the settings that each one reads."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import Field

from hybrid.errors import InputError, suggestion
from hybrid.options import Options

# Part of every trial's id. Raise it only when a change makes stored results wrong.
ALGORITHM_VERSION = 1


@dataclass(frozen=True)
class Method:
    fitter: str  # the module whose `fit` trains it; imported on demand
    keys: tuple[str, ...]
    uses_unlabelled: bool = False
    has_vae: bool = False


_ALL = ("labelled_fraction", "class_weight")
_NETWORK = (
    *("xi", "steps", "scaling", "pooling", "pool_power", "activation", "depth", "dropout"),
    *("weight_decay", "learning_rate", "validation_fraction", "patience", "ensemble"),
    *("batch_instances", *_ALL),
)
_VAE = ("beta", "hidden", "latent", *_NETWORK)
_TRAINER = "hybrid.network.trainer"

METHODS = {
    "discriminative": Method(_TRAINER, _NETWORK),
    "hdgm": Method(_TRAINER, ("alpha", "contrast_bags", *_NETWORK)),
    "hybrid_vae": Method(_TRAINER, ("nu", "weighting", *_VAE), has_vae=True),
    "separate_vae": Method(_TRAINER, _VAE, has_vae=True),
    "semi_supervised": Method(_TRAINER, ("nu", *_VAE), uses_unlabelled=True, has_vae=True),
    "bag_trees": Method("hybrid.classic.trees", ("trees", *_ALL)),
    "miles": Method("hybrid.classic.machines", ("cost", "scaling", *_ALL)),
    "mind": Method("hybrid.classic.machines", ("cost", "scaling", *_ALL)),
    "set_kernel": Method("hybrid.classic.machines", ("cost", "scaling", *_ALL)),
    "auto": Method("hybrid.auto", _ALL),
    "nested": Method(
        "hybrid.nested",
        ("candidates", "inner_folds", "inner_repeats", "halving", "labelled_fraction"),
        uses_unlabelled=True,
    ),
}

# What methods report beside the scores, as columns of the results.
DIAGNOSTICS = {
    "reconstruction": float,
    "kl": float,
    "steps_trained": float,
    "inner_auc": float,
    "chosen": str,
}


def whole(default: int, low: int, high: int) -> Any:
    return Field(default, ge=low, le=high, description=f"a whole number from {low:,} to {high:,}")


def number(default: float, low: float, high: float) -> Any:
    return Field(default, ge=low, le=high, description=f"a number from {low:g} to {high:g}")


class Settings(Options):
    """One configuration of one method. Ids leave defaults out, so a default may never change."""

    method: str = Field("hdgm", description="one of " + ", ".join(METHODS))
    alpha: float = number(0.5, 0, 1)
    contrast_bags: int = whole(0, 0, 10**7)
    nu: float = number(1e5, 0, 1e15)
    weighting: Literal["equations", "script"] = Field(
        "equations", description="equations or script"
    )
    beta: float = number(1.0, 0, 1e9)
    hidden: int = whole(20, 1, 4096)
    latent: int = whole(10, 1, 4096)
    xi: int = whole(10, 1, 4096)
    steps: int = whole(1000, 1, 10**7)
    scaling: Literal["none", "standard", "clipped", "rank"] = Field(
        "standard", description="none, standard, clipped or rank"
    )
    pooling: Literal["mean_max", "mean", "max", "logsumexp", "pnorm", "attention", "prototypes"] = (
        Field(
            "mean_max", description="mean_max, mean, max, logsumexp, pnorm, attention or prototypes"
        )
    )
    pool_power: float = number(3.0, 1, 100)
    activation: Literal["tanh", "relu", "gelu", "selu"] = Field(
        "tanh", description="tanh, relu, gelu or selu"
    )
    depth: int = whole(1, 1, 16)
    dropout: float = number(0.0, 0, 0.95)
    weight_decay: float = number(0.0, 0, 1000)
    learning_rate: float = Field(1e-3, gt=0, description="a number above 0")
    validation_fraction: float = number(0.0, 0, 0.5)
    patience: int = whole(100, 1, 10**7)
    ensemble: int = whole(1, 1, 1000)
    batch_instances: int = whole(100_000, 1, 10**9)
    trees: int = whole(300, 1, 10_000)
    cost: float = number(10.0, 1e-6, 1e6)
    labelled_fraction: float = Field(1.0, gt=0, le=1, description="a number above 0 and up to 1")
    class_weight: Literal["none", "balanced"] = Field("none", description="none or balanced")
    candidates: tuple["Settings", ...] = Field((), description="a list of settings")
    inner_folds: int = whole(3, 2, 100)
    inner_repeats: int = whole(1, 1, 100)
    halving: int = whole(1, 1, 10)

    @classmethod
    def resolve(cls, values: Mapping[str, Any]) -> Self:
        """Validate, and reset what has no effect, so that equal models have equal settings."""
        values = dict(values)
        if isinstance(values.get("candidates"), list | tuple):
            values["candidates"] = tuple(
                cls.resolve(one) if isinstance(one, Mapping) else one
                for one in values["candidates"]
            )
        given = cls.parse(values)
        method = given.method
        if method not in METHODS:
            raise InputError(
                f"method must be one of {', '.join(METHODS)}, not {method!r}."
                + suggestion(method, METHODS)
            )
        if method == "nested" and not given.candidates:
            raise InputError("the method 'nested' needs candidates: a list of settings.")
        if method == "hdgm" and given.alpha == 1:
            method = "discriminative"
        keys = set(METHODS[method].keys)
        if given.pooling not in ("logsumexp", "pnorm"):
            keys.discard("pool_power")
        if not given.validation_fraction:
            keys.discard("patience")
        return cls(method=method, **{key: getattr(given, key) for key in keys})

    @property
    def traits(self) -> Method:
        return METHODS[self.method]

    @property
    def discriminative_weight(self) -> float:
        """The factor of the cross-entropy: α, ν or 1."""
        keys = self.traits.keys
        return self.alpha if "alpha" in keys else self.nu if "nu" in keys else 1.0

    def changed(self) -> dict[str, Any]:
        """The method, and every setting that differs from its default."""
        values = {"method": self.method, **self.model_dump(exclude_defaults=True)}
        if self.candidates:
            values["candidates"] = [candidate.changed() for candidate in self.candidates]
        return values

    def canonical(self) -> str:
        return json.dumps(self.changed(), sort_keys=True, separators=(",", ":"))

    def in_effect(self) -> dict[str, Any]:
        """Every scalar setting that the method reads, defaults included."""
        values = {key: getattr(self, key) for key in self.traits.keys if key != "candidates"}
        if self.method == "discriminative":
            values["alpha"] = 1.0
        return {"method": self.method, **values}
