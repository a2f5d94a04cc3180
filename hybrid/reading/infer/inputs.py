"""What a source's covariates are, and how its further inputs name their bags."""

import numpy as np

from hybrid.errors import InputError, listing, suggestion
from hybrid.notices import notify
from hybrid.reading.ids import tcga_patients
from hybrid.reading.infer.columns import announced
from hybrid.reading.infer.labels import id_column, ids_in
from hybrid.reading.recipe import UNUSED_LABEL, Recipe
from hybrid.reading.source import CellTable, Source
from hybrid.reading.tables import cells, names
from hybrid.reading.tables.table import Table
from hybrid.spelling import key


def names_in(source: Source) -> set[str]:
    """Return the keys of its named columns."""
    content = source.content
    if isinstance(content, Table) and not content.has_header:
        return set()
    of_matrix = content.matrix_names if isinstance(content, CellTable) else ()
    return set(map(key, [*(content.names or ()), *of_matrix]))


def with_covariates_inferred(source: Source, recipe: Recipe) -> Recipe:
    """Find those of them that are categories."""
    tables = [table for table in (source.label_table, source.content) if isinstance(table, Table)]
    of_target = {key(name) for name in (recipe.label, *recipe.target_columns) if name}
    codes, words = set(map(key, recipe.categories)), []
    for name in recipe.covariates:
        table = next((table for table in tables if table.matching(name)), None)
        if table is None:
            columns = [column for table in tables for column in table.names]
            there = f" The columns are {listing(columns)}." if columns else ""
            raise InputError(
                f"there is no column for the covariate {name!r}.{suggestion(name, columns)}{there} "
                "Give a table that has it with `labels`."
            )
        if key(name) in of_target:
            raise InputError(f"{name!r} is a part of the target. Take it out of `covariates`.")
        column = table.named(name, "`covariates`")
        if key(name) not in codes and not recipe.like and cells.holds_words(table, column):
            words.append(name)
    if words:
        notify(f"Covariates of text are read as categories: {listing(words, 5)}.")
    return recipe.amended(categories=[*recipe.categories, *words])


def hints_for_input(other: Source, hints: Recipe, main: Source, recipe: Recipe) -> Recipe:
    """Give a further input the column of its ids, and what the options say of its columns."""
    present, table = names_in(other), other.content
    roles = recipe.label, recipe.split_column, recipe.leave_out
    of_main = [*filter(None, roles), *recipe.secret_columns, *recipe.covariates]
    ignored = [name for name in (*recipe.ignore_columns, *of_main) if key(name) in present]
    codes = [name for name in recipe.categories if key(name) in present and not hints.like]
    hints = hints.amended(
        ignore_columns=[*hints.ignore_columns, *ignored],
        categories=[*hints.categories, *codes],
        merges_objects=True,
    )
    if not isinstance(table, Table):
        return hints
    # It has no label to guess, and a column such as `activity` may well be a measurement.
    labels_too = [name for name in table.names if names.is_label(name) and not hints.like]
    for name in labels_too:
        if key(name) not in map(key, hints.ignore_columns):
            announced(name, UNUSED_LABEL)
    hints = hints.amended(label_column="none", ignore_columns=[*hints.ignore_columns, *labels_too])
    if hints.bag_column:
        return hints
    ids = ids_in(main, recipe)
    known = {*ids, *tcga_patients(ids)}
    if labels := main.label_table:
        for column in {recipe.labels_key, recipe.labels_bag, recipe.labels_group} - {None}:
            known.update(labels.texts(column or 0))
    if isinstance(main.content, Table) and recipe.group and recipe.labels_group is None:
        known.update(main.content.texts(main.content.named(recipe.group, "`group_column`")))
    usual = recipe.bag_column or recipe.bag or (hints.like and hints.like.bag)
    column = id_column(table, np.unique(list(known - {""})).tolist(), usual or None, Recipe())
    return hints.amended(bag_column=table.names[column])
