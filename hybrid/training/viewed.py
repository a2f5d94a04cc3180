"""A model of flat bags, behind the view that makes such bags of one of the samples' inputs."""

import json
import pickle
import statistics
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self
from weakref import WeakKeyDictionary

import numpy as np

from hybrid.errors import InputError
from hybrid.reading.places import HOW_TO_GIVE_COORDS
from hybrid.samples import views
from hybrid.samples.bags import Bags
from hybrid.samples.inputs import COVARIATES, inputs_of, is_flat
from hybrid.samples.levels import paths_with_gaps
from hybrid.samples.nodes import Node
from hybrid.samples.scaling import Scaler
from hybrid.samples.schema import Schema, schema_of
from hybrid.storage.kinds import Storable
from hybrid.training.blend import average
from hybrid.training.job import Job
from hybrid.training.model import Model, Predictor, logits_of
from hybrid.training.stored import CONTEXT, LAYOUT
from hybrid.types import Array

ViewKind = Literal["instances", "summaries", "outline"]

# The last few views of each input. Splits with equal views get the same bags, and so can stack.
_MADE: WeakKeyDictionary[Node, dict["View", Bags]] = WeakKeyDictionary()
_MOST_KEPT = 3


@dataclass(frozen=True, eq=False)
class View(Storable, kind="view"):
    """All of it is fitted on training rows, so a level that only a test bag has is a gap."""

    input: str
    kind: ViewKind = "instances"
    schema: Schema | None = None  # none for flat bags
    flagged: list[str] = field(default_factory=list)  # the paths whose gaps get a column
    scalers: list[Scaler] = field(default_factory=list)  # of an outline, or of the covariates
    # What a network takes with these bags.
    has_coords: bool = False
    covariates: "View | None" = None
    takes_covariates: bool = False  # even if there are none

    @classmethod
    def fitted(cls, job: Job, name: str, kind: ViewKind) -> Self:
        node = inputs_of(job.source)[name]
        if is_flat(node):
            return cls(name)
        schema = schema_of(trained := node.take(job.rows))
        view = cls(name, kind, schema, paths_with_gaps(trained))
        if kind != "outline":
            return view
        scalers = views.level_scalers(
            schema.matched(trained), view.flagged, job.settings["scaling"]
        )
        return replace(view, scalers=scalers)

    def with_context(self, job: Job, wanted: Container[str], has_covariates: bool) -> Self:
        """Let it give those of the coords and the covariates that are `wanted` and there."""
        node = inputs_of(job.source)[self.input]
        has_coords = "coords" in wanted and isinstance(node, Bags) and node.coords is not None
        view = replace(self, has_coords=has_coords, takes_covariates="covariates" in wanted)
        if not (has_covariates and view.takes_covariates):
            return view
        covariates = View.fitted(job, COVARIATES, "instances")
        scaler = Scaler.fit("clipped", covariates.of(job.source), job.rows)
        return replace(view, covariates=covariates, scalers=[scaler])

    @property
    def inputs(self) -> list[str]:
        """All that it reads."""
        return [self.input, *(self.covariates.inputs if self.covariates else ())]

    @cached_property
    def _content(self) -> bytes:
        of_covariates = self.covariates and self.covariates._content
        return pickle.dumps(self.stored_fields() | {"covariates": of_covariates})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, View) and self._content == other._content

    def __hash__(self) -> int:
        return hash(self._content)

    def of(self, samples: Node) -> Bags:
        node = inputs_of(samples)[self.input]
        if self.schema is None and not (self.has_coords or self.takes_covariates):
            return views.instances(node)
        if self not in (made := _MADE.setdefault(samples if self.covariates else node, {})):
            if len(made) == _MOST_KEPT:
                del made[next(iter(made))]
            flat = (
                views.instances(node)
                if self.schema is None
                else self._flat(self.schema.matched(node))
            )
            made[self] = Bags(flat.child, flat.sizes, self._coords(node), self._covariates(samples))
        return made[self]

    def _coords(self, node: Node) -> Array | None:
        if not self.has_coords:
            return None
        if not len(node):
            return np.empty((0, 2), np.float32)
        if not isinstance(node, Bags) or node.coords is None:
            raise InputError(
                f"the model needs coords, and these bags have none. {HOW_TO_GIVE_COORDS}"
            )
        return node.coords

    def _covariates(self, samples: Node) -> Array | None:
        if self.covariates is None:
            return np.empty((len(samples), 0), np.float32) if self.takes_covariates else None
        return self.scalers[0].transform(self.covariates.of(samples)).instances

    def _flat(self, node: Node) -> Bags:
        match self.kind:
            case "instances":
                return views.instances(node, self.flagged)
            case "summaries":
                return views.nested_summaries(node, self.flagged)
            case "outline":
                return views.outline(node, self.flagged, self.scalers)

    def flat_job(self, job: Job) -> Job:
        """Return the job that trains the model behind this view."""
        flat = replace(job, bags=self.of(job.source), samples=None)
        if self.has_coords or self.takes_covariates:
            widths = {name: values.shape[1] for name, values in flat.bags.context.items()}
            return replace(flat, settings=job.settings.with_values(**{CONTEXT: json.dumps(widths)}))
        if self.kind != "outline":
            return flat
        assert self.schema is not None
        values = {
            LAYOUT: views.outline_layout(self.schema.blank(), self.flagged),
            "scaling": "none",
        }
        return replace(flat, settings=job.settings.with_values(**values))

    def __call__(self, models: Sequence["Viewed"], source: Node, bags: Array) -> list[Array]:
        """It is the `Predictor` of the models behind it."""
        return logits_of([viewed.model for viewed in models], self.of(source), bags)


@dataclass(eq=False, kw_only=True)
class Viewed(Model, kind="viewed"):
    view: View
    model: Model
    usual: Array | None = None  # [output]: of a training sample, where it is one part of several

    @classmethod
    def of(cls, view: View, model: Model) -> Self:
        viewed = cls(
            view=view, model=model, threshold=model.threshold, diagnostics=model.diagnostics
        )
        viewed.seconds = model.seconds
        return viewed

    @property
    def inner_models(self) -> list[Model]:
        return [self.model]

    @property
    def predictor(self) -> Predictor:
        return self.view

    def logits(self, bags: Bags) -> Array:
        return logits_of([self], bags)[0]


def of_instances(model: Model, name: str) -> Viewed | None:
    """Find the part of a model that takes the instances of that input, if it has one."""
    viewed = [term for term in model.terms if isinstance(term, Viewed)]
    if not viewed:
        return Viewed.of(View(name), model)
    fitting = [v for v in viewed if (v.view.input, v.view.kind) == (name, "instances")]
    if len(fitting) < 2:
        return next(iter(fitting), None)
    # Of an average over folds, those whose training bags had the same levels of any categories.
    view = statistics.mode(v.view for v in fitting)
    alike = [v for v in fitting if v.view == view]
    usuals = [v.usual for v in alike if v.usual is not None]
    usual = np.mean(usuals, axis=0) if usuals else None
    return Viewed(view=view, model=average([v.model for v in alike], 1), usual=usual)
