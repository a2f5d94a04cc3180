"""A model of flat bags, behind the view that makes such bags of one of the samples' inputs."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self
from weakref import WeakKeyDictionary

from hybrid.samples import views
from hybrid.samples.bags import Bags
from hybrid.samples.inputs import inputs_of, is_flat
from hybrid.samples.levels import paths_with_gaps
from hybrid.samples.nodes import Node
from hybrid.samples.scaling import Scaler
from hybrid.samples.schema import Schema, schema_of
from hybrid.storage.kinds import Storable
from hybrid.training.job import Job
from hybrid.training.model import Model, Predictor, logits_of
from hybrid.training.stored import LAYOUT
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
    scalers: list[Scaler] = field(default_factory=list)  # of an outline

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

    @cached_property
    def _content(self) -> bytes:
        return pickle.dumps(self.stored_fields())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, View) and self._content == other._content

    def __hash__(self) -> int:
        return hash(self._content)

    def of(self, samples: Node) -> Bags:
        node = inputs_of(samples)[self.input]
        if self.schema is None:
            return views.instances(node)
        if self not in (made := _MADE.setdefault(node, {})):
            if len(made) == _MOST_KEPT:
                del made[next(iter(made))]
            made[self] = self._flat(self.schema.matched(node))
        return made[self]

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
        return cls(view=view, model=model, threshold=model.threshold, diagnostics=model.diagnostics)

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
    return next((v for v in viewed if (v.view.input, v.view.kind) == (name, "instances")), None)
