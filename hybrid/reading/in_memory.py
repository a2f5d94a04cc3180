"""The samples that an estimator is given: arrays, DataFrames or dictionaries, one for each bag."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hybrid.errors import InputError, inside, listing
from hybrid.reading.covariates import check_levels
from hybrid.reading.infer.structure import with_structure_surveyed
from hybrid.reading.objects import Values, categories_of, numbers_of, tree_of, with_places
from hybrid.reading.recipe import Recipe, fields_of
from hybrid.reading.tables import cells
from hybrid.reading.tables.names import is_label
from hybrid.samples import Bags, Categories, Node, Numbers, Record
from hybrid.samples.arrays import bags_of
from hybrid.samples.inputs import COVARIATES, MAIN, inputs_of, joined
from hybrid.types import Array


def samples_of(X: Iterable[Any], like: Node | None, recipe: Recipe) -> tuple[Node, Recipe]:
    """Return the samples, and the recipe with their structure if they are nested.

    For a fitted model, `like` are samples of its schema, and `recipe` is its own.
    """
    if isinstance(X, Mapping):
        raise InputError(
            "X is a dictionary. Give a list with an entry for each bag, such as "
            '{"bags": array, "age": 61}.'
        )
    X, trained = list(X), {} if like is None else inputs_of(like)
    if not X or not all(isinstance(sample, Mapping) for sample in X):
        return _bags(X, trained.get(MAIN)), recipe
    names = list(dict.fromkeys(key for x in X for key, value in x.items() if _is_a_bag(value)))
    if not names and (not trained or MAIN in trained):
        return _nested(X, recipe, is_new=bool(trained))
    names += dict.fromkeys(key for x in X for key, value in x.items() if _is_a_vector(value))
    inputs: dict[str, Node] = {}
    for name in names:
        if name != "coords" and (not trained or name in trained):
            if lacking := [number for number, x in enumerate(X) if x.get(name) is None]:
                raise InputError(f"the bags {listing(lacking, 3)} lack {name!r}. Leave them out.")
            with inside(name):
                each = [x[name][None] if _is_a_vector(x[name]) else x[name] for x in X]
                inputs[name] = _bags(each, trained.get(name))
    if "coords" in names and isinstance(main := inputs.get(MAIN), Bags):
        coords = bags_of([x.get("coords") for x in X])
        if (
            coords.features != 2
            or (coords.sizes != main.sizes).any()
            or coords.numbers.missing().any()
        ):
            raise InputError("coords must hold an x and a y for each instance of bags.")
        inputs[MAIN] = replace(main, coords=np.concatenate(list(coords), dtype=np.float32))
    table = pd.DataFrame([{key: x[key] for key in x if key not in names} for x in X])
    if not trained and len(table.columns):
        inputs[COVARIATES] = _covariates(table, None)
    elif COVARIATES in trained:
        inputs[COVARIATES] = _covariates(table, fields_of(trained[COVARIATES]))
    return joined(inputs), recipe


def _is_a_bag(value: Any) -> bool:
    return (isinstance(value, np.ndarray | pd.DataFrame) and value.ndim == 2) or sparse.issparse(
        value
    )


def _is_a_vector(value: Any) -> bool:
    """It is an input of one instance."""
    return isinstance(value, np.ndarray) and value.ndim == 1


def _texts(column: pd.Series) -> Array:
    return np.asarray(column.astype("string").fillna(""), dtype=object)


def _holds_categories(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if pd.api.types.is_numeric_dtype(column):
        return False
    texts = _texts(column)
    return cells.are_words(texts) and not set(texts) <= {"", "True", "False"}


def _bags(X: list[Any], like: Node | None) -> Bags:
    """A DataFrame's columns of text are categories."""
    trained, frames = fields_of(like), [bag for bag in X if isinstance(bag, pd.DataFrame)]
    numbers = trained.get("")
    of_numbers = numbers if isinstance(numbers, Numbers) else None
    words = [name for name, node in trained.items() if isinstance(node, Categories)]
    if len(frames) < len(X) or not frames:
        return bags_of(X, of_numbers)
    frames = [frame.rename(columns=str) for frame in frames]
    sizes = np.array(list(map(len, frames)), np.int64)

    def column(name: str) -> pd.Series:
        if lacking := [number for number, frame in enumerate(frames) if name not in frame]:
            raise InputError(f"bag {lacking[0]} lacks the column {name!r}. Add it.")
        return pd.concat([frame[name] for frame in frames])

    if like is None:
        others = dict.fromkeys(
            n for f in frames for n in f.select_dtypes(exclude=["number", "bool"])
        )
        words = [name for name in others if _holds_categories(column(name))]
        for name in words:
            if reason := cells.why_no_category(
                _texts(column(name)), np.repeat(np.arange(len(sizes)), sizes)
            ):
                raise InputError(f"the column {name!r} is {reason}. Drop it from the DataFrames.")
    if not words:
        return bags_of(X, of_numbers)
    fields: dict[str, Node] = {name: categories_of(_texts(column(name))) for name in words}
    if numbers is not None and len(frames[0].columns) == len(words):
        raise InputError("bag 0 has no columns of numbers, unlike the training bags. Add them.")
    if len(frames[0].columns) > len(words):
        measured = bags_of([frame.drop(columns=words) for frame in frames], of_numbers)
        fields = {"": measured.child} | fields
    return Bags(Record(fields), sizes)


def _covariates(table: pd.DataFrame, trained: Mapping[str, Node] | None) -> Record:
    fields: dict[str, Node] = {}
    for name in table if trained is None else trained:
        if name not in table:
            raise InputError(
                f"no bag has the covariate {name!r}. Add it, with None where it is missing."
            )
        if not table[name].map(pd.api.types.is_scalar).all():
            raise InputError(
                f"{name!r} holds lists or dictionaries. Give a covariate one value, and an input "
                "a NumPy array or a DataFrame."
            )
        if trained is None and (is_label(str(name)) or name == "y"):
            raise InputError(f"{name!r} would be a covariate. Take the label out of X.")
        if (
            _holds_categories(table[name])
            if trained is None
            else isinstance(trained[name], Categories)
        ):
            fields[str(name)] = codes = categories_of(_texts(table[name]))
            if trained is None:
                check_levels(len(codes.levels), int((codes.codes >= 0).sum()), name, "X")
            continue
        try:
            values = table[name].astype("Float64").to_numpy(float, na_value=np.nan)
        except (TypeError, ValueError):
            values = np.full(len(table), np.inf)
        if np.isinf(values).any():
            raise InputError(
                f"the covariate {name!r} must hold finite numbers, or else words. Correct it, "
                "give None where it is missing, or start each code with a letter."
            )
        fields[str(name)] = numbers_of(values[:, None], of_constants=trained is not None)
    return Record(fields)


def _nested(X: Sequence[Any], recipe: Recipe, is_new: bool) -> tuple[Node, Recipe]:
    try:
        plain = json.loads(json.dumps(X, default=lambda value: value.tolist()))
    except (AttributeError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"the dictionaries must hold only what JSON can: {error}.") from None
    values = Values.of(with_places(plain, "sample", range(len(plain))))
    if not is_new:
        recipe = with_structure_surveyed(values, recipe)
    elif recipe.structure is None:
        raise InputError(
            "these dictionaries hold no matrix, and the model was not trained on nested data. Give "
            "each bag as a NumPy array or a DataFrame."
        )
    return tree_of(values, recipe.structure, recipe.required_keys if is_new else None), recipe
