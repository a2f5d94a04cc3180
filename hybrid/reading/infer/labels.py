"""What each column of a second table is for, which has a row for each bag, file or patient."""

from hybrid.errors import InputError, inside, listing
from hybrid.notices import notify
from hybrid.reading.ids import bags_named
from hybrid.reading.infer.label_tables import label_table
from hybrid.reading.infer.roles import asked_for, column_for
from hybrid.reading.recipe import Recipe
from hybrid.reading.source import Source
from hybrid.reading.tables.table import Table, is_number
from hybrid.spelling import key


def with_labels_inferred(source: Source, recipe: Recipe) -> Recipe:
    bag_column, bag_ids = recipe.bag or recipe.bag_column, ids_in(source, recipe)
    table, recipe = label_table(source, recipe, bag_ids)
    source.label_table = table
    with inside(f"the table of labels {recipe.labels_name}"):
        is_settled = recipe.labels_key is not None
        ids = bag = 0 if is_settled else id_column(table, bag_ids, bag_column, recipe)
        if recipe.file_column and bag_column:
            bag = table.named(bag_column, "`bag_column`")
        if bag_column and not recipe.bag:
            bag = next(iter(table.matching(bag_column)), bag)
        of_covariates = [n for name in recipe.covariates for n in table.matching(name)]
        label = _label_column(table, recipe, [ids, bag], of_covariates)
        group = None
        if not recipe.group:
            taken = [ids, bag, label, *(n for n in of_covariates if key(table.names[n]) == "group")]
            group = column_for("group", table, asked_for("group", table, recipe), taken)
    return recipe.amended(
        label=None if label is None else table.names[label],
        group=recipe.group if group is None else table.names[group],
        labels_key=ids,
        labels_bag=None if bag == ids else bag,
        labels_group=group,
    )


def ids_in(source: Source, recipe: Recipe) -> list[str]:
    """The ids of its bags, before any are merged."""
    if isinstance(content := source.content, Table):
        return content.bags_by(content.named(str(recipe.bag), "`bag_column`"))[1]
    return content.bag_ids


def id_column(table: Table, bag_ids: list[str], bag_column: str | None, recipe: Recipe) -> int:
    """The one that is named, or has a usual name, or else the one that names the most bags."""
    if recipe.file_column:
        return table.named(recipe.file_column, "`file_column`")
    given = bag_column if bag_column and table.matching(bag_column) else None
    others = (recipe.label_column, recipe.group_column, *recipe.target_columns)
    taken = [n for name in others if name and name != given for n in table.matching(name)]
    usual = column_for("bag", table, given, taken)
    if usual is not None and (bags_named(table.texts(usual), bag_ids) >= 0).any():
        return usual
    # A column of row numbers or of labels could name numbered bags by chance.
    hits = {
        n: len(set(bags_named(table.texts(n), bag_ids)) - {-1})
        for n in range(len(table.names))
        if n not in taken
        and not (table.has_header and all(is_number(text or "0") for text in table.texts(n)))
    }
    best = max(hits, key=hits.__getitem__, default=None)
    if best is None or 2 * hits[best] < min(len(table.rows), len(bag_ids)):
        written = ""
        if usual is not None:
            written = f" Column {table.names[usual]!r} has {listing(table.texts(usual), 3)}."
        raise InputError(
            f"no column holds the ids of the bags, {listing(bag_ids, 3)}.{written} Spell them "
            "alike, or set `bag_column`. If it lists patients, join it to their files with "
            "`file_table`."
        )
    notify(f"The bags are matched by the column {table.names[best]!r}.")
    return best


def _label_column(
    table: Table, recipe: Recipe, taken: list[int | None], covariates: list[int]
) -> int | None:
    if not recipe.needs_a_label:
        return None
    label = column_for("label", table, asked_for("label", table, recipe), [*taken, *covariates])
    if label is None and not table.has_header and len(table.names) == 2:
        label = int(0 in taken)
    if label is None and recipe.reads_label:
        raise InputError(
            f"none of the columns {listing(table.names)} looks like a label. "
            "Name it with `label_column`."
        )
    if label is not None and label in taken:
        raise InputError(
            f"{table.names[label]!r} can't be both the bag and the label. Name another."
        )
    return label
