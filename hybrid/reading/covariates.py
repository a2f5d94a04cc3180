"""Columns with one value for each bag, such as a patient's age and stage."""

from collections.abc import Sequence

import numpy as np

from hybrid.errors import InputError
from hybrid.reading.bag_rows import BagRows
from hybrid.reading.objects import categories_of, numbers_of
from hybrid.reading.recipe import Recipe
from hybrid.reading.tables import cells
from hybrid.samples import Categories, Node, Record
from hybrid.samples.nodes import MISSING_CODE
from hybrid.spelling import key, spelling
from hybrid.types import Array

_FEWEST_IDS = 20


def read_covariates(tables: Sequence[BagRows], recipe: Recipe) -> Record:
    """Each comes from the first of the tables that has it, and the others must agree."""
    fields: dict[str, Node] = {}
    for name in recipe.covariates:
        rows, *others = (rows for rows in tables if rows.table.matching(name))
        for other in others:
            _check_agreement(name, rows, other)
        if key(name) in map(key, recipe.categories):
            each = categories_of(rows.texts(name, "covariates"))
            values = _of_bags(np.where(each.codes < 0, np.nan, each.codes), rows, name)
            fields[name] = Categories(
                np.nan_to_num(values, nan=MISSING_CODE).astype(int), each.levels
            )
            if not recipe.like:
                check_levels(len(np.unique(values)), int((values >= 0).sum()), name, "`covariates`")
        else:
            values = _of_bags(_numbers(rows, name), rows, name)
            fields[name] = numbers_of(values[:, None], of_constants=recipe.like is not None)
        if np.isnan(values).all() and not recipe.like:
            raise InputError(f"no bag has a value of {name!r}. Take it out of `covariates`.")
    return Record(fields)


def _check_agreement(name: str, of_labels: BagRows, of_data: BagRows) -> None:
    def by_bag(rows: BagRows) -> dict[int, str]:
        cells = dict(zip(rows.owners.tolist(), rows.texts(name, "covariates"), strict=True))
        return {bag: spelling(text) for bag, text in cells.items() if spelling(text)}

    given = by_bag(of_labels)
    for bag, text in by_bag(of_data).items():
        if given.get(bag, text) != text:
            raise InputError(
                f"bag {of_data.bag_ids[bag]!r} has {given[bag]!r} as its {name!r} in the table of "
                f"labels, and {text!r} in the data. Correct one, or rename one of the columns."
            )


def _numbers(rows: BagRows, name: str) -> Array:
    try:
        return rows.numbers(name, "covariates")
    except InputError as error:
        raise InputError(f"{error} If the column holds codes, list it in `categories`.") from None


def _of_bags(values: Array, rows: BagRows, name: str) -> Array:
    """From each row's value to each bag's."""
    known, of_bags = np.flatnonzero(~np.isnan(values)), np.full(len(rows.bag_ids), np.nan)
    owners = rows.owners[known]
    of_bags[owners[::-1]] = values[known[::-1]]
    if len(odd := known[of_bags[owners] != values[known]]):
        bag, column = rows.owners[odd[0]], rows.column(name, "covariates")
        first, second = (
            f"{column.texts(0)[row]!r} in row {column.rows[row]}"
            for row in (known[owners == bag][0], odd[0])
        )
        raise InputError(
            f"the covariate {name!r} differs within bag {rows.bag_ids[bag]!r}: it is {first}, and "
            f"{second}. Give each bag one value, or take it out of `covariates`."
        )
    return of_bags


def check_levels(levels: int, bags: int, name: str, where: str) -> None:
    if levels > min(max(bags / 2, _FEWEST_IDS), cells.MOST_LEVELS):
        raise InputError(
            f"the covariate {name!r} has {levels:,} different texts in {bags:,} bags, like an id "
            f"or free text. Merge them into fewer levels, or take it out of {where}."
        )
