"""The study that runs when there is data and no study file."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hybrid.errors import listing
from hybrid.learners import fusion
from hybrid.learners.registry import resolve
from hybrid.loading import load_dataset
from hybrid.networks.options import FOR_SLIDES, BatchOptions
from hybrid.notices import about, collected, notify
from hybrid.plugins import load_plugins
from hybrid.reading.dataset import Dataset
from hybrid.samples.files.location import without_query
from hybrid.samples.inputs import COVARIATES, MAIN, inputs_of
from hybrid.samples.levels import is_nested
from hybrid.training.plugin import NAMED_BY
from hybrid.training.size import DataSize
from sweeps import console
from sweeps.plan.sources import name_of

_FOLDS = 5
_STRAY_SHARE = 0.25
_MANY_VALUES = 2**22
_LONGEST_BLEND = 300  # estimated seconds of one trial
_ALPHAS = [0.25, 0.5, 0.75]
_FOR_SLIDES, _FOR_NESTED = "abmil", "hmil"
_FOR_COVARIATES = ("bag_linear", "bag_trees", "auto2")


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
    slides, grids = _are_slides(data), _usual_grids(data)
    if all(grid["method"] != "auto2" for grid in grids):
        notify(
            f"auto2 is left out, as each of its trials would take about "
            f"{console.duration(_blend_seconds(data))}. A `budget` adds it if there is time."
        )
    methods = ["discriminative", "hdgm"] if data.task.has_classes else ["discriminative"]
    for plugin in load_plugins(*plugins):
        grid: dict[str, Any] = {"method": methods, NAMED_BY[plugin.kind]: plugin.name}
        if plugin.kind == "term":
            grid |= _networks(data)[0]
        elif slides and plugin.kind != "estimator":
            grid |= FOR_SLIDES
        grids.append(_on_the_bags(grid, data))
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
    """A folder of feature files, or data on which a step over all bags would be slow."""
    footprint = data.bags.numbers.footprint
    are_long = 2 * data.bags.sizes.mean() > BatchOptions.defaults()["batch_instances"]
    return bool(data.stored is not None or footprint.held > _MANY_VALUES or are_long)


def _networks(data: Dataset) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the grid of the plain network, and the keys that put a generative term on it."""
    if is_nested(inputs_of(data.samples)[MAIN]):
        return {"method": _FOR_NESTED}, {"network": _FOR_NESTED}
    if _are_slides(data):
        return {"method": _FOR_SLIDES}, {"network": _FOR_SLIDES}
    return {"method": "discriminative"}, {}


def _usual_grids(data: Dataset) -> list[dict[str, Any]]:
    """They are in the order in which a budget takes them."""
    plain, on_it = _networks(data)
    is_quick = bool(data.classes) and not on_it
    grids = [plain]
    if data.task.has_classes:
        grids.append({"method": "hdgm", **on_it} | ({"alpha": _ALPHAS} if is_quick else {}))
    if on_it or len(data.inputs) > 1:
        grids.append({"method": "bag_linear"})
    if data.task.has_classic_methods:
        grids.append({"method": "bag_trees"})
    if _blend_seconds(data) <= _LONGEST_BLEND:
        grids.append({"method": "auto2"})
    if is_quick:
        grids.append({"method": "hybrid_vae", "nu": [_even_nu(data), 10 * _even_nu(data)]})
    return [_with_inputs(grid, data) for grid in grids]


def _on_the_bags(grid: dict[str, Any], data: Dataset) -> dict[str, Any]:
    return grid | {"use": MAIN} if len(data.inputs) > 1 else grid


def _with_inputs(grid: dict[str, Any], data: Dataset) -> dict[str, Any]:
    """Try each input alone, and all together. A network would cost five fits for each of those."""
    names = list(data.inputs)
    if len(names) > 1 and grid["method"] in _FOR_COVARIATES:
        return grid | {"use": [*names, "+".join(names)]}
    of_bags = [name for name in names if name != COVARIATES]
    if len(of_bags) > 1 and grid == _networks(data)[0]:
        return grid | {"use": of_bags}
    return _on_the_bags(grid, data)


def further_grids(data: Dataset) -> list[dict[str, Any]]:
    """Return what a budget adds to the usual grids if there is time."""
    (plain, on_it), usual = _networks(data), _usual_grids(data)
    grids: list[dict[str, Any]] = [{"method": "auto2"}, {"method": "bag_linear"}]
    if data.task.has_classes and plain["method"] != _FOR_NESTED:
        grids.append({"method": "hybrid_vae", **on_it, "nu": 10 * _even_nu(data)})
    if data.task.has_classes:
        grids.append({"method": "hdgm", **on_it, "alpha": [0.75, 0.25, 0.9, 0.1]})
    width = resolve(plain)["xi"]
    grids.append(plain | {"xi": [width // 2, 2 * width]})
    return [grid for grid in (_with_inputs(grid, data) for grid in grids) if grid not in usual]


def _blend_seconds(data: Dataset) -> float:
    sizes = {name: DataSize.of(bags, data.task) for name, bags in data.inputs.items()}
    return fusion.seconds(resolve({"method": "auto2"}), sizes)


def _even_nu(data: Dataset) -> float:
    """The VAE's terms are sums over instances, and the cross-entropy is a mean.

    So the two pull about equally where ν is the number of instances. A far larger ν only gives D.
    """
    return float(f"{data.bags.sizes.sum():.0e}")


def _splits(data: Dataset, slides: bool) -> dict[str, Any]:
    if data.splits:  # a lone split is repeated, so that the training's noise shows
        return {"inits": 2 if len(data.splits.folds) == 1 else 1}
    folds = max(2, min(_FOLDS, *_units_by_class(data)))
    repeats = 2 if slides or not data.classes else 4
    return {"kind": "kfold", "folds": folds, "repeats": repeats}
