"""MATLAB files in the three layouts that circulate."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from hybrid.data.assemble import from_bags, from_rows
from hybrid.data.limits import check_size
from hybrid.data.raw import Raw, ReadOptions
from hybrid.errors import InputError, listing
from hybrid.types import Array

_EXPORT = (
    "Export it in MATLAB as plain arrays with a row an instance: "
    "save('bags.mat', 'features', 'bag_ids', 'labels', '-v7'). For a prtools data set x, those are "
    "+x, getident(x, 'milbag') and getnlab(x)."
)


def read_mat(path: Path, options: ReadOptions) -> Raw:
    try:
        with warnings.catch_warnings(action="ignore"):
            content = scipy.io.loadmat(path)
    except NotImplementedError:
        raise InputError(f"it is in MATLAB's v7.3 format. {_EXPORT}") from None
    except Exception as error:  # SciPy has many ways to say that a file is damaged
        raise InputError(f"this is not a readable MATLAB file ({error}). {_EXPORT}") from None
    if "__function_workspace__" in content:
        raise InputError(f"it holds a MATLAB class object, which only MATLAB can decode. {_EXPORT}")
    variables = {name: value for name, value in content.items() if not name.startswith("__")}
    try:
        if {"features", "bag_ids"} <= set(variables):
            labels = _vector(variables["labels"]) if "labels" in variables else None
            return from_rows(_matrix(variables["features"]), _vector(variables["bag_ids"]), labels)
        for value in variables.values():
            if {"data", "nlab", "ident"} <= set(value.dtype.names or ()):
                return _from_prtools(value[0, 0])
            if value.dtype == object and value.ndim == 2 and value.shape[1] == 2:
                return _from_cells(value)
    except InputError:
        raise
    except (ValueError, IndexError, TypeError):
        pass
    raise InputError(f"its variables, {listing(variables)}, are in no known layout. {_EXPORT}")


def _matrix(value: Any) -> Array:
    check_size(*value.shape)
    return np.asarray(value.toarray() if scipy.sparse.issparse(value) else value, dtype=np.float64)


def _vector(value: Any) -> Array:
    flat = (_matrix(value) if scipy.sparse.issparse(value) else value).ravel()
    if flat.dtype == object:
        flat = np.array([np.ravel(cell)[0] for cell in flat])
    return np.char.strip(flat) if flat.dtype.kind == "U" else flat


def _from_prtools(dataset: Any) -> Raw:
    numbers = _vector(dataset["nlab"])
    labels = np.array(["", "0", "1"])[numbers] if numbers.max() <= 2 else numbers.astype(str)
    labels[numbers == 0] = ""  # prtools' mark of an unlabelled object
    return from_rows(_matrix(dataset["data"]), _vector(dataset["ident"][0, 0]["milbag"]), labels)


def _from_cells(cells: Array) -> Raw:
    labels = np.array([max(np.ravel(label)) if np.size(label) else "" for label in cells[:, 1]])
    ids = [str(number + 1) for number in range(len(cells))]
    raw = from_bags([_matrix(bag) for bag in cells[:, 0]], ids, labels)
    last = raw.values[:, -1]
    if labels.dtype.kind != "U" and raw.values.shape[1] > 1:
        tops = np.full(len(cells), -np.inf)
        np.maximum.at(tops, raw.owners, last)
        if (tops == labels)[np.isfinite(tops)].all() and len(np.unique(last)) <= max(
            len(set(labels)), 2
        ):
            column = raw.values.shape[1]
            raw.values = raw.values[:, :-1]
            raw.roles["left_out"] = {str(column): "equal to the label"}
            raw.notices.append(
                f"Column {column} of the matrices equals the label, so it is left out."
            )
    return raw
