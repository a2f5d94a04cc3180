"""A tree of samples without its data. A model keeps it, and matches new data with it by name."""

from abc import ABC, ABCMeta, abstractmethod
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from hybrid.errors import InputError, inside, listing
from hybrid.notices import notify
from hybrid.plurals import quantity
from hybrid.samples.bags import Bags
from hybrid.samples.inputs import COVARIATES, MAIN, Inputs, inputs_of
from hybrid.samples.levels import below
from hybrid.samples.nodes import MISSING_CODE, Categories, Node, Record
from hybrid.samples.numbers import Dense, Numbers
from hybrid.spelling import key
from hybrid.storage.kinds import Storable
from hybrid.types import Array


class Schema(Storable, ABC):
    @abstractmethod
    def matched(self, node: Node) -> Node:
        """New data with this schema's fields, columns and levels, in this schema's order.

        Raises InputError, which names what is missing.
        """

    @abstractmethod
    def blank(self) -> Node:
        """A node of this schema with no rows."""


def schema_of(node: Node, rows: Array | None = None) -> Schema:
    """It has only those levels that occur in `rows`, so that no other row shapes a model."""
    if isinstance(node, Numbers):
        return NumbersSchema(node.width, node.names, node.origin)
    if isinstance(node, Categories):
        codes = np.unique(node.codes if rows is None else node.codes[rows])
        return CategoriesSchema(tuple(node.levels[code] for code in codes if code != MISSING_CODE))
    if isinstance(node, Record):
        fields = {name: schema_of(field, rows) for name, field in node.features.items()}
        return (InputsSchema if isinstance(node, Inputs) else RecordSchema)(
            fields, dict(node.roles)
        )
    assert isinstance(node, Bags)
    is_flat = isinstance(node.child, Numbers)  # whose rows may be too many to list
    return BagsSchema(schema_of(node.child, None if is_flat else node.spans(rows).rows()))


@dataclass(frozen=True, eq=False)
class NumbersSchema(Schema, kind="numbers_schema"):
    width: int
    names: tuple[str, ...] | None = None
    origin: Array | None = None

    def matched(self, node: Node) -> Numbers:
        """Columns are matched by their places unless both sides have names."""
        if not isinstance(node, Numbers):
            raise _other_kind(node, Numbers)
        if self.names and node.names and tuple(self.names) != node.names:
            node = node.with_columns(_places(self.names, node.names))
        if node.width != self.width:
            raise InputError(
                f"the bags have {node.width} features, but the model was trained on {self.width}. "
                "Give it the same features."
            )
        return node.moved_to(self.origin)

    def blank(self) -> Numbers:
        names = tuple(self.names) if self.names else None
        return Dense(np.empty((0, self.width), np.float32), names=names, origin=self.origin)


@dataclass(frozen=True, eq=False)
class CategoriesSchema(Schema, kind="categories_schema"):
    levels: tuple[str, ...]

    def matched(self, node: Node) -> Categories:
        if not isinstance(node, Categories):
            raise _other_kind(node, Categories)
        return node.with_levels(tuple(self.levels))

    def blank(self) -> Categories:
        return Categories(np.empty(0, int), tuple(self.levels))


@dataclass(frozen=True, eq=False)
class RecordSchema(Schema, kind="record_schema"):
    fields: dict[str, Schema]  # that are features
    roles: dict[str, str]  # of the other fields, whose levels may name patients and are not kept

    def matched(self, node: Node) -> Record:
        if not isinstance(node, Record):
            raise _other_kind(node, Record)
        if absent := [name for name in self.fields if name not in node.fields]:
            raise InputError(
                f"the fields {listing(absent)} are missing. There are {listing(node.fields)}. Add "
                "or rename them."
            )
        fields = {}
        for name, schema in self.fields.items():
            with inside(name) if name else nullcontext():
                fields[name] = schema.matched(node.fields[name])
        return Record(fields)

    def blank(self) -> Record:
        return Record({name: schema.blank() for name, schema in self.fields.items()})


