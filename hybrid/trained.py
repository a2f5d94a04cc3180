"""A trained model with all that it knows of its data.

It loads and predicts without scikit-learn, whose import takes longer than most predictions.
"""

import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self

import numpy as np

from hybrid.checks.screening import screen
from hybrid.checks.seen import Marks
from hybrid.checks.shift import Familiar, Screening
from hybrid.errors import InputError
from hybrid.learners import registry
from hybrid.learners.plugins import catalogue
from hybrid.networks.options import RESERVED_NETWORKS
from hybrid.notices import collected, notify
from hybrid.reading.in_memory import samples_of
from hybrid.reading.recipe import Recipe
from hybrid.samples import Bags, Node, Numbers, views
from hybrid.samples.bags import counted
from hybrid.samples.inputs import MAIN, lead_of
from hybrid.samples.levels import is_nested
from hybrid.samples.schema import Schema, matched_inputs
from hybrid.seeds import stream
from hybrid.storage import model_file
from hybrid.tasks import Task, curves, task_named
from hybrid.tasks.presentation import ReadOut
from hybrid.tasks.targets import as_floats
from hybrid.training.blend import Blend, FoldAverage
from hybrid.training.model import Model, logits_of
from hybrid.training.plugin import NAMED_BY
from hybrid.training.settings import Settings
from hybrid.training.stored import PLUGIN_CHECKSUM
from hybrid.training.viewed import Viewed, of_instances
from hybrid.types import Array

BagList = Node | Iterable[Any]


def marks_path(model: object) -> Path:
    return Path(f"{model}.marks")


