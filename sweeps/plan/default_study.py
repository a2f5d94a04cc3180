"""The study that runs when there is data and no study file."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hybrid.data.dataset import Dataset
from hybrid.data.folders.location import without_query
from hybrid.data.limits import RESIDENT_VALUES
from hybrid.nn.options import ABMIL, ABMIL_RECIPE, BatchOptions
from hybrid.plugins import load_plugins
from hybrid.tasks import Survival
from hybrid.training.plugin import NAMED_BY
from sweeps.store.manifest import Manifest

_FOLDS = 5
_BATCHING = ("epochs", "batch_bags", "max_instances", "schedule")
_FIRST_NUS = [1e4, 1e6]  # of version 0.1.0


def default_study(
    source: str | os.PathLike[str],
    data: Dataset,
    options: Mapping[str, Any],
    plugins: Sequence[str | os.PathLike[str]],
    earlier: Manifest | None,
) -> dict[str, Any]:
    data.require_targets()
    is_first = earlier is not None and _began_with_the_first_default(earlier, data)
    slides = _are_slides(data) and not is_first
    if data.other_task:
        grids = _for_other_tasks(data, slides)
    else:
        grids = _for_slides(data) if slides else _for_memory(data, is_first)
    methods = ["discriminative", *["hdgm"] * data.task.has_classes]
    for plugin in load_plugins(*plugins):
        grid = {"method": methods, NAMED_BY[plugin.kind]: plugin.name}
        is_batched = slides and plugin.kind != "estimator"
        grids.append(grid | {key: ABMIL_RECIPE[key] for key in _BATCHING if is_batched})
    return {
        "name": Path(without_query(source)).name,
        **({"plugins": list(plugins)} if plugins else {}),
        "datasets": [{"path": str(source), **options}],
        "splits": _splits(data, slides),
        "grid": grids,
    }


def _are_slides(data: Dataset) -> bool:
    """A large folder, however it is held, or bags so long that each would fill a batch alone."""
    sizes = data.bags.sizes
    is_large = data.stored is not None and sizes.sum() * data.bags.features > RESIDENT_VALUES
    are_long = 2 * sizes.mean() > BatchOptions.defaults()["batch_instances"]
    return bool(data.bags.on_disk or is_large or are_long)


def _for_memory(data: Dataset, is_first: bool) -> list[dict[str, Any]]:
    grids: list[dict[str, Any]] = [
        {"method": "discriminative"},
        {"method": "hdgm", "alpha": [0.25, 0.5, 0.75]},
    ]
    if is_first:
        return [*grids, {"method": "hybrid_vae", "nu": _FIRST_NUS}]
    nus = [_even_nu(data), 10 * _even_nu(data)]
    return [
        *grids,
        {"method": "hybrid_vae", "nu": nus},
        {"method": "bag_trees"},
        {"method": "auto2"},
    ]


def _for_slides(data: Dataset) -> list[dict[str, Any]]:
    return [
        {"method": ABMIL},
        {"method": "hdgm", "network": ABMIL},
        {"method": "hybrid_vae", "network": ABMIL, "nu": 10 * _even_nu(data)},
        {"method": "bag_trees"},
        {"method": "auto2"},
    ]


def _for_other_tasks(data: Dataset, slides: bool) -> list[dict[str, Any]]:
    network = {"network": ABMIL} if slides else {}
    return [
        {"method": ABMIL if slides else "discriminative"},
        *[{"method": "hdgm", **network}] * data.task.has_classes,
        *[{"method": "bag_trees"}] * (not isinstance(data.task, Survival)),
        {"method": "auto2"},
    ]


def _even_nu(data: Dataset) -> float:
    """The VAE's terms are sums over instances, and the cross-entropy is a mean.

    So the two pull about equally where ν is the number of instances. A far larger ν only gives D.
    """
    return float(f"{data.bags.sizes.sum():.0e}")


def _began_with_the_first_default(earlier: Manifest, data: Dataset) -> bool:
    names = [name for name, own in earlier.datasets.items() if own["checksum"] == data.fingerprint]
    ran = [cell.settings.changed for cell in earlier.cells if cell.dataset in names]
    return all({"method": "hybrid_vae", "nu": nu} in ran for nu in _FIRST_NUS)


def _splits(data: Dataset, slides: bool) -> dict[str, Any]:
    if data.splits:  # a few splits are repeated, so that the training's noise shows
        return {"inits": max(1, _FOLDS // len(data.splits.folds))}
    units = data.groups if data.groups is not None else np.arange(len(data.bags))
    known = data.task.known(data.labels)
    kinds = [data.labels == c for c in range(len(data.classes))] or [known]
    folds = max(2, min(_FOLDS, *(len(np.unique(units[kind])) for kind in kinds)))
    repeats = 2 if slides or data.other_task else 4
    return {"kind": "kfold", "folds": folds, "repeats": repeats}