@dataclass(frozen=True, eq=False)
class InputsSchema(RecordSchema, kind="inputs_schema"):
    def matched(self, node: Node) -> Inputs:
        given = inputs_of(node)
        if absent := [name for name in self.fields if name not in given]:
            option = "`covariates`" if absent == [COVARIATES] else "`inputs`"
            raise InputError(f"the model needs the input {listing(absent)}. Give it with {option}.")
        return Inputs(super().matched(Record(given)).fields)

    def blank(self) -> Inputs:
        return Inputs(super().blank().fields)


@dataclass(frozen=True, eq=False)
class BagsSchema(Schema, kind="bags_schema"):
    child: Schema

    def matched(self, node: Node) -> Bags:
        if not isinstance(node, Bags):
            raise _other_kind(node, Bags)
        child = self.child.matched(node.child)
        return node if child is node.child else replace(node, child=child)

    def blank(self) -> Bags:
        return Bags(self.child.blank(), np.empty(0, np.int64))


def unseen_levels(schema: Schema, node: Node, path: str = "") -> dict[str, Counter[str]]:
    """Count, by its path, each level of matching data that the schema doesn't know."""
    if isinstance(schema, RecordSchema) and isinstance(node, Record):
        # The names of the usual inputs are no part of a column's name.
        paths = {
            k: "" if isinstance(node, Inputs) and k in (MAIN, COVARIATES) else below(path, k)
            for k in schema.fields
        }
        each = (unseen_levels(s, node.fields[k], paths[k]) for k, s in schema.fields.items())
        return {at: counts for of_field in each for at, counts in of_field.items()}
    if isinstance(schema, BagsSchema) and isinstance(node, Bags):
        return unseen_levels(schema.child, node.child, path)
    if isinstance(schema, CategoriesSchema) and isinstance(node, Categories):
        counts = np.bincount(node.codes[node.codes != MISSING_CODE], minlength=len(node.levels))
        unseen = Counter(dict(zip(node.levels, counts.tolist(), strict=True)))
        unseen = +Counter({level: unseen[level] for level in unseen.keys() - set(schema.levels)})
        return {path: unseen} if unseen else {}
    return {}


def matched_inputs(schema: Schema, samples: Node) -> Node:
    """Match new samples, which may have more inputs than the schema, and count unseen levels."""
    inputs = inputs_of(samples)
    samples = Inputs(inputs) if isinstance(schema, InputsSchema) else inputs.get(MAIN, samples)
    matched = schema.matched(samples)
    for path, counts in unseen_levels(schema, samples).items():
        notify(
            f"{quantity(counts.total(), 'value')} of {path!r} had a level that no training bag had "
            f"({listing((level for level, _ in counts.most_common()), 3)}). Such a value counts as "
            "missing.",
            is_caution=True,
        )
    return matched


def _places(wanted: Sequence[str], given: Sequence[str]) -> Array:
    """Where each wanted column is. Its case and spacing count only where they have to."""
    exact, keys = {name: place for place, name in enumerate(given)}, Counter(map(key, given))
    loose = {key(name): place for name, place in exact.items() if keys[key(name)] == 1}
    places = [exact.get(name, loose.get(key(name), -1)) for name in wanted]
    uses = Counter(places)
    pairs = zip(wanted, places, strict=True)
    if absent := [name for name, n in pairs if n < 0 or (uses[n] > 1 and name not in exact)]:
        raise InputError(
            f"the features {listing(absent)} are missing. The columns are {listing(given)}. Add or "
            "rename them."
        )
    if new := [name for place, name in enumerate(given) if place not in uses]:
        raise InputError(
            f"the model was not trained on the columns {listing(new)}. If they don't matter, leave "
            "them out with `ignore_columns`."
        )
    return np.array(places)


def _other_kind(node: Node, wanted: ABCMeta) -> InputError:
    kinds = {Numbers: "numbers", Categories: "words", Record: "named fields", Bags: "lists"}
    given = next(words for kind, words in kinds.items() if isinstance(node, kind))
    return InputError(
        f"the model was trained on {kinds[wanted]} here, not on {given}. Give it the same "
        "columns and structure."
    )
