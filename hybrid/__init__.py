"""Multiple-instance models with a generative term. Names load on first use: torch is slow."""

# ruff: noqa: F401 (the imports under TYPE_CHECKING tell editors of the names in _HOMES)
from importlib import import_module
from typing import TYPE_CHECKING, Any

from hybrid.version import __version__

if TYPE_CHECKING:
    from hybrid.errors import InputError
    from hybrid.estimators import BagClassifier, BagRegressor, BagSurvival
    from hybrid.loading import load_dataset
    from hybrid.networks.output import Output
    from hybrid.notices import Notice
    from hybrid.plugins import (
        load_plugins,
        register_estimator,
        register_network,
        register_pooling,
        register_term,
    )
    from hybrid.reading.dataset import Dataset
    from hybrid.samples.bags import Bags
    from hybrid.splits import Splits

_HOMES = {
    "BagClassifier": "estimators",
    "BagRegressor": "estimators",
    "BagSurvival": "estimators",
    "Bags": "samples",
    "Dataset": "reading.dataset",
    "InputError": "errors",
    "Notice": "notices",
    "Output": "networks.output",
    "Splits": "splits",
    "load_dataset": "loading",
    "load_plugins": "plugins",
    "register_estimator": "plugins",
    "register_network": "plugins",
    "register_pooling": "plugins",
    "register_term": "plugins",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hybrid' has no attribute {name!r}")
    return getattr(import_module(f"hybrid.{_HOMES[name]}"), name)
