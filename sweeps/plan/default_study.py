"""The study that runs when there is data and no study file."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hybrid.data.dataset import Dataset
from hybrid.data.folders.location import without_query
from hybrid.nn.options import ABMIL, ABMIL_RECIPE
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
    if data.other_task:
        grids = _for_other_tasks(data)
    else:
        grids = _for_slides(data) if data.bags.on_disk else _for_memory(data, earlier)
    methods = ["discriminative", *["hdgm"] * data.task.has_classes]
    for plugin in load_plugins(*plugins):
        grid = {"method": methods, NAMED_BY[plugin.kind]: plugin.name}
        is_batched = data.bags.on_disk and plugin.kind != "estimator"
        grids.append(grid | {key: ABMIL_RECIPE[key] for key in _BATCHING if is_batched})
    return {
        "name": Path(without_query(source)).name,
        **({"plugins": list(plugins)} if plugins else {}),
        "datasets": [{"path": str(source), **options}],
        "splits": _splits(data),
        "grid": grids,
    }


def _for_memory(data: Dataset, earlier: Manifest | None) -> list[dict[str, Any]]:
    grids: list[dict[str, Any]] = [
        {"method": "discriminative"},
        {"method": "hdgm", "alpha": [0.25, 0.5, 0.75]},
    ]
    if earlier and _began_with_the_first_default(earlier, data):
        return [*grids, {"method": "hybrid_vae", "nu": _FIRST_NUS}]
    nus = [_even_nu(data), 10 * _even_nu(data)]
    return [*grids, {"method": "hybrid_vae", "nu": nus}, {"method": "bag_trees"}]


def _for_slides(data: Dataset) -> list[dict[str, Any]]:
    return [
        {"method": ABMIL},
        {"method": "hdgm", "network": ABMIL},
        {"method": "hybrid_vae", "network": ABMIL, "nu": 10 * _even_nu(data)},
        {"method": "bag_trees"},
    ]


def _for_other_tasks(data: Dataset) -> list[dict[str, Any]]:
    network = {"network": ABMIL} if data.bags.on_disk else {}
    return [
        {"method": ABMIL if data.bags.on_disk else "discriminative"},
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


def _splits(data: Dataset) -> dict[str, Any]:
    if data.splits:  # a few splits are repeated, so that the training's noise shows
        return {"inits": max(1, _FOLDS // len(data.splits.folds))}
    units = data.groups if data.groups is not None else np.arange(len(data.bags))
    known = data.task.known(data.labels)
    kinds = [data.labels == c for c in range(len(data.classes))] or [known]
    folds = max(2, min(_FOLDS, *(len(np.unique(units[kind])) for kind in kinds)))
    # Only classes in memory have the compiled kernels.
    repeats = 2 if data.bags.on_disk or data.other_task else 4
    return {"kind": "kfold", "folds": folds, "repeats": repeats}
