"""Multiple-instance classifiers with a generative term. Names load on first use: torch is slow."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hybrid.bags import Bags
    from hybrid.data import load_dataset
    from hybrid.dataset import Dataset
    from hybrid.errors import InputError
    from hybrid.estimator import BagClassifier
    from hybrid.splits import Splits

__version__ = "0.1.0"
__all__ = ["BagClassifier", "Bags", "Dataset", "InputError", "Splits", "load_dataset"]

_HOMES = {
    "BagClassifier": "estimator",
    "Bags": "bags",
    "Dataset": "dataset",
    "InputError": "errors",
    "Splits": "splits",
    "load_dataset": "data",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hybrid' has no attribute {name!r}")
    return getattr(import_module(f"hybrid.{_HOMES[name]}"), name)
