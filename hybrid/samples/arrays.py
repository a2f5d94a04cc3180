"""Flat bags from a list of arrays, sparse arrays or DataFrames."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hybrid.errors import InputError, listing
from hybrid.samples.bags import Bags
from hybrid.samples.limits import check_sparse_size
from hybrid.samples.numbers import Dense, Numbers
from hybrid.samples.origin import as_float32, origin_of
from hybrid.samples.sparse import Sparse
from hybrid.types import Array

_TOO_LARGE = (
    "is infinite or above 3e38. Replace it with a finite number, or with NaN for a missing value."
)


def bags_of(arrays: Iterable[Any], like: Numbers | None = None) -> Bags:
    """One [instance, feature] array a bag. `like` is what a model was trained on."""
    arrays, names = _aligned(list(arrays), like)
    arrays = [
        bag if sparse.issparse(bag) and bag.ndim == 2 else _checked(bag, number)
        for number, bag in enumerate(arrays)
    ]
    sizes = np.array([bag.shape[0] for bag in arrays], np.int64)
    width = _common_width(arrays, None if like is None else like.width)
    filled = [bag for bag in arrays if bag.shape[0]]
    of_constants = like is not None and like.origin is not None
    if not any(map(sparse.issparse, arrays)):
        return Bags(replace(_dense(filled, width, of_constants), names=names), sizes)
    check_sparse_size(int(sizes.sum()), width)
    matrix = sparse.vstack(list(map(sparse.csr_array, filled))) if filled else (0, width)
    bags = Bags(replace(Sparse.of_exact(matrix, of_constants), names=names), sizes)
    if place := bags.numbers.first_infinite():
        bag = bags.owners[place[0]]
        instance = place[0] - bags.offsets[bag]
        raise InputError(f"bag {bag}, instance {instance}, feature {place[1]} {_TOO_LARGE}")
    return bags


def _dense(filled: list[Array], width: int, of_constants: bool) -> Dense:
    none = np.empty((0, width), np.float32)
    some = [bag[:: len(bag) // 10 + 1] for bag in filled[:: len(filled) // 200 + 1]]
    origin = origin_of(np.concatenate([none, *some]), of_constants)
    values = np.concatenate([none, *(as_float32(bag, origin) for bag in filled)])
    return Dense(values, origin=origin)


def _aligned(bags: list[Any], like: Numbers | None) -> tuple[list[Any], tuple[str, ...] | None]:
    """Bags that are DataFrames are matched by their columns' names."""
    frames = {n: bag for n, bag in enumerate(bags) if isinstance(bag, pd.DataFrame)}
    if not frames:
        return bags, None
    names = tuple(map(str, frames[min(frames)].columns)) if like is None else like.names
    for number, frame in frames.items() if names else ():
        if odd := sorted(set(names or ()) ^ set(map(str, frame.columns))):
            raise InputError(
                f"bag {number} differs in the columns {listing(odd)}. Make them match."
            )
        bags[number] = frame.rename(columns=str)[list(names or ())]
    return bags, names


def _common_width(arrays: list[Any], if_all_empty: int | None) -> int:
    widths = [a.shape[1] for a in arrays if a.shape[0]] or [if_all_empty or 0] * len(arrays)
    if not widths or not widths[0]:
        raise InputError("there are no instances. Give a list of 2-D arrays, one a bag.")
    for number, array in enumerate(arrays):
        if array.shape[0] and array.shape[1] != widths[0]:
            raise InputError(
                f"bag {number} has {array.shape[1]} features, but the bags before it have "
                f"{widths[0]}. Give every instance the same features."
            )
    return int(widths[0])


def _checked(bag: Any, number: int) -> Array:
    """In float32 if that holds its type, and otherwise in float64."""
    try:
        array = np.asarray(bag.toarray() if hasattr(bag, "toarray") else bag)
        is_narrow = array.dtype.kind in "biuf" and np.can_cast(array.dtype, np.float32)
        array = array.astype(np.float32 if is_narrow else np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"bag {number} is not an array of numbers: {error}") from None
    if array.ndim != 2 and array.shape != (0,):
        raise InputError(
            f"bag {number} has the shape {array.shape}. Give each bag as a 2-D array of "
            "instances × features; a single instance x becomes [x]."
        )
    if (is_huge := abs(array) > np.finfo(np.float32).max).any():
        row, column = np.argwhere(is_huge)[0]
        raise InputError(f"bag {number}, instance {row}, feature {column} {_TOO_LARGE}")
    return array
