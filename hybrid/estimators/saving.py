"""What a fitted estimator holds, its file, and the file of marks beside that."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from hybrid.checks.seen import Marks
from hybrid.checks.shift import Familiar
from hybrid.errors import InputError
from hybrid.estimators.arguments import SettingsAsArguments, stored_settings
from hybrid.learners.plugins import catalogue
from hybrid.notices import collected, notify
from hybrid.samples import Bags, Numbers, views
from hybrid.samples.schema import Schema
from hybrid.seeds import stream
from hybrid.storage import model_file
from hybrid.tasks import Task, task_named
from hybrid.tasks.presentation import ReadOut
from hybrid.training.model import Model
from hybrid.training.stored import PLUGIN_CHECKSUM
from hybrid.types import Array


def marks_path(model: object) -> Path:
    return Path(f"{model}.marks")


class SavedEstimator(SettingsAsArguments):
    model_: Model
    task_: Task
    classes_: Array  # or labels, where the task has any
    settings_: dict[str, Any]
    schema_: Schema
    recipe_: dict[str, Any]  # `Recipe.for_a_model`
    cautions_: list[str]  # of its training data
    target_scale_: tuple[float, float]
    prior_: Array  # [output]: what a bag gets whose prediction is withheld
    familiar_: Familiar | None
    # Or why a loaded model's file of marks can't be read, which only matters to `evaluate`.
    marks_: Marks | str | None

    @property
    def features(self) -> Numbers:
        """The columns that the model takes, with no rows."""
        return views.instances(self.schema_.blank()).numbers

    @property
    def output_names(self) -> list[Any]:
        return self.classes_.tolist() if self.task_.has_classes else []

    @property
    def read_out(self) -> ReadOut:
        """The model's outputs in the user's terms."""
        names, threshold = np.array(self.output_names), self.model_.threshold
        return self.task_.read_out(names, threshold, *self.target_scale_)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file that holds no code and, by default, no training data.

        Parameters
        ----------
        path : path
            The model's file. The marks of the training bags, by which `evaluate` knows them again,
            go into a second file, whose name ends in .marks.
        """
        check_is_fitted(self)
        if self.model_.reveals_instances():
            self._check_may_keep_instances(self.settings_["method"])
            notify(
                f"{path} holds training instances, as keep_instances is set. Sharing it shares "
                "data."
            )
        content = {
            "parameters": self._stored_parameters(),
            "model": self.model_,
            "task": self.task_.name,
            "target_scale": self.target_scale_,
            "classes": self.output_names,
            "schema": self.schema_,
            "recipe": self.recipe_,
            "cautions": self.cautions_,
            "familiar": self.familiar_,
            "prior": self.prior_,
            "probe": self._probe(),
        }
        checksum = model_file.write(path, content)
        if isinstance(self.marks_, Marks):
            model_file.write(marks_path(path), {"of_model": checksum, "marks": self.marks_})

    def _check_may_keep_instances(self, method: str) -> None:
        if not self.keep_instances:
            raise InputError(
                f"a model of {method} holds training instances, so whoever gets its file gets "
                "data. Set keep_instances to true to save it all the same, or use auto2."
            )

    def _stored_parameters(self) -> dict[str, Any]:
        """Every setting, so that no later default changes what they mean."""
        given, named = self._given(), dict(self.settings_)
        named.pop(PLUGIN_CHECKSUM, None)
        parameters = given | named | {"device": "cpu", "allow_shift": False}
        parameters |= {key: given[key] for key in given.keys() & {"keep_instances"}}
        weights = self.class_weight
        parameters["class_weight"] = (
            list(weights.items()) if isinstance(weights, Mapping) else weights
        )
        if isinstance(self.random_state, np.random.RandomState):
            parameters["random_state"] = None
        return parameters

    def _probe(self) -> Array:
        """Its outputs for made-up bags, which show whether an edit to a plug-in matters."""
        values = np.zeros((3, 5, self.features.width))
        if familiar := self.familiar_:
            noise = stream("probe").randn(3, 5, len(familiar.columns))
            values[..., familiar.columns] = familiar.centre + familiar.spread * abs(noise) / 2
        return self.model_.logits(Bags.of(np.concatenate(values, dtype=np.float32), np.full(3, 5)))

    @classmethod
    def _loaded(cls, path: str | os.PathLike[str], type_for: Callable[[Task], type[Self]]) -> Self:
        def restored(content: dict[str, Any], checksum: str | None) -> tuple[Self, Array | None]:
            task = task_named(content["task"], list(map(str, content["classes"])))
            parameters = content["parameters"]
            if isinstance(parameters.get("class_weight"), list):
                parameters["class_weight"] = dict(parameters["class_weight"])
            estimator = type_for(task)(**parameters)
            estimator._restore(task, content, checksum)
            estimator.marks_ = content.get("marks") or _marks_beside(path, checksum)
            return estimator, content["probe"]

        catalogue.refresh()
        loaded: Self
        with collected() as edits:
            loaded, probe = model_file.read(path, restored, stored_settings)
        if probe is None:
            for edit in edits:
                notify(edit.text, is_caution=True)
        elif edits and not np.allclose(loaded._probe(), probe, 1e-3, 1e-3, equal_nan=True):
            raise InputError(
                f"the model in {path} predicts differently, as its plug-in's code has changed. "
                "Load it with the code that it was trained with, or fit it again."
            )
        return loaded

    def _restore(self, task: Task, content: dict[str, Any], checksum: str | None) -> None:
        self.model_, self.task_, self.settings_ = content["model"], task, content["parameters"]
        self.schema_, self.recipe_ = content["schema"], content["recipe"]
        self.cautions_, self.familiar_ = content["cautions"], content["familiar"]
        self.target_scale_, self.prior_ = tuple(content["target_scale"]), content["prior"]
        if task.has_classes:
            self.classes_ = np.array(content["classes"])
        if checksum is None:  # so nothing else vouches for the file
            missing = np.full((6, self.features.width), np.nan, np.float32)
            outputs = self.model_.logits(Bags.of(missing, np.full(2, 3)))
            model_file.require(outputs.shape == (2, task.outputs) and np.isfinite(outputs).all())


def _marks_beside(model: object, checksum: str | None) -> Marks | str | None:
    """None if there is no such file, or it is left from another model of that name."""

    def build(content: dict[str, Any], _: str | None) -> Marks | None:
        return content["marks"] if content["of_model"] == checksum else None

    path = marks_path(model)
    try:
        return model_file.read(path, build, stored_settings) if path.is_file() else None
    except InputError:
        return f"{path} can't be read. Restore it, or remove it to take all bags as new."
