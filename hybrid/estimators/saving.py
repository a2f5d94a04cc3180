"""What a fitted estimator's file holds, and the file of marks beside it."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hybrid.checks.seen import Marks
from hybrid.errors import InputError
from hybrid.estimators.arguments import stored_settings
from hybrid.learners.plugins import catalogue
from hybrid.notices import collected, notify
from hybrid.samples.arrays import bags_of
from hybrid.samples.bags import Bags
from hybrid.seeds import stream
from hybrid.storage import model_file
from hybrid.tasks import Task, task_named
from hybrid.training.stored import PLUGIN_CHECKSUM
from hybrid.types import Array

if TYPE_CHECKING:
    from hybrid.estimators.base import BagEstimator

Unfitted = Callable[[Task, dict[str, Any]], "BagEstimator"]


def marks_path(model: object) -> Path:
    return Path(f"{model}.marks")


def check_may_keep_instances(estimator: "BagEstimator", method: str) -> None:
    if not estimator.keep_instances:
        raise InputError(
            f"a model of {method} holds training instances, so whoever gets its file gets "
            "data. Set keep_instances to true to save it all the same, or use auto2."
        )


def write(estimator: "BagEstimator", path: str | os.PathLike[str]) -> None:
    if estimator.model_.reveals_instances():
        check_may_keep_instances(estimator, estimator.settings_["method"])
        notify(
            f"{path} holds training instances, as keep_instances is set. Sharing it shares data."
        )
    content = {
        "parameters": _parameters(estimator),
        "model": estimator.model_,
        "task": estimator.task_.name,
        "target_scale": estimator.target_scale_,
        "classes": estimator.classes_.tolist() if estimator.task_.has_classes else [],
        "features": estimator.n_features_in_,
        "feature_names": estimator.feature_names_,
        "read_options": estimator.read_options_,
        "origin": estimator.origin_,
        "familiar": estimator.familiar_,
        "prior": estimator.prior_,
        "probe": _probe(estimator),
    }
    checksum = model_file.write(path, content)
    if isinstance(estimator.marks_, Marks):
        model_file.write(marks_path(path), {"of_model": checksum, "marks": estimator.marks_})


def _parameters(estimator: "BagEstimator") -> dict[str, Any]:
    """Every setting, so that no later default changes what they mean."""
    given, named = estimator._given(), dict(estimator.settings_)
    named.pop(PLUGIN_CHECKSUM, None)
    parameters = given | named | {"device": "cpu", "allow_shift": False}
    parameters |= {key: given[key] for key in given.keys() & {"keep_instances"}}
    weights = estimator.class_weight
    parameters["class_weight"] = list(weights.items()) if isinstance(weights, Mapping) else weights
    if isinstance(estimator.random_state, np.random.RandomState):
        parameters["random_state"] = None
    return parameters


def _probe(estimator: "BagEstimator") -> Array:
    """Its outputs for made-up bags, which show whether an edit to a plug-in matters."""
    values = np.zeros((3, 5, estimator.n_features_in_))
    if familiar := estimator.familiar_:
        noise = stream("probe").randn(3, 5, len(familiar.columns))
        values[..., familiar.columns] = familiar.centre + familiar.spread * abs(noise) / 2
    return estimator.model_.logits(Bags.of(np.concatenate(values, dtype=np.float32), np.full(3, 5)))


def read(path: str | os.PathLike[str], unfitted: Unfitted) -> "BagEstimator":
    catalogue.refresh()
    with collected() as edits:
        loaded, probe = model_file.read(path, partial(_restored, path, unfitted), stored_settings)
    if probe is None:
        for edit in edits:
            notify(edit.text, is_caution=True)
    elif edits and not np.allclose(_probe(loaded), probe, 1e-3, 1e-3, equal_nan=True):
        raise InputError(
            f"the model in {path} predicts differently, as its plug-in's code has changed. "
            "Load it with the code that it was trained with, or fit it again."
        )
    return loaded


def _restored(
    path: object, unfitted: Unfitted, content: dict[str, Any], checksum: str | None
) -> tuple["BagEstimator", Array | None]:
    parameters = content["parameters"]
    if isinstance(parameters.get("class_weight"), list):
        parameters["class_weight"] = dict(parameters["class_weight"])
    task = task_named(content["task"], list(map(str, content["classes"])))
    loaded = unfitted(task, parameters)
    loaded.model_, loaded.task_ = content["model"], task
    loaded.target_scale_ = tuple(content["target_scale"])
    if task.has_classes:
        loaded.classes_ = np.array(content["classes"])
    loaded.n_features_in_, loaded.feature_names_ = content["features"], content["feature_names"]
    loaded.read_options_ = content["read_options"]
    loaded.origin_, loaded.familiar_ = content["origin"], content["familiar"]
    loaded.prior_, loaded.settings_ = content["prior"], parameters
    loaded.marks_ = content.get("marks") or _marks_beside(path, checksum)
    if checksum is None:
        probe = np.full((2, 3, loaded.n_features_in_), np.nan)  # read as the training mean
        outputs = loaded.model_.logits(bags_of(probe))
        model_file.require(outputs.shape == (2, task.outputs) and np.isfinite(outputs).all())
    return loaded, content["probe"]


def _marks_beside(model: object, checksum: str | None) -> Marks | str | None:
    """None if there is no such file, or it is left from another model of that name."""

    def build(content: dict[str, Any], _: str | None) -> Marks | None:
        return content["marks"] if content["of_model"] == checksum else None

    path = marks_path(model)
    try:
        return model_file.read(path, build, stored_settings) if path.is_file() else None
    except InputError:
        return f"{path} can't be read. Restore it, or remove it to take all bags as new."
