"""A folder with data.csv, which has a column for each instance, and two files with a line each."""

import warnings
from pathlib import Path

import numpy as np

from hybrid.errors import InputError
from hybrid.reading.source import Instances
from hybrid.types import Array


def is_one(folder: Path) -> bool:
    return (folder / "data.csv").is_file() and (folder / "bagids.csv").is_file()


def decode(folder: Path) -> Instances:
    labels = folder / "labels.csv"
    return Instances.of_rows(
        _load_text(folder / "data.csv", np.float64).T,
        _load_text(folder / "bagids.csv", str).ravel(),
        _load_text(labels, str).ravel() if labels.exists() else None,
    )


def _load_text(path: Path, dtype: type) -> Array:
    try:
        with warnings.catch_warnings(action="ignore"):  # an empty file gets its error later
            return np.loadtxt(path, dtype=dtype, ndmin=2, encoding="utf-8-sig")
    except ValueError as error:
        raise InputError(
            f"{path.name}: {str(error).split(';')[0].rstrip('.')}. "
            "It must hold tab-separated numbers, as many in every line."
        ) from None
