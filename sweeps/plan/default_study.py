"""The study that runs when there is data and no study file."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hybrid.data.dataset import Dataset
from hybrid.data.loading import is_built_in
from hybrid.plugins import load_plugins
from hybrid.training.plugin import NAMED_BY

_FOLDS = 5


def default_study(
    source: str | os.PathLike[str],
    data: Dataset,
    options: Mapping[str, Any],
    plugins: Sequence[Path],
) -> dict[str, Any]:
    data.require_classes()
    entry: dict[str, Any] = {"path": str(source), **options}
    if not is_built_in(str(source)):
        entry["path"] = str(Path(source).absolute())
    if "labels" in entry:
        entry["labels"] = str(Path(entry["labels"]).absolute())
    grids: list[dict[str, Any]] = [
        {"method": "discriminative"},
        {"method": "hdgm", "alpha": [0.25, 0.5, 0.75]},
        {"method": "hybrid_vae", "nu": [1e4, 1e6]},
    ]
    for plugin in load_plugins(*plugins):
        grids.append({"method": ["discriminative", "hdgm"], NAMED_BY[plugin.kind]: plugin.name})
    return {
        "name": Path(source).name,
        **({"plugins": list(plugins)} if plugins else {}),
        "datasets": [entry],
        "splits": {"kind": "kfold", "folds": _folds(data), "repeats": 4},
        "grid": grids,
    }


def _folds(data: Dataset) -> int:
    units = data.groups if data.groups is not None else range(len(data.bags))
    classes = [c for c, _ in set(zip(data.labels, units, strict=True))]
    return max(2, min(_FOLDS, *(classes.count(c) for c in range(len(data.classes)))))
