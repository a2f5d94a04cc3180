"""What each path of some JSON objects holds, and which of those paths are features."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from hybrid.errors import InputError, listing, suggestion
from hybrid.notices import notify
from hybrid.reading.formats.json_objects import NUMBERING
from hybrid.reading.infer.columns import with_roles_inferred
from hybrid.reading.objects import CATEGORY, MOST_DEPTH, MOST_PATHS, NUMBER, TEXT, Values
from hybrid.reading.recipe import IGNORED, UNUSED_LABEL, Recipe
from hybrid.reading.source import ObjectTable
from hybrid.reading.tables import cells, names
from hybrid.reading.tables.table import is_number
from hybrid.samples.levels import below
from hybrid.spelling import key
from hybrid.types import Array

_MOST_LEVELS, _FEW_LEVELS = 100, 10
_OF_LABELS = names.INSTANCE_LABEL | names.LABEL[0] | {"label", "labels"}
_OF_IDS = names.INSTANCE_ID | names.BAG[0] | {"uuid", "guid"}


def with_structure_inferred(table: ObjectTable, hints: Recipe, has_label_table: bool) -> Recipe:
    like, ids = hints.like, hints.bag_column or _key_of_ids(table, hints.like)
    in_table = [name for name in hints.ignore_columns if table.matching(name)]
    recipe, _ = with_roles_inferred(
        table, hints.amended(bag_column=ids, ignore_columns=in_table), [], has_label_table
    )
    repeats = len(table.bags_by(table.named(ids, "`bag_column`"))[1]) < len(table.rows)
    recipe = recipe.amended(
        bag_column=hints.bag_column,
        ignore_columns=hints.ignore_columns,
        merges_objects=like.merges_objects if like else repeats or hints.merges_objects,
    )
    if not hints.uses_bags:
        return recipe
    if like is None:
        return with_structure_surveyed(Values.of(table.objects), recipe)
    if like.structure is None:
        raise InputError("the model was not trained on JSON. Give it data like its own.")
    return recipe.amended(structure=like.structure, required_keys=like.required_keys)


def with_structure_surveyed(objects: Values, recipe: Recipe) -> Recipe:
    """Find the structure of all that has no other role in the recipe."""
    return _Survey(recipe).recipe_for(objects)


def _key_of_ids(table: ObjectTable, like: Recipe | None) -> str:
    """Find a key with a usual name whose value is different in each object."""
    if like and like.bag and like.merges_objects:
        return like.bag
    usual = [name for tier in names.BAG for name in table.names if key(name) in tier]
    for name in [like.bag, *usual] if like and like.bag else usual:
        if name != NUMBERING and len(table.matching(name)) == 1:
            texts = table.texts(table.matching(name)[0])
            if cells.filled(texts).all() and len(set(texts)) == len(texts):
                return name
    return NUMBERING


class _Survey:
    """Walks through the objects once, and notes what it finds."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.paths = recipe, dict[str, None]()
        self.left_out = dict(recipe.left_out) | dict.fromkeys(recipe.ignore_columns, IGNORED)
        self.categories, self.required = list[str](), list[str]()
        self.asked = {*recipe.feature_columns, *recipe.categories, *recipe.trust_columns}

    def recipe_for(self, values: Values) -> Recipe:
        recipe, structure = self.recipe, self._structure(values, "", 0)
        known = {*self.paths, *recipe.left_out, *recipe.covariates}
        for path in (*recipe.feature_columns, *recipe.ignore_columns):
            if path not in known and key(path) not in map(key, recipe.left_out):
                raise InputError(
                    f"there is no path {path!r}.{suggestion(path, self.paths)} The paths are "
                    f"{listing(self.paths)}."
                )
        if structure is None:
            raise InputError("no key is left as a feature. Add some, or leave fewer out.")
        return recipe.amended(
            structure=structure,
            required_keys=self.required,
            left_out=self.left_out,
            categories=list(dict.fromkeys([*recipe.categories, *self.categories])),
        )

    def _is_wanted(self, path: str) -> bool:
        recipe, chosen = self.recipe, self.recipe.feature_columns
        if path in (*self.left_out, recipe.bag, recipe.label, recipe.group):
            return False
        return not chosen or any(
            f"{path}.".startswith(f"{other}.") or other.startswith(f"{path}.") for other in chosen
        )

    def _structure(self, values: Values, name: str, depth: int) -> Any:
        """`name` is the path's last key. Return None if there is no feature at this path."""
        if depth > MOST_DEPTH:
            raise InputError(
                f"{values.path!r} is nested over {MOST_DEPTH} levels deep, which is the limit. "
                "Flatten it, or leave it out with `ignore_columns`."
            )
        types = values.types
        kinds = [kind for kind in ({dict}, {list}, types - {dict, list}) if kind & types]
        if len(kinds) > 1:
            first, second = sorted(map(values.first, kinds))[:2]
            raise InputError(
                f"{values.at(first)}, but {values.at(second)}. Give it one kind of value, with "
                "null where it is missing, or leave it out with `ignore_columns`."
            )
        if types == {dict}:
            return dict(self._fields(values, depth)) or None
        if types == {list}:
            sizes, items = values.items()
            is_numeric = items.types <= {int, float} and values.path not in self.recipe.categories
            if is_numeric and len(widths := np.unique(sizes[sizes > 0])) == 1 and widths[0] > 1:
                return int(widths[0])
            return None if (part := self._structure(items, name, depth + 1)) is None else [part]
        kind = self._kind(values, name) if types else None
        if kind == CATEGORY:
            self.categories.append(values.path)
        return kind

    def _fields(self, values: Values, depth: int) -> Iterator[tuple[str, Any]]:
        keys, objects = values.keys(), [cell for cell in values.cells if cell is not None]
        self.paths |= dict.fromkeys(below(values.path, name) for name in keys)
        if len(self.paths) > MOST_PATHS:
            raise InputError(
                f"{values.path or 'the outermost object'!r} has {len(keys):,} keys, and the limit "
                f"is {MOST_PATHS:,} in all. If its keys are data, write it as a list of objects "
                'such as {"key": "a", "value": 1}, or leave it out with `ignore_columns`.'
            )
        for name in keys:
            if not self._is_wanted(path := below(values.path, name)):
                continue
            is_label = key(name) in _OF_LABELS or name in (
                self.recipe.label,
                *self.recipe.secret_columns,
            )
            if is_label and self._leaves_out(path, UNUSED_LABEL):
                continue
            if (part := self._structure(values.field(name), name, depth + 1)) is not None:
                if all(name in cell for cell in objects):
                    self.required.append(path)
                yield name, part

    def _kind(self, values: Values, name: str) -> str | None:
        if values.path in self.recipe.categories:
            return CATEGORY
        is_filled, are_numbers = np.ones(len(values.cells), bool), str not in values.types
        if not are_numbers:
            is_filled = cells.filled(texts := values.texts())
            if not len(levels := pd.unique(texts[is_filled])):
                return None
            are_codes = values.types == {str} and len(levels) <= _FEW_LEVELS
            are_numbers = (values.types != {str} and not cells.are_words(texts)) or (
                not are_codes and 2 * sum(map(is_number, levels)) > len(levels)
            )
        if are_numbers:
            numbers = values.numbers()
            is_filled = ~np.isnan(numbers)
            kind, reason = _of_numbers(numbers[is_filled], values.positions[is_filled], name)
        else:
            kind, reason = _of_texts(levels, int(is_filled.sum()), name)
        return None if reason and self._leaves_out(values.path, reason) else kind

    def _leaves_out(self, path: str, reason: str) -> bool:
        if path not in self.asked:
            self.left_out[path] = reason
            notify(
                f"{path!r} is left out: it is {reason}. To train on it, list it in `trust_columns`."
            )
        return path not in self.asked


def _is_called_an_id(name: str) -> bool:
    return key(name) in _OF_IDS - {""} or names.is_like_an_id(name) or names.is_patient(name)


def _are_few(levels: int, count: int) -> bool:
    return levels <= min(_MOST_LEVELS, max(count // 4, _FEW_LEVELS))


def _of_numbers(numbers: Array, positions: Array, name: str) -> tuple[str, str | None]:
    """Return the path's kind, and any reason to leave it out."""
    if (numbers % 1).any():
        return NUMBER, None
    if names.is_split(name):
        return NUMBER, "named like a split"
    return NUMBER, cells.AN_ID if _is_called_an_id(name) else cells.how_it_runs(numbers, positions)


def _of_texts(levels: Array, count: int, name: str) -> tuple[str, str | None]:
    kind = CATEGORY if _are_few(len(levels), count) else TEXT
    if names.is_split(name):
        return kind, "named like a split"
    is_numbered = kind == TEXT and 2 * len(levels) > count and cells.follow_one_pattern(levels)
    return kind, cells.AN_ID if _is_called_an_id(name) or is_numbered else None
