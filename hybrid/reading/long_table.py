"""The instances in a table with one of them a row, read as a recipe says."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hybrid.errors import listing
from hybrid.notices import collected, notify
from hybrid.reading.bag_rows import BagRows
from hybrid.reading.objects import categories_of
from hybrid.reading.other_columns import other_columns
from hybrid.reading.recipe import Recipe
from hybrid.reading.source import Annotation, CellTable, Instances, ObjectTable
from hybrid.reading.tables import names, numbers
from hybrid.reading.tables.table import HEAD, Table
from hybrid.samples.limits import SPARSE_SHARE, check_size
from hybrid.samples.origin import as_float32, origin_of
from hybrid.spelling import key
from hybrid.types import Array

_WIDE = 1e-2  # a feature that varies by this share of its size is safe in float32
_FEWEST_NUMBERED = 8  # bags
_OF_PLACES = names.SLIDE | set(names.AXES)


class LongTable(NamedTuple):
    instances: Instances
    rows: BagRows
    columns: dict[str, Annotation]  # that may say something of whole bags


def read_long_table(table: Table, recipe: Recipe) -> LongTable:
    check_size(len(table.rows), len(table.names))
    assert recipe.bag is not None and recipe.features is not None
    owners, bag_ids = table.bags_by(table.named(recipe.bag, "`bag_column`"))
    first_rows = np.unique(owners, return_index=True)[1][owners]
    are_chosen = bool(recipe.feature_columns or (recipe.like and table.has_header))
    of_codes = {n for name in recipe.categories for n in table.matching(name) if table.has_header}
    features, columns, origins, of_bags, levels = [], [], [], [], {}
    for place in recipe.features:
        if place in of_codes:
            values, levels[table.names[place]] = _coded(table.texts(place))
            may_name_patients = _is_of_bags(table, place, first_rows)
        else:
            values, wrong = numbers.parse_column(table, place, recipe.decimal_mark)
            numbers.check_column(table, place, values, wrong, owners, bag_ids)
            may_name_patients = not are_chosen and _may_number_bags(values, first_rows)
        if may_name_patients:
            of_bags.append(place)
        origin = _origin(values, bool(recipe.like and recipe.like.has_origin))
        features.append(table.names[place])
        origins.append(0.0 if origin is None else origin[0])
        columns.append(_compact(as_float32(values, origin)))
    values, is_filled = np.empty((len(owners), 0)), np.ones(len(owners), bool)
    if isinstance(table, ObjectTable):
        values = table.objects
    elif isinstance(table, CellTable):
        in_matrix = [table.matrix_names[place] for place in recipe.matrix_features or ()]
        values = _beside_the_matrix(table, recipe.matrix_features or [], columns)
        features, origins = [*in_matrix, *features], [0.0] * len(in_matrix) + origins
    elif columns:
        values, is_filled = _without_blank_rows(_side_by_side(columns), table)
    unused = sorted(set(range(len(table.names))) - set(recipe.features))
    left_out = [n for n in unused if table.names[n] in recipe.left_out]
    asked = {
        *map(key, [*recipe.ignore_columns, *(recipe.like.other_columns if recipe.like else ())])
    }
    measured = [name for name in _measurements(table, recipe) if key(name) not in asked]
    of_bags += [
        n
        for n in unused
        if table.names[n] not in (recipe.bag, *measured)
        and (
            n not in left_out
            or _is_wanted(table.names[n], asked, recipe)
            or _is_of_bags(table, n, first_rows)
        )
    ]
    wanted = _OF_PLACES | {key(name) for name in [recipe.instance_label_column] if name}
    kept = left_out if recipe.like else [n for n in left_out if key(table.names[n]) in wanted]
    instances = Instances(
        values,
        owners[is_filled],
        bag_ids,
        names=features if table.has_header else None,
        origin=np.array(origins) if any(origins) else None,
        levels=levels,
        other_columns=other_columns(table, kept, recipe)[is_filled]
        if recipe.like or kept
        else None,
    )
    about_bags = {
        table.names[n]: Annotation(owners, table.texts(n))
        for n in of_bags
        if table.names[n] and table.holds_scalars(n)
    }
    return LongTable(instances, BagRows(table, owners, bag_ids, recipe.decimal_mark), about_bags)


def _measurements(table: Table, recipe: Recipe) -> list[str]:
    """List the features of JSON that have fractions, and so can't name patients."""
    if not isinstance(table, ObjectTable):
        return []
    named = {*recipe.other_columns, *recipe.categories}
    with collected():
        heads = {
            name: numbers.parse_column(table.head(place), 0, None)[0]
            for place, name in enumerate(table.names)
        }
    return [
        name for name, head in heads.items() if name not in named and numbers.has_fractions(head)
    ]


