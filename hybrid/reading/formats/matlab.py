"""MATLAB files in the layouts that circulate."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.reading.recipe import Recipe
from hybrid.reading.source import Instances
from hybrid.reading.tables.names import LABEL
from hybrid.samples.limits import check_size, check_sparse_size
from hybrid.spelling import key, spelling
from hybrid.tasks.class_names import leaning
from hybrid.types import Array

_EXPORT = (
    "Export it in MATLAB as plain arrays with a row an instance: "
    "save('bags.mat', 'features', 'bag_ids', 'labels', '-v7'). For a prtools data set x, those are "
    "+x, getident(x, 'milbag') and getnlab(x)."
)


def decode(path: Path, hints: Recipe) -> Instances:
    from scipy.io import loadmat  # slow to import

    try:
        with warnings.catch_warnings(action="ignore"):
            content = loadmat(path)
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
            return Instances.of_rows(
                _matrix(variables["features"]), _vector(variables["bag_ids"]), labels
            )
        for value in variables.values():
            if {"data", "nlab", "ident"} <= set(value.dtype.names or ()):
                return _from_prtools(value[0, 0])
            if value.dtype == object and value.ndim == 2 and value.shape[1] == 2:
                return _from_cells(value[:, 0], value[:, 1])
        for value in variables.values():
            if value.dtype == object and value.size == max(value.shape) and value.flat[0].ndim == 2:
                return _from_cells(value.ravel(), _labels_beside(value, variables))
    except InputError:
        raise
    except (ValueError, IndexError, TypeError):
        pass
    raise InputError(f"its variables, {listing(variables)}, are in no known layout. {_EXPORT}")


def _matrix(value: Any) -> Any:
    if scipy.sparse.issparse(value):
        check_sparse_size(*value.shape)
        return scipy.sparse.csr_array(value, dtype=np.float64)
    check_size(*value.shape)
    return np.asarray(value, dtype=np.float64)


def _vector(value: Any) -> Array:
    flat = (_matrix(value).toarray() if scipy.sparse.issparse(value) else value).ravel()
    if flat.dtype == object:
        flat = np.array([np.ravel(cell)[0] for cell in flat])
    return np.char.strip(flat) if flat.dtype.kind == "U" else flat


def _from_prtools(dataset: Any) -> Instances:
    numbers = _vector(dataset["nlab"])
    listed: Any = dataset["lablist"] if "lablist" in dataset.dtype.names else np.empty(0)
    while listed.dtype == object and listed.ndim == 2 and listed.shape[1] == 4:
        listed = listed[0, 0]  # a table of label lists, with the classes' first
    names = [spelling(name) for name in _vector(listed)]
    if len(names) < numbers.max():
        names = list(map(str, range(2) if numbers.max() <= 2 else range(1, numbers.max() + 1)))
    elif sorted(leaning(name, names) for name in names) == [-1, 1]:
        positive = max(names, key=lambda name: leaning(name, names))
        notify(f"The file's class {positive!r} is read as 1, and the other as 0.")
        names = [str(int(name == positive)) for name in names]
    labels = np.array(["", *names])[numbers]  # 0 is prtools' mark of an unlabelled object
    return Instances.of_rows(
        _matrix(dataset["data"]), _vector(dataset["ident"][0, 0]["milbag"]), labels
    )


def _from_cells(bags: Array, labels: Array | None) -> Instances:
    if labels is not None:
        labels = np.array([max(np.ravel(label)) if np.size(label) else "" for label in labels])
    ids = [str(number + 1) for number in range(len(bags))]
    return Instances.of_bags(list(map(_matrix, bags)), ids, labels, label_may_be_last=True)


def _labels_beside(bags: Array, variables: dict[str, Any]) -> Array | None:
    """The one other variable with an entry for each bag, or the one that is named like a label."""
    fitting = [
        name for name, value in variables.items() if value is not bags and value.size == bags.size
    ]
    named = [name for name in fitting if any(key(name) in tier for tier in LABEL)]
    if len(named or fitting) > 1:
        raise InputError(f"{listing(named or fitting)} could each be the labels. Call them labels.")
    return variables[(named or fitting)[0]].ravel() if fitting else None
