"""The study that runs when there is data and no study file."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hybrid.data.dataset import Dataset
from hybrid.plugins import load_plugins
from hybrid.training.plugin import NAMED_BY
from sweeps.store.manifest import Manifest

_FOLDS = 5
_FIRST_NUS = [1e4, 1e6]  # of version 0.1.0


def default_study(
    source: str | os.PathLike[str],
    data: Dataset,
    options: Mapping[str, Any],
    plugins: Sequence[str | os.PathLike[str]],
    earlier: Manifest | None,
) -> dict[str, Any]:
    data.require_classes()
    grids: list[dict[str, Any]] = [
        {"method": "discriminative"},
        {"method": "hdgm", "alpha": [0.25, 0.5, 0.75]},
    ]
    if earlier and _began_with_the_first_default(earlier, data):
        grids.append({"method": "hybrid_vae", "nu": _FIRST_NUS})
    else:
        # The VAE's terms are sums over instances, and the cross-entropy is a mean. So the two pull
        # about equally where ν is the number of instances, and a far larger ν only gives D.
        instances = float(f"{data.bags.sizes.sum():.0e}")
        grids += [
            {"method": "hybrid_vae", "nu": [instances, 10 * instances]},
            {"method": "bag_trees"},
        ]
    for plugin in load_plugins(*plugins):
        grids.append({"method": ["discriminative", "hdgm"], NAMED_BY[plugin.kind]: plugin.name})
    return {
        "name": Path(source).name,
        **({"plugins": list(plugins)} if plugins else {}),
        "datasets": [{"path": str(source), **options}],
        "splits": _splits(data),
        "grid": grids,
    }


def _began_with_the_first_default(earlier: Manifest, data: Dataset) -> bool:
    names = [name for name, own in earlier.datasets.items() if own["checksum"] == data.fingerprint]
    ran = [cell.settings.changed for cell in earlier.cells if cell.dataset in names]
    return all({"method": "hybrid_vae", "nu": nu} in ran for nu in _FIRST_NUS)


def _splits(data: Dataset) -> dict[str, Any]:
    if data.splits:  # a few splits are repeated, so that the training's noise shows
        return {"inits": max(1, _FOLDS // len(data.splits.folds))}
    units = data.groups if data.groups is not None else range(len(data.bags))
    classes = [c for c, _ in set(zip(data.labels, units, strict=True))]
    folds = max(2, min(_FOLDS, *(classes.count(c) for c in range(len(data.classes)))))
    return {"kind": "kfold", "folds": folds, "repeats": 4}
