"""Instances that have been read, as a node of the tree of samples."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from hybrid.errors import InputError
from hybrid.reading.objects import Values, categories_of, tree_of
from hybrid.reading.recipe import Recipe
from hybrid.reading.reuse import once
from hybrid.reading.source import Instances, MatrixFiles
from hybrid.samples import Bags, Dense, Node, Numbers, Record, limits
from hybrid.samples.files.leaf import InFiles
from hybrid.samples.origin import as_float32, origin_of
from hybrid.samples.sparse import Sparse


def node_of(instances: Instances, recipe: Recipe) -> Node:
    if recipe.structure:
        return _of_objects(instances, recipe)
    # A table's other columns were never read.
    bags = _bags(instances, recipe, recipe.features if recipe.bag is None else None)
    names = bags.numbers.names or ()
    if not (levels := {name: texts for name, texts in instances.levels.items() if name in names}):
        return bags
    fields: dict[str, Node] = {}
    if measured := [place for place, name in enumerate(names) if name not in levels]:
        fields[""] = bags.numbers.with_columns(np.array(measured))
    for name, texts in levels.items():
        codes = bags.numbers.with_columns(np.array([names.index(name)])).dense()[:, 0]
        categories = categories_of(np.array([*texts, ""], object))
        fields[name] = categories.take(np.nan_to_num(codes, nan=-1).astype(int))
    return Bags(Record(fields), bags.sizes)


def _of_objects(instances: Instances, recipe: Recipe) -> Node:
    sizes = np.bincount(instances.owners, minlength=len(instances.bag_ids))
    objects = Values.of(instances.values[np.argsort(instances.owners, kind="stable")])
    tree = tree_of(objects, recipe.structure, recipe.required_keys if recipe.like else None)
    if recipe.merges_objects:
        return Bags(tree, sizes)
    if sizes.max() > 1:
        raise InputError(
            f"several objects have the id {instances.bag_ids[sizes.argmax()]!r}, but the model "
            "takes each object as a sample. Name a key of distinct ids with `bag_column`."
        )
    return tree


def _bags(instances: Instances, recipe: Recipe, features: list[int] | None) -> Bags:
    """`features` are the columns to keep, if not all."""
    of_constants = bool(recipe.like and recipe.like.has_origin)
    if instances.stored:
        bags = _from_files(instances.stored, of_constants)
        is_small = len(bags.child) * bags.features <= limits.RESIDENT_VALUES
    else:
        sizes = np.bincount(instances.owners, minlength=len(instances.bag_ids))
        bags, is_small = Bags(_from_values(instances, of_constants), sizes), False
    leaf = replace(bags.numbers, names=tuple(instances.names) if instances.names else None)
    if is_small or recipe.in_memory:
        limits.check_size(len(leaf), leaf.width)
        files = instances.stored and instances.stored.files
        leaf = once((files, of_constants), leaf.in_memory) if files else leaf.in_memory()
    return Bags(leaf if features is None else leaf.with_columns(np.array(features)), bags.sizes)


def _from_files(stored: MatrixFiles, of_constants: bool) -> Bags:
    filled = tuple(file for files in stored.files for file in files if file.header.rows)
    sizes = np.array([sum(file.header.rows for file in files) for files in stored.files], np.int64)
    leaf = InFiles(stored.folder, filled, stored.width, stored.key)
    exact = leaf.exact_rows()
    return Bags(leaf if exact is None else leaf.moved_to(origin_of(exact, of_constants)), sizes)


def _from_values(instances: Instances, of_constants: bool) -> Numbers:
    values, owners = instances.values, instances.owners
    order = np.argsort(owners, kind="stable") if (np.diff(owners) < 0).any() else slice(None)
    if sparse.issparse(values):
        if instances.origin is None:
            return Sparse.of_exact(values[order], of_constants)
        return Sparse.of(values[order], origin=instances.origin)
    limits.check_size(*values.shape)
    origin = origin_of(values, of_constants)
    return Dense(
        as_float32(values, origin)[order], origin=instances.origin if origin is None else origin
    )
