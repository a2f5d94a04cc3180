"""The study that runs when there is data and no study file."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hybrid.errors import listing
from hybrid.loading import load_dataset
from hybrid.networks import architectures
from hybrid.networks.options import BatchOptions
from hybrid.notices import about, collected, notify
from hybrid.plugins import load_plugins
from hybrid.reading.dataset import Dataset
from hybrid.samples.files.location import without_query
from hybrid.samples.limits import RESIDENT_VALUES
from hybrid.training.plugin import NAMED_BY
from sweeps.plan.sources import name_of

_FOLDS = 5
_STRAY_SHARE = 0.25
_FOR_SLIDES = "abmil"
_BATCHING = ("epochs", "min_steps", "batch_bags", "max_instances", "schedule")


def default_study(
    source: str | os.PathLike[str],
    data_dir: str | os.PathLike[str] | None,
    options: Mapping[str, Any],
    plugins: Sequence[str | os.PathLike[str]],
) -> tuple[dict[str, Any], Dataset]:
    """The study, and its data."""

    def read() -> Dataset:
        reading = {key: value for key, value in options.items() if key != "external"}
        return load_dataset(source, data_dir, **reading)

    with collected():  # the study gives these under the data's name
        data = read()
        data.require_targets()
        if rare := _rare_classes(data):
            options = {**options, "classes": [name for name in data.classes if name not in rare]}
            data = read()
    with about(name_of(source)), collected(pass_on=True) as notices:
        for text in data.notices:
            notify(text, text in data.cautions)
        if rare:
            notify(
                f"The classes {listing(rare)} have too few bags for {_FOLDS} folds, so they are "
                "left out, and the scores are of the others.",
                is_caution=True,
            )
    data = replace(data, notices=(), cautions=()).with_notices(notices)
    slides = _are_slides(data)
    if not data.classes:
        grids = _for_other_tasks(data, slides)
    else:
        grids = _for_slides(data) if slides else _for_memory(data)
    methods = ["discriminative", "hdgm"] if data.task.has_classes else ["discriminative"]
    for plugin in load_plugins(*plugins):
        grid = {"method": methods, NAMED_BY[plugin.kind]: plugin.name}
        if slides and plugin.kind != "estimator":
            grid |= {key: architectures.named(_FOR_SLIDES).preset[key] for key in _BATCHING}
        grids.append(grid)
    return {
        "name": Path(without_query(source)).name,
        **({"plugins": list(plugins)} if plugins else {}),
        "datasets": [{"path": str(source), **options}],
        "splits": _splits(data, slides),
        "grid": grids,
    }, data


def _units_by_class(data: Dataset) -> list[int]:
    """How many bags, or groups, have each class. Another task's targets count as one class."""
    units = data.groups if data.groups is not None else np.arange(len(data.bags))
    kinds = [data.labels == c for c in range(len(data.classes))] or [data.task.known(data.labels)]
    return [len(np.unique(units[kind])) for kind in kinds]


def _rare_classes(data: Dataset) -> list[str]:
    """Strays that would cut the folds of all other classes. They are a small share of the bags."""
    is_rare = np.array(_units_by_class(data)) < _FOLDS
    if data.splits or (~is_rare).sum() < 2:
        return []
    counts = data.class_counts()
    is_stray = counts[is_rare].sum() <= _STRAY_SHARE * counts.sum()
    return np.array(data.classes)[is_rare].tolist() if is_stray else []


def _are_slides(data: Dataset) -> bool:
    """A large folder, however it is held, or bags so long that each would fill a batch alone."""
    sizes = data.bags.sizes
    is_large = data.stored is not None and sizes.sum() * data.bags.features > RESIDENT_VALUES
    are_long = 2 * sizes.mean() > BatchOptions.defaults()["batch_instances"]
    return bool(data.bags.numbers.footprint.reread or is_large or are_long)


def _for_memory(data: Dataset) -> list[dict[str, Any]]:
    nus = [_even_nu(data), 10 * _even_nu(data)]
    return [
        {"method": "discriminative"},
        {"method": "hdgm", "alpha": [0.25, 0.5, 0.75]},
        {"method": "hybrid_vae", "nu": nus},
        {"method": "bag_trees"},
        {"method": "auto2"},
    ]


def _for_slides(data: Dataset) -> list[dict[str, Any]]:
    return [
        {"method": _FOR_SLIDES},
        {"method": "hdgm", "network": _FOR_SLIDES},
        {"method": "hybrid_vae", "network": _FOR_SLIDES, "nu": 10 * _even_nu(data)},
        {"method": "bag_trees"},
        {"method": "auto2"},
    ]


def _for_other_tasks(data: Dataset, slides: bool) -> list[dict[str, Any]]:
    grids: list[dict[str, Any]] = [{"method": _FOR_SLIDES if slides else "discriminative"}]
    if data.task.has_classes:
        grids.append({"method": "hdgm", "network": _FOR_SLIDES} if slides else {"method": "hdgm"})
    if data.task.has_classic_methods:
        grids.append({"method": "bag_trees"})
    return [*grids, {"method": "auto2"}]


def _even_nu(data: Dataset) -> float:
    """The VAE's terms are sums over instances, and the cross-entropy is a mean.

    So the two pull about equally where ν is the number of instances. A far larger ν only gives D.
    """
    return float(f"{data.bags.sizes.sum():.0e}")


def _splits(data: Dataset, slides: bool) -> dict[str, Any]:
    if data.splits:  # a few splits are repeated, so that the training's noise shows
        return {"inits": max(1, _FOLDS // len(data.splits.folds))}
    folds = max(2, min(_FOLDS, *_units_by_class(data)))
    repeats = 2 if slides or not data.classes else 4
    return {"kind": "kfold", "folds": folds, "repeats": repeats}
