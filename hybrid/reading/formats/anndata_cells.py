"""AnnData's .h5ad, whose cells are instances. Only obs and one matrix are read."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hybrid.errors import InputError, listing
from hybrid.reading.recipe import Recipe
from hybrid.reading.source import CellTable
from hybrid.reading.tables.table import from_frame
from hybrid.samples.limits import check_size, check_sparse_size

_CELL_NAMES = "obs_names"


def decode(path: Path, hints: Recipe) -> CellTable:
    import h5py

    try:
        from anndata.io import read_elem
        from anndata.utils import make_index_unique
    except ImportError:
        raise InputError(
            "reading .h5ad files needs the package anndata. Install it with: pip install anndata"
        ) from None

    asked = hints.features_key or (hints.like and hints.like.matrix_key) or "X"
    try:
        with h5py.File(path) as file, warnings.catch_warnings(action="ignore"):
            element = _element(file, asked)
            obs, matrix = read_elem(file["obs"]), read_elem(element)
            if isinstance(matrix, pd.DataFrame):
                names, matrix = matrix.columns, matrix.to_numpy(float)
            elif element.parent.name == "/obsm":
                names = [f"{asked}_{place + 1}" for place in range(matrix.shape[1])]
            else:
                names = read_elem(file["raw/var" if asked == "raw" else "var"]).index
            names = make_index_unique(pd.Index(list(map(str, names))))
            cells = obs.index.name if obs.index.name not in (None, *obs.columns) else _CELL_NAMES
            obs = obs.reset_index(names=cells)
    except InputError:
        raise
    except Exception as error:  # h5py and anndata raise many kinds for a damaged file
        raise InputError(
            f"this is not a readable AnnData file ({error}). Write it again with write_h5ad."
        ) from None
    if matrix.shape != (len(obs), len(names)) or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"{asked} holds {matrix.dtype} of shape {matrix.shape}, but there are {len(obs):,} "
            "cells. Name a matrix of numbers with `features_key`."
        )
    table = from_frame(obs)
    return CellTable(
        table.names,
        table.columns,
        table.rows,
        matrix=sparse.csr_array(matrix) if sparse.issparse(matrix) else np.asarray(matrix),
        matrix_names=list(names),
        matrix_key=asked,
    )


def _element(file: Any, asked: str) -> Any:
    """Find the matrix, and refuse one that is too large before it is read."""
    places = {name: f"{part}/{name}" for part in ("obsm", "layers") for name in file.get(part, ())}
    places |= {name: place for name, place in (("X", "X"), ("raw", "raw/X")) if place in file}
    if asked not in places:
        raise InputError(
            f"it has no matrix {asked!r}, only {listing(places) or 'obs'}. Name one with "
            "`features_key`."
        )
    element = file[places[asked]]
    if "shape" in element.attrs:
        check_sparse_size(*map(int, element.attrs["shape"]))
        check_size(3 * len(element["data"]), 1)  # each entry comes with its index
    elif len(getattr(element, "shape", ())) == 2:
        check_size(*element.shape)
    return element