class TrainedModel:
    allow_shift: bool
    model_: Model
    task_: Task
    classes_: Array  # or labels, where the task has any
    settings_: dict[str, Any]
    schema_: Schema
    recipe_: dict[str, Any]  # `Recipe.for_a_model`
    cautions_: list[str]  # of its training data
    target_scale_: tuple[float, float]
    prior_: Array  # [output]: what a bag gets whose prediction is withheld
    baseline_: Array | None  # `Task.baseline`
    familiar_: dict[str, Familiar] | None  # by the input
    # Or why a loaded model's file of marks can't be read, which only matters to `evaluate`.
    marks_: Marks | str | None

    @property
    def features(self) -> Numbers:
        """The columns of the model's leading input, with no rows."""
        return views.instances(lead_of(self.schema_.blank())[1]).numbers

    def recipe(self, outputs: Iterable[Any] = ()) -> Recipe:
        """How its training data was read, which new data is read like."""
        return Recipe.of_a_model(self.recipe_, self.schema_.blank(), outputs or self.output_names)

    @property
    def output_names(self) -> list[Any]:
        return self.classes_.tolist() if self.task_.has_classes else []

    @property
    def read_out(self) -> ReadOut:
        """The model's outputs in the user's terms."""
        names, threshold = np.array(self.output_names), self.model_.threshold
        return self.task_.read_out(names, threshold, *self.target_scale_)

    def matched(self, X: BagList) -> Node:
        """New samples as the model takes them: matched with its schema by name."""
        self._require_fitted()
        if not isinstance(X, Node):
            X, _ = samples_of(X, self.schema_.blank(), self.recipe())
        return matched_inputs(self.schema_, X)

    def screen(self, X: BagList, allow_shift: bool = False) -> Screening:
        """Say how unlike the training bags each bag is. If they all are, raise InputError.

        Parameters
        ----------
        X : list of arrays [instance, feature]
        allow_shift : bool
            Neither raise nor withhold for bags that lie far from the training bags.

        Returns
        -------
        Screening
            Its `novelty` [bag] is above 1 for a bag that is too far off. Its `withheld` [bag] is
            the reason why a bag gets no prediction, or "".
        """
        return self.screening_of(self.matched(X), allow_shift)

    def screening_of(
        self, samples: Node, allow_shift: bool = False, lacking: Mapping[str, Array] | None = None
    ) -> Screening:
        """`screen` for the result of `matched`. `lacking` is a data set's."""
        if self.familiar_ is None:
            return Screening(np.full(len(samples), np.nan), np.full(len(samples), "", dtype=object))
        return screen(self.familiar_, samples, allow_shift or self.allow_shift, lacking)

    def screened_outputs(self, bags: Node, screening: Screening) -> Array:
        """`outputs` for the result of `matched`, which has been screened."""
        with np.errstate(all="ignore"):
            (outputs,) = logits_of([self.model_], bags)
        if any(screening.withheld):
            outputs[screening.withheld != ""] = self.prior_
        if len(broken := np.flatnonzero(~np.isfinite(outputs).all(axis=1))):
            raise InputError(
                f"the model gives no finite output for {len(broken):,} of the {len(bags):,} bags, "
                f"the first being number {broken[0] + 1:,}. Check that their features are in the "
                "units that it was trained on."
            )
        return outputs

    def disagreement(self, samples: Node) -> Array | None:
        """Give the standard deviation [bag] among the folds' predictions, if it averages folds."""
        if not isinstance(self.model_, FoldAverage):
            return None
        each = np.array(logits_of(self.model_.parts, samples))
        if self.task_.has_classes:
            each = np.exp(-np.logaddexp(0, -np.array(list(map(self.task_.scores_from, each)))))
        elif self.task_.cuts_on_training:  # risks have no common zero
            each -= np.array([part.threshold for part in self.model_.parts])[:, None, None]
        return np.asarray(each.std(axis=0, ddof=1).max(axis=1))

    def chances_of_no_event(self, outputs: Array, times: Any) -> Array:
        """Turn risks [bag, 1] into the chance of no event up to each time, [bag, time]."""
        if self.baseline_ is None:
            raise InputError(
                "this model has no survival curves. They need the task survival, and a model that "
                "was fitted with version 0.3.0 or later."
            )
        times = as_floats(np.ravel(times), "`times`")
        if not (times >= 0).all():
            raise InputError("`times` must be numbers from 0 up, in the unit of the training data.")
        return curves.surviving(self.baseline_, outputs[:, 0], times)

    def scores_from(self, outputs: Array) -> Array:
        """One number for each row, or one for each class or label."""
        scores = self.task_.scores_from(outputs)
        if self.task_.targets_are_classes and self.task_.outputs == 2:
            return scores[:, 1]
        return scores if self.task_.has_classes or self.task_.outputs > 1 else scores[:, 0]

    @property
    def needs_coords(self) -> bool:
        return any(isinstance(term, Viewed) and term.view.has_coords for term in self.model_.terms)

    @property
    def has_instances(self) -> bool:
        """Whether its leading input is one bag of instances, each of which it can score."""
        node = lead_of(self.schema_.blank())[1]
        return isinstance(node, Bags) and not is_nested(node)

    def of_instances(self, samples: Node) -> tuple[Model, Bags]:
        """Return the model of the leading input's instances, and those of matched samples."""
        if not self.has_instances:
            raise InputError(
                "this model takes nested data or covariates, and no one bag of instances. The "
                "command explain scores each part of a sample."
            )
        viewed = of_instances(self.model_, lead_of(samples)[0])
        assert viewed is not None
        model = viewed.model
        if viewed.usual is not None and self.task_.cuts_on_training:  # risks have no common zero
            model = Blend(
                parts=[model], shares=np.ones(1), bias=self.model_.threshold - viewed.usual
            )
        return model, viewed.view.of(samples)

    def screened_instance_scores(self, samples: Node, screening: Screening) -> Array:
        """`instance_scores` end to end, for the result of `matched`, which has been screened."""
        model, bags = self.of_instances(samples)
        outputs = map(model.part_instance_logits, counted(bags.parts(), len(bags)))
        return blanked(self.scores_from(np.concatenate(list(outputs))), bags, screening)

    def _probe(self) -> Array:
        """Its outputs for made-up bags, which show whether an edit to a plug-in matters."""
        blank = self.schema_.blank()
        if not any(isinstance(term, Viewed) for term in self.model_.terms):
            return _probed(self.model_, views.instances(blank), (self.familiar_ or {}).get(MAIN))
        parts = [term for term in self.model_.terms if isinstance(term, Viewed)]
        return np.array(
            [
                _probed(
                    part.model,
                    part.view.of(blank),
                    (self.familiar_ or {}).get(part.view.input),
                )
                for part in parts
                if part.view.kind == "instances"  # which is all that a plug-in is ever given
            ]
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a model that `save` or the command `fit` wrote, in this or any earlier release.

        Parameters
        ----------
        path : path
            The model's file. If it uses a plug-in, import that or call `load_plugins` first.

        Returns
        -------
        A fitted estimator.
        """

        def restored(content: dict[str, Any], checksum: str | None) -> tuple[Self, Array | None]:
            task = task_named(content["task"], list(map(str, content["classes"])))
            parameters = content["parameters"]
            if isinstance(parameters.get("class_weight"), list):
                parameters["class_weight"] = dict(parameters["class_weight"])
            estimator = cls._unfitted(task, parameters, path)
            estimator._restore(task, content, checksum)
            estimator.marks_ = content.get("marks") or _marks_beside(path, checksum)
            return estimator, content["probe"]

        registry.built_in()  # whose modules define the kinds of model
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

    @classmethod
    def _unfitted(cls, task: Task, parameters: dict[str, Any], path: object) -> Self:
        """Return an object to restore the model of that file into."""
        blank = cls()
        blank.allow_shift = False
        return blank

    def _require_fitted(self) -> None:
        """One that was loaded always is."""

    def _restore(self, task: Task, content: dict[str, Any], checksum: str | None) -> None:
        self.model_, self.task_, self.settings_ = content["model"], task, content["parameters"]
        self.schema_, self.recipe_ = content["schema"], content["recipe"]
        self.cautions_, self.familiar_ = content["cautions"], content["familiar"]
        self.target_scale_, self.prior_ = tuple(content["target_scale"]), content["prior"]
        self.baseline_ = content.get("baseline")
        if task.has_classes:
            self.classes_ = np.array(content["classes"])
        if checksum is None:  # so nothing else vouches for the file
            missing = np.full((6, self.features.width), np.nan, np.float32)
            outputs = self.model_.logits(Bags.of(missing, np.full(2, 3)))
            model_file.require(outputs.shape == (2, task.outputs) and np.isfinite(outputs).all())


def _probed(model: Model, blank: Bags, familiar: Familiar | None) -> Array:
    values = np.zeros((3, 5, blank.features))
    if familiar:
        noise = stream("probe").randn(3, 5, len(familiar.columns))
        values[..., familiar.columns] = familiar.centre + familiar.spread * abs(noise) / 2
    bags = Bags.of(np.concatenate(values, dtype=np.float32), np.full(3, 5))
    return model.logits(bags.with_blank_context({k: v.shape[1] for k, v in blank.context.items()}))


def _marks_beside(model: object, checksum: str | None) -> Marks | str | None:
    """None if there is no such file, or it is left from another model of that name."""

    def build(content: dict[str, Any], _: str | None) -> Marks | None:
        return content["marks"] if content["of_model"] == checksum else None

    path = marks_path(model)
    try:
        return model_file.read(path, build, stored_settings) if path.is_file() else None
    except InputError:
        return f"{path} can't be read. Restore it, or remove it to take all bags as new."


def blanked(of_instances: Array, bags: Bags, screening: Screening) -> Array:
    of_instances[np.repeat(screening.withheld != "", bags.sizes)] = np.nan
    return of_instances


def stored_settings(values: Mapping[str, Any]) -> Settings:
    """Resolve the settings that a saved model holds, whose plug-in must be registered."""
    if PLUGIN_CHECKSUM in values:
        named = [(kind, values[key]) for kind, key in NAMED_BY.items() if key in values]
        if not any(catalogue.find(kind, name) for kind, name in named):
            kind, name = [(kind, name) for kind, name in named if name not in RESERVED_NETWORKS][-1]
            raise InputError(
                f"this model needs the plug-in {kind} {name!r}, whose code it does not hold. Give "
                "the file that registers it with `plugins`; in Python, call hybrid.load_plugins."
            )
    # A built-in network stays one, even if a plug-in has taken its name by now.
    with nullcontext() if PLUGIN_CHECKSUM in values else catalogue.hidden():
        settings = registry.resolve(values)
    notify_of_edits(values, settings)
    return settings


def notify_of_edits(values: Mapping[str, Any], settings: Settings) -> None:
    if settings.plugin and values.get(PLUGIN_CHECKSUM) not in (None, settings.plugin.checksum):
        notify(
            f"The code of {settings.plugin} has changed since this setting was trained, or else "
            "the version of Python or hybrid-mil has.",
            is_caution=True,
        )
