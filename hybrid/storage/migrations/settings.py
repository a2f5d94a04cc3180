"""Releases 0.1.0 and 0.2.0 stored only the settings that differed from these defaults."""

from collections.abc import Mapping
from typing import Any

Named = dict[str, Any]

_LABELS = {"use": "all", "labelled_fraction": 1.0, "class_weight": "none"}
_IN_MEMORY = {"keep_instances": False, "max_instances": 0, **_LABELS}
_SHAPE = {
    "xi": 10,
    "pooling": "mean_max",
    "pool_power": 3.0,
    "activation": "tanh",
    "depth": 1,
    "dropout": 0.0,
}
_TRAINING = {
    "network": "thesis",
    "steps": 1000,
    "scaling": "standard",
    "loss": "auto",
    "weight_decay": 0.0,
    "learning_rate": 0.001,
    "validation_fraction": 0.0,
    "patience": 100,
    "ensemble": 1,
    "calibration": "none",
    "epochs": 0,
    "min_steps": 0,
    "batch_bags": 0,
    "schedule": "constant",
    "batch_instances": 100_000,
    "max_instances": 0,
    **_LABELS,
}
_ABMIL = {
    "xi": 128,
    "heads": 1,
    "dropout": 0.25,
    "epochs": 20,
    "batch_bags": 16,
    "max_instances": 512,
    "schedule": "cosine",
}
_VAE = {"beta": 1.0, "hidden": 20, "latent": 10}
_TERMS: dict[str, Named] = {
    "discriminative": {},
    "abmil": {"network": "abmil"},
    "hdgm": {"alpha": 0.5, "contrast_bags": 0},
    "separate_vae": _VAE,
    "semi_supervised": {"nu": 1e5, **_VAE},
    "hybrid_vae": {"nu": 1e5, "weighting": "equations", **_VAE},
}
_OTHERS: dict[str, Named] = {
    "auto": {"max_instances": 0, **_LABELS},
    "auto2": _IN_MEMORY | {"keep_instances": True},
    "bag_linear": _LABELS,
    "bag_trees": {"trees": 300, **_LABELS},
    "nested": {
        "inner_folds": 3,
        "inner_repeats": 1,
        "halving": 1,
        "tries": 0,
        "ranges": "{}",
        "keep_instances": False,
        "use": "all",
        "labelled_fraction": 1.0,
    },
    **{
        machine: {"scaling": "standard", "cost": 10.0, **_IN_MEMORY}
        for machine in ("miles", "mind", "set_kernel")
    },
}


def defaults_of(given: Mapping[str, Any]) -> Named:
    """A setting that came later has the value at which the method trains as it did then."""
    method = given["method"]
    if method not in _TERMS:
        return dict(_OTHERS.get(method, _IN_MEMORY))  # any other name is a plug-in estimator's
    network = "abmil" if method == "abmil" else given.get("network", "thesis")
    of_network = {"thesis": _SHAPE, "abmil": _ABMIL}.get(network, {})
    return _TERMS[method] | _TRAINING | of_network | _TERMS[method]


def named(given: Mapping[str, Any], card: Mapping[str, Any] | None = None) -> Named:
    """Every setting. Only the `card` knows the defaults of a plug-in's parameters."""
    of_plugin = {key: card["defaults"][key] for key in card.get("parameters", ())} if card else {}
    settings = {"method": given["method"], **defaults_of(given), **of_plugin, **given}
    if candidates := given.get("candidates"):
        cards = card["candidates"] if card else [None] * len(candidates)
        settings["candidates"] = [named(*pair) for pair in zip(candidates, cards, strict=True)]
    return settings
