"""All guessing about what each column is for. Its result is a recipe."""

import numpy as np

from hybrid.errors import InputError, inside, listing
from hybrid.notices import about
from hybrid.reading.infer.columns import announced, with_cells_inferred, with_columns_inferred
from hybrid.reading.infer.inputs import hints_for_input, names_in, with_covariates_inferred
from hybrid.reading.infer.labels import with_labels_inferred
from hybrid.reading.infer.structure import with_structure_inferred
from hybrid.reading.recipe import IGNORED, Recipe
from hybrid.reading.source import CellTable, Instances, ObjectTable, Source
from hybrid.reading.tables import cells
from hybrid.reading.tables.table import Table
from hybrid.spelling import key


def infer_recipe(source: Source, hints: Recipe) -> Recipe:
    """Settle what `hints` leave open. A column that `hints.like` names is preferred to a guess."""
    # A column to leave out, or of codes, may be one of a further input.
    of_others = {name for other, _ in source.inputs.values() for name in names_in(other)}
    of_others -= names_in(source)
    ignored = [name for name in hints.ignore_columns if key(name) not in of_others]
    recipe = _of_one_source(source, hints.amended(ignore_columns=ignored))
    recipe = with_covariates_inferred(source, recipe.amended(ignore_columns=hints.ignore_columns))
    known = {*of_others, *names_in(source), *map(key, recipe.covariates)}
    unknown = [name for name in hints.categories if key(name) not in known]
    if unknown and not (hints.like or recipe.structure):
        raise InputError(
            f"`categories` names {listing(unknown)}, which is neither a covariate nor a named "
            "column of the instances. Correct it."
        )
    input_recipes = {}
    for name, (other, its_hints) in source.inputs.items():
        with inside(f"the input {name}"), about(f"The input {name}"):
            input_recipes[name] = _of_one_source(
                other, hints_for_input(other, its_hints, source, recipe)
            )
    return recipe.amended(input_recipes=input_recipes)


def _of_one_source(source: Source, hints: Recipe) -> Recipe:
    content, recipe, has_label_table = source.content, hints, bool(source.labels)
    if hints.file_table and not source.labels:
        raise InputError("`file_table` and `file_column` go with a table of labels. Give `labels`.")
    if isinstance(content, ObjectTable):
        recipe = with_structure_inferred(content, hints, has_label_table)
    elif isinstance(content, CellTable):
        recipe = with_cells_inferred(content, hints, has_label_table)
    elif isinstance(content, Table):
        recipe = with_columns_inferred(content, hints, has_label_table)
    elif not source.labels:
        _check_no_columns_named(hints)
    if source.labels:
        recipe = with_labels_inferred(source, recipe)
    elif hints.file_column and hints.reads_label:
        raise InputError("`file_table` and `file_column` go with a table of labels. Give `labels`.")
    if isinstance(content, Instances) and hints.uses_bags:
        recipe = _with_features_chosen(content, recipe)
    if recipe.structure and recipe.labels_bag is not None and not hints.like:
        recipe = recipe.amended(merges_objects=True)
    return recipe.amended(merges_files=recipe.labels_bag is not None)


def _check_no_columns_named(hints: Recipe) -> None:
    """An option that this format can't honour must not pass in silence."""
    for option in ("bag_column", "label_column", "group_column"):
        if getattr(hints, option) not in (None, "none"):
            raise InputError(
                f"this format has no named columns, so `{option}` needs a table of `labels`."
            )


def _with_features_chosen(instances: Instances, recipe: Recipe) -> Recipe:
    """Of the columns of numbers, only the options and a model leave any out."""
    names, like = instances.column_names, recipe.like
    if absent := [n for n in (*recipe.ignore_columns, *recipe.feature_columns) if n not in names]:
        known = listing(names) if instances.names else f"called 1 to {len(names)}"
        raise InputError(f"there is no column {listing(absent)}. The columns are {known}.")
    left_out = dict.fromkeys(recipe.ignore_columns, IGNORED)
    for name, levels in () if like or recipe.feature_columns else instances.levels.items():
        texts = np.array(levels, object)[instances.values[:, names.index(name)].astype(int)]
        reason = cells.why_no_category(texts, instances.owners)
        if reason and name not in (*left_out, *recipe.categories):
            left_out[name] = announced(name, reason)
    if instances.names:
        task = recipe.task_type
        has_label = "label_column" in task.column_options and not task.targets_are_classes
        label = recipe.label if has_label else None
        of_target = {key(name) for name in (*recipe.secret_columns, label) if name}
        left_out |= {name: "of the target" for name in names if key(name) in of_target}
    wanted = recipe.feature_columns
    if like and not wanted:
        usable = [name for name in names if name not in left_out]
        wanted = _as_in_training(usable, instances, like)
    if wanted:
        unused = sorted(set(names) - {*wanted, *left_out})
        left_out |= dict.fromkeys(unused, "not among the features")
    if len(left_out) == len(names):
        raise InputError("no column is left as a feature. Leave fewer out.")
    places = {name: place for place, name in enumerate(names)}
    used = sorted(wanted or names, key=instances.levels.__contains__)  # categories come last
    features = [places[name] for name in used if name not in left_out]
    words = [name for name in instances.levels if name not in (*left_out, *recipe.categories)]
    return recipe.amended(
        features=None if features == list(range(len(names))) else features,
        left_out=left_out,
        categories=[*recipe.categories, *words],
        first_index=instances.first_index,
    )


def _as_in_training(names: list[str], instances: Instances, like: Recipe) -> list[str]:
    others = set(like.other_columns) - set(like.feature_names)
    without_others = [name for name in names if name not in others]
    if instances.names and like.feature_names:
        return without_others
    by_place = [str(place + 1) for place in like.features or ()]
    if like.bag is None and {*by_place} == {*without_others}:
        return by_place
    like.require_features_in_their_order()
    if len(without_others) == like.width:
        return without_others
    return names[:-1] if instances.label_may_be_last and len(names) == like.width + 1 else names