def _coded(texts: Array) -> tuple[Array, list[str]]:
    """Return each cell's place among the levels, or NaN, and those levels."""
    categories = categories_of(texts)
    return np.where(categories.codes < 0, np.nan, categories.codes), list(categories.levels)


def _beside_the_matrix(table: CellTable, places: list[int], columns: list[Any]) -> Any:
    matrix = (
        table.matrix if places == list(range(table.matrix.shape[1])) else table.matrix[:, places]
    )
    if not columns:
        return matrix
    if sparse.issparse(matrix):
        return sparse.hstack([matrix, *map(sparse.csr_array, columns)], "csr", np.float32)
    dense = (column.toarray() if sparse.issparse(column) else column for column in columns)
    return np.hstack([matrix, *dense], dtype=np.float32)


def _is_wanted(name: str, asked: set[str], recipe: Recipe) -> bool:
    """Whether the user may refer to this column, and must then hear if it varies within a bag."""
    return key(name) in asked or recipe.left_out[name] == "gives the splits"


def _is_of_bags(table: Table, column: int, first_rows: Array) -> bool:
    """`first_rows` has the first row of each row's bag."""
    cells = table.columns[column]
    return table.holds_scalars(column) and bool(cells.equals(cells.take(first_rows)))


def _may_number_bags(values: Array, first_rows: Array) -> bool:
    """Whole numbers, of many values, with one for each bag. They could be patients' ids."""
    head = values[:HEAD]
    if numbers.has_fractions(head) or not np.array_equal(head, values[first_rows[:HEAD]], True):
        return False
    is_of_bags = np.array_equal(values, values[first_rows], equal_nan=True)
    return is_of_bags and np.nanmax(values, initial=0) >= _FEWEST_NUMBERED - 1


def _origin(values: Array, of_constants: bool) -> Array | None:
    head = values[:: len(values) // 8 + 1]
    if np.ptp(head) > _WIDE * abs(head[0]):  # as for nearly every column, and far quicker
        return None
    return origin_of(values[:, None], of_constants) if head.any() else None


def _compact(column: Array) -> Any:
    is_sparse = np.count_nonzero(column) < SPARSE_SHARE * len(column) and not np.isnan(column).any()
    return sparse.csc_array(column[:, None]) if is_sparse else column[:, None]


def _side_by_side(columns: list[Any]) -> Any:
    """Sparse, if that is what the table is as a whole."""
    if sum(column.size for column in columns) < SPARSE_SHARE * len(columns) * columns[0].shape[0]:
        return sparse.hstack(list(map(sparse.csc_array, columns)), "csc").tocsr()
    return np.hstack([c.toarray() if sparse.issparse(c) else c for c in columns])


def _without_blank_rows(values: Any, table: Table) -> tuple[Any, Array]:
    if sparse.issparse(values):  # so some column has no gap
        return values, np.ones(values.shape[0], bool)
    is_filled = ~np.asarray(np.isnan(values).all(axis=1))
    if is_filled.all():
        return values, is_filled
    blank = listing(table.rows[~is_filled], 5)
    notify(f"Rows with a bag but no feature at all add no instance: {blank}.")
    return values[is_filled], is_filled
