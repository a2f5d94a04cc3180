"""The checks of a data set that has just been read, in their order."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from hybrid.checks import copies, ids, patients, targets, telling, values
from hybrid.checks.copies import Likeness
from hybrid.checks.excerpt import Excerpt
from hybrid.checks.trust import stop_unless_trusted
from hybrid.errors import inside
from hybrid.notices import about
from hybrid.reading.dataset import Dataset
from hybrid.reading.recipe import Recipe
from hybrid.samples import Node, views
from hybrid.samples.inputs import COVARIATES, MAIN, inputs_of, is_flat, joined, lead_of
from hybrid.samples.levels import without

_OF_AN_INPUT = {"features", "feature_columns", "left_out", "categories", "structure"}


def checked(data: Dataset) -> Dataset:
    """For a model's new data the features are settled, so only its bags are checked."""
    for doubt in data.doubts:
        stop_unless_trusted(*doubt, data.recipe)
    if data.recipe.like is None and len(data.known_targets):
        data.task.check(data.known_targets)
    inputs, lead = inputs_of(data.samples), lead_of(data.samples)[0]
    flat = _alone(data, lead)
    result = _checked_bags(flat)
    inputs[lead] = _without_dropped(inputs[lead], flat, result)
    data = replace(result, samples=joined(inputs), recipe=_recipe_after(data, lead, result))
    for name in [name for name in inputs if name != lead]:
        with ExitStack() as naming:
            if name != COVARIATES:
                naming.enter_context(inside(f"the input {name}"))
                naming.enter_context(about(f"The input {name}"))
            result = _checked_features(flat := _alone(data, name))
        data = data.with_input(name, _without_dropped(inputs[name], flat, result))
        data = replace(data, recipe=_recipe_after(data, name, result))
    return data


def _alone(data: Dataset, name: str) -> Dataset:
    """Return one input as flat bags, with its own recipe. The checks know nothing of trees."""
    node, recipe = inputs_of(data.samples)[name], data.recipe
    if name == COVARIATES:
        recipe = recipe.amended(features=None, feature_columns=recipe.covariates, structure=None)
    elif name != MAIN:
        of_input = recipe.input_recipes[name]
        recipe = recipe.amended(**of_input.model_dump(include=_OF_AN_INPUT))
    if data.inputs[name].numbers.is_read:
        values.notify_of_gaps(replace(data, samples=node, recipe=recipe))
    return replace(data, samples=views.coded(node), recipe=recipe)


def _without_dropped(node: Node, before: Dataset, after: Dataset) -> Node:
    if is_flat(node):
        return after.samples
    if not (dropped := set(before.column_names) - set(after.column_names)):
        return node
    kept = without(node, dropped)
    assert kept is not None
    return kept


def _recipe_after(data: Dataset, name: str, result: Dataset) -> Recipe:
    """Keep what the checks have settled of one input in that input's recipe."""
    if name == MAIN:
        return result.recipe
    recipe = data.recipe.amended(
        **result.recipe.model_dump(include={"patients", "largest_patient"})
    )
    if name == COVARIATES:
        return recipe
    of_input = recipe.input_recipes[name].amended(**result.recipe.model_dump(include=_OF_AN_INPUT))
    return recipe.amended(input_recipes=recipe.input_recipes | {name: of_input})


def _checked_features(data: Dataset) -> Dataset:
    """Check an input beside the leading one."""
    if not data.is_read:
        return data
    values.check_finite(data)
    if data.recipe.like or not data.recipe.has_target or not data.bags.sizes.any():
        return data
    data, excerpt = _without_ids_and_labels(data)
    _check_columns(data, excerpt)
    return data


def _checked_bags(data: Dataset) -> Dataset:
    is_for_training, is_read = data.recipe.like is None, data.is_read
    if is_read:
        values.check_finite(data)
    if not data.recipe.has_target:
        return data
    if not is_read or not data.bags.sizes.any():
        return patients.with_patients_grouped(data, None)
    data, excerpt = _without_ids_and_labels(data) if is_for_training else (data, _excerpt(data))
    likeness = Likeness.of(excerpt, len(data.bags))
    sketches = likeness.sketches(data.bags)
    data = patients.with_patients_grouped(data, sketches)
    if data.bags is not excerpt.bags:  # a feature named the patients, and was left out
        excerpt = _excerpt(data)
        likeness = Likeness.of(excerpt, len(data.bags))
        sketches = likeness.sketches(data.bags)
    if is_for_training:
        targets.check_numbers_are_classes(data, sketches)
        _check_columns(data, excerpt)
        data = replace(data, recipe=data.recipe.amended(metadata=_metadata(data, excerpt)))
    return copies.with_copies_grouped(data, likeness, sketches)


def _without_ids_and_labels(data: Dataset) -> tuple[Dataset, Excerpt]:
    excerpt = _excerpt(data)
    for without_features in (ids.without_ids, telling.without_labels):
        data = without_features(data, excerpt)
        excerpt = excerpt if data.bags is excerpt.bags else _excerpt(data)
    return data, excerpt


def _check_columns(data: Dataset, excerpt: Excerpt) -> None:
    telling.check_no_time_is_a_feature(data, excerpt)
    telling.check_telling_columns(data, excerpt)
    values.check_wild_values(data, excerpt)


def _metadata(data: Dataset, excerpt: Excerpt) -> list[str]:
    """List a table's features that have one value in each bag, where others have several."""
    is_a_table = data.recipe.bag and data.feature_names and not data.recipe.structure
    columns = excerpt.columns[excerpt.is_of_whole_bags & (excerpt.levels > 1)]
    if not is_a_table or excerpt.is_of_whole_bags.all() or not len(columns):
        return []
    low, high, _ = data.bags.ranges(np.flatnonzero(data.bags.sizes > 1), columns)
    is_constant = ~(high > low).any(axis=0) & (np.fmax.reduce(high) > np.fmin.reduce(low))
    names = [data.column_names[column] for column in columns[is_constant]]
    return [
        name for name in names if not data.recipe.matrix_key or name in data.recipe.feature_columns
    ]


def _excerpt(data: Dataset) -> Excerpt:
    return Excerpt.of(data.bags, data.task.strata(data.labels))
