"""Writing a fitted estimator's file, and the file of marks beside that."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from hybrid.checks.seen import Marks
from hybrid.errors import InputError
from hybrid.estimators.arguments import SettingsAsArguments
from hybrid.notices import notify
from hybrid.storage import model_file
from hybrid.trained import TrainedModel, marks_path
from hybrid.training.stored import PLUGIN_CHECKSUM, TERM_CHECKSUM


class SavedEstimator(TrainedModel, SettingsAsArguments):
    def _require_fitted(self) -> None:
        check_is_fitted(self)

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
            "baseline": self.baseline_,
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
        for checksum in (PLUGIN_CHECKSUM, TERM_CHECKSUM):
            named.pop(checksum, None)
        parameters = given | named | {"device": "cpu", "allow_shift": False}
        parameters |= {key: given[key] for key in given.keys() & {"keep_instances"}}
        weights = self.class_weight
        parameters["class_weight"] = (
            list(weights.items()) if isinstance(weights, Mapping) else weights
        )
        if isinstance(self.random_state, np.random.RandomState):
            parameters["random_state"] = None
        return parameters
