"""One file a format. Each decodes a path into a `Table` or into `Instances`, and gives no roles."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from hybrid.errors import InputError
from hybrid.reading.formats import (
    anndata_cells,
    arff,
    bag_files,
    benchmark_folder,
    json_objects,
    matlab,
    svm,
)
from hybrid.reading.formats.folders import visible_files
from hybrid.reading.recipe import Recipe
from hybrid.reading.reuse import once
from hybrid.reading.source import Instances, Source
from hybrid.reading.tables.files import is_workbook, read_table
from hybrid.reading.tables.table import Table, from_frame
from hybrid.samples.files import matrices
from hybrid.samples.files.location import Bucket, Folder, LocalFolder

# By the file's ending. Any other file is a table: delimited text, xlsx or Parquet.
FORMATS: dict[str, Callable[[Path, Recipe], Table | Instances]] = {
    ".arff": arff.decode,
    ".h5ad": anndata_cells.decode,
    **dict.fromkeys(json_objects.SUFFIXES, json_objects.decode),
    ".mat": matlab.decode,
    ".svm": svm.decode,
    **dict.fromkeys(matrices.SUFFIXES, bag_files.decode_one),
}
_REFUSED = {
    ".pkl": "pickles are never loaded, as they can run code",
    ".pickle": "pickles are never loaded, as they can run code",
    ".xls": "the old Excel format is not read",
    ".npz": "archives are not read",
}


def open_source(place: Any, hints: Recipe) -> Source:
    """`place` is a path, a bucket or a DataFrame."""
    # To form the bags that a model was trained on, a table of files is enough.
    of_files = [hints.file_table] if hints.file_table and not hints.reads_label else []
    labels = list(map(_located, hints.label_paths or of_files))
    if isinstance(place, pd.DataFrame):
        return Source(from_frame(place), labels)
    if isinstance(place, Bucket):
        return _open_folder(place, hints, labels)
    if not isinstance(place, Path):
        raise InputError(f"data must be a name, a path or a DataFrame, not {type(place).__name__}.")
    if benchmark_folder.is_one(place):
        return Source(benchmark_folder.decode(place), labels)
    if place.is_dir():
        return _open_folder(LocalFolder(place.absolute()), hints, labels)
    return Source(_decoded(place, hints), labels, is_workbook(place))


def _located(labels: str) -> tuple[Folder, str]:
    if not Path(labels).exists():
        raise InputError(f"there is no table of labels at {labels}. Check the path.")
    return LocalFolder(Path(labels).absolute().parent), Path(labels).name


def _open_folder(folder: Folder, hints: Recipe, labels: list[tuple[Folder, str]]) -> Source:
    files = visible_files(folder, hints)
    instances = bag_files.decode(folder, files, hints)
    wants_labels = (hints.label_column != "none" and hints.reads_label) or hints.covariates
    if not labels and wants_labels and (name := bag_files.label_table_among(files)):
        labels = [(folder, name)]
    return Source(instances, labels)


def _decoded(path: Path, hints: Recipe) -> Table | Instances:
    suffix = Path(path.name.lower().removesuffix(".gz").removesuffix(".zip")).suffix
    if suffix in _REFUSED:
        raise InputError(f"{_REFUSED[suffix]}. Save the data as CSV, Parquet or xlsx.")
    if suffix == ".names":
        raise InputError(f"this only describes the data. Give {path.stem}.data instead.")
    if suffix in FORMATS:
        return FORMATS[suffix](path, hints)
    bag = hints.bag_column or (hints.like.bag if hints.like else None)
    return once((path, bag, hints.sheet), lambda: read_table(path, [bag], hints.sheet))
