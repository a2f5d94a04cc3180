"""Pick the reader for a file, a folder or a DataFrame."""

from pathlib import Path
from typing import Any

import pandas as pd

from hybrid.errors import InputError
from hybrid.reading.built_in import benchmarks
from hybrid.reading.formats import bag_files
from hybrid.reading.formats.arff import read_arff
from hybrid.reading.formats.label_table import attach_labels
from hybrid.reading.formats.long_table import read_long_table
from hybrid.reading.formats.svm import read_svm
from hybrid.reading.options import ReadOptions
from hybrid.reading.raw import Raw
from hybrid.reading.tables.files import is_workbook, read_table
from hybrid.reading.tables.table import from_frame
from hybrid.samples.files import matrices
from hybrid.samples.files.location import Bucket, Folder, LocalFolder

_REFUSED = {
    ".pkl": "pickles are never loaded, as they can run code",
    ".pickle": "pickles are never loaded, as they can run code",
    ".xls": "the old Excel format is not read",
    ".npz": "archives are not read",
}


def read_any(source: Any, options: ReadOptions) -> Raw:
    labels = Path(options.labels) if options.labels else None
    if isinstance(source, pd.DataFrame):
        raw = read_long_table(from_frame(source), options)
    elif isinstance(source, Bucket):
        return _read_folder(source, options, labels)
    elif not isinstance(source, Path):
        raise InputError(
            f"data must be a name, a path or a DataFrame, not {type(source).__name__}."
        )
    elif benchmarks.is_benchmark_folder(source):
        raw = benchmarks.read_folder(source)
    elif source.is_dir():
        return _read_folder(LocalFolder(source.absolute()), options, labels)
    else:
        raw = _read_file(source, options)
    # A workbook of bags has the first claim to `sheet`.
    if labels and isinstance(source, Path) and is_workbook(source):
        options = options.model_copy(update={"sheet": None})
    return _labelled(raw, labels, options)


def _read_folder(folder: Folder, options: ReadOptions, labels: Path | None) -> Raw:
    files = bag_files.visible_files(folder, options)
    raw = bag_files.read_bag_files(folder, files, options)
    wants_labels = not labels and options.label_column != "none" and options.reads_labels
    if wants_labels and (name := bag_files.label_table_among(files)):
        with folder.local(name, folder.stamp(name)) as (path, _):
            return _labelled(raw, path, options, name)
    return _labelled(raw, labels, options)


def _labelled(raw: Raw, labels: Path | None, options: ReadOptions, name: str = "") -> Raw:
    if "bag" not in raw.roles and not labels and not options.file_table:
        _check_no_columns_named(options)
    if labels and not labels.exists():
        raise InputError(f"there is no table of labels at {labels}. Check the path.")
    if labels:
        attach_labels(raw, labels, options, name)
    elif (options.file_table or options.file_column) and options.reads_labels:
        raise InputError("`file_table` and `file_column` go with a table of labels. Give `labels`.")
    elif options.file_table:  # to form the bags that a model was trained on
        attach_labels(
            raw, Path(options.file_table), options.model_copy(update={"file_table": None})
        )
    return raw


def _read_file(path: Path, options: ReadOptions) -> Raw:
    suffix = Path(path.name.lower().removesuffix(".gz").removesuffix(".zip")).suffix
    if suffix in _REFUSED:
        raise InputError(f"{_REFUSED[suffix]}. Save the data as CSV, Parquet or xlsx.")
    if suffix == ".names":
        raise InputError(f"this only describes the data. Give {path.stem}.data instead.")
    if suffix in matrices.SUFFIXES:
        return bag_files.read_bag_files(LocalFolder(path.absolute().parent), [path.name], options)
    if suffix == ".mat":
        from hybrid.reading.formats.matlab import read_mat

        return read_mat(path)
    if suffix == ".arff":
        return read_arff(path, options)
    if suffix == ".svm":
        return read_svm(path, options)
    return read_long_table(read_table(path, options), options)


def _check_no_columns_named(options: ReadOptions) -> None:
    """An option that this format can't honour must not pass in silence."""
    keys = ["bag_column", "label_column", "group_column"]
    if given := [key for key in keys if getattr(options, key) not in (None, [], "none")]:
        raise InputError(
            f"this format has no named columns, so `{given[0]}` needs a table of `labels`."
        )
