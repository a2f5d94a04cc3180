"""What readers share: from rows of numbers, or a matrix for each bag, to a `Raw`."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hybrid.errors import InputError
from hybrid.reading.raw import Annotation, Raw
from hybrid.samples.limits import check_size
from hybrid.types import Array


def number_bags(ids: Array) -> tuple[Array, list[str]]:
    """Each row's bag number, and the bags' ids, in the order of their first rows."""
    owners, distinct = pd.factorize(ids, use_na_sentinel=False)
    whole = distinct.dtype.kind == "f" and (distinct % 1 == 0).all()
    return owners, [str(name) for name in (distinct.astype(np.int64) if whole else distinct)]


def from_rows(values: Any, ids: Array, labels: Array | None) -> Raw:
    """For formats that give a bag id and a label with every instance."""
    count = values.shape[0]
    if len(ids) != count or (labels is not None and len(labels) != count):
        raise InputError(
            f"there are {count:,} instances, but {len(ids):,} bag ids"
            + ("" if labels is None else f" and {len(labels):,} labels")
            + ". Give one of each for every instance."
        )
    owners, bag_ids = number_bags(ids)
    known = None if labels is None else Annotation(owners, labels)
    return Raw(values, owners, bag_ids, known)


def from_bags(arrays: list[Any], bag_ids: list[str], labels: Array | None) -> Raw:
    """For formats that give one matrix a bag."""
    for array, name in zip(arrays, bag_ids, strict=True):
        if array.ndim != 2 or array.dtype.kind not in "biuf":
            raise InputError(
                f"bag {name!r} holds {array.dtype} of shape {array.shape}. Each bag must be a "
                "matrix of numbers, instances × features."
            )
    filled = [(array, name) for array, name in zip(arrays, bag_ids, strict=True) if array.shape[0]]
    if not filled:
        raise InputError("there are no instances. Check that the export finished.")
    width = filled[0][0].shape[1]
    for array, name in filled:
        if array.shape[1] != width:
            raise InputError(
                f"bag {name!r} has {array.shape[1]} features, but bag {filled[0][1]!r} has "
                f"{width}. Give every instance the same features."
            )
    numbers = np.arange(len(arrays))
    owners = np.repeat(numbers, [array.shape[0] for array in arrays])
    known = None if labels is None else Annotation(numbers, labels)
    if any(map(sparse.issparse, arrays)):
        joined = sparse.vstack([sparse.csr_array(array) for array, _ in filled], "csr")
        return Raw(joined, owners, bag_ids, known)
    check_size(len(owners), width)
    return Raw(np.concatenate([array for array, _ in filled]), owners, bag_ids, known)
